//! Kubernetes quantities such as `500m` and `2Gi`, and named sets of them.

use std::{collections::BTreeMap, fmt, str::FromStr};

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [(&str, i32); 10] = [
    ("E", 18),
    ("P", 15),
    ("T", 12),
    ("G", 9),
    ("M", 6),
    ("k", 3),
    ("", 0),
    ("m", -3),
    ("u", -6),
    ("n", -9),
];

/// An amount of a resource, in thousandths. Finer amounts round up, as in a pod.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Quantity(u64);

/// Amounts by resource name: `cpu`, `memory`, `nvidia.com/gpu` and so on.
pub type Resources = BTreeMap<String, Quantity>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity such as 2, 0.5, 500m or 4Gi")]
    Malformed(String),
    #[error("{0:?} is more than the largest quantity, 16Pi")]
    TooLarge(String),
}

impl Quantity {
    /// Matches the texts that are well formed.
    pub const PATTERN: &str =
        r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$";
    pub const ZERO: Self = Self(0);
    const LARGEST: u128 = 1000 << 54;

    pub const fn from_whole(units: u64) -> Self {
        Self(units.saturating_mul(1000))
    }

    pub const fn from_thousandths(thousandths: u64) -> Self {
        Self(thousandths)
    }

    pub const fn thousandths(self) -> u64 {
        self.0
    }

    /// The whole units in this amount.
    pub const fn whole(self) -> u64 {
        self.0 / 1000
    }

    #[must_use]
    pub const fn rounded_up(self) -> Self {
        Self::from_whole(self.0.div_ceil(1000))
    }

    #[must_use]
    pub const fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    #[must_use]
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// What a suffix multiplies by: a power of two, and an exponent of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    if let Some(step) = BINARY.iter().position(|&name| name == suffix) {
        return Some((1 << (10 * (step + 1)), 0));
    }
    if let Some(&(_, exponent)) = DECIMAL.iter().find(|(name, _)| *name == suffix) {
        return Some((1, exponent));
    }
    let exponent: i8 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((1, exponent.into()))
}

/// `digits` times `factor` times ten to the `exponent`, rounded up.
fn multiply(digits: &str, factor: u128, exponent: i32) -> Option<u128> {
    let value = digits.parse::<u128>().ok()?.checked_mul(factor)?;
    let power = 10_u128.checked_pow(exponent.unsigned_abs());
    match (value, exponent) {
        (0, _) => Some(0),
        (_, 0..) => value.checked_mul(power?),
        _ => Some(power.map_or(1, |power| value.div_ceil(power))),
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = || QuantityError::Malformed(text.to_owned());
        let unsigned = text.strip_prefix('+').unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{fraction}");
        if digits.is_empty() || fraction.contains('.') {
            return Err(malformed());
        }
        let (factor, exponent) = scale(suffix).ok_or_else(malformed)?;
        let places = i32::try_from(fraction.len()).map_err(|_| malformed())?;
        multiply(&digits, factor, exponent + 3 - places)
            .filter(|&thousandths| thousandths <= Self::LARGEST)
            .and_then(|thousandths| thousandths.try_into().ok())
            .map(Self)
            .ok_or_else(|| QuantityError::TooLarge(text.to_owned()))
    }
}

impl fmt::Display for Quantity {
    /// Prints the shortest exact form.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal = DECIMAL.iter().filter_map(|&(suffix, exponent)| {
            Some((suffix, 10_u128.pow((exponent + 3).try_into().ok()?)))
        });
        let binary = BINARY.iter().zip(1..).map(|(&suffix, step)| (suffix, 1000 << (10 * step)));
        let thousandths = u128::from(self.0);
        let shortest = decimal
            .chain(binary)
            .filter(|(_, unit)| thousandths % unit == 0)
            .map(|(suffix, unit)| format!("{}{suffix}", thousandths / unit))
            .min_by_key(String::len);
        f.write_str(&shortest.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn quantities_read_as_in_a_pod() {
        let cases = [
            ("2", 2_000),
            ("0.5", 500),
            (".5", 500),
            ("500m", 500),
            ("+1k", 1_000_000),
            ("1.5Ki", 1_536_000),
            ("512Mi", 536_870_912_000),
            ("129e6", 129_000_000_000),
            ("1E-2", 10),
            ("0.0001", 1),
            ("1e-99", 1),
            ("0e99", 0),
        ];
        for (text, thousandths) in cases {
            assert_eq!(text.parse(), Ok(Quantity(thousandths)), "{text}");
        }
    }

    #[test]
    fn malformed_and_huge_quantities_are_told_apart() {
        for text in ["", ".", "-1", "1.2.3", "Gi", "1GB", "1K", "1 Gi", "1e", "1gi"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed(text.into())));
        }
        for text in ["17Pi", "1E", "1e99"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::TooLarge(text.into())));
        }
    }

    #[test]
    fn quantities_print_in_their_shortest_form() {
        for text in ["0", "2", "1500m", "512Mi", "4G", "16Pi"] {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn printing_loses_nothing(thousandths in 0..=1000_u64 << 54, shift in 0..64) {
            let quantity = Quantity(thousandths >> shift);
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }

        #[test]
        fn whatever_the_pattern_admits_is_well_formed(
            text in Quantity::PATTERN.trim_matches(['^', '$'])
        ) {
            prop_assert!(!matches!(text.parse::<Quantity>(), Err(QuantityError::Malformed(_))));
        }
    }
}
