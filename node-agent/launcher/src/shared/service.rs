//! The file service's process. It gets the mounts from the agent, and then handles the launcher's requests.
//!
//! Its standard input is the socket on which `gleaner-setup` calls, and its standard output is its link to the launcher.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    setup::{self, Answer},
    wire,
};
use rustix::{
    fs::Mode,
    net::sockopt::{Timeout, set_socket_timeout},
    process::{
        DumpableBehavior, Resource, Rlimit, Signal, getrlimit, set_dumpable_behavior,
        set_parent_process_death_signal, setrlimit, umask,
    },
    stdio::dup2_stdin,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use super::{
    connections::{self, FirstHost, Mount, OtherHost},
    control::ServiceRequest,
};
use crate::runtime::blocking;

/// How long the agent has to make the mounts. It begins when it finds the launcher.
const SETUP_LIMIT: Duration = Duration::from_secs(45);

enum Role {
    Undecided(anyhow::Result<Vec<Mount>>),
    First(FirstHost),
    Other(OtherHost),
}

pub async fn run(directories: &[OsString]) -> anyhow::Result<u8> {
    rustix::thread::set_name(setup::FILE_SERVICE_NAME)?;
    // The job has the same user id, and could otherwise take this process's FUSE descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // A launcher cannot exit while one of its threads waits on a mount, and the end of this process ends that wait.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // Scripts clean up with commands such as `pkill -u $USER`.
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    umask(Mode::empty());
    // The first host has a descriptor for each file that any host is writing.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    let directories: Vec<_> = directories.iter().map(PathBuf::from).collect();
    let mut role = Role::Undecided(blocking(move || mount(directories)).await);
    let link = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut link = wire::local_link::<(u32, ServiceRequest), (u32, Answer)>(link)?;
    let mut next = link.try_next().await?;
    while let Some((number, request)) = next {
        // The launcher sends another request before the answer only if it has given this one up.
        next = tokio::select! {
            answer = role.handle(request) => {
                link.send((number, answer.map_err(|cause| format!("{cause:#}")))).await?;
                link.try_next().await?
            }
            later = link.try_next() => later?,
        };
    }
    Ok(0)
}

impl Role {
    async fn handle(&mut self, request: ServiceRequest) -> anyhow::Result<()> {
        let take = |mounts: &mut anyhow::Result<_>| std::mem::replace(mounts, Ok(Vec::new()));
        match (&mut *self, request) {
            (Self::Undecided(mounts), ServiceRequest::Serve { certificate_name, inputs }) => {
                *self = Self::First(
                    connections::serve(take(mounts)?, certificate_name, &inputs).await?,
                );
            }
            (Self::Undecided(mounts), ServiceRequest::Connect { certificate_name, first_host }) => {
                *self = Self::Other(
                    connections::connect(take(mounts)?, &certificate_name, first_host).await?,
                );
            }
            (Self::First(first), ServiceRequest::Flush) => first.flush().await?,
            (Self::First(first), ServiceRequest::Finish) => first.finish().await?,
            (Self::Other(other), ServiceRequest::Finish) => other.finish().await,
            (
                Self::Undecided(_) | Self::Other(_),
                ServiceRequest::Flush | ServiceRequest::Finish,
            ) => {}
            (_, ServiceRequest::Serve { .. } | ServiceRequest::Connect { .. }) => {
                bail!("sharing has begun already")
            }
        }
        Ok(())
    }
}

fn mount(directories: Vec<PathBuf>) -> anyhow::Result<Vec<Mount>> {
    // The directories must be opened before the mounts hide them.
    let on_disk: Vec<_> = directories.iter().map(File::open).collect::<Result<_, _>>()?;
    let devices = request_mounts(&directories).context("cannot mount the shared directory")?;
    let mounts = directories.into_iter().zip(on_disk).zip(devices);
    Ok(mounts.map(|((path, on_disk), device)| Mount { path, on_disk, device }).collect())
}

fn request_mounts(directories: &[PathBuf]) -> anyhow::Result<Vec<OwnedFd>> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    // The socket must close after this one call, so that a restarted agent mounts nothing again.
    dup2_stdin(File::open("/dev/null")?)?;
    set_socket_timeout(&listener, Timeout::Recv, Some(SETUP_LIMIT))?;
    let stream = loop {
        match listener.accept() {
            // With a timeout, a pause of the pod interrupts the call.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            accepted => {
                break accepted.ok().context("the desktop's agent has not set the pod up")?.0;
            }
        }
    };
    Ok(setup::request_mounts(&stream, directories)?)
}
