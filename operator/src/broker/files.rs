//! Answering requests about files, each within what its caller may do.

use gleaner_files::{Chunk, Name};
use gleaner_protocol::{
    AttemptId,
    files::{HostRequest, Reply, Request, Round, UserRequest},
};
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use super::Broker;
use crate::store::files::{Error, Shelf, Space};

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// Somebody who may edit the namespace.
    User { namespace: &'a str },
    /// A launcher of a live attempt that has so many hosts.
    Host { attempt: &'a AttemptId, host: usize, hosts: usize },
}

impl Broker {
    pub(super) async fn answer(&self, caller: Caller<'_>, request: Request) -> Reply {
        match self.try_to_answer(caller, request).await {
            Ok(reply) => reply,
            Err(Error::Damaged(digest)) => Reply::Damaged(digest),
            Err(error @ Error::Unavailable(_)) => Reply::Unavailable { why: error.to_string() },
            Err(error) => Reply::refused(&error),
        }
    }

    async fn try_to_answer(&self, caller: Caller<'_>, request: Request) -> Result<Reply, Error> {
        let namespace = match caller {
            Caller::User { namespace } => namespace,
            Caller::Host { attempt, .. } => &attempt.namespace,
        };
        let space = self.files.space(namespace).await?;
        match (request, caller) {
            (Request::Read(chunks), _) => space.read(&chunks).await.map(Reply::Chunks),
            (Request::Write(batch), _) => space.write(batch).await.map(|()| Reply::Done),
            (Request::User(request), Caller::User { .. }) => {
                self.answer_user(&space, namespace, request).await
            }
            (Request::Host(request), Caller::Host { attempt, host, hosts }) => {
                self.answer_host(&space, attempt, (host, hosts), request).await
            }
            _ => Err(Error::Unexpected("that is not for this caller to ask")),
        }
    }

    async fn answer_user(
        &self,
        space: &Space,
        namespace: &str,
        request: UserRequest,
    ) -> Result<Reply, Error> {
        match request {
            UserRequest::Put(tree) => space.put(tree).await.map(taken),
            UserRequest::Get(name) => space.get(&name).await.map(Reply::Tree),
            UserRequest::List(name) => space.list(&name).await.map(Reply::Listing),
            UserRequest::Remove { name, is_recursive } => {
                space.remove(name, is_recursive).await.map(|()| Reply::Done)
            }
            UserRequest::Outputs { job } => {
                let job = self.cluster.job(&ObjectRef::new(&job).within(namespace));
                let found = job.and_then(|job| {
                    Some((job.uid()?, job.status.as_ref()?.files.outputs.clone()?))
                });
                let (uid, outputs) = found.ok_or(Error::Unexpected("the job has no outputs"))?;
                let folder = Name::new(&outputs.path).map_err(gleaner_files::TreeError::from)?;
                Ok(Reply::Tree(space.outputs(&uid).await.copied(&folder, &Name::default())?))
            }
        }
    }

    async fn answer_host(
        &self,
        space: &Space,
        AttemptId { namespace, job, job_uid, serial: attempt }: &AttemptId,
        (host, hosts): (usize, usize),
        request: HostRequest,
    ) -> Result<Reply, Error> {
        let shelved =
            async |shelf| space.shelved(job_uid, shelf).await.map_or(Reply::Missing, Reply::Part);
        match request {
            HostRequest::Inputs => Ok(shelved(Shelf::Inputs).await),
            HostRequest::Restore(round) => {
                Ok(shelved(Shelf::Checkpoint { round, host, hosts }).await)
            }
            HostRequest::KeepOutputs(part) => space
                .keep(job_uid, Shelf::Outputs { attempt: *attempt, host }, part)
                .await
                .map(taken),
            HostRequest::KeepCheckpoint(number, part) => {
                let shelf =
                    Shelf::Checkpoint { round: Round { attempt: *attempt, number }, host, hosts };
                let lacking = space.keep(job_uid, shelf, part).await?;
                self.announce(&ObjectRef::new(job).within(namespace));
                Ok(taken(lacking))
            }
        }
    }
}

fn taken(lacking: Vec<Chunk>) -> Reply {
    if lacking.is_empty() { Reply::Done } else { Reply::Lacking(lacking) }
}
