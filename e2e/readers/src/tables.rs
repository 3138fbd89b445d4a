//! Tables of cases, of logins and of jobs.

use gleaner_simulator::{Logins, Workload};
use gleaner_sweep::{Axis, Grid};

use crate::Read;

pub fn cases(bytes: &[u8]) -> Read {
    let grid = Grid::new(vec![Axis::table(bytes)?])?;
    for task in 0..grid.size() {
        assert_eq!(grid.values(task).len(), grid.names().count());
    }
    Ok(())
}

pub fn logins(bytes: &[u8]) -> Read {
    for desktop in Logins::read(bytes, None, None)?.desktops {
        assert_ne!(desktop.name, "");
        assert!(desktop.sessions.is_sorted_by(|one, next| one.until < next.from));
    }
    Ok(())
}

pub fn workload(bytes: &[u8]) -> Read {
    let workload = Workload::read(bytes)?;
    assert!(workload.jobs.iter().all(|job| job.hosts > 0 && job.submitted >= workload.zero));
    Ok(())
}
