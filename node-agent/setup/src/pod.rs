//! A job's pod, as seen from the desktop through its launcher.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsFd,
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::PathBuf,
};

use anyhow::{Context, ensure};
use gleaner_protocol::setup::Service;
use rustix::{net::sockopt::socket_peercred, thread::move_into_link_name_space};

pub struct Pod {
    pub launcher: i32,
}

impl Pod {
    pub fn of_launcher(launcher: i32) -> Self {
        Self { launcher }
    }

    /// Returns the path of one of the launcher's files in `/proc`.
    pub fn proc_file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.launcher).into()
    }

    pub fn namespace(&self, kind: &str) -> anyhow::Result<File> {
        File::open(self.proc_file("ns").join(kind)).context("cannot find the launcher")
    }

    /// Enters the pod's network, and connects to the launcher. Returns `None` if the launcher does not want this service, or has
    /// had it already.
    pub fn connect(&self, service: Service) -> anyhow::Result<Option<UnixStream>> {
        let network = self.namespace("net")?;
        ensure!(!is_own(&network, "net")?, "the pod uses the desktop's own network");
        enter(&network).context("cannot enter the pod's network")?;
        let stream = match UnixStream::connect_addr(&service.address()?) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return Ok(None),
            connected => connected?,
        };
        // Job code could listen on that address too. It must get neither a FUSE descriptor nor a say in its firewall.
        let listener = socket_peercred(&stream)?.pid.as_raw_pid();
        ensure!(listener == self.launcher, "the request does not come from the launcher");
        Ok(Some(stream))
    }
}

/// Whether this process is in the namespace already.
pub fn is_own(namespace: &File, kind: &str) -> io::Result<bool> {
    Ok(namespace.metadata()?.ino() == fs::metadata(format!("/proc/self/ns/{kind}"))?.ino())
}

pub fn enter(namespace: &File) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), None)?)
}
