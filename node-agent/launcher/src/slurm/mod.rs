//! Runs an unmodified sbatch script: provides its variables, its output files, and the Slurm programs that it calls.

mod allocation;
mod batch;
mod lookup;
mod mirror;
mod rank;
mod sharing;
mod step;
mod streams;

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, Write},
    process::Command,
};

use anyhow::{Context, bail};
pub use batch::run_script;
use gleaner_slurm::host_list;
pub use lookup::cannot_run;
pub use rank::{RANK, run_rank};

use self::{allocation::Allocation, lookup::find_in_image};
use crate::processes::code_of;

/// A stand-in program. It takes the name by which it was called and its arguments, and returns an exit code.
type Program = fn(&OsStr, &[OsString]) -> anyhow::Result<u8>;

pub const STAND_INS: [(&str, Program); 6] = [
    ("srun", step::run),
    ("mpirun", mpirun),
    ("mpiexec", mpirun),
    ("scontrol", scontrol),
    ("module", module),
    ("ml", module),
];

/// Runs the image's own `mpirun`, and copies the files that a shared file system would show to every rank.
fn mpirun(name: &OsStr, arguments: &[OsString]) -> anyhow::Result<u8> {
    let Some(program) = find_in_image(name) else {
        return Ok(cannot_run(name, &io::ErrorKind::NotFound.into()));
    };
    let allocation = Allocation::find()?;
    let hosts: Vec<_> = (0..allocation.gang.peers.len()).collect();
    sharing::with_shared_files(&allocation, &hosts, arguments, || {
        Ok(code_of(Command::new(program).args(arguments).status()?))
    })
}

/// Implements `scontrol show hostnames`. It prints the job's own hosts as addresses, because scripts connect to what it prints.
fn scontrol(_: &OsStr, arguments: &[OsString]) -> anyhow::Result<u8> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let list = match words.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
        ["show", "hostnames" | "hostname"] => env::var("SLURM_JOB_NODELIST")
            .context("expected a host list, since SLURM_JOB_NODELIST is not set")?,
        ["show", "hostnames" | "hostname", list] => list.to_owned(),
        _ => bail!("Gleaner supports only `scontrol show hostnames`"),
    };
    let allocation = Allocation::find().ok();
    let names = host_list::expand(&list, host_list::MOST_NAMES)?;
    let reachable =
        |name: String| allocation.as_ref().and_then(|it| it.address_of(&name)).unwrap_or(name);
    // A write error is ignored, since the output is often piped to `head`.
    writeln!(io::stdout(), "{}", names.into_iter().map(reachable).collect::<Vec<_>>().join("\n"))
        .ok();
    Ok(0)
}

fn module(_: &OsStr, _: &[OsString]) -> anyhow::Result<u8> {
    let message = "module commands are ignored; the job uses the software in its image";
    Allocation::find()?.print_once("module", message);
    Ok(0)
}
