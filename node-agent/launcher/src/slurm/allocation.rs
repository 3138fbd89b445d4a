//! The hosts and slots of one run of a batch script, and the folder through which its steps coordinate.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    thread,
};

use anyhow::Context;
use gleaner_slurm::spread;

use super::lookup::number;
use crate::gang::Gang;

/// The variable that tells the programs called by the script where the folder is.
const FOLDER: &str = "GLEANER_BATCH";

/// Settings that turn off MPI's Slurm support. An MPI that sees Slurm's variables would otherwise ask Slurm for its hosts, and
/// start its ranks with `srun`.
const NO_SLURM: [(&str, &str); 10] = [
    ("OMPI_MCA_ras", "^slurm"),
    ("OMPI_MCA_plm", "^slurm"),
    ("OMPI_MCA_ess", "^slurm"),
    ("PRTE_MCA_ras", "^slurm"),
    ("PRTE_MCA_plm", "^slurm"),
    ("PRTE_MCA_ess", "^slurm"),
    ("HYDRA_RMK", "user"),
    ("I_MPI_HYDRA_RMK", "user"),
    // Slurm lets `mpirun` and `srun` start a rank on each CPU of a task.
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", "slot:oversubscribe"),
];

pub struct Allocation {
    pub gang: Gang,
    /// The number of the job's tasks on each host.
    pub slots: Vec<u32>,
    pub folder: PathBuf,
}

impl Allocation {
    pub fn begin(folder: &Path) -> anyhow::Result<Self> {
        let gang = Gang::read()?;
        let hosts = u32::try_from(gang.peers.len())?;
        let each = number("SLURM_NTASKS_PER_NODE").unwrap_or(1);
        let slots = spread(number("SLURM_NTASKS").unwrap_or(hosts * each), hosts);
        fs::write(folder.join("slots"), serde_json::to_vec(&slots)?)?;
        Ok(Self { gang, slots, folder: folder.to_owned() })
    }

    pub fn find() -> anyhow::Result<Self> {
        let folder = PathBuf::from(env::var_os(FOLDER).unwrap_or_default());
        let slots = fs::read(folder.join("slots"))
            .context("this command works only in a batch script, on the job's first host")?;
        Ok(Self { gang: Gang::read()?, slots: serde_json::from_slice(&slots)?, folder })
    }

    pub fn names(&self) -> Vec<String> {
        self.gang.peers.iter().map(|peer| peer.name.clone()).collect()
    }

    /// Returns Slurm's variables and the others that the script needs. Variables that follow from `#SBATCH` directives are
    /// already in the job's `env`.
    pub fn variables(&self) -> io::Result<Vec<(String, OsString)>> {
        let (names, attempt) = (self.names(), &self.gang.attempt);
        // The job ID must be a number, because scripts do arithmetic with it.
        let id =
            attempt.job_uid.get(..6).and_then(|hex| u32::from_str_radix(hex, 16).ok()).unwrap_or(0)
                + 1;
        let cpus = number("SLURM_CPUS_ON_NODE").unwrap_or_else(|| {
            thread::available_parallelism().map_or(1, |lent| lent.get().try_into().unwrap_or(1))
        });
        let array = number("SLURM_ARRAY_TASK_ID").and(number("GLEANER_TASK"));
        let mut slurm: Vec<(&[&str], String)> = vec![
            (&["SLURM_JOB_ID", "SLURM_JOBID"], (id + array.unwrap_or(0)).to_string()),
            (&["SLURM_JOB_NODELIST", "SLURM_NODELIST"], names.join(",")),
            (&["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], names.len().to_string()),
            (&["SLURM_NTASKS", "SLURM_NPROCS"], self.slots.iter().sum::<u32>().to_string()),
            (&["SLURM_TASKS_PER_NODE"], runs(&self.slots)),
            (&["SLURM_JOB_CPUS_PER_NODE"], runs(&vec![cpus; names.len()])),
            (&["SLURM_CPUS_ON_NODE"], cpus.to_string()),
            (&["SLURMD_NODENAME", "SLURM_SUBMIT_HOST"], names[0].clone()),
            (&["SLURM_LAUNCH_NODE_IPADDR"], self.gang.peers[0].address.to_string()),
            (&["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"], "0".to_owned()),
            (&["SLURM_JOB_ACCOUNT"], attempt.namespace.clone()),
            (&["SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION"], "gleaner".to_owned()),
            (&["SLURM_JOB_QOS", "SLURM_JOB_USER"], "gleaner".to_owned()),
        ];
        if array.is_some() {
            slurm.push((&["SLURM_ARRAY_JOB_ID"], id.to_string()));
        } else if attempt.serial > 1 {
            slurm.push((&["SLURM_RESTART_COUNT"], (attempt.serial - 1).to_string()));
        }
        let slurm = slurm
            .iter()
            .flat_map(|(names, value)| names.iter().map(move |&name| (name, value.into())));
        let for_mpi = NO_SLURM.iter().filter(|(name, _)| env::var_os(name).is_none());
        let all = slurm.chain(for_mpi.map(|&(name, value)| (name, value.into())));
        let all = all.chain([
            ("SLURM_SUBMIT_DIR", env::current_dir()?.into()),
            (FOLDER, self.folder.clone().into()),
        ]);
        let hosts = self.write_hostfile(&self.folder.join("hosts"), &self.slots)?;
        Ok(all.map(|(name, value)| (name.to_owned(), value)).chain(hosts).collect())
    }

    /// Writes a host file with `ranks[i]` lines for host `i`. Returns the variables that point MPI to the new file: all those
    /// that now have the same value as `GLEANER_HOSTFILE`.
    pub fn write_hostfile(
        &self,
        path: &Path,
        ranks: &[u32],
    ) -> io::Result<Vec<(String, OsString)>> {
        fs::write(path, self.gang.hostfile(ranks.iter().copied()))?;
        let last = env::var_os("GLEANER_HOSTFILE");
        let pointers = env::vars_os().filter(|(_, value)| Some(value) == last.as_ref());
        Ok(pointers.filter_map(|(name, _)| Some((name.into_string().ok()?, path.into()))).collect())
    }

    /// Opens a file in the folder, and keeps it locked against other steps until it is closed.
    pub fn lock(&self, name: &str) -> io::Result<File> {
        let file = File::options().create(true).append(true).open(self.folder.join(name))?;
        file.lock().map(|()| file)
    }

    /// Prints a message, unless this run of the script has already printed one on `topic`.
    pub fn print_once(&self, topic: &str, message: &str) {
        if File::create_new(self.folder.join(format!("said-{topic}"))).is_ok() {
            eprintln!("gleaner: {message}");
        }
    }
}

/// Formats counts in Slurm's run-length notation, such as `2(x3),1`.
fn runs(counts: &[u32]) -> String {
    let run = |equal: &[u32]| match equal.len() {
        1 => equal[0].to_string(),
        times => format!("{}(x{times})", equal[0]),
    };
    counts.chunk_by(u32::eq).map(run).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_counts_are_written_as_slurm_does() {
        assert_eq!([runs(&spread(7, 4)), runs(&spread(4, 1))], ["2(x3),1", "4"]);
    }
}
