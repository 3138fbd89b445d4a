//! The name of a job, as an argument.

/// Also takes what `kubectl get -o name` prints.
pub fn job_name(text: &str) -> Result<String, &'static str> {
    let name = match text.split_once('/') {
        Some(("harvestjob.gleaner.dev" | "harvestjob" | "hj", name)) => name,
        _ => text,
    };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid =
        name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || "-.".contains(c));
    is_valid.then(|| name.to_owned()).ok_or("a job's name has only a-z, 0-9, '-' and '.'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_change_the_path_that_it_goes_into() {
        assert_eq!(job_name("harvestjob.gleaner.dev/wing.v2").unwrap(), "wing.v2");
        for text in ["", "..", "a/b", "a?b", "a b", "Wing"] {
            assert!(job_name(text).is_err(), "{text}");
        }
    }
}
