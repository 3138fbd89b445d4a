//! Host lists, such as `desk[01-16],rack[1-2]-u[4,6]`.

use crate::diagnostic::quoted;

/// The most names that a list, or all the lists of a file, may expand to.
pub const MOST_NAMES: usize = 1_000_000;
/// As in DNS.
const LONGEST_NAME: usize = 253;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("expected {expected} in the host list {}", quoted(.list))]
    Form { expected: &'static str, list: String },
    #[error("the host list {} exceeds the limit of {MOST_NAMES} names", quoted(.0))]
    TooMany(String),
}

/// Literal text, and the bracketed ranges of numbers that follow it.
struct Piece<'a> {
    text: &'a str,
    ranges: Vec<Range>,
}

struct Range {
    first: u64,
    last: u64,
    width: usize,
}

/// Returns the names in order. Fails, before building any name, if there would be more than `limit`.
pub fn expand(list: &str, limit: usize) -> Result<Vec<String>, Error> {
    let patterns =
        parse(list).map_err(|expected| Error::Form { expected, list: list.to_owned() })?;
    let choices = |piece: &Piece<'_>| {
        piece.ranges.iter().map(|it| it.last - it.first + 1).fold(0, u64::saturating_add).max(1)
    };
    let sizes =
        patterns.iter().map(|pieces| pieces.iter().map(choices).fold(1, u64::saturating_mul));
    if sizes.fold(0, u64::saturating_add) > limit as u64 {
        return Err(Error::TooMany(list.to_owned()));
    }
    Ok(patterns.iter().flat_map(|pieces| pieces.iter().fold(vec![String::new()], extend)).collect())
}

fn extend(beginnings: Vec<String>, Piece { text, ranges }: &Piece<'_>) -> Vec<String> {
    if ranges.is_empty() {
        return beginnings.into_iter().map(|name| name + text).collect();
    }
    let mut names = Vec::new();
    for name in beginnings {
        for &Range { first, last, width } in ranges {
            names.extend((first..=last).map(|number| format!("{name}{text}{number:0width$}")));
        }
    }
    names
}

fn parse(list: &str) -> Result<Vec<Vec<Piece<'_>>>, &'static str> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    let patterns = list.split(is_separator).filter(|pattern| !pattern.is_empty());
    let patterns: Vec<_> = patterns.map(pieces).collect::<Result<_, _>>()?;
    if patterns.is_empty() { Err("a name") } else { Ok(patterns) }
}

fn pieces(mut pattern: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let mut pieces = Vec::new();
    while let Some((text, rest)) = pattern.split_once('[') {
        let (numbers, rest) = rest.split_once(']').ok_or("a closing ]")?;
        pieces
            .push(Piece { text, ranges: numbers.split(',').map(range).collect::<Result<_, _>>()? });
        pattern = rest;
    }
    pieces.push(Piece { text: pattern, ranges: Vec::new() });
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !pieces.iter().all(|piece| piece.text.chars().all(is_plain)) {
        return Err("names of letters, digits, '-', '_' and '.'");
    }
    let widest = |piece: &Piece<'_>| {
        piece.text.len()
            + piece
                .ranges
                .iter()
                .map(|it| it.width.max(it.last.to_string().len()))
                .max()
                .unwrap_or(0)
    };
    if pieces.iter().map(widest).sum::<usize>() > LONGEST_NAME {
        return Err("names of at most 253 characters");
    }
    Ok(pieces)
}

/// Parses a range. The first number's leading zeros set the width of every number.
fn range(text: &str) -> Result<Range, &'static str> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let number = |text: &str| {
        let is_number = text.len() <= 18 && text.bytes().all(|byte| byte.is_ascii_digit());
        let number = text.parse().ok().filter(|_| is_number);
        number.ok_or("numbers such as [1-4,7] between the brackets")
    };
    let range = Range { first: number(low)?, last: number(high)?, width: low.len() };
    if range.first <= range.last { Ok(range) } else { Err("an ascending range") }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn lists_expand_in_order_or_say_what_was_expected() {
        let cases = [
            ("a[08-10,3],b c", "a08 a09 a10 a3 b c"),
            ("r[1-2]u[4,6].x,", "r1u4.x r1u6.x r2u4.x r2u6.x"),
            ("a[1-2", "expected a closing ]"),
            ("a1-2]", "expected names of letters"),
            ("a[3-2]", "expected an ascending range"),
            ("a[[1]]", "expected numbers such as"),
            ("a[]", "expected numbers such as"),
            (",", "expected a name"),
            ("a[0-999999999999][0-999999999999]", "the host list \"a[0-9"),
        ];
        for (list, expected) in cases {
            let seen = expand(list, MOST_NAMES).map_or_else(|it| it.to_string(), |it| it.join(" "));
            assert!(seen.starts_with(expected), "{list}: {seen}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn brackets_multiply_and_the_limit_is_exact(first in 0..120_usize, more in 0..20_usize, width in 0..4_usize, racks in 1..4_usize) {
            let list = format!("r[1-{racks}]n[{first:0width$}-{}]", first + more);
            let expected: Vec<_> = (1..=racks).flat_map(|rack| (first..=first + more).map(move |n| format!("r{rack}n{n:0width$}"))).collect();
            prop_assert_eq!(expand(&list, expected.len() - 1), Err(Error::TooMany(list.clone())));
            prop_assert_eq!(expand(&list, expected.len()), Ok(expected));
        }

        #[test]
        fn what_a_list_expands_to_expands_to_itself(list in "[ab0-2,\\[\\]é-]{0,12}") {
            if let Ok(names) = expand(&list, 1000) {
                prop_assert_eq!(expand(&names.join(","), 1000), Ok(names));
            }
        }
    }
}
