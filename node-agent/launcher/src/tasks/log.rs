//! What a task has printed: all of it, or its beginning and its end.

use std::collections::VecDeque;

use bytes::Bytes;

const HEAD: usize = 768 << 10;
const TAIL: usize = 256 << 10;

#[derive(Default)]
pub struct Log {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Log {
    pub fn append(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        self.left_out += self.tail.drain(..self.tail.len().saturating_sub(TAIL)).len();
    }

    /// Appends a message from Gleaner, on a line of its own.
    pub fn append_note(&mut self, message: &str) {
        if self.tail.back().or(self.head.last()).is_some_and(|&last| last != b'\n') {
            self.append(b"\n");
        }
        self.append(format!("[gleaner: {message}]\n").as_bytes());
    }

    pub fn finish(mut self) -> Bytes {
        if self.left_out > 0 {
            let note = format!(
                "\n[gleaner: a task's output is cut at 1 MiB; {} bytes are left out here]\n",
                self.left_out
            );
            self.head.extend(note.bytes());
        }
        self.head.extend(self.tail);
        self.head.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_its_ends_and_says_how_much_is_missing() {
        let mut log = Log::default();
        log.append(b"first");
        (0..2048).for_each(|_| log.append(&[b'.'; 1024]));
        log.append_note("last");
        let text = String::from_utf8(log.finish().into()).unwrap();
        let lines: Vec<_> = text.lines().map(|line| line.trim_matches('.')).collect();
        let note = "[gleaner: a task's output is cut at 1 MiB; 1048598 bytes are left out here]";
        assert_eq!(lines, ["first", note, "", "[gleaner: last]"]);
    }
}
