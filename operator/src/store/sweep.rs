//! What a sweep is to run, fixed once and for all before it asks for hosts.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use gleaner_files::Name;
use gleaner_sweep::Grid;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::{
    Store,
    files::Error,
    sealed::{seal, unseal},
};

#[derive(Serialize, Deserialize)]
pub struct SweepPlan {
    pub grid: Grid,
    /// The indices that it runs, in order.
    pub tasks: Vec<Range<u32>>,
    /// Of its results, in the namespace's tree.
    pub folder: Name,
}

impl SweepPlan {
    pub fn task_set(&self) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.grid.size() as usize);
        self.tasks.iter().for_each(|run| set.insert_range(run.start as usize..run.end as usize));
        set
    }
}

impl Store {
    pub async fn sweep_plan(&self, job_uid: &str) -> Result<Option<SweepPlan>, Error> {
        let path = path(job_uid);
        let unsealed =
            |bytes: bytes::Bytes| unseal(&bytes).ok_or_else(|| Error::DamagedObject(path.clone()));
        self.read(&path).await?.map(unsealed).transpose()
    }

    pub async fn keep_sweep_plan(&self, job_uid: &str, plan: &SweepPlan) -> Result<(), Error> {
        Ok(self.put(&path(job_uid), seal(plan)).await?)
    }
}

fn path(job_uid: &str) -> Path {
    Path::from_iter(["jobs", job_uid, "sweep"])
}
