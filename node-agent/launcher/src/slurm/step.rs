//! `srun`: one step of a batch script.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Write},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use gleaner_protocol::layout::{LAUNCHER, REMOTE_SHELL};
use gleaner_slurm::{Step, file_name};

use super::{
    RANK,
    allocation::Allocation,
    batch::quote,
    lookup::{find_in_image, number},
    rank::Plan,
    streams,
};
use crate::processes::code_of;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(_: &OsStr, arguments: &[OsString]) -> anyhow::Result<u8> {
    let texts: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let allocation = Allocation::find()?;
    let (mut step, program) = Step::read(&texts)?;
    for host in step.only.iter_mut().chain(&mut step.without) {
        if let Ok(peer) = allocation.gang.find(host) {
            host.clone_from(&peer.name);
        }
    }
    for option in &step.ignored {
        allocation.print_once(option, &format!("srun's --{option} is ignored"));
    }
    let (counts, _slots) = take_slots(&allocation, &step)?;
    let hosts: Vec<_> = (0..counts.len()).filter(|&host| counts[host] > 0).collect();
    let (names, id) = (allocation.names(), next_id(&allocation)?);
    let per_task =
        |pattern: &Option<String>| pattern.clone().filter(|it| file_name::is_per_task(it));
    let plan = Plan {
        id,
        hosts: hosts.iter().map(|&host| (names[host].clone(), counts[host])).collect(),
        cpus_per_task: step.cpus_per_task,
        is_labelled: step.is_labelled,
        output: per_task(&step.output),
        error: per_task(&step.error.clone().or(step.output.clone())),
        variables: step.variables.clone(),
        directory: step.directory.clone(),
    };
    let own = [LAUNCHER.into(), RANK.into(), serde_json::to_string(&plan)?.into()];
    let words = [&own, &arguments[program..]].concat();

    let mpirun = find_in_image("mpirun".as_ref()).or_else(|| find_in_image("mpiexec".as_ref()));
    let mut commands = match mpirun.filter(|_| !step.is_without_mpi) {
        Some(mpirun) => {
            let hostfile = allocation.folder.join(format!("step-{id}"));
            let mut command = Command::new(mpirun);
            command.envs(allocation.write_hostfile(&hostfile, &counts)?);
            command.arg("-n").arg(plan.tasks().to_string()).args(&words);
            vec![command]
        }
        None => commands_without_mpi(&allocation, &counts, &words),
    };
    redirect(&mut commands, &step, id)?;
    let children: Vec<_> = commands.iter_mut().map(Command::spawn).collect::<Result<_, _>>()?;
    children.into_iter().try_fold(0, |worst, mut child| Ok(code_of(child.wait()?).max(worst)))
}

/// Returns one command per task, for a step that runs without MPI. The first task gets the step's standard input.
fn commands_without_mpi(
    allocation: &Allocation,
    counts: &[u32],
    words: &[OsString],
) -> Vec<Command> {
    let hosts = counts.iter().enumerate().flat_map(|(host, &count)| (0..count).map(move |_| host));
    let task = |(rank, host): (usize, usize)| {
        let is_here = host == allocation.gang.own;
        let mut command = Command::new(if is_here { LAUNCHER } else { REMOTE_SHELL });
        if is_here {
            command.args(&words[1..]);
        } else {
            command.arg(allocation.gang.peers[host].address.to_string());
            command.args(words.iter().map(|word| quote(word)));
        }
        command.env(Plan::OWN_RANK, rank.to_string());
        command.stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
        command
    };
    hosts.enumerate().map(task).collect()
}

/// Redirects the commands' output to the files that all tasks share. Each rank opens any per-task files itself.
fn redirect(commands: &mut [Command], step: &Step, id: u64) -> anyhow::Result<()> {
    let look_up = |name: &str| {
        if name == "SLURM_STEP_ID" { Some(id.to_string().into()) } else { env::var_os(name) }
    };
    let open = |pattern: &Option<String>| {
        let shared = pattern.as_deref().filter(|it| !file_name::is_per_task(it));
        shared.map(|pattern| streams::open(&streams::name(pattern, look_up), false)).transpose()
    };
    let output = open(&step.output)?;
    let error = if step.error.is_none() || step.error == step.output {
        output.as_ref().map(File::try_clone).transpose()?
    } else {
        open(&step.error)?
    };
    for command in commands {
        if let Some(file) = &output {
            command.stdout(file.try_clone()?);
        }
        if let Some(file) = &error {
            command.stderr(file.try_clone()?);
        }
    }
    Ok(())
}

/// Waits until the step fits beside the running steps. Returns its number of tasks on each host, and a claim file that reserves
/// their CPUs while it is open.
fn take_slots(
    allocation: &Allocation,
    step: &Step,
) -> anyhow::Result<(Vec<u32>, Option<tempfile::NamedTempFile>)> {
    let (names, slots) = (allocation.names(), &allocation.slots);
    let per_slot = number("SLURM_CPUS_PER_TASK").unwrap_or(1);
    let per_task = step.cpus_per_task.unwrap_or(per_slot).max(1);
    loop {
        let turn = allocation.lock("turn")?;
        let room = |(&slots, taken): (&u32, u32)| match taken {
            1.. if !step.overlaps => {
                slots.saturating_mul(per_slot).saturating_sub(taken) / per_task
            }
            _ => Step::UNUSED,
        };
        let free: Vec<_> = slots.iter().zip(taken_cpus(allocation)?).map(room).collect();
        if let Some(counts) = step.place(&names, slots, &free)? {
            let mut claim =
                tempfile::Builder::new().prefix("claim-").tempfile_in(&allocation.folder)?;
            claim.as_file().lock()?;
            let cpus: Vec<_> = counts.iter().map(|tasks| tasks.saturating_mul(per_task)).collect();
            claim.write_all(&serde_json::to_vec(&cpus)?)?;
            return Ok((counts, (!step.overlaps).then_some(claim)));
        }
        drop(turn);
        allocation.print_once(
            "waiting",
            "a step waits for CPUs that other steps are using; --overlap lets steps share CPUs",
        );
        thread::sleep(POLL_INTERVAL);
    }
}

/// Returns the claimed CPUs on each host. A claim counts only while its file is locked, so a killed step's claim does not count.
fn taken_cpus(allocation: &Allocation) -> io::Result<Vec<u32>> {
    let mut taken = vec![0_u32; allocation.slots.len()];
    for entry in allocation.folder.read_dir()?.flatten() {
        let is_claim = entry.file_name().as_encoded_bytes().starts_with(b"claim-");
        let claim = is_claim.then(|| File::open(entry.path()).ok()).flatten();
        let cpus = claim.filter(|claim| claim.try_lock().is_err()).and_then(|claim| {
            serde_json::from_reader::<_, Vec<u32>>(io::BufReader::new(claim)).ok()
        });
        for (taken, more) in taken.iter_mut().zip(cpus.unwrap_or_default()) {
            *taken = taken.saturating_add(more);
        }
    }
    Ok(taken)
}

/// Returns the next step ID. The counter is the length of a file, which grows by one byte per step.
fn next_id(allocation: &Allocation) -> io::Result<u64> {
    let mut steps = allocation.lock("steps")?;
    let id = steps.metadata()?.len();
    steps.write_all(b".").map(|()| id)
}
