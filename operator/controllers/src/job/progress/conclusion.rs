//! Decides how an attempt has ended, once every host has reported its end.

use gleaner_broker::GangStatus;
use gleaner_common::wording::quote;
use gleaner_crds::HarvestJobSpec;
use gleaner_protocol::{
    broker::{Outcome, ScriptFailure, Setback},
    duties::Author,
};

use super::{AGENT_REPORT_DELAY, Host};
use crate::job::ending::End;

pub(super) fn concluded(
    spec: &HarvestJobSpec,
    hosts: &[Host<'_>],
    gang_status: &GangStatus,
) -> Option<End> {
    let endings: Vec<_> = hosts.iter().map(Host::ending).collect::<Option<_>>()?;
    let setbacks = || {
        hosts
            .iter()
            .zip(&endings)
            .flat_map(|(host, ending)| ending.setbacks.iter().map(|it| (host.name, it)))
    };
    let oom_index = endings.iter().position(|ending| ending.out_of_memory);
    let mut end = match (
        &endings.first()?.outcome,
        setbacks().find_map(|(host, it)| before_the_command(host, it)),
    ) {
        (None, Some(end)) => end,
        (None, None) if spec.cancel => return None,
        (None, None) => {
            return Some(End::lost(
                hosts[0].name,
                "it was told to stop before the command had ended",
            ));
        }
        (Some(outcome), _) => {
            if let Some(index) = oom_index {
                // Wait for the host's agent, which knows whether the job or the whole desktop ran out of memory.
                let taken_back = hosts[index].taken_back(true);
                if taken_back.is_some() || gang_status.ending_for < Some(AGENT_REPORT_DELAY) {
                    return taken_back;
                }
            }
            End::of_command(spec, outcome, oom_index.map(|index| hosts[index].name))
        }
    };
    // Each kind of setback is reported for the first host only.
    let mut reported_kinds = Vec::new();
    for (host, setback) in setbacks() {
        if !reported_kinds.contains(&std::mem::discriminant(setback)) {
            reported_kinds.push(std::mem::discriminant(setback));
            after_the_command(host, setback, &mut end);
        }
    }
    if let Some(fault) = &gang_status.store_fault {
        end.note(&format!("Not all of its output could be stored: {}.", quote(fault)));
    }
    Some(end)
}

fn before_the_command(host: &str, setback: &Setback) -> Option<End> {
    Some(match setback {
        Setback::Staging { cause, is_hosts_fault: true } => End::refused(host, &quote(cause)),
        Setback::Staging { cause, .. } => End::failed(
            "StagingFailed",
            format!("Cannot put its files in place on {host}: {}.", quote(cause)),
        ),
        Setback::InputDamaged { name } => {
            let message = format!(
                "The store's copy of the input {:?} is damaged. Put it again, and apply the job anew.",
                quote(name)
            );
            End::failed("InputDamaged", message)
        }
        Setback::CheckpointDamaged => {
            let message = "Its latest checkpoint is damaged, so it falls back to the one before, or to the beginning.";
            End::Refused {
                reason: "CheckpointDamaged",
                message: message.to_owned(),
                hosts: Vec::new(),
            }
        }
        Setback::Prepare(failure @ ScriptFailure { author: Author::Administrator, .. }) => {
            let message = describe_script_failure("prepare", host, failure);
            End::Refused { reason: "HostRefused", message, hosts: vec![host.to_owned()] }
        }
        Setback::Prepare(failure) => {
            End::failed("PrepareFailed", describe_script_failure("prepare", host, failure))
        }
        Setback::Cleanup(_) | Setback::OutputsNotStored { .. } | Setback::LeftOut { .. } => {
            return None;
        }
    })
}

fn after_the_command(host: &str, setback: &Setback, end: &mut End) {
    match setback {
        Setback::Cleanup(failure) => end.note(&describe_script_failure("cleanup", host, failure)),
        Setback::OutputsNotStored { cause } => {
            end.mark_outputs_lost(&format!("on {host}, {}", quote(cause)));
        }
        Setback::LeftOut { count, cause } => {
            end.note(&format!(
                "On {host}, {count} of its outputs had to be left out: {}.",
                quote(cause)
            ));
        }
        Setback::Staging { .. }
        | Setback::InputDamaged { .. }
        | Setback::CheckpointDamaged
        | Setback::Prepare(_) => {}
    }
}

pub fn describe_script_failure(
    step: &str,
    host: &str,
    ScriptFailure { author, outcome, output_tail }: &ScriptFailure,
) -> String {
    let whose = if *author == Author::Administrator { "The administrator's" } else { "Its" };
    let what = match outcome {
        Outcome::Exited { code } => format!("exited with code {code}"),
        Outcome::Killed { signal } => format!("was killed by signal {signal}"),
        Outcome::NotFound { program, .. } => {
            format!("cannot find the program {:?}", quote(program))
        }
        Outcome::NotStarted { program, cause } => {
            format!("cannot run {:?} ({})", quote(program), quote(cause))
        }
        Outcome::OutOfTime => "ran past its timeout".to_owned(),
    };
    let said = quote(&output_tail.replace(char::is_control, " "));
    format!("{whose} {step} {what} on {host}{}{said}.", if said.is_empty() { "" } else { ": " })
}
