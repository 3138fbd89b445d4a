//! Tests through real mounts. They need `/dev/fuse` and user namespaces.
#![cfg(test)]

mod caching;
mod coherence;
mod failures;
mod gang;
mod locks;
mod random;
