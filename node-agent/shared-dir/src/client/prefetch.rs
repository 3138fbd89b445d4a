//! Fetches a directory's small files ahead of a program that reads many of them, as an import or a compiler does.
//! Each file would otherwise cost a round trip.

use fuser::INodeNo;

use super::session::State;
use crate::messages::{LARGEST_PREFETCH, Operation};

/// After this many small files of one directory have been read from the server, more are fetched ahead.
const READS_BEFORE_PREFETCH: usize = 3;
/// The most bytes that are fetched at a time. Later requests wait behind them, for 8 ms at 1 Gbit/s.
const BATCH: u64 = 1 << 20;
/// In a larger directory, each host of a job is likely to read only its own share of the files.
const MOST_NAMES: usize = 512;

/// Call this after asking the server for the beginning of a file.
pub fn after_read(state: &mut State, node: INodeNo) {
    let cache = &mut state.cache;
    let size_if_small = |size: Option<u64>| size.filter(|&it| it <= LARGEST_PREFETCH.into());
    let Some(directory) = size_if_small(cache.file_size(node)).and(cache.node(node).directory)
    else {
        return;
    };
    let reads = &mut cache.node(directory).small_reads;
    *reads += 1;
    if !reads.is_multiple_of(READS_BEFORE_PREFETCH)
        || cache.children(directory).nth(MOST_NAMES).is_some()
    {
        return;
    }
    let mut bytes = 0;
    let unread = cache.children(directory).filter(|&it| !cache.has_contents(it));
    let small = unread.filter_map(|it| Some((it, size_if_small(cache.file_size(it))?)));
    let batch = small.map_while(|(file, size)| {
        bytes += size;
        (bytes <= BATCH).then_some(file)
    });
    for file in batch.collect::<Vec<_>>() {
        state.request(Operation::Prefetch(file), |_, _| {});
    }
}
