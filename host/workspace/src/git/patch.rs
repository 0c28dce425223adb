//! One file's change as text in git's patch format.

use std::io::{self, Read, Write};

use git2::ObjectFormat;
use lockgate_record::ViewChange;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use similar::ChangeTag;

use super::hunks::TextChange;

/// A larger file is binary to a flow's `diff`, and to the merging of copies.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;

/// The part that one line plays in a patch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PatchLine {
    /// The `diff --git` line of a file, or a line about its modes and ids.
    Header,
    OldPath,
    NewPath,
    /// The `@@` line that starts a hunk.
    HunkStart,
    Unchanged,
    Removed,
    Added,
    /// The remark that the line before it does not end with a newline.
    NoNewline,
    /// A line of the content of a file that is not text.
    Binary,
}

/// Takes a patch a line at a time. Any writer is one, and gets the patch as text.
pub trait PatchSink {
    /// The lines that follow, if any do, are those of `change`.
    fn start(&mut self, _change: &ViewChange) {}

    /// `text` is the whole line, with its mark and its newline.
    fn line(&mut self, kind: PatchLine, text: &str) -> io::Result<()>;
}

impl<W: Write> PatchSink for W {
    fn line(&mut self, _: PatchLine, text: &str) -> io::Result<()> {
        self.write_all(text.as_bytes())
    }
}

/// What a patch says of one side of one file.
pub struct Blob {
    pub mode: &'static str,
    pub id: String,
    /// The content, or `None` if the file is binary.
    pub text: Option<String>,
}

impl Blob {
    /// A file of more than `most_text_bytes` counts as binary.
    pub fn read(
        format: ObjectFormat,
        mode: &'static str,
        size: u64,
        mut content: impl Read,
        most_text_bytes: u64,
    ) -> io::Result<Self> {
        let mut bytes = Vec::new();
        if size <= most_text_bytes {
            bytes.reserve_exact(size as usize);
            content.read_to_end(&mut bytes)?;
        }
        let header = format!("blob {size}\0");
        let object = header.as_bytes().chain(bytes.as_slice()).chain(content);
        let id = match format {
            ObjectFormat::Sha256 => digest::<Sha256>(object)?,
            _ => digest::<Sha1>(object)?,
        };
        let is_text = |text: &String| size <= most_text_bytes && !text.contains('\0');
        Ok(Self { mode, id, text: String::from_utf8(bytes).ok().filter(is_text) })
    }
}

fn digest<Hasher: Digest + Write>(mut object: impl Read) -> io::Result<String> {
    let mut hasher = Hasher::new();
    io::copy(&mut object, &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}

/// Writes one file's header and hunks. Returns false, after the header, if a side is binary.
pub fn write_text(
    patch: &mut impl PatchSink,
    path: &str,
    old: Option<Blob>,
    new: Option<Blob>,
) -> io::Result<bool> {
    let a = quoted(&format!("a/{path}"));
    let b = quoted(&format!("b/{path}"));
    let digits = old.iter().chain(&new).map(|blob| blob.id.len()).max().unwrap_or(0);
    let id = |side: &Option<Blob>| side.as_ref().map_or("0".repeat(digits), |blob| blob.id.clone());
    let ids = format!("{}..{}", id(&old), id(&new));
    let (header, from, to) = match (&old, &new) {
        (None, None) => return Ok(true),
        (None, Some(new)) => (format!("new file mode {}\nindex {ids}", new.mode), "/dev/null", &*b),
        (Some(old), None) => {
            (format!("deleted file mode {}\nindex {ids}", old.mode), &*a, "/dev/null")
        }
        (Some(old), Some(new)) if old.id == new.id => {
            // Git has no way to show a change to any bit but the executable one.
            if old.mode != new.mode {
                write_header(
                    patch,
                    &a,
                    &b,
                    &format!("old mode {}\nnew mode {}", old.mode, new.mode),
                )?;
            }
            return Ok(true);
        }
        (Some(old), Some(new)) if old.mode != new.mode => {
            (format!("old mode {}\nnew mode {}\nindex {ids}", old.mode, new.mode), &*a, &*b)
        }
        (Some(old), Some(_)) => (format!("index {ids} {}", old.mode), &*a, &*b),
    };
    write_header(patch, &a, &b, &header)?;
    let text = |side: Option<Blob>| side.map_or(Some(String::new()), |blob| blob.text);
    let Some((old, new)) = text(old).zip(text(new)) else { return Ok(false) };
    if old != new {
        patch.line(PatchLine::OldPath, &format!("--- {from}\n"))?;
        patch.line(PatchLine::NewPath, &format!("+++ {to}\n"))?;
        write_hunks(patch, &old, &new)?;
    }
    Ok(true)
}

fn write_header(patch: &mut impl PatchSink, a: &str, b: &str, facts: &str) -> io::Result<()> {
    let header = format!("diff --git {a} {b}\n{facts}\n");
    header.split_inclusive('\n').try_for_each(|line| patch.line(PatchLine::Header, line))
}

/// The library's own printer would take a lone carriage return for the end of a line. Git does not.
fn write_hunks(patch: &mut impl PatchSink, old: &str, new: &str) -> io::Result<()> {
    let change = TextChange::between(old, new);
    for hunk in &change.hunks {
        patch.line(PatchLine::HunkStart, &change.header_of(hunk))?;
        for (tag, line) in change.lines_of(hunk) {
            let kind = match tag {
                ChangeTag::Equal => PatchLine::Unchanged,
                ChangeTag::Delete => PatchLine::Removed,
                ChangeTag::Insert => PatchLine::Added,
            };
            let ended = line.strip_suffix('\n');
            patch.line(kind, &format!("{tag}{}\n", ended.unwrap_or(line)))?;
            if ended.is_none() {
                patch.line(PatchLine::NoNewline, "\\ No newline at end of file\n")?;
            }
        }
    }
    Ok(())
}

/// A path in git's quoting, if it needs that to stay one word on one line.
fn quoted(path: &str) -> String {
    let is_plain = |c: char| !c.is_control() && !matches!(c, '"' | '\\');
    if path.chars().all(|c| is_plain(c) && c != ' ') {
        return path.into();
    }
    let spell = |c: char| {
        if is_plain(c) {
            return c.to_string();
        }
        c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect()
    };
    format!("\"{}\"", path.chars().map(spell).collect::<String>())
}
