//! What the store holds of a job, brought up to date before its next status is decided.

use gleaner_common::{
    clock,
    wording::{count, quote, size},
};
use gleaner_crds::{
    Amount, CheckpointStatus, FilesStatus, HarvestJob, JobPhase, Kept, OutputsStatus, Written,
};
use gleaner_files::{Chooser, Name, TreeError};
use gleaner_informers::{job_names, metadata::key_beside};
use gleaner_protocol::files::Round;
use gleaner_store::files::{Delivery, Error, JobStage, NamespaceStore, StoredCheckpoint};
use gleaner_units::{Duration, Instant};
use kube::ResourceExt;
use tokio::time::timeout;

use super::{
    JobController, StoreTimeout, blocker::Blocker, dependencies, ending::End, inputs,
    progress::Progress, restore,
};

/// A slow store must not keep a running job's status from following its desktops.
const GLANCE: std::time::Duration = std::time::Duration::from_millis(500);
const DAMAGED: &str = "a host's part of them is damaged";

#[derive(Debug, Default)]
pub struct StoredFiles {
    pub files: FilesStatus,
    pub blocker: Option<Blocker>,
    /// Whether the jobs that it comes after have just been found to have ended.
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

/// Where its outputs go, in order of preference: where it asks, a folder of its own, and beside a file that is in the way of that.
pub fn folders(job: &HarvestJob) -> Result<[Name; 3], TreeError> {
    let own =
        Name::new(job_names::attempt_id(job).as_ref().map(job_names::outputs).unwrap_or_default())?;
    let asked = job.spec.files.outputs.as_ref().and_then(|outputs| outputs.to.as_ref());
    let key_beside = own.last_part();
    Ok([asked.map_or(Ok(own.clone()), Name::new)?, own, key_beside])
}

fn uses_the_store(job: &HarvestJob) -> bool {
    let files = &job.spec.files;
    !files.inputs.is_empty()
        || files.kept_outputs().is_some()
        || files.checkpoint.is_some()
        || job.spec.sweep.is_some()
}

impl JobController {
    /// An attempt that is over by the job's own doing has its outputs delivered first, and its end says what came of that.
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
            stored_files.blocker =
                dependencies::check(job, |name| self.informers.job(&key_beside(job, name))).err();
            stored_files.is_eligible = stored_files.blocker.is_none() && !job.spec.after.is_empty();
        }
        if stored_files.blocker.is_some() || !uses_the_store(job) {
            return Ok(stored_files);
        }
        let (namespace, uid) = (job.namespace().unwrap_or_default(), job.uid().unwrap_or_default());
        match progress {
            None => {
                stored_files.blocker = self.gather(job, &mut stored_files.files).await.err();
                stored_files.files.waits_for_store = matches!(
                    stored_files.blocker,
                    Some(Blocker::Unavailable { .. } | Blocker::OverQuota { .. })
                );
            }
            Some(Progress::Over(end @ (End::Succeeded { .. } | End::Failed { .. }))) => {
                let space = match self.files.space(&namespace).await {
                    Err(error) if !self.store_timeout.should_retry(job, &error) => {
                        end.lose_outputs(&quote(&error.to_string()));
                        return Ok(stored_files);
                    }
                    space => space?,
                };
                conclude(&space, &self.store_timeout, job, end, &mut stored_files.files).await?;
                if !job.spec.cancel {
                    restore::fall_back(&space, &uid, just_restored, end).await?;
                }
                stored_files.files.checkpoint = checkpoint_status(&space, job).await;
            }
            Some(Progress::Finishing { .. }) => {}
            Some(_) if job.spec.cancel => match self.files.space(&namespace).await {
                Err(Error::DamagedObject(_)) => {}
                space => deliver_after_cancel(&*space?, job, &mut stored_files.files).await?,
            },
            // The pods of one attempt are all made for the same checkpoint.
            Some(_) if job.phase() == JobPhase::Starting => {}
            Some(_) => {
                if let Some(space) = self.files.loaded(&namespace)
                    && let Ok(saved) = timeout(GLANCE, checkpoint_status(&space, job)).await
                {
                    stored_files.files.checkpoint = saved;
                }
            }
        }
        Ok(stored_files)
    }

    /// What a job needs for its next attempt.
    async fn gather(&self, job: &HarvestJob, files: &mut FilesStatus) -> Result<(), Blocker> {
        let space = self.files.space(&job.namespace().unwrap_or_default()).await?;
        files.checkpoint = checkpoint_status(&space, job).await;
        if job.spec.cancel {
            return Ok(deliver_after_cancel(&space, job, files).await?);
        }
        files.inputs = None;
        inputs::check_paths(job)?;
        if !job.spec.files.inputs.is_empty() {
            files.inputs = Some(inputs::secure(&self.informers, &space, job).await?);
        }
        let is_new = job.status.as_ref().is_none_or(|status| status.attempts == 0);
        if is_new && space.overdraft() > 0 {
            return Err(Blocker::OverQuota { by: size(space.overdraft()) });
        }
        Ok(())
    }

    /// Frees at once what the janitor otherwise would.
    pub(super) async fn remove_unneeded(&self, job: &HarvestJob) {
        if uses_the_store(job)
            && let Ok(space) = self.files.space(&job.namespace().unwrap_or_default()).await
        {
            space.remove_unneeded(&job.uid().unwrap_or_default(), stage(job)).await.ok();
        }
    }
}

/// The checkpoint that the next attempt would get.
async fn checkpoint_status(space: &NamespaceStore, job: &HarvestJob) -> Option<CheckpointStatus> {
    job.spec.files.checkpoint.as_ref()?;
    let uid = job.uid().unwrap_or_default();
    let StoredCheckpoint { round, hosts, work, time, files, bytes, unfinished_file, .. } =
        space.checkpoint_to_restore(&uid).await?;
    let passed_over = space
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

async fn conclude(
    space: &NamespaceStore,
    store_timeout: &StoreTimeout,
    job: &HarvestJob,
    end: &mut End,
    files: &mut FilesStatus,
) -> Result<(), Error> {
    let hosts = job.status.as_ref().map_or(0, |status| status.host_names.len());
    match deliver(space, job, matches!(end, End::Succeeded { .. })).await {
        Err(error) if store_timeout.should_retry(job, &error) => return Err(error),
        Err(error) => end.lose_outputs(&quote(&error.to_string())),
        Ok(None)
            if job.spec.files.kept_outputs().is_some() && matches!(end, End::Succeeded { .. }) =>
        {
            end.lose_outputs(DAMAGED);
        }
        Ok(None) => {}
        Ok(Some(delivery)) => {
            if delivery.hosts < hosts && matches!(end, End::Succeeded { .. }) {
                end.lose_outputs(DAMAGED);
            }
            if !delivery.left_out.is_empty() {
                end.lose_outputs(&quote(&delivery.left_out.to_string()));
            }
            record(Some(&delivery), files);
            // Do not mention outputs if the job asked for none and wrote none.
            if delivery.files == 0 && job.spec.files.outputs.is_none() {
                return Ok(());
            }
            end.note(&words(&delivery, hosts));
        }
    }
    Ok(())
}

/// Delivers what a cancelled job's hosts have handed in, or else what its checkpoint has of its outputs.
async fn deliver_after_cancel(
    space: &NamespaceStore,
    job: &HarvestJob,
    files: &mut FilesStatus,
) -> Result<(), Error> {
    let delivered = async {
        let delivery = deliver(space, job, false).await?;
        let chooser =
            job.spec.files.kept_outputs().and_then(|it| Chooser::new(&it.paths, &it.exclude).ok());
        let attempt =
            job_names::attempt_id(job).filter(|_| delivery.is_none() && files.outputs.is_none());
        let Some((chooser, attempt)) = chooser.zip(attempt) else {
            return Ok(delivery);
        };
        space.salvage(&attempt.job_uid, attempt.serial, |name| chooser.takes(name, true)).await?;
        deliver(space, job, false).await
    };
    match delivered.await {
        Err(error @ Error::Unavailable(_)) => return Err(error),
        delivered => record(delivered.ok().flatten().as_ref(), files),
    }
    Ok(())
}

async fn deliver(
    space: &NamespaceStore,
    job: &HarvestJob,
    has_succeeded: bool,
) -> Result<Option<Delivery>, Error> {
    let Some(attempt) =
        job_names::attempt_id(job).filter(|_| job.spec.files.kept_outputs().is_some())
    else {
        return Ok(None);
    };
    space.deliver(&attempt.job_uid, (attempt.serial, has_succeeded), &folders(job)?).await
}

fn record(delivery: Option<&Delivery>, files: &mut FilesStatus) {
    if let Some(Delivery { folder, files: count, bytes, .. }) = delivery {
        let path = folder.as_path().display().to_string();
        files.outputs = Some(OutputsStatus { path, amount: amount(*count, *bytes) });
    }
}

fn words(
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
