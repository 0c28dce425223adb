//! Shortening captured text. The capture itself stays exact.

/// The most that an agent is shown of a check's output.
pub const FEEDBACK_BYTES: usize = 10_000;
/// The most that a recorded reason holds.
pub const REASON_BYTES: usize = 2_048;

/// At most `limit` bytes: all of `bytes`, or their head and tail around a notice.
pub fn excerpt(bytes: &[u8], limit: usize) -> String {
    let Ok(text) = str::from_utf8(bytes) else {
        return format!("[{} bytes that are not UTF-8 text.]", bytes.len());
    };
    if text.len() <= limit {
        return text.into();
    }
    let notice =
        |left_out: usize| format!("\n[{left_out} of {} bytes are left out.]\n", text.len());
    let half = (limit - notice(text.len()).len()) / 2;
    let head = text.floor_char_boundary(half);
    let tail = text.ceil_char_boundary(text.len() - half);
    format!("{}{}{}", &text[..head], notice(tail - head), &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_keeps_its_ends_and_is_cut_between_characters() {
        let text = format!("start{}end", "語".repeat(1000));
        for limit in 100..110 {
            let short = excerpt(text.as_bytes(), limit);
            assert!(
                short.len() <= limit && short.starts_with("start語") && short.ends_with("語end")
            );
        }
        assert_eq!(excerpt(text.as_bytes(), text.len()), text);
    }
}
