//! Exchanges files with the other hosts: the inputs as they arrive, and the files that `gleaner-sync` selects.

use std::{cell::RefCell, io, pin::pin, rc::Rc, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{SinkExt, TryStreamExt};
use gleaner_files::{DiskError, Entry, Name, Patterns, Tree, batches};
use gleaner_protocol::{
    files::{Reply, Request},
    shell::Keep,
    wire::Link,
};
use tokio::time::timeout;

use crate::{
    gang::Gang,
    inputs::InputRelay,
    run_gate::RunGate,
    runtime::blocking,
    transfer::{self, Source, TransferError},
    workspace::WorkingDir,
};

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);

pub struct FileExchange<'a> {
    pub dir: Arc<WorkingDir>,
    pub gate: &'a RunGate,
    pub gang: &'a RefCell<Option<Rc<Gang>>>,
    pub inputs: &'a InputRelay,
}

impl FileExchange<'_> {
    pub async fn serve(&self, mut link: Link<Request, Reply>) -> io::Result<()> {
        let mut selected = None;
        while let Some(request) = link.try_next().await? {
            let reply = match request {
                Request::Select(patterns) => match self.select(&patterns).await {
                    Ok((tree, source)) => {
                        selected = Some(source);
                        Reply::Tree(tree)
                    }
                    Err(cause) => Reply::refused(&cause),
                },
                Request::Read(chunks) if batches(&chunks).count() == 1 => {
                    let mut reading = pin!(async {
                        let source = match selected.clone() {
                            Some(source) => source,
                            None => self.inputs.source_of(&chunks).await,
                        };
                        transfer::read(&source, chunks.clone()).await
                    });
                    loop {
                        match timeout(KEEPALIVE_INTERVAL, &mut reading).await {
                            Ok(read) => {
                                break read
                                    .map_or_else(|cause| Reply::refused(&cause), Reply::Chunks);
                            }
                            Err(_) => link.send(Reply::Waiting).await?,
                        }
                    }
                }
                _ => return Err(io::ErrorKind::InvalidData.into()),
            };
            link.send(reply).await?;
        }
        Ok(())
    }

    /// Copies files from another host, and returns the patterns that match nothing there.
    pub async fn pull(
        &self,
        from: usize,
        mut patterns: Vec<String>,
        keep: Keep,
    ) -> anyhow::Result<Vec<String>> {
        let gang = self.gang.borrow().clone().context("the job has not begun")?;
        let mut link = gang.call_for_files(from).await?;
        let mut tree = match transfer::ask(&mut link, Request::Select(patterns.clone())).await? {
            Reply::Tree(tree) => tree,
            other => return Err(TransferError::from_reply(other).into()),
        };

        patterns.retain(|text| {
            Patterns::new(&[text]).is_ok_and(|pattern| {
                !text.is_empty() && !tree.iter().any(|(name, _)| pattern.matches(name))
            })
        });
        if from == gang.own {
            return Ok(patterns);
        }
        let dir = self.dir.clone();
        let stays = move |name: &Name, entry: &Entry| {
            dir.stamp(name).zip(entry.file()).is_some_and(|(here, file)| match keep {
                Keep::Nothing => false,
                Keep::Newer => here.modified >= file.modified,
            })
        };
        let tree = blocking(move || {
            tree.retain(|name, entry| !stays(name, entry));
            tree
        });
        let unpacker = transfer::unpacker(&self.dir.path, tree.await).await?;
        transfer::download(&mut link, &unpacker, Duration::MAX, || ()).await?;
        // The files must not be replaced while a capture reads them.
        self.gate.granted().await;
        let dir = self.dir.clone();
        let finishing = blocking(move || {
            unpacker.finish()?;
            if from == 0 {
                dir.mark_copies(unpacker.tree().files().map(|(name, _)| name));
            }
            anyhow::Ok(())
        });
        finishing.await?;
        Ok(patterns)
    }

    /// The serving side of [`Self::pull`].
    async fn select(&self, patterns: &[String]) -> anyhow::Result<(Tree, Source)> {
        let dir = self.dir.clone();
        let patterns = Patterns::new(patterns)?;
        let tree = blocking(move || {
            let mut tree = Tree::default();
            for (name, stamp) in dir.stamps().into_iter().filter(|(name, _)| patterns.matches(name))
            {
                let entry = dir.describe(&name, &stamp, |_, _| Ok(()))?;
                tree.insert(name, entry);
            }
            Ok::<_, DiskError>(tree)
        });
        let tree = tree.await?;
        tree.check()?;
        let source = transfer::source(&self.dir.path, &tree);
        Ok((tree, source))
    }
}
