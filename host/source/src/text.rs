//! Text from a workflow's files, as a model or a person is shown it.

/// Decodes `bytes` lossily, and turns CRLF line ends into LF.
pub fn lf_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace("\r\n", "\n")
}

/// Trims `text`, and turns each run of spaces and line ends in it into one space.
pub fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
