//! Runs an unmodified sbatch script: provides its variables, its output files, and the Slurm programs that it calls.

mod allocation;
mod batch;
mod lookup;
mod mirror;
mod rank;
mod step;
mod streams;

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, Write},
};

use anyhow::{Context, bail};
pub use batch::run_script;
use gleaner_slurm::host_list;
pub use lookup::cannot_run;
pub use rank::{RANK, run_rank};

use self::allocation::Allocation;

/// A stand-in program. It takes the name by which it was called and its arguments, and returns an exit code.
type Program = fn(&OsStr, &[OsString]) -> anyhow::Result<u8>;

pub const STAND_INS: [(&str, Program); 4] =
    [("srun", step::run), ("scontrol", scontrol), ("module", module), ("ml", module)];

/// Implements `scontrol show hostnames`.
fn scontrol(_: &OsStr, arguments: &[OsString]) -> anyhow::Result<u8> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let list = match words.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
        ["show", "hostnames" | "hostname"] => env::var("SLURM_JOB_NODELIST")
            .context("expected a host list, since SLURM_JOB_NODELIST is not set")?,
        ["show", "hostnames" | "hostname", list] => list.to_owned(),
        _ => bail!("Gleaner supports only `scontrol show hostnames`"),
    };
    let names = host_list::expand(&list, host_list::MOST_NAMES)?;
    // A write error is ignored, since the output is often piped to `head`.
    writeln!(io::stdout(), "{}", names.join("\n")).ok();
    Ok(0)
}

fn module(_: &OsStr, _: &[OsString]) -> anyhow::Result<u8> {
    let message = "module commands are ignored; the job uses the software in its image";
    Allocation::find()?.print_once("module", message);
    Ok(0)
}
