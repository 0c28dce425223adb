//! Splitting a Markdown file into its fenced frontmatter and its body.

use crate::diagnostic::{Code, Diagnostic};
use crate::encoding::{CR_SENTENCE, has_cr_line_ends};

const FENCE: &str = "---";

/// What one format allows in its fences, and how it refuses a file that lacks one.
pub struct FrontmatterRules {
    pub code: Code,
    /// The sentence for a file that does not start with a fence.
    pub missing: &'static str,
    /// The sentence for a file that has no second fence.
    pub unclosed: &'static str,
    /// Whether any Unicode space may follow a fence's dashes. ASCII spaces always may.
    pub allows_unicode_spaces: bool,
}

/// The parts of a file that has frontmatter.
pub struct Frontmatter<'a> {
    /// The lines between the fences. The first of them is line 2 of the file.
    pub yaml: &'a [u8],
    /// The same lines after the opening fence, so that a parser's line numbers are the file's.
    pub yaml_with_fence: &'a [u8],
    /// The exact bytes after the closing fence.
    pub body: &'a [u8],
    /// The number of the body's first line, from 1.
    pub body_line: u64,
}

impl FrontmatterRules {
    pub fn split<'a>(&self, path: &str, bytes: &'a [u8]) -> Result<Frontmatter<'a>, Diagnostic> {
        let refuse = |sentence| Diagnostic::new(self.code, path, sentence).at_line(Some(1));
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let Some(opening) = lines.next().filter(|line| self.is_fence(line)) else {
            return Err(refuse(if has_cr_line_ends(bytes) { CR_SENTENCE } else { self.missing }));
        };
        let mut end = opening.len();
        for (number, line) in (2..).zip(lines) {
            if self.is_fence(line) {
                return Ok(Frontmatter {
                    yaml: &bytes[opening.len()..end],
                    yaml_with_fence: &bytes[..end],
                    body: &bytes[end + line.len()..],
                    body_line: number + 1,
                });
            }
            end += line.len();
        }
        Err(refuse(self.unclosed))
    }

    pub fn opens_with_fence(&self, bytes: &[u8]) -> bool {
        bytes.split(|byte| *byte == b'\n').next().is_some_and(|line| self.is_fence(line))
    }

    fn is_fence(&self, line: &[u8]) -> bool {
        if self.allows_unicode_spaces {
            str::from_utf8(line).is_ok_and(|line| line.trim_end() == FENCE)
        } else {
            line.trim_ascii_end() == FENCE.as_bytes()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: FrontmatterRules = FrontmatterRules {
        code: Code::FrontmatterInvalid,
        missing: "missing",
        unclosed: "unclosed",
        allows_unicode_spaces: false,
    };

    #[test]
    fn the_parts_keep_their_bytes_and_the_body_knows_its_line() {
        let parts = RULES.split("a.md", b"--- \r\na: 1\r\n---\r\nBody\xFF\n---\n").unwrap();
        assert_eq!(parts.yaml, b"a: 1\r\n");
        assert_eq!(parts.yaml_with_fence, b"--- \r\na: 1\r\n");
        assert_eq!(parts.body, b"Body\xFF\n---\n");
        assert_eq!(parts.body_line, 4);
    }

    #[test]
    fn a_missing_fence_is_refused_in_the_formats_own_words() {
        for (text, sentence) in [
            ("", "missing"),
            ("\n---\n---\n", "missing"),
            ("---\ra: 1\r---\r", CR_SENTENCE),
            ("---", "unclosed"),
            ("---\n----\n", "unclosed"),
        ] {
            let expected = Diagnostic::new(RULES.code, "a.md", sentence).at_line(Some(1));
            assert_eq!(RULES.split("a.md", text.as_bytes()).err(), Some(expected), "{text:?}");
        }
    }

    #[test]
    fn a_no_break_space_may_follow_a_fence_only_where_the_rules_allow_it() {
        let bytes = "---\n---\u{a0}\n".as_bytes();
        assert!(RULES.split("a.md", bytes).is_err());
        assert!(
            FrontmatterRules { allows_unicode_spaces: true, ..RULES }.split("a.md", bytes).is_ok()
        );
    }
}
