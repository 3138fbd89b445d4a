//! The variables that let an unmodified `mpirun` find the other hosts.

use gleaner_crds::HarvestJobSpec;
use gleaner_protocol::layout::{HOME, HOSTFILE, REMOTE_SHELL};
use k8s_openapi::api::core::v1::EnvVar;

/// What container runtimes call a pod's network interface.
const INTERFACE: &str = "eth0";

/// Each MPI ignores the others' variables. Open MPI 5 ignores version 4's too,
/// and would quietly run every rank on one host. Nothing is bound to a core,
/// since MPI sees all of the desktop's and would put every job on the first.
const FIXED: &[(&str, &str)] = &[
    ("HOME", HOME),
    ("USER", "gleaner"),
    ("GLEANER_HOSTFILE", HOSTFILE),
    // Open MPI 4
    ("OMPI_MCA_orte_default_hostfile", HOSTFILE),
    ("OMPI_MCA_orte_set_default_slots", "1"),
    ("OMPI_MCA_plm_rsh_agent", REMOTE_SHELL),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_oob_tcp_if_include", INTERFACE),
    ("OMPI_MCA_btl_tcp_if_include", INTERFACE),
    // Open MPI 5
    ("PRTE_MCA_prte_default_hostfile", HOSTFILE),
    ("PRTE_MCA_prte_set_default_slots", "1"),
    ("PRTE_MCA_plm_ssh_agent", REMOTE_SHELL),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("PRTE_MCA_prte_if_include", INTERFACE),
    // MPICH
    ("HYDRA_HOST_FILE", HOSTFILE),
    ("HYDRA_LAUNCHER", "rsh"),
    ("HYDRA_LAUNCHER_EXEC", REMOTE_SHELL),
    ("HYDRA_IFACE", INTERFACE),
    // Intel MPI
    ("I_MPI_HYDRA_HOST_FILE", HOSTFILE),
    ("I_MPI_HYDRA_BOOTSTRAP", "rsh"),
    ("I_MPI_HYDRA_BOOTSTRAP_EXEC", REMOTE_SHELL),
    ("I_MPI_HYDRA_IFACE", INTERFACE),
    ("I_MPI_PIN", "0"),
    // Ranks on one host would read each other's memory, which seccomp or Yama may forbid.
    ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
    ("OMPI_MCA_smsc", "^cma"),
    ("MPIR_CVAR_CH4_CMA_ENABLE", "0"),
    // Hydra would give every rank the first host's variables, its index included.
    // The remote shell brings along those that the caller has set.
    ("HYDRA_ENV", "none"),
    ("I_MPI_HYDRA_ENV", "none"),
];

/// Open MPI would pass on the `SIGCONT` that ends each capture, and say so in the
/// job's output. It can only be told to pass on no signal at all.
const FOR_CHECKPOINTS: &[(&str, &str)] =
    &[("OMPI_MCA_ess_base_forward_signals", "none"), ("PRTE_MCA_ess_base_forward_signals", "none")];

/// NVIDIA's runtime gives a container the GPUs that this variable names, and CUDA images set it to `all`.
const VISIBLE_GPUS: &str = "NVIDIA_VISIBLE_DEVICES";

/// One host's part in an attempt.
pub struct Share {
    pub attempt: u32,
    pub host: usize,
    pub hosts: usize,
    pub slots: u32,
    /// The whole CPUs that it may use.
    pub cpus: u64,
}

/// Gleaner's variables come first, so that the job's own can refer to them, and win.
pub fn variables(spec: &HarvestJobSpec, share: &Share) -> Vec<EnvVar> {
    let counts = [
        ("GLEANER_HOSTS", share.hosts as u64),
        ("GLEANER_SLOTS", share.hosts as u64 * u64::from(share.slots)),
        ("GLEANER_HOST_INDEX", share.host as u64),
        ("GLEANER_ATTEMPT", share.attempt.into()),
    ];
    // Some programs abort when this disagrees with their flags, so it is set only on request.
    let threads = spec.slots_per_host.and_then(|slots| share.cpus.checked_div(slots.into()));
    let threads = threads.map(|threads| ("OMP_NUM_THREADS", threads.max(1)));

    let numbers =
        counts.into_iter().chain(threads).map(|(name, number)| (name, number.to_string()));
    // For a job that asks for GPUs the device plugin sets the variable, and the pod's own value would win over that.
    let own: Vec<_> = spec
        .container
        .env
        .iter()
        .filter(|variable| variable.name != VISIBLE_GPUS)
        .cloned()
        .collect();
    let asked = spec.demand.checked_resources().unwrap_or_default();
    let has_gpus = asked
        .iter()
        .any(|(name, count)| name.starts_with("nvidia.com/") && count.thousandths() > 0);
    let no_gpus = (!has_gpus).then_some(&(VISIBLE_GPUS, "void"));
    let quiet = FOR_CHECKPOINTS.iter().filter(|_| spec.files.checkpoint.is_some());
    (FIXED
        .iter()
        .chain(quiet)
        .chain(no_gpus)
        .map(|&(name, value)| (name, value.to_owned()))
        .chain(numbers))
    .filter(|(name, _)| own.iter().all(|variable| variable.name != *name))
    .map(|(name, value)| EnvVar { name: name.to_owned(), value: Some(value), value_from: None })
    .chain(own.iter().cloned())
    .collect()
}
