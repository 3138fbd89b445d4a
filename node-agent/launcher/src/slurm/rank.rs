//! The wrapper around one task of a step. `mpirun` or the remote shell starts the wrapper, which starts the script's program.

use std::{
    collections::HashMap,
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    path::Path,
    process::Command,
};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::{
    lookup::{cannot_run, find_in_image, number},
    streams,
};
use crate::processes::code_of;

/// The first argument that makes the launcher act as this wrapper.
pub const RANK: &str = "rank";

/// What every task of a step is told.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub id: u64,
    /// Each host's name and number of tasks. Ranks fill the hosts in order.
    pub hosts: Vec<(String, u32)>,
    pub cpus_per_task: Option<u32>,
    pub is_labelled: bool,
    /// Patterns for files that differ from task to task.
    pub output: Option<String>,
    pub error: Option<String>,
    pub variables: Vec<(String, String)>,
    pub directory: Option<String>,
}

impl Plan {
    /// The variable that holds the rank when no MPI provides it.
    pub const OWN_RANK: &str = "GLEANER_RANK";

    pub fn tasks(&self) -> u32 {
        self.hosts.iter().map(|(_, tasks)| tasks).sum()
    }

    fn variables(&self, rank: u32) -> Option<HashMap<String, String>> {
        let hosts = self.hosts.iter().enumerate();
        let mut each = hosts
            .flat_map(|(node, (name, tasks))| (0..*tasks).map(move |local| (node, name, local)));
        let (node, name, local) = each.nth(rank as usize)?;
        let names: Vec<_> = self.hosts.iter().map(|(name, _)| name.as_str()).collect();
        let slurm: [(&[&str], String); 8] = [
            (&["SLURM_PROCID"], rank.to_string()),
            (&["SLURM_LOCALID"], local.to_string()),
            (&["SLURM_NODEID"], node.to_string()),
            (&["SLURMD_NODENAME"], name.clone()),
            (&["SLURM_STEP_ID", "SLURM_STEPID"], self.id.to_string()),
            (&["SLURM_STEP_NODELIST"], names.join(",")),
            (&["SLURM_STEP_NUM_NODES", "SLURM_NNODES"], names.len().to_string()),
            (&["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"], self.tasks().to_string()),
        ];
        let slurm = slurm
            .iter()
            .flat_map(|(names, value)| names.iter().map(|&name| (name.to_owned(), value.clone())));
        let cpus =
            self.cpus_per_task.map(|cpus| ("SLURM_CPUS_PER_TASK".to_owned(), cpus.to_string()));
        Some(slurm.chain(cpus).chain(self.variables.clone()).collect())
    }
}

pub fn run_rank(plan: &OsStr, words: &[OsString]) -> anyhow::Result<u8> {
    let plan: Plan = serde_json::from_slice(plan.as_encoded_bytes())?;
    let rank = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", Plan::OWN_RANK].into_iter().find_map(number);
    let rank =
        rank.context("this image's mpirun does not tell a task its rank; try srun --mpi=none")?;
    let variables = plan.variables(rank).context("there are more ranks than the step has tasks")?;
    let (program, arguments) = words.split_first().context("the program is missing")?;
    if let Some(directory) = &plan.directory {
        env::set_current_dir(directory).with_context(|| format!("cannot enter {directory}"))?;
    }

    let look_up =
        |name: &str| variables.get(name).map(OsString::from).or_else(|| env::var_os(name));
    let open = |pattern: &String| streams::open(&streams::name(pattern, look_up), false);
    let output = plan.output.as_ref().map_or_else(|| own(io::stdout()), open)?;
    let error = match &plan.error {
        Some(_) if plan.error == plan.output => output.try_clone()?,
        pattern => pattern.as_ref().map_or_else(|| own(io::stderr()), open)?,
    };
    // Unlike a shell, `srun` looks in the working directory too.
    let here = Path::new(".").join(program);
    let is_here = here.is_file() && find_in_image(program).is_none();
    let mut command = Command::new(if is_here { here.as_os_str() } else { program });
    command.args(arguments).envs(&variables);
    if !plan.is_labelled {
        return Ok(cannot_run(program, &command.stdout(output).stderr(error).exec()));
    }
    let width = (plan.tasks() - 1).to_string().len();
    let relays = streams::label(&mut command, &format!("{rank:width$}: "), [output, error])?;
    let status = command.status();
    drop(command);
    relays.drain();
    Ok(status.map_or_else(|cause| cannot_run(program, &cause), code_of))
}

fn own(stream: impl AsFd) -> anyhow::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}
