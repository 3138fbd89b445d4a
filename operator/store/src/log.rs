//! One attempt's output, stored in blocks. Objects cannot be appended to, so the last block is rewritten as it grows.

use std::collections::BTreeMap;

use bytes::Bytes;
use object_store::{Result, path::Path};

use crate::{Audit, Store};

/// Part of the store's format.
const BLOCK: usize = 256 << 10;

pub struct Log {
    store: Store,
    folder: Path,
}

/// Returns the number of the block that holds `offset`, and the position within that block.
fn locate(offset: u64) -> (u64, usize) {
    let block = BLOCK as u64;
    (offset / block, (offset % block).try_into().expect("a remainder is less than a block"))
}

impl Store {
    pub fn log(&self, job_uid: &str, attempt: u32) -> Log {
        let folder = Path::from_iter(["jobs", job_uid, "logs", &attempt.to_string()]);
        Log { store: self.clone(), folder }
    }
}

impl Log {
    /// Reads from `offset` to the end of its block. The result is empty at the end of the log.
    pub async fn read(&self, offset: u64) -> Result<Bytes> {
        let (block, start) = locate(offset);
        let bytes = self.store.read(&self.path(block)).await?.unwrap_or_default();
        Ok(bytes.slice(start.min(bytes.len())..))
    }

    /// The last `most` bytes.
    pub async fn tail(&self, most: u64) -> Result<Vec<u8>> {
        let start = self.length().await?.saturating_sub(most);
        let mut tail = Vec::new();
        loop {
            match self.read(start + tail.len() as u64).await? {
                bytes if bytes.is_empty() => return Ok(tail),
                bytes => tail.extend_from_slice(&bytes),
            }
        }
    }

    /// Returns a writer that appends at the current end of the log. A log must have only one writer at a time.
    pub async fn writer(self) -> Result<LogWriter> {
        let length = self.length().await?;
        let last_block = self.read(length - locate(length).1 as u64).await?.into();
        Ok(LogWriter { log: self, length, last_block })
    }

    /// Checks that every block but the last is full, since readers stop at a short block. `sizes` is keyed by block number.
    pub(super) async fn audit(&self, audit: &mut Audit, sizes: &BTreeMap<u64, u64>) -> Result<()> {
        let last = sizes.last_key_value().map_or(0, |(&number, _)| number);
        for number in (0..last).filter(|number| sizes.get(number) != Some(&(BLOCK as u64))) {
            let path = self.path(number);
            if audit.repairs {
                let mut block = Vec::from(self.store.read(&path).await?.unwrap_or_default());
                block.extend(b"\n[gleaner: the store has lost a part of this output]");
                block.resize(BLOCK - 1, b' ');
                block.push(b'\n');
                self.store.put(&path, block.into()).await?;
            }
            let loss = "The job's output has a note in its place.";
            audit.lossy(format!("{path} is missing or cut short."), loss);
        }
        Ok(())
    }

    async fn length(&self) -> Result<u64> {
        Ok(self.store.objects_in(&self.folder).await?.iter().map(|block| block.size).sum())
    }

    fn path(&self, block: u64) -> Path {
        self.folder.clone().join(format!("{block:06}"))
    }
}

pub struct LogWriter {
    log: Log,
    length: u64,
    last_block: Vec<u8>,
}

impl LogWriter {
    /// Appends `bytes` if `offset` is the end of the log. Always returns the log's length, which tells a sender that has repeated
    /// itself where to continue.
    pub async fn append(&mut self, offset: u64, mut bytes: &[u8]) -> Result<u64> {
        if offset != self.length {
            return Ok(self.length);
        }
        while !bytes.is_empty() {
            let (added, rest) = bytes.split_at(bytes.len().min(BLOCK - self.last_block.len()));
            let block = [&self.last_block, added].concat();
            let path = self.log.path(locate(self.length).0);
            self.log.store.put(&path, block.clone().into()).await?;
            self.last_block = if block.len() == BLOCK { Vec::new() } else { block };
            self.length += added.len() as u64;
            bytes = rest;
        }
        Ok(self.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn output_reads_back_whole_across_blocks_restarts_and_repeats() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::in_directory(directory.path()).await;
        let output: Vec<u8> = (0..=250).cycle().take(3 * BLOCK + 9).collect();

        let mut start = 0;
        for end in [1, 100, BLOCK, 2 * BLOCK + 5, output.len()] {
            let mut writer = store.log("job", 1).writer().await.unwrap();
            for _ in 0..2 {
                let length = writer.append(start as u64, &output[start..end]).await.unwrap();
                assert_eq!(length, end as u64);
            }
            start = end;
        }

        let log = store.log("job", 1);
        assert_eq!(log.tail(u64::MAX).await.unwrap(), output);
        assert_eq!(log.tail(20).await.unwrap(), output[output.len() - 20..]);
        assert!(log.read(u64::MAX).await.unwrap().is_empty());
        assert!(store.log("job", 2).tail(20).await.unwrap().is_empty());
    }
}
