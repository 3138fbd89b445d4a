//! Reading what jobs print.

/// The lines that begin with `prefix`, sorted.
pub fn lines<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut lines: Vec<_> = text.lines().filter(|line| line.starts_with(prefix)).collect();
    lines.sort_unstable();
    lines
}

/// Removes a harmless warning. Open MPI sets a remote shell's process group on both sides of the fork, and warns when the child
/// wins that race.
pub fn without_fork_warning(output: &str) -> String {
    let is_warning = |line: &str| line.contains("Warning: setpgid(") && line.contains("in parent");
    output.lines().filter(|line| !is_warning(line)).collect::<Vec<_>>().join("\n")
}
