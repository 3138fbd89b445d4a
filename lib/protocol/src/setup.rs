//! How a pod gets its mounts and its network from `gleaner-setup`, which has the privilege for that.
//!
//! The pod listens on one socket for each [`Service`]. `gleaner-setup` connects, is sent a request, and answers it.

use std::{
    ffi::CStr,
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::{IpAddr, Shutdown},
    os::{
        fd::{AsFd, OwnedFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    path::PathBuf,
    time::Duration,
};

use rustix::{
    cmsg_space,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    },
};
use serde::{Deserialize, Serialize};

use crate::wire::{decode, encode};

/// The home, the working directory and the scratch directory.
const MOST_MOUNTS: usize = 3;
const LARGEST_MESSAGE: usize = 16 << 10;
/// How long either side waits for the other.
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

/// The process name by which `gleaner-setup` finds the file service among the launcher's children.
pub const FILE_SERVICE_NAME: &CStr = c"gleaner-files";

/// The PID that a process in a pod sees for any process outside.
pub const OUTSIDE_PID: i32 = 0;

#[derive(Clone, Copy)]
pub enum Service {
    Mounts,
    Network,
}

impl Service {
    /// An abstract address, which exists only in the pod's own network namespace.
    pub fn address(self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(match self {
            Self::Mounts => "gleaner-mounts",
            Self::Network => "gleaner-network",
        })
    }

    /// `gleaner-setup` answers only if the pod's PID 1 has called this.
    pub fn listen(self) -> io::Result<UnixListener> {
        UnixListener::bind_addr(&self.address()?)
    }
}

/// Asks for a private network among these pods. A later request replaces an earlier one.
#[derive(Clone, Serialize, Deserialize)]
pub struct NetworkRequest {
    /// This host's index in `pods`.
    pub own: usize,
    /// The address of each host's pod.
    pub pods: Vec<IpAddr>,
}

/// An error is the cause in words.
pub type Answer = Result<(), String>;

/// The pod's side. Returns a descriptor of `/dev/fuse` for each directory.
pub fn request_mounts(
    mut stream: &UnixStream,
    directories: &[PathBuf],
) -> io::Result<Vec<OwnedFd>> {
    stream.set_read_timeout(Some(ANSWER_LIMIT))?;
    stream.write_all(&encode(&directories)?)?;
    stream.shutdown(Shutdown::Write)?;

    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MOST_MOUNTS))];
    let (mut reply, mut control) = (vec![0; LARGEST_MESSAGE], RecvAncillaryBuffer::new(&mut space));
    let flags = RecvFlags::CMSG_CLOEXEC;
    let received = recvmsg(stream, &mut [IoSliceMut::new(&mut reply)], &mut control, flags)?;
    decode::<Answer>(&reply[..received.bytes])?.map_err(io::Error::other)?;
    match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(devices)) => Ok(devices.collect()),
        _ => Err(io::Error::other("the reply has no descriptors")),
    }
}

/// The side of `gleaner-setup`. If `mount` fails, the pod is told why.
pub fn serve_mounts(
    stream: &UnixStream,
    mount: impl FnOnce(&[PathBuf]) -> Result<Vec<OwnedFd>, String>,
) -> io::Result<()> {
    stream.set_read_timeout(Some(ANSWER_LIMIT))?;
    let mut request = Vec::new();
    stream.take(LARGEST_MESSAGE as u64).read_to_end(&mut request)?;
    let directories: Vec<PathBuf> = decode(&request)?;
    let mounted = if directories.len() <= MOST_MOUNTS {
        mount(&directories)
    } else {
        Err(format!("a pod may have at most {MOST_MOUNTS} shared directories"))
    };

    let devices: Vec<_> = mounted.iter().flatten().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MOST_MOUNTS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&devices));
    let reply = encode(&mounted.as_ref().map(drop))?;
    sendmsg(stream, &[IoSlice::new(&reply)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}
