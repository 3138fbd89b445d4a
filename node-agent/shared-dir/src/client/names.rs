//! Looks names up, and lists directories.

use std::time::{Duration, Instant};

use fuser::{Errno, FileHandle, Generation, INodeNo, ReplyDirectory, ReplyEntry};

use super::{
    cache::{CachedName, Listing},
    session::{State, attributes_in, error_in},
};
use crate::{
    attributes::Attributes,
    messages::{Name, Operation},
};

/// The kernel may use a directory's name for this long without asking, which saves a request for each part of each path.
/// In return, another host that moves or removes the directory waits until the time is over.
const DIRECTORY_NAME_LIFETIME: Duration = Duration::from_millis(20);
/// The kernel begins to count that time a little later, and counts in ticks of up to 10 ms.
const KERNEL_DELAY: Duration = Duration::from_millis(25);

pub fn look_up(state: &mut State, name: Name, reply: ReplyEntry) {
    match state.cache.name(name.directory, &name.name) {
        CachedName::Missing => reply.error(Errno::ENOENT),
        CachedName::Exists(node) => state.with_attributes(node, move |state, found| {
            // The name may have changed while the attributes were fetched.
            match state.cache.name(name.directory, &name.name) {
                CachedName::Exists(now) if now == node => {
                    reply_to_lookup(state, name.directory, found, reply);
                }
                _ => ask_server(state, name, reply),
            }
        }),
        CachedName::Unknown => ask_server(state, name, reply),
    }
}

fn ask_server(state: &mut State, name: Name, reply: ReplyEntry) {
    let parent = name.directory;
    state.request(Operation::Lookup(name), move |state, answer| {
        reply_to_lookup(state, parent, attributes_in(answer), reply);
    });
}

fn reply_to_lookup(
    state: &mut State,
    parent: INodeNo,
    found: Result<Attributes, Errno>,
    reply: ReplyEntry,
) {
    if let Ok(found) = found {
        state.cache.node(found.node).directory = Some(parent);
    }
    let mut lifetime = Duration::ZERO;
    if let Some(directory) = found.ok().filter(Attributes::is_directory) {
        lifetime = DIRECTORY_NAME_LIFETIME;
        let until = Instant::now() + lifetime + KERNEL_DELAY;
        state.cache.node(directory.node).name_cached_until = Some(until);
    }
    reply_with_entry(found, lifetime, reply);
}

pub fn reply_with_entry(
    found: Result<Attributes, Errno>,
    name_lifetime: Duration,
    reply: ReplyEntry,
) {
    match found {
        Ok(it) => {
            reply.entry_with_ttls(&Duration::ZERO, &name_lifetime, &it.for_kernel(), Generation(0));
        }
        Err(error) => reply.error(error),
    }
}

pub fn list(
    state: &mut State,
    node: INodeNo,
    handle: FileHandle,
    offset: u64,
    reply: ReplyDirectory,
) {
    if let Some(listing) = state.handles.listings.get(&handle).filter(|_| offset > 0) {
        return reply_with_listing(listing, offset, reply);
    }
    let begin = move |state: &mut State, listing: Listing, reply| {
        reply_with_listing(&listing, offset, reply);
        state.handles.listings.insert(handle, listing);
    };
    if let Some(listing) = state.cache.listing(node) {
        return begin(state, listing, reply);
    }
    state.request(Operation::List(node), move |state, answer| match state.cache.listing(node) {
        Some(listing) => begin(state, listing, reply),
        None => reply.error(error_in(answer)),
    });
}

fn reply_with_listing(listing: &Listing, offset: u64, mut reply: ReplyDirectory) {
    let rest = usize::try_from(offset).ok().and_then(|offset| listing.get(offset..));
    for ((name, (node, kind)), before) in rest.unwrap_or_default().iter().zip(offset..) {
        let is_full = reply.add(*node, before + 1, *kind, name);
        if is_full {
            break;
        }
    }
    reply.ok();
}
