//! Small pieces of the sentences in statuses and events.

use gleaner_crds::{Demand, StartEstimate};
pub use gleaner_text::words::{count, list};
use gleaner_units::{Instant, Percent};

/// Formats a time as a status does, so that it can be pasted into a manifest.
pub fn timestamp(instant: Instant) -> String {
    crate::clock::time(instant).0.to_string()
}

/// `a 64% chance`, `an 8% chance`.
pub fn chance(risk: Percent) -> String {
    let risk = risk.to_string();
    let is_vowel = risk.starts_with('8') || ["11%", "18%"].contains(&risk.as_str());
    format!("{} {risk} chance", if is_vowel { "an" } else { "a" })
}

/// Returns extra sentences for a request whose `maxRisk`, deadline or budget cannot be met.
pub fn caveats(estimate: &StartEstimate, demand: &Demand, now: Instant) -> String {
    let risk = |(risk, most)| {
        format!(
            " No start soon enough meets its maxRisk of {most}, so it takes the safest start, with {} of interruption.",
            chance(risk)
        )
    };
    estimate.excess_risk().map(risk).unwrap_or_default() + &shortfall(estimate, demand, now)
}

/// Returns an extra sentence for a request whose deadline or budget cannot be met.
pub fn shortfall(estimate: &StartEstimate, demand: &Demand, now: Instant) -> String {
    let has_passed = demand.deadline.as_ref().is_some_and(|it| crate::clock::instant(it) < now);
    match (&estimate.nearest_deadline, &estimate.nearest_budget) {
        (Some(time), budget) if has_passed => {
            let budget = budget.map(|it| format!(", and the nearest budget is {}", it.0));
            format!(
                " Its deadline has passed; it can be done by {}{}.",
                time.0,
                budget.unwrap_or_default()
            )
        }
        (Some(time), Some(budget)) => format!(
            " Its deadline and its budget cannot both be met; the nearest deadline is {}, and the nearest budget {}.",
            time.0, budget.0
        ),
        (Some(time), None) => format!(
            " It may miss its deadline. The earliest deadline that it can meet is {}.",
            time.0
        ),
        (None, Some(budget)) => format!(" The smallest budget that is enough is {}.", budget.0),
        (None, None) => String::new(),
    }
}

/// `11 B`, `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let tenths = (u128::from(bytes) * 10 + (1 << (10 * power)) / 2) >> (10 * power);
    let fraction =
        if tenths.is_multiple_of(10) { String::new() } else { format!(".{}", tenths % 10) };
    format!("{}{fraction} {}", tenths / 10, ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

/// Puts external text on one line, and shortens it to fit in an event.
pub fn quote(text: &str) -> String {
    const MOST: usize = 700;
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let kept = line[..line.floor_char_boundary(MOST)].trim_end_matches('.');
    format!("{kept}{}", if line.len() > MOST { " […]" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_at_most_one_decimal() {
        assert_eq!([0, 1023, 3 << 19, 5 << 30].map(size), ["0 B", "1023 B", "1.5 MiB", "5 GiB"]);
    }

    #[test]
    fn a_quote_is_put_on_one_line_and_cut() {
        assert_eq!(quote(" no such\n image. "), "no such image");
        assert_eq!(quote(&"€".repeat(500)), format!("{} […]", "€".repeat(233)));
    }
}
