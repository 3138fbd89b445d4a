//! The file system that shows one directory to all the hosts of a job.
//!
//! The first host keeps the files in a plain directory, and runs the [`Server`]. Every host, the first included, mounts the
//! directory with FUSE and runs a [`Client`]. Neither needs any privilege once the mount exists.
//!
//! # Coherence
//!
//! When a call that changes a file has returned on one host, every later call on any host sees the change. Clients still cache
//! names, attributes and contents, because of two rules:
//!
//! - The server knows which clients have cached each file. It replies to a change only when they have all dropped their copies.
//! - A client that is alone in using a file gets a *write lease*, and then sends its writes without waiting for the replies.
//!   Before the server lets another client see the file, it recalls the lease.
//!
//! Names and attributes are cached in the client, and not in the kernel. To drop a name, the kernel needs its directory's lock,
//! which a call that waits for the server may hold. Two hosts that changed one directory would then wait for each other.
//!
//! As on NFS, if two hosts write to the same page through `mmap`, one of the writes can be lost.

mod attributes;
mod client;
mod disk;
mod messages;
mod server;

pub use client::Client;
pub use messages::{ToClient, ToServer};
pub use server::{LostWrite, Server};
