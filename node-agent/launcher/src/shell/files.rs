//! Serves files to another host: the inputs as they arrive, or the files that the other host has selected for `gleaner-sync`.

use std::{io, pin::pin, time::Duration};

use futures::{SinkExt, TryStreamExt};
use gleaner_files::batches;
use gleaner_protocol::{
    files::{Reply, Request},
    wire::Link,
};
use tokio::time::timeout;

use crate::{host::Host, sync, transfer};

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);

pub async fn serve(host: &Host, mut link: Link<Request, Reply>) -> io::Result<()> {
    let mut selected = None;
    while let Some(request) = link.try_next().await? {
        let reply = match request {
            Request::Select(patterns) => match sync::select(host, &patterns).await {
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
                        None => host.relay.source_of(&chunks).await,
                    };
                    transfer::read(&source, chunks.clone()).await
                });
                loop {
                    match timeout(KEEPALIVE_INTERVAL, &mut reading).await {
                        Ok(read) => {
                            break read.map_or_else(|cause| Reply::refused(&cause), Reply::Chunks);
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
