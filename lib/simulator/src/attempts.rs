//! A run's attempts as CSV, for other programs to check or chart.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
};

use gleaner_units::Instant;

use crate::{Desktop, Outcome};

impl Outcome {
    /// Writes `job,start,end,hosts,outcome`, in seconds from the workload's time zero.
    pub fn write_attempts(&self, output: impl Write) -> io::Result<()> {
        let names = safe_names(&self.desktops);
        let seconds = |instant: Instant| instant.since(self.workload.zero).as_secs().to_string();
        let mut table = csv::Writer::from_writer(output);
        table.write_record(["job", "start", "end", "hosts", "outcome"])?;
        for attempt in &self.attempts {
            let hosts: Vec<_> = attempt.hosts.iter().map(|&host| names[host].as_str()).collect();
            table.write_record([
                self.workload.jobs[attempt.job].number.to_string().as_str(),
                &seconds(attempt.span.from),
                &seconds(attempt.span.until),
                &hosts.join(" "),
                if attempt.is_finished { "finished" } else { "interrupted" },
            ])?;
        }
        table.flush()
    }
}

/// Returns a unique, spreadsheet-safe name for each desktop. Safe names stay as they are, and altered names get a suffix if they
/// collide.
fn safe_names(desktops: &[Desktop]) -> Vec<String> {
    let mut taken: HashSet<_> = desktops.iter().map(|desktop| desktop.name.clone()).collect();
    let mut tries = HashMap::new();
    let choose = |desktop: &Desktop| {
        let stem = safe(&desktop.name);
        let mut name = stem.clone();
        if stem != desktop.name {
            let count = tries.entry(stem.clone()).or_insert(1);
            while !taken.insert(name.clone()) {
                *count += 1;
                name = format!("{stem}_{count}");
            }
        }
        name
    };
    desktops.iter().map(choose).collect()
}

fn safe(name: &str) -> String {
    let (mut safe, mut may_start_cell) = (String::new(), true);
    for c in name.chars() {
        if may_start_cell && "=+-@".contains(c) {
            safe.push('_');
        }
        safe.push(if c.is_whitespace() || c.is_control() { '_' } else { c });
        // A spreadsheet splits rows by its own locale's separator, not the file's.
        may_start_cell = ",;\"".contains(c);
    }
    safe
}
