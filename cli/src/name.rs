//! The name of a job or a cluster.

/// What a label's value can hold, less the ending that the API server may add.
const LONGEST_MADE: usize = 57;

/// For an argument. Also takes what `kubectl get -o name` prints.
pub fn job_name(text: &str) -> Result<String, &'static str> {
    let name = match text.split_once('/') {
        Some((kind, name)) => {
            let kind = kind.trim_end_matches(".gleaner.dev").trim_end_matches('s');
            if ["harvestjob", "hj", "virtualcluster", "vc"].contains(&kind) { name } else { text }
        }
        None => text,
    };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid =
        name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || "-.".contains(c));
    is_valid.then(|| name.to_owned()).ok_or("a job's name has only a-z, 0-9, '-' and '.'")
}

/// The nearest to any text that Kubernetes takes.
pub fn made_of(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    name.truncate(LONGEST_MADE);
    if name.is_empty() { "job" } else { name.trim_end_matches('-') }.to_owned()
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

    #[test]
    fn any_text_makes_a_valid_name() {
        assert_eq!(["_My Job.v2!", "流体"].map(made_of), ["my-job-v2", "job"]);
        assert_eq!(made_of(&format!("{}_b", "a".repeat(56))), "a".repeat(56));
    }
}
