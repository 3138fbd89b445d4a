//! Helpers for awaiting file descriptors and process exits.

use std::{future::pending, io, os::fd::AsRawFd};

use futures::{StreamExt, stream::FuturesUnordered};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::{Interest, unix::AsyncFd};

/// Registers `owner` with Tokio, for waiting until it is readable. `owner` must own its descriptor and keep it open.
#[expect(deprecated, reason = "its successor is unsafe only for a descriptor that is not owned")]
pub fn awaitable<T: AsRawFd>(owner: T) -> io::Result<AsyncFd<T>> {
    AsyncFd::with_interest(owner, Interest::READABLE)
}

/// Returns when one of these processes has ended or cannot be waited for.
pub async fn any_end(processes: impl Iterator<Item = Pid>) {
    let end = async |process| {
        awaitable(pidfd_open(process, PidfdFlags::empty())?)?.readable().await.map(drop)
    };
    if processes.map(end).collect::<FuturesUnordered<_>>().next().await.is_none() {
        pending::<()>().await;
    }
}
