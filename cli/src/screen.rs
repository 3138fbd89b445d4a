//! Text that is safe for a terminal, and tables that fit one.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use console::{Style, measure_text_width, truncate_str};

const GAP: usize = 3;
/// The last column holds the messages, so it is narrowed first, down to this width.
const MIN_LAST_WIDTH: usize = 5;

/// Writes a table no wider than `max_width`, if that is given. An empty cell shows a dash.
pub fn write(
    out: &mut impl Write,
    header: &[String],
    rows: &[impl AsRef<[String]>],
    max_width: Option<usize>,
) -> io::Result<()> {
    let lines = || std::iter::once(header).chain(rows.iter().map(AsRef::as_ref));
    let mut widths = vec![1; header.len()];
    for line in lines() {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = width_of(&sanitize(cell)).max(*width);
        }
    }
    let gap = max_width.map_or(GAP, |max_width| fit(&mut widths, max_width));
    for line in lines() {
        let mut padding = 0;
        for ((cell, &width), column) in line.iter().zip(&widths).zip(header) {
            let whole = sanitize(if cell.is_empty() { "-" } else { cell });
            let text = if width_of(&whole) > width {
                truncate_str(&whole, width, "…")
            } else {
                (*whole).into()
            };
            write!(out, "{:padding$}{}", "", style(column, cell).apply_to(&text))?;
            padding = width.saturating_sub(width_of(&text)) + gap;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Returns the text on one line, with terminal control characters and bidirectional overrides escaped.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let shown = |c: char| match c {
        '\n' | '\t' => " ".to_owned(),
        _ if is_unsafe(c) => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    text.chars().map(shown).collect()
}

fn width_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { measure_text_width(text) }
}

/// Narrows the columns to fit `max_width`, and returns the gap to put between them.
fn fit(widths: &mut [usize], max_width: usize) -> usize {
    let excess = |widths: &[usize], gap: usize| {
        (widths.iter().sum::<usize>() + gap * (widths.len() - 1)).saturating_sub(max_width)
    };
    if excess(widths, GAP) == 0 {
        return GAP;
    }
    let (gap, last) = (GAP - 1, widths.len() - 1);
    widths[last] -= excess(widths, gap).min(widths[last].saturating_sub(MIN_LAST_WIDTH));
    for _ in 0..excess(widths, gap) {
        if let Some(widest) = widths.iter_mut().max().filter(|widest| **widest > 1) {
            *widest -= 1;
        }
    }
    gap
}

/// Returns a cell's colour. Colours appear only on a terminal, and not if `NO_COLOR` is set.
fn style(column: &str, cell: &str) -> Style {
    match (column, cell) {
        ("PHASE", "Running" | "Succeeded") | ("STATE", "Idle") => Style::new().green(),
        ("PHASE", "Paused" | "Suspended") | ("STATE", "InUse") => Style::new().yellow(),
        ("PHASE", "Failed") | ("STATE", "Offline" | "Unknown") => Style::new().red(),
        _ => Style::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(cells: [&str; 3], max_width: Option<usize>) -> String {
        let mut text = Vec::new();
        write(
            &mut text,
            &["NAME", "AGE", "WHY"].map(String::from),
            &[cells.map(String::from)],
            max_width,
        )
        .unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn sentences_are_cut_before_names_and_no_line_is_too_wide() {
        let cells =
            ["a-rather-long-name", "", "待機中 because every desktop of the room is in use"];
        assert_eq!(
            table(cells, Some(52)),
            "NAME                AGE  WHY\na-rather-long-name  -    待機中 because every deskt…\n"
        );
        for max_width in 7..90 {
            assert!(
                table(cells, Some(max_width))
                    .lines()
                    .all(|line| measure_text_width(line) <= max_width),
                "{max_width}"
            );
        }
    }

    #[test]
    fn a_cell_cannot_steer_the_terminal() {
        let shown = table(["a", "b", "\x1b[2J\r\nx\u{9b}\u{202e}"], None);
        assert_eq!(shown.lines().last(), Some(r"a      b     \u{1b}[2J\r x\u{9b}\u{202e}"));
    }
}
