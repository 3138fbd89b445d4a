//! Text as editors, shells and spreadsheets save it: in UTF-8, in Windows-1252, or in UTF-16 with a byte order mark.

use std::{borrow::Cow, io::Read};

use encoding_rs::{UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// What `copy /a` puts at the end of a file.
const CONTROL_Z: char = '\x1a';

/// The text, without the marks that tools put before and after it.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    fn bare(text: &str) -> &str {
        text.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(CONTROL_Z)
    }
    // A byte order mark overrides either encoding.
    let encoding = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    match encoding.decode(bytes).0 {
        Cow::Borrowed(text) => bare(text).into(),
        Cow::Owned(text) => bare(&text).to_owned().into(),
    }
}

/// The same with LF for every line end, for a format that has no other use for a carriage return.
pub fn decode_lines(bytes: &[u8]) -> String {
    decode(bytes).replace("\r\n", "\n").replace('\r', "\n")
}

/// Turns UTF-16 into UTF-8 and lets other text pass, for a reader that finds its lines before it decodes them.
pub fn narrow(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input)
}

/// Files that were joined end to end have a mark at each seam.
pub fn unmarked(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line)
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
            b"\xe9\r\n\x80\r\x1a".into(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ];
        for bytes in table {
            assert_eq!(decode_lines(&bytes), CLEAN, "{bytes:?}");
        }
    }

    #[test]
    fn narrowing_changes_only_what_is_in_utf_16() {
        let narrowed = |bytes: &[u8]| {
            let mut text = Vec::new();
            narrow(bytes).read_to_end(&mut text).unwrap();
            unmarked(&text).to_vec()
        };
        assert_eq!(narrowed(&wide(u16::to_be_bytes)), CLEAN.as_bytes());
        assert_eq!(narrowed(b"\xef\xbb\xbf\xc3\n \xa9"), b"\xc3\n \xa9");
        assert_eq!(narrowed(b"\xe9"), b"\xe9");
    }
}
