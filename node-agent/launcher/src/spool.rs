//! Buffers the command's output on the host, so that none is lost while the broker is unreachable.

use std::{cell::RefCell, collections::VecDeque, fs::File, io, os::unix::fs::FileExt, path::Path};

use bytes::Bytes;
use gleaner_protocol::broker::OUTPUT_CHUNK;
use tokio::sync::watch;

/// How many bytes are kept from the end of an output that exceeds the limit.
const TAIL: usize = 64 << 10;
/// Room for the line that says how much was left out.
const NOTE: usize = 128;

pub struct Spool {
    file: File,
    /// How many bytes are kept from the beginning of the output.
    head_limit: u64,
    length: watch::Sender<u64>,
    overflow: RefCell<Overflow>,
}

#[derive(Default)]
struct Overflow {
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Spool {
    /// A spool that never grows past `limit`.
    pub fn create(directory: &Path, limit: u64) -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(directory)?,
            head_limit: limit.saturating_sub((TAIL + NOTE) as u64),
            length: watch::Sender::new(0),
            overflow: RefCell::default(),
        })
    }

    pub fn length(&self) -> watch::Receiver<u64> {
        self.length.subscribe()
    }

    /// Appends output. Bytes that do not fit, because of the limit or a full disk, go to the in-memory tail.
    pub fn append(&self, bytes: &[u8]) {
        let mut overflow = self.overflow.borrow_mut();
        let fits = *self.length.borrow() + bytes.len() as u64 <= self.head_limit;
        if fits && overflow.tail.is_empty() && self.write(bytes).is_ok() {
            return;
        }
        overflow.tail.extend(bytes);
        let excess = overflow.tail.len().saturating_sub(TAIL);
        overflow.tail.drain(..excess);
        overflow.left_out += excess;
    }

    /// Adds the tail, once the output has ended.
    pub fn close(&self) -> io::Result<()> {
        let Overflow { mut tail, left_out } = self.overflow.take();
        if left_out > 0 {
            let note = format!("\n[gleaner: {left_out} bytes of output are left out here]\n");
            self.write(note.as_bytes())?;
        }
        self.write(tail.make_contiguous())
    }

    /// Reads from `offset`, at most as much as fits in one message.
    pub fn read(&self, offset: u64) -> io::Result<Bytes> {
        let available = self.length.borrow().saturating_sub(offset);
        let mut bytes = vec![0; usize::try_from(available).unwrap_or(usize::MAX).min(OUTPUT_CHUNK)];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes.into())
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let end = *self.length.borrow();
        self.file.write_all_at(bytes, end)?;
        self.length.send_replace(end + bytes.len() as u64);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spooled(limit: usize, pieces: &[&[u8]]) -> Vec<u8> {
        let spool = Spool::create(&std::env::temp_dir(), limit as u64).unwrap();
        for piece in pieces {
            spool.append(piece);
        }
        spool.close().unwrap();
        spool.read(0).unwrap().into()
    }

    #[test]
    fn output_within_the_limit_is_kept_whole() {
        assert_eq!(spooled(1 << 20, &[b"one ", b"\xff two"]), b"one \xff two");
        assert_eq!(spooled(TAIL + NOTE + 4, &[b"one ", b"two"]), b"one two");
    }

    #[test]
    fn past_the_limit_the_beginning_and_the_end_are_kept() {
        let limit = TAIL + NOTE + 10;
        let kept = spooled(limit, &[b"first", &vec![b'.'; TAIL + 96], b"last"]);
        assert!(kept.starts_with(b"first\n[gleaner: 100 bytes of output are left out here]\n..."));
        assert!(kept.ends_with(b"...last"));
        assert!(kept.len() <= limit);
    }
}
