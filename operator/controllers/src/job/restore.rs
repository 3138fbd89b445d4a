//! What follows when a job fails right after it was restored from a checkpoint.

use gleaner_protocol::{
    broker::Ending, duties::FAILURE_AFTER_RESTORE, files::Round, tasks::Failure,
};
use gleaner_store::files::{Error, NamespaceStore};

use super::ending::End;

/// Returns the checkpoint that the attempt began with, if the command ended soon and before any new checkpoint.
pub fn just_restored(ending: &Ending) -> Option<Round> {
    let restored = ending.restored?;
    let ran = ending.work.saturating_sub(restored.work);
    (ran < FAILURE_AFTER_RESTORE).then_some(restored.round)
}

/// Blames a program's failure on the checkpoint that was `restored` just before it, if there is one.
///
/// The job then gets the checkpoint before, at no cost, and at last starts from the beginning. A failure that cannot be
/// blamed on a checkpoint uses up a retry. It also shows that the cause may lie elsewhere, so the retry gets the best
/// checkpoint again.
pub async fn fall_back(
    namespace_store: &NamespaceStore,
    job_uid: &str,
    restored: Option<Round>,
    end: &mut End,
) -> Result<(), Error> {
    let End::Failed { reason, message, .. } = end else { return Ok(()) };
    let is_program_failure =
        [Failure::NonZeroExit(1).reason(), Failure::KilledBySignal(0).reason()].contains(reason);
    if !is_program_failure {
        return Ok(());
    }
    let Some(restored) = restored else { return namespace_store.clear_rejections(job_uid).await };
    namespace_store.reject_checkpoint(job_uid, restored).await?;
    let Round { attempt, number } = restored;
    let next = match namespace_store.checkpoint_to_restore(job_uid).await {
        Some(saved) => format!("checkpoint {}.{}", saved.round.attempt, saved.round.number),
        None => "the beginning".to_owned(),
    };
    let message = format!(
        "It failed right after checkpoint {attempt}.{number} was restored, so it goes on from {next}. {message}"
    );
    *end = End::Refused { reason: "CheckpointRejected", message, hosts: Vec::new() };
    Ok(())
}
