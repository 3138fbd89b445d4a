//! The ways in which an attempt ends, each with a reason and a message.

use gleaner_common::wording::quote;
use gleaner_crds::{
    Charged, HarvestJobSpec,
    names::{HOST_LOST, UNCHARGED_REASONS},
};
use gleaner_protocol::{broker::Outcome, tasks::Failure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Succeeded {
        message: String,
    },
    /// The job itself is at fault. This uses up a retry.
    Failed {
        reason: &'static str,
        message: String,
        exit_code: Option<i32>,
    },
    /// A desktop was taken back or lost.
    Interrupted {
        reason: &'static str,
        message: String,
    },
    /// The command never started, or its checkpoint was rejected. This costs the job nothing. `hosts` may be at fault.
    Refused {
        reason: &'static str,
        message: String,
        hosts: Vec<String>,
    },
}

/// What shells exit with when they cannot find a program.
const NOT_FOUND: i32 = 127;

/// The reasons of the failures that come before any of the job's code has run.
const BEFORE_JOB_CODE: [&str; 6] = [
    "PodRefused",
    "ImageUnavailable",
    "MountFailed",
    "ContainerNotStarted",
    "StagingFailed",
    "InputDamaged",
];

impl End {
    pub fn failed(reason: &'static str, message: String) -> Self {
        Self::Failed { reason, message, exit_code: None }
    }

    pub fn lost(host: &str, cause: &str) -> Self {
        Self::Interrupted { reason: HOST_LOST, message: format!("Lost {host}: {cause}.") }
    }

    pub fn refused(host: &str, cause: &str) -> Self {
        let message = format!("Could not start on {host}: {cause}.");
        Self::Refused { reason: "HostRefused", message, hosts: vec![host.to_owned()] }
    }

    pub fn out_of_memory(spec: &HarvestJobSpec, host: &str, exit_code: Option<i32>) -> Self {
        let limit =
            spec.demand.resources.parse().ok().and_then(|asked| asked.get("memory").copied());
        let limit =
            limit.map_or_else(|| "all that the host lends".into(), |limit| limit.to_string());
        let message = format!("Ran out of memory on {host}, where the limit is {limit}.");
        Self::Failed { reason: Failure::OutOfMemory.reason(), message, exit_code }
    }

    /// Returns the end of an attempt whose hosts have all reported. `oom_host` is a host on which the kernel killed a process for
    /// lack of memory.
    pub fn of_command(spec: &HarvestJobSpec, outcome: &Outcome, oom_host: Option<&str>) -> Self {
        let (failure, message) = match outcome {
            Outcome::Exited { code: 0 } => {
                // A script goes on after one of its programs is killed, and its results are then wrong.
                if let Some(host) = oom_host {
                    let mut end = Self::out_of_memory(spec, host, Some(0));
                    end.note(
                        "The kernel killed one of its programs, although the command exited with code 0.",
                    );
                    return end;
                }
                return Self::Succeeded { message: "The command exited with code 0.".into() };
            }
            Outcome::Exited { code: NOT_FOUND } => {
                let message = "The command exited with code 127: a program was not found.";
                (Failure::CommandNotFound, message.into())
            }
            Outcome::Exited { code } => {
                (Failure::NonZeroExit(*code), format!("The command exited with code {code}."))
            }
            Outcome::Killed { signal } => {
                let message = format!("The command was killed by signal {signal}.");
                (Failure::KilledBySignal(*signal), message)
            }
            Outcome::NotFound { program, path } => {
                let (program, path) = (quote(program), quote(path));
                let message = format!("Cannot find the program {program:?}. PATH is {path}.");
                (Failure::CommandNotFound, message)
            }
            Outcome::NotStarted { program, cause } => {
                let message = format!("Cannot run {:?}: {}.", quote(program), quote(cause));
                (Failure::CommandNotRunnable, message)
            }
            Outcome::OutOfTime => {
                let walltime = spec.demand.walltime.0;
                let message = format!("The command ran past its walltime of {walltime}.");
                (Failure::WalltimeExceeded, message)
            }
        };
        let (reason, exit_code) = (failure.reason(), failure.exit_code());
        match oom_host {
            Some(host) => Self::out_of_memory(spec, host, exit_code),
            None => Self::Failed { reason, message, exit_code },
        }
    }

    pub fn charged(&self) -> Charged {
        match self {
            Self::Refused { .. } => Charged::Nothing,
            Self::Failed { reason, .. } if BEFORE_JOB_CODE.contains(reason) => Charged::Nothing,
            Self::Interrupted { reason, .. } if UNCHARGED_REASONS.contains(reason) => {
                Charged::Checkpointed
            }
            Self::Succeeded { .. } | Self::Failed { .. } | Self::Interrupted { .. } => Charged::All,
        }
    }

    /// Whether the attempt's duration is a valid sample for predicting run times. The duration of a crashed attempt is not.
    pub fn shows_run_time(&self) -> bool {
        matches!(self, Self::Succeeded { .. })
            || self.reason_and_message().0 == Failure::WalltimeExceeded.reason()
    }

    pub fn reason_and_message(&self) -> (&'static str, &str) {
        match self {
            Self::Succeeded { message } => ("Succeeded", message),
            Self::Failed { reason, message, .. }
            | Self::Interrupted { reason, message }
            | Self::Refused { reason, message, .. } => (reason, message),
        }
    }

    /// Notes that the outputs were not all stored. A success becomes a failure, because success requires the outputs.
    pub fn mark_outputs_lost(&mut self, cause: &str) {
        if let Self::Succeeded { message } = self {
            *self = Self::Failed {
                reason: "OutputsNotStored",
                message: std::mem::take(message),
                exit_code: Some(0),
            };
        }
        self.note(&format!("Its outputs could not all be stored: {cause}."));
    }

    /// Adds a sentence to the message.
    pub fn note(&mut self, sentence: &str) {
        let (Self::Succeeded { message }
        | Self::Failed { message, .. }
        | Self::Interrupted { message, .. }
        | Self::Refused { message, .. }) = self;
        message.push(' ');
        message.push_str(sentence);
    }
}
