//! What the allocator's task shares with the rest of the operator. No use of it waits for a plan to be computed.

use std::sync::Arc;

use gleaner_allocator::{PlanSnapshot, PowerNeeds};
use gleaner_common::published::Published;
use tokio::sync::watch;

use super::feedback::Feedback;

#[derive(Default)]
pub struct AllocatorHandle {
    pub feedback: Feedback,
    pub power_needs: Published<PowerNeeds>,
    /// None until the first cycle has ended.
    pub(super) plan: watch::Sender<Option<Arc<PlanSnapshot>>>,
}

impl AllocatorHandle {
    /// Returns the last cycle's plan. Just after the operator's start, it waits for the first cycle.
    pub async fn plan(&self) -> Arc<PlanSnapshot> {
        let mut plans = self.plan.subscribe();
        loop {
            if let Some(plan) = plans.borrow_and_update().clone() {
                return plan;
            }
            // The sender is in `self`, so the channel stays open.
            plans.changed().await.ok();
        }
    }
}
