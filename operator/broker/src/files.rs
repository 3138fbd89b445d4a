//! Answers users' and launchers' requests about files, and checks that the caller may make each request.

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
    /// A launcher of a live attempt. `host` is its index, and `hosts` is the number of hosts in the attempt.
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
    /// Answers a request. The encoded reply counts against the namespace's memory budget until it is dropped.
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
        let is_result =
            matches!(request, Request::Host(HostRequest::PrepareUpload(_)) | Request::Write(_));
        let answer = self.try_to_answer(caller, request).await;
        // A quota error ends a sweep only if the namespace is over its quota. Otherwise one task's files are too large, and only
        // that task fails.
        if let (true, Err(cause @ Error::Quota { .. }), Caller::Host { attempt, .. }) =
            (is_result, &answer, caller)
            && self
                .files
                .loaded(&attempt.namespace)
                .is_some_and(|namespace_store| namespace_store.bytes_over_quota() > 0)
            && let Ok(Some(sweep)) =
                self.dispatch(&ObjectRef::new(&attempt.job).within(&attempt.namespace)).await
        {
            sweep.give_up(cause);
        }
        match answer {
            Ok(reply) => reply,
            Err(Error::Damaged(digest)) => Reply::Damaged(digest),
            // A user gets the error at once, instead of retrying until an administrator has acted.
            Err(error) if error.needs_administrator() && matches!(caller, Caller::User { .. }) => {
                Reply::refused(&error)
            }
            Err(error) if error.is_transient() => Reply::Unavailable { why: error.to_string() },
            Err(error) => Reply::refused(&error),
        }
    }

    async fn try_to_answer(&self, caller: Caller<'_>, request: Request) -> Result<Reply, Error> {
        let namespace = caller.namespace();
        let namespace_store = self.files.namespace_store(namespace).await?;
        match (request, caller) {
            (Request::Read(chunks), _) => namespace_store.read(&chunks).await.map(Reply::Chunks),
            (Request::Write(batch), _) => namespace_store.write(batch).await.map(|()| Reply::Done),
            (Request::User(request), Caller::User { .. }) => {
                self.answer_user(&namespace_store, namespace, request).await
            }
            (Request::Host(request), Caller::Host { attempt, host, hosts }) => {
                self.answer_host(&namespace_store, attempt, (host, hosts), request).await
            }
            _ => Err(Error::Unexpected("that is not for this caller to ask")),
        }
    }

    async fn answer_user(
        &self,
        namespace_store: &Arc<NamespaceStore>,
        namespace: &str,
        request: UserRequest,
    ) -> Result<Reply, Error> {
        match request {
            UserRequest::Put(tree) => namespace_store.put(tree).await.map(upload_reply),
            UserRequest::Get(name) => namespace_store.get(&name).await.map(Reply::Tree),
            UserRequest::List(name) => namespace_store.list(&name).await.map(Reply::Listing),
            UserRequest::Remove { name, is_recursive } => {
                namespace_store.remove(name, is_recursive).await.map(|()| Reply::Done)
            }
            UserRequest::Outputs { job, after } => {
                let ((key, job), mut is_growing) = (self.job(namespace, &job)?, false);
                if let Some(sweep) = self.dispatch(&key).await?.filter(|_| after.is_top()) {
                    sweep.write_results_csv().await?;
                    is_growing = true;
                }
                let tree =
                    page_after(crate::job_files::outputs(namespace_store, &job).await?, &after);
                // The last pack will soon be rewritten. Offering it keeps its chunks from being collected during the download.
                if let Some((name, last)) =
                    tree.iter().rev().find(|(name, _)| is_growing && is_pack(name))
                {
                    namespace_store
                        .prepare_upload(&[(name.clone(), last.clone())].into_iter().collect())
                        .await?;
                }
                Ok(Reply::Tree(tree))
            }
            UserRequest::Checkpoints { job } => {
                let uid = self.job(namespace, &job)?.1.uid().unwrap_or_default();
                Ok(Reply::Checkpoints(namespace_store.list_checkpoints(&uid).await))
            }
            UserRequest::CheckpointFiles { job, id, after } => {
                let uid = self.job(namespace, &job)?.1.uid().unwrap_or_default();
                Ok(Reply::Tree(page_after(
                    namespace_store.checkpoint_files(&uid, id).await?,
                    &after,
                )))
            }
            UserRequest::TaskLog { job, task } => {
                let results =
                    crate::job_files::results(namespace_store, &self.job(namespace, &job)?.1)?;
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
        namespace_store: &NamespaceStore,
        AttemptId { namespace, job, job_uid, serial: attempt }: &AttemptId,
        (host, hosts): (usize, usize),
        request: HostRequest,
    ) -> Result<Reply, Error> {
        let artifact = async |artifact| {
            namespace_store.artifact(job_uid, artifact).await.map_or(Reply::Missing, Reply::Part)
        };
        match request {
            HostRequest::Inputs => Ok(artifact(Artifact::Inputs).await),
            HostRequest::Restore(round) => {
                Ok(artifact(Artifact::Checkpoint { round, host, hosts }).await)
            }
            HostRequest::RestoreTask(task) => Ok(artifact(Artifact::Task(task)).await),
            HostRequest::PutTask(task, part) => {
                namespace_store.put_task_checkpoint(job_uid, task, part).await.map(upload_reply)
            }
            HostRequest::ReplaceTask(task, part) => namespace_store
                .put_checkpoint(job_uid, Artifact::Task(task), part)
                .await
                .map(upload_reply),
            HostRequest::PrepareUpload(tree) => {
                namespace_store.prepare_upload(&tree).await.map(upload_reply)
            }
            HostRequest::PutOutputs(tree) => namespace_store
                .put_outputs(job_uid, Artifact::Outputs { attempt: *attempt, host }, tree)
                .await
                .map(upload_reply),
            HostRequest::PutCheckpoint(number, part) => {
                let artifact = Artifact::Checkpoint {
                    round: Round { attempt: *attempt, number },
                    host,
                    hosts,
                };
                let lacking = namespace_store.put_checkpoint(job_uid, artifact, part).await?;
                self.notify_controller(&ObjectRef::new(job).within(namespace));
                Ok(upload_reply(lacking))
            }
        }
    }
}

/// Returns the entries that come after the name `after`, up to the size limit of one tree.
fn page_after(tree: Tree, after: &Name) -> Tree {
    let (rest, mut size) = (tree.into_iter().filter(|(name, _)| name > after), TreeSize::default());
    rest.take_while(|(name, entry)| size.add(name, entry).is_ok()).collect()
}

fn upload_reply(lacking: Vec<Chunk>) -> Reply {
    if lacking.is_empty() { Reply::Done } else { Reply::Lacking(lacking) }
}
