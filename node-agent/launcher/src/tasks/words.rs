//! Expands `$(NAME)` in a task's command. The kubelet has already expanded the job's own variables, and left the task's.

use std::ffi::OsString;

/// Substitutes the variables. A value is inserted literally, and is not expanded again. `$$(` is an escape for `$(`.
pub fn expand(word: &OsString, variables: &[(&str, &str)]) -> OsString {
    let Some(mut rest) = word.to_str() else { return word.clone() };
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("$(") {
        let value = |(name, tail)| Some((variables.iter().find(|it| it.0 == name)?.1, tail));
        let (text, tail) = match (before.ends_with('$'), after.split_once(')').and_then(value)) {
            (true, _) => ("(", after),
            (false, known) => known.unwrap_or(("$(", after)),
        };
        expanded.extend([before, text]);
        rest = tail;
    }
    (expanded + rest).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text_and_all_else_stays_as_it_is() {
        let cases = [
            ("-a$(A)$(B)", "-a$(B) 'x'2"),
            ("$$(A) $(date $(B)) $(", "$(A) $(date 2) $("),
            ("$B $$", "$B $$"),
        ];
        for (word, expected) in cases {
            assert_eq!(expand(&word.into(), &[("A", "$(B) 'x'"), ("B", "2")]), expected);
        }
    }
}
