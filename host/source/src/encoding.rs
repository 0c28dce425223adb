//! The marks that some editors leave in a text file, which are invisible to its author.

const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

pub const BOM_SENTENCE: &str = "It starts with a byte-order mark. Save it as UTF-8 without one.";
pub const NOT_UTF8_SENTENCE: &str = "It is not UTF-8. Save it as UTF-8.";
pub const CR_SENTENCE: &str = "Its lines end in a lone CR. Save it with LF or CRLF line ends.";

/// Whether `bytes` start with the byte-order mark of UTF-8 or of either UTF-16.
pub fn has_bom(bytes: &[u8]) -> bool {
    [UTF8_BOM, b"\xFF\xFE", b"\xFE\xFF"].iter().any(|mark| bytes.starts_with(mark))
}

/// Removes UTF-8's byte-order mark. UTF-16 keeps its mark, so that a diagnostic can name the
/// encoding.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes)
}

/// Whether the first line runs on past a carriage return, as in a file from a classic Mac.
pub fn has_cr_line_ends(bytes: &[u8]) -> bool {
    let first_line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    first_line.trim_ascii_end().contains(&b'\r')
}

/// The number of the first line that is not UTF-8, from 1.
pub fn first_line_not_utf8(bytes: &[u8]) -> Option<u64> {
    let valid = &bytes[..str::from_utf8(bytes).err()?.valid_up_to()];
    Some(valid.split(|byte| *byte == b'\n').count() as u64)
}
