//! Asks `gleaner-setup` for the job's private network and firewall.

use std::{cell::Cell, io, time::Duration};

use anyhow::{Context, anyhow};
use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    setup::{self, Answer, NetworkRequest, Service},
    wire::{self, LocalLink},
};
use tokio::net::UnixListener;

use crate::awake;

/// The means to change the pod's network. It must be dropped before job code runs, which also ends `gleaner-setup`.
pub struct NetworkSetup {
    listener: UnixListener,
    link: Cell<Option<LocalLink<Answer, NetworkRequest>>>,
}

impl NetworkSetup {
    /// How long the agent has to answer, which includes a restart of the agent.
    const ANSWER_LIMIT: Duration = Duration::from_secs(45);

    pub fn listen() -> io::Result<Self> {
        let listener = Service::Network.listen()?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: UnixListener::from_std(listener)?, link: Cell::default() })
    }

    pub async fn apply(&self, request: &NetworkRequest) -> anyhow::Result<()> {
        let answer = awake::timeout(Self::ANSWER_LIMIT, self.call(request)).await;
        answer.context("the desktop's agent does not answer")??.map_err(|cause| anyhow!(cause))
    }

    async fn call(&self, request: &NetworkRequest) -> io::Result<Answer> {
        loop {
            let mut link = match self.link.take() {
                Some(link) => link,
                None => self.accept().await?,
            };
            // A connection breaks when the agent restarts, and the next agent connects again.
            if link.send(request.clone()).await.is_ok()
                && let Ok(Some(answer)) = link.try_next().await
            {
                self.link.set(Some(link));
                return Ok(answer);
            }
        }
    }

    async fn accept(&self) -> io::Result<LocalLink<Answer, NetworkRequest>> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            // A process from `kubectl exec` could otherwise claim to have set up the firewall.
            if stream.peer_cred()?.pid() == Some(setup::OUTSIDE_PID) {
                return wire::local_link(stream.into_std()?);
            }
        }
    }
}
