//! Text as editors, shells and spreadsheets save it: in UTF-8, or in UTF-16 with a byte order mark.
//!
//! No other encoding is guessed, because a wrong guess would silently garble the text.

mod line_error;
pub mod table;
pub mod words;

use std::{borrow::Cow, io::Read};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
pub use line_error::LineError;

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// What `copy /a` puts at the end of a file.
const CONTROL_Z: char = '\x1a';

/// The message for a line that [`decode`] rejects.
pub const NOT_UTF8: &str = "this line has a byte that is not UTF-8; save the file as UTF-8 (in Excel, as \"CSV UTF-8\"), \
    or convert it with: iconv -f WINDOWS-1252 -t UTF-8";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {NOT_UTF8}")]
pub struct NotUtf8 {
    /// The number, from 1, of the first line with an invalid byte.
    pub line: usize,
}

/// Decodes the text, and removes a leading byte order mark and a trailing Ctrl-Z.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotUtf8> {
    fn bare(text: &str) -> &str {
        text.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(CONTROL_Z)
    }
    // A byte order mark overrides the encoding.
    match UTF_8.decode(bytes) {
        (text, _, true) => {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            Err(NotUtf8 { line: with_line_feeds(before).matches('\n').count() + 1 })
        }
        (Cow::Borrowed(text), ..) => Ok(bare(text).into()),
        (Cow::Owned(text), ..) => Ok(bare(&text).to_owned().into()),
    }
}

/// Like [`decode`], but turns every line ending into LF. Use it for formats in which a carriage return has no other meaning.
pub fn decode_lines(bytes: &[u8]) -> Result<String, NotUtf8> {
    Ok(with_line_feeds(&decode(bytes)?))
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Converts UTF-16 to UTF-8, and passes other text through. Use it for a parser that splits lines before it decodes them.
pub fn utf16_to_utf8(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input)
}

/// Removes a byte order mark from the start of a line. Concatenated files have one at each join.
pub fn strip_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line)
}

/// Puts an apostrophe before a cell that a spreadsheet would run as a formula. Numbers are left unchanged.
pub fn spreadsheet_cell(cell: &str) -> Cow<'_, str> {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !cell.parse::<f64>().is_ok_and(f64::is_finite) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "é\n€\n";

    fn wide(order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let table = [
            CLEAN.into(),
            format!("\u{feff}\u{feff}{CLEAN}\x1a").into(),
            "é\r\n€\r\x1a".into(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ];
        for bytes in table {
            assert_eq!(decode_lines(&bytes).unwrap(), CLEAN, "{bytes:?}");
        }
    }

    #[test]
    fn a_stray_byte_is_refused_with_its_line() {
        for bytes in
            [&b"Z\xc3\xbcrich\n\ncaf\xe9"[..], b"a\r\nb\r\xe9\n", b"\xff\xfe\n\0\n\0\0\xd8a\0"]
        {
            assert_eq!(decode(bytes), Err(NotUtf8 { line: 3 }), "{bytes:?}");
        }
    }

    #[test]
    fn narrowing_changes_only_what_is_in_utf_16() {
        let narrowed = |bytes: &[u8]| {
            let mut text = Vec::new();
            utf16_to_utf8(bytes).read_to_end(&mut text).unwrap();
            strip_bom(&text).to_vec()
        };
        assert_eq!(narrowed(&wide(u16::to_be_bytes)), CLEAN.as_bytes());
        assert_eq!(narrowed(b"\xef\xbb\xbf\xc3\n \xa9"), b"\xc3\n \xa9");
        assert_eq!(narrowed(b"\xe9"), b"\xe9");
    }
}
