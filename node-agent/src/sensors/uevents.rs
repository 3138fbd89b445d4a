//! Listens for the kernel's uevents, which announce that a device was added, removed or changed.

use std::{io, os::fd::OwnedFd};

use rustix::{
    io::{Errno, read},
    net::{AddressFamily, SocketFlags, SocketType, bind, netlink, socket_with},
};
use tokio::io::{Interest, unix::AsyncFd};

use crate::waiting::awaitable;

/// The multicast group of the kernel's own uevents, which reach every pod's network namespace.
const KERNEL: u32 = 1;

pub struct Uevents {
    socket: AsyncFd<OwnedFd>,
    wanted: String,
}

impl Uevents {
    pub fn of(subsystem: &str) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let protocol = Some(netlink::KOBJECT_UEVENT);
        let socket = socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, protocol)?;
        bind(&socket, &netlink::SocketAddrNetlink::new(0, KERNEL))?;
        Ok(Self { socket: awaitable(socket)?, wanted: format!("SUBSYSTEM={subsystem}") })
    }

    pub async fn next(&self) -> io::Result<()> {
        let concerns_us = |socket: &OwnedFd| {
            let mut message = [0; 4096];
            match read(socket, &mut message) {
                // The buffer has overflowed, and a lost event may have been for this subsystem.
                Err(Errno::NOBUFS) => Ok(true),
                length => {
                    let mut fields = message[..length?].split(|&byte| byte == 0);
                    Ok(fields.any(|field| field == self.wanted.as_bytes()))
                }
            }
        };
        while !self.socket.async_io(Interest::READABLE, concerns_us).await? {}
        Ok(())
    }
}
