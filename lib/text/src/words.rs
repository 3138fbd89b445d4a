//! Numbers and lists as they stand in a sentence.

use std::fmt::Display;

/// `1 host`, `2 hosts`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Joins the first eight names with commas, and says how many more there are.
pub fn list(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 8;
    let shown: Vec<_> = names.iter().take(MOST).map(AsRef::as_ref).collect();
    match names.len().saturating_sub(MOST) {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Cuts a text after `most` characters, and marks the cut.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.to_owned(), |(cut, _)| format!("{}...", &text[..cut]))
}

/// Rounds a number that is not negative to a whole number, and puts commas between the thousands.
pub fn grouped(number: impl Display) -> String {
    let digits = format!("{number:.0}");
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_a_long_number_is_grouped() {
        assert_eq!(list(&["a", "b"]), "a, b");
        assert_eq!(list(&["a"; 10]), "a, a, a, a, a, a, a, a and 2 more");
        assert_eq!([grouped(999), grouped(12_345.6)], ["999", "12,346"]);
    }
}
