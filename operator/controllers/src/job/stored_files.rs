//! Reads and updates a job's files in the store, before its next status is decided.

use gleaner_common::{
    clock,
    wording::{count, quote, size},
};
use gleaner_crds::{
    Amount, CheckpointStatus, FilesStatus, HarvestJob, JobPhase, Kept, OutputsStatus, Written,
};
use gleaner_files::{FileFilter, Name, TreeError};
use gleaner_informers::{job_names, metadata::key_in_namespace_of};
use gleaner_protocol::files::Round;
use gleaner_store::files::{Delivery, Error, JobStage, NamespaceStore, StoredCheckpoint};
use gleaner_units::{Duration, Instant};
use kube::ResourceExt;
use tokio::time::timeout;

use super::{
    JobController, StoreTimeout, blocker::Blocker, dependencies, ending::End, inputs,
    progress::Progress, restore,
};

/// How long to wait for a running job's checkpoint status. A slow store must not delay the rest of the job's status.
const READ_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(500);
const DAMAGED: &str = "a host's part of them is damaged";

#[derive(Debug, Default)]
pub struct StoredFiles {
    pub files: FilesStatus,
    pub blocker: Option<Blocker>,
    /// Whether this pass is the first to find that all jobs in `after` have ended as required.
    pub is_eligible: bool,
}

pub fn stage(job: &HarvestJob) -> JobStage {
    let attempts = job.status.as_ref().map_or(0, |status| status.attempts);
    match job.phase() {
        phase if phase.is_final() => JobStage::Finished,
        phase => JobStage::From { attempt: attempts + u32::from(!phase.holds_hosts()) },
    }
}

pub fn amount(files: usize, bytes: u64) -> Amount {
    Amount {
        files: files.try_into().unwrap_or(i64::MAX),
        bytes: bytes.try_into().unwrap_or(i64::MAX),
    }
}

/// Returns the candidate folders for the job's outputs, in order of preference: the requested folder, the job's default folder,
/// and a top-level folder in case a file blocks the default path.
pub fn folders(job: &HarvestJob) -> Result<[Name; 3], TreeError> {
    let own =
        Name::new(job_names::attempt_id(job).as_ref().map(job_names::outputs).unwrap_or_default())?;
    let asked = job.spec.files.outputs.as_ref().and_then(|outputs| outputs.to.as_ref());
    let top_level = own.last_part();
    Ok([asked.map_or(Ok(own.clone()), Name::new)?, own, top_level])
}

fn uses_the_store(job: &HarvestJob) -> bool {
    let files = &job.spec.files;
    !files.inputs.is_empty()
        || files.kept_outputs().is_some()
        || files.checkpoint.is_some()
        || job.spec.sweep.is_some()
}

impl JobController {
    /// Checks the job's dependencies, and returns the state of its files. If the attempt has succeeded or failed, its outputs are
    /// delivered first, and the result is added to the `End` in `progress`.
    pub(super) async fn update_stored_files(
        &self,
        job: &HarvestJob,
        progress: Option<&mut Progress>,
        just_restored: Option<Round>,
    ) -> Result<StoredFiles, Error> {
        let files = job.status.as_ref().map(|status| status.files.clone()).unwrap_or_default();
        let mut stored_files = StoredFiles { files, ..StoredFiles::default() };
        if job.phase().is_final() {
            return Ok(stored_files);
        }
        if job
            .status
            .as_ref()
            .is_none_or(|status| status.eligible_time.is_none() && status.attempts == 0)
        {
            stored_files.blocker = dependencies::check(job, |name| {
                self.informers.job(&key_in_namespace_of(job, name))
            })
            .err();
            stored_files.is_eligible = stored_files.blocker.is_none() && !job.spec.after.is_empty();
        }
        if stored_files.blocker.is_some() || !uses_the_store(job) {
            return Ok(stored_files);
        }
        let (namespace, uid) = (job.namespace().unwrap_or_default(), job.uid().unwrap_or_default());
        match progress {
            None => {
                stored_files.blocker =
                    self.prepare_next_attempt(job, &mut stored_files.files).await.err();
                stored_files.files.waits_for_store = matches!(
                    stored_files.blocker,
                    Some(Blocker::Unavailable { .. } | Blocker::OverQuota { .. })
                );
            }
            Some(Progress::Over(end @ (End::Succeeded { .. } | End::Failed { .. }))) => {
                let namespace_store = match self.files.namespace_store(&namespace).await {
                    Err(error) if !self.store_timeout.should_retry(job, &error) => {
                        end.mark_outputs_lost(&quote(&error.to_string()));
                        return Ok(stored_files);
                    }
                    namespace_store => namespace_store?,
                };
                deliver_at_end(
                    &namespace_store,
                    &self.store_timeout,
                    job,
                    end,
                    &mut stored_files.files,
                )
                .await?;
                if !job.spec.cancel {
                    restore::fall_back(&namespace_store, &uid, just_restored, end).await?;
                }
                stored_files.files.checkpoint = checkpoint_status(&namespace_store, job).await;
            }
            Some(Progress::Finishing { .. }) => {}
            Some(_) if job.spec.cancel => match self.files.namespace_store(&namespace).await {
                Err(Error::DamagedObject(_)) => {}
                namespace_store => {
                    deliver_after_cancel(&*namespace_store?, job, &mut stored_files.files).await?;
                }
            },
            // The checkpoint must not change during a start, because all pods of an attempt must restore the same checkpoint.
            Some(_) if job.phase() == JobPhase::Starting => {}
            Some(_) => {
                if let Some(namespace_store) = self.files.loaded(&namespace)
                    && let Ok(saved) =
                        timeout(READ_TIMEOUT, checkpoint_status(&namespace_store, job)).await
                {
                    stored_files.files.checkpoint = saved;
                }
            }
        }
        Ok(stored_files)
    }

    /// Finds the checkpoint and the inputs for the job's next attempt, and checks a new job's quota. For a cancelled job,
    /// delivers the outputs instead.
    async fn prepare_next_attempt(
        &self,
        job: &HarvestJob,
        files: &mut FilesStatus,
    ) -> Result<(), Blocker> {
        let namespace_store =
            self.files.namespace_store(&job.namespace().unwrap_or_default()).await?;
        files.checkpoint = checkpoint_status(&namespace_store, job).await;
        if job.spec.cancel {
            return Ok(deliver_after_cancel(&namespace_store, job, files).await?);
        }
        files.inputs = None;
        inputs::check_paths(job)?;
        if !job.spec.files.inputs.is_empty() {
            files.inputs = Some(inputs::snapshot(&self.informers, &namespace_store, job).await?);
        }
        let is_new = job.status.as_ref().is_none_or(|status| status.attempts == 0);
        if is_new && namespace_store.bytes_over_quota() > 0 {
            return Err(Blocker::OverQuota { by: size(namespace_store.bytes_over_quota()) });
        }
        Ok(())
    }

    /// Removes the artifacts that the job no longer needs, without waiting for the janitor.
    pub(super) async fn remove_unneeded(&self, job: &HarvestJob) {
        if uses_the_store(job)
            && let Ok(namespace_store) =
                self.files.namespace_store(&job.namespace().unwrap_or_default()).await
        {
            namespace_store.remove_unneeded(&job.uid().unwrap_or_default(), stage(job)).await.ok();
        }
    }
}

/// The checkpoint that the next attempt would get.
async fn checkpoint_status(
    namespace_store: &NamespaceStore,
    job: &HarvestJob,
) -> Option<CheckpointStatus> {
    job.spec.files.checkpoint.as_ref()?;
    let uid = job.uid().unwrap_or_default();
    let StoredCheckpoint { round, hosts, work, time, files, bytes, unfinished_file, .. } =
        namespace_store.checkpoint_to_restore(&uid).await?;
    let passed_over = namespace_store
        .newest_checkpoint(&uid)
        .await
        .filter(|it| !it.is_rejected)
        .and_then(|it| it.unfinished_file);
    let warning = match (&unfinished_file, passed_over) {
        (Some(file), _) => {
            Some(format!("That checkpoint is doubtful: {file:?} was still being written."))
        }
        (None, Some(file)) => {
            Some(format!("A later checkpoint is not used, since {file:?} was still being written."))
        }
        (None, None) => None,
    };
    Some(CheckpointStatus {
        attempt: round.attempt,
        number: round.number,
        time: clock::time(Instant::from_unix(time)),
        kept: Kept {
            hosts: hosts.try_into().unwrap_or(u32::MAX),
            work: Written(Duration::from_secs(work.as_secs())),
        },
        amount: amount(files, bytes),
        unfinished_file: unfinished_file.map(|file| file.to_string()),
        warning,
    })
}

async fn deliver_at_end(
    namespace_store: &NamespaceStore,
    store_timeout: &StoreTimeout,
    job: &HarvestJob,
    end: &mut End,
    files: &mut FilesStatus,
) -> Result<(), Error> {
    let hosts = job.status.as_ref().map_or(0, |status| status.host_names.len());
    match deliver(namespace_store, job, matches!(end, End::Succeeded { .. })).await {
        Err(error) if store_timeout.should_retry(job, &error) => return Err(error),
        Err(error) => end.mark_outputs_lost(&quote(&error.to_string())),
        Ok(None)
            if job.spec.files.kept_outputs().is_some() && matches!(end, End::Succeeded { .. }) =>
        {
            end.mark_outputs_lost(DAMAGED);
        }
        Ok(None) => {}
        Ok(Some(delivery)) => {
            if delivery.hosts < hosts && matches!(end, End::Succeeded { .. }) {
                end.mark_outputs_lost(DAMAGED);
            }
            if !delivery.left_out.is_empty() {
                end.mark_outputs_lost(&quote(&delivery.left_out.to_string()));
            }
            record(Some(&delivery), files);
            // Do not mention outputs if the job asked for none and wrote none.
            if delivery.files == 0 && job.spec.files.outputs.is_none() {
                return Ok(());
            }
            end.note(&describe_delivery(&delivery, hosts));
        }
    }
    Ok(())
}

/// Delivers the outputs that a cancelled job's hosts have uploaded. If there are none, takes the output files from the job's
/// checkpoint.
async fn deliver_after_cancel(
    namespace_store: &NamespaceStore,
    job: &HarvestJob,
    files: &mut FilesStatus,
) -> Result<(), Error> {
    let delivered = async {
        let delivery = deliver(namespace_store, job, false).await?;
        let filter = job
            .spec
            .files
            .kept_outputs()
            .and_then(|it| FileFilter::new(&it.paths, &it.exclude).ok());
        let attempt =
            job_names::attempt_id(job).filter(|_| delivery.is_none() && files.outputs.is_none());
        let Some((filter, attempt)) = filter.zip(attempt) else {
            return Ok(delivery);
        };
        namespace_store
            .put_outputs_from_checkpoint(&attempt.job_uid, attempt.serial, |name| {
                filter.takes(name, true)
            })
            .await?;
        deliver(namespace_store, job, false).await
    };
    match delivered.await {
        Err(error @ Error::Unavailable(_)) => return Err(error),
        delivered => record(delivered.ok().flatten().as_ref(), files),
    }
    Ok(())
}

async fn deliver(
    namespace_store: &NamespaceStore,
    job: &HarvestJob,
    has_succeeded: bool,
) -> Result<Option<Delivery>, Error> {
    let Some(attempt) =
        job_names::attempt_id(job).filter(|_| job.spec.files.kept_outputs().is_some())
    else {
        return Ok(None);
    };
    namespace_store.deliver(&attempt.job_uid, (attempt.serial, has_succeeded), &folders(job)?).await
}

fn record(delivery: Option<&Delivery>, files: &mut FilesStatus) {
    if let Some(Delivery { folder, files: count, bytes, .. }) = delivery {
        let path = folder.as_path().display().to_string();
        files.outputs = Some(OutputsStatus { path, amount: amount(*count, *bytes) });
    }
}

fn describe_delivery(
    Delivery { folder, files, hosts: handed_in, contested, obstacle, .. }: &Delivery,
    hosts: usize,
) -> String {
    let mut sentences = vec![match (files, obstacle) {
        (0, _) => "It has no output files.".to_owned(),
        (_, None) => format!("It has {} in {folder:?}.", count(*files, "output file")),
        (_, Some(obstacle)) => format!(
            "It has {} in {folder:?}, since {obstacle:?} was taken.",
            count(*files, "output file")
        ),
    }];
    if *handed_in < hosts {
        sentences.push(format!("They are from {handed_in} of its {hosts} hosts."));
    }
    if let Some(first) = contested.first() {
        let paths = count(contested.len(), "path");
        sentences.push(format!("Hosts wrote {paths} differently, such as {first:?}; the later hosts' are under gleaner-host-N."));
    }
    sentences.join(" ")
}
