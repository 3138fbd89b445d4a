//! Answering requests about files, each within what its caller may do.

use std::{io, sync::Arc};

use bytes::Bytes;
use gleaner_crds::HarvestJob;
use gleaner_files::{Chunk, Name, Tree, TreeSize, is_pack};
use gleaner_protocol::{
    AttemptId,
    files::{HostRequest, LARGEST_MESSAGE, Reply, Request, Round, UserRequest},
    wire,
};
use gleaner_store::files::{Artifact, Error, NamespaceStore};
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use crate::{
    Broker, JobKey,
    memory::{self, MemoryPermit},
};

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// Somebody who may edit the namespace.
    User { namespace: &'a str },
    /// A launcher of a live attempt that has so many hosts.
    Host { attempt: &'a AttemptId, host: usize, hosts: usize },
}

impl<'a> Caller<'a> {
    fn namespace(self) -> &'a str {
        match self {
            Self::User { namespace } => namespace,
            Self::Host { attempt, .. } => &attempt.namespace,
        }
    }
}

impl Broker {
    /// The reply keeps its room in the namespace's memory budget until it is dropped.
    pub async fn answer_encoded(
        &self,
        caller: Caller<'_>,
        request: Request,
        mut permit: MemoryPermit,
    ) -> io::Result<Bytes> {
        // Reserve memory for the largest reply, unless the request already holds a large permit.
        if request.may_have_long_reply() && permit.num_permits() <= LARGEST_MESSAGE / 16 {
            drop(permit);
            permit = self.memory.of(caller.namespace()).reserve(u64::MAX).await;
        }
        let reply = wire::encode(&self.answer(caller, request).await)?;
        drop(permit.split(permit.num_permits().saturating_sub(reply.len())));
        Ok(memory::holding(reply, permit))
    }

    async fn answer(&self, caller: Caller<'_>, request: Request) -> Reply {
        let is_result = matches!(request, Request::Host(HostRequest::Offer(_)) | Request::Write(_));
        let answer = self.try_to_answer(caller, request).await;
        // While the namespace is within its quota, only one task's files are too large, and only that task fails.
        if let (true, Err(cause @ Error::Quota { .. }), Caller::Host { attempt, .. }) =
            (is_result, &answer, caller)
            && self.files.loaded(&attempt.namespace).is_some_and(|space| space.overdraft() > 0)
            && let Ok(Some(sweep)) =
                self.dispatch(&ObjectRef::new(&attempt.job).within(&attempt.namespace)).await
        {
            sweep.give_up(cause);
        }
        match answer {
            Ok(reply) => reply,
            Err(Error::Damaged(digest)) => Reply::Damaged(digest),
            // A person is told at once, and does not have to wait for that.
            Err(error) if error.needs_administrator() && matches!(caller, Caller::User { .. }) => {
                Reply::refused(&error)
            }
            Err(error) if error.may_pass() => Reply::Unavailable { why: error.to_string() },
            Err(error) => Reply::refused(&error),
        }
    }

    async fn try_to_answer(&self, caller: Caller<'_>, request: Request) -> Result<Reply, Error> {
        let namespace = caller.namespace();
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
        space: &Arc<NamespaceStore>,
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
            UserRequest::Outputs { job, after } => {
                let ((key, job), mut is_growing) = (self.job(namespace, &job)?, false);
                if let Some(sweep) = self.dispatch(&key).await?.filter(|_| after.is_top()) {
                    sweep.write_results_csv().await?;
                    is_growing = true;
                }
                let tree = page_after(crate::job_files::outputs(space, &job).await?, &after);
                // The last pack is about to be written anew, and its chunks would then be garbage.
                if let Some((name, last)) =
                    tree.iter().rev().find(|(name, _)| is_growing && is_pack(name))
                {
                    space.offer(&[(name.clone(), last.clone())].into_iter().collect()).await?;
                }
                Ok(Reply::Tree(tree))
            }
            UserRequest::Checkpoints { job } => {
                let uid = self.job(namespace, &job)?.1.uid().unwrap_or_default();
                Ok(Reply::Checkpoints(space.list_checkpoints(&uid).await))
            }
            UserRequest::CheckpointFiles { job, id, after } => {
                let uid = self.job(namespace, &job)?.1.uid().unwrap_or_default();
                Ok(Reply::Tree(page_after(space.checkpoint_files(&uid, id).await?, &after)))
            }
            UserRequest::TaskLog { job, task } => {
                let results = crate::job_files::results(space, &self.job(namespace, &job)?.1)?;
                let (log, failure) = results.log(task).await?.ok_or(Error::Unexpected(
                    "the sweep has no result of that task: there is no such task, it has not ended, or the results have been removed",
                ))?;
                Ok(Reply::TaskLog { log: log.into(), failure: failure.map(|it| it.to_string()) })
            }
        }
    }

    fn job(&self, namespace: &str, name: &str) -> Result<(JobKey, Arc<HarvestJob>), Error> {
        let key = ObjectRef::new(name).within(namespace);
        let job = self.informers.job(&key).ok_or(Error::Unexpected("there is no such job"))?;
        Ok((key, job))
    }

    async fn answer_host(
        &self,
        space: &NamespaceStore,
        AttemptId { namespace, job, job_uid, serial: attempt }: &AttemptId,
        (host, hosts): (usize, usize),
        request: HostRequest,
    ) -> Result<Reply, Error> {
        let artifact = async |artifact| {
            space.artifact(job_uid, artifact).await.map_or(Reply::Missing, Reply::Part)
        };
        match request {
            HostRequest::Inputs => Ok(artifact(Artifact::Inputs).await),
            HostRequest::Restore(round) => {
                Ok(artifact(Artifact::Checkpoint { round, host, hosts }).await)
            }
            HostRequest::RestoreTask(task) => Ok(artifact(Artifact::Task(task)).await),
            HostRequest::KeepTask(task, part) => {
                space.keep_task(job_uid, task, part).await.map(taken)
            }
            HostRequest::ReplaceTask(task, part) => {
                space.keep(job_uid, Artifact::Task(task), part).await.map(taken)
            }
            HostRequest::Offer(tree) => space.offer(&tree).await.map(taken),
            HostRequest::KeepOutputs(tree) => space
                .keep_outputs(job_uid, Artifact::Outputs { attempt: *attempt, host }, tree)
                .await
                .map(taken),
            HostRequest::KeepCheckpoint(number, part) => {
                let artifact = Artifact::Checkpoint {
                    round: Round { attempt: *attempt, number },
                    host,
                    hosts,
                };
                let lacking = space.keep(job_uid, artifact, part).await?;
                self.announce(&ObjectRef::new(job).within(namespace));
                Ok(taken(lacking))
            }
        }
    }
}

/// As many of the entries after a name as one tree may hold.
fn page_after(tree: Tree, after: &Name) -> Tree {
    let (rest, mut size) = (tree.into_iter().filter(|(name, _)| name > after), TreeSize::default());
    rest.take_while(|(name, entry)| size.add(name, entry).is_ok()).collect()
}

fn taken(lacking: Vec<Chunk>) -> Reply {
    if lacking.is_empty() { Reply::Done } else { Reply::Lacking(lacking) }
}
