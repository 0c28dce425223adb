//! Reading unified diffs, git's among them. A line keeps its bytes, and its line end.

#[derive(Default)]
pub struct FilePatch {
    /// The names before and after. A side that does not exist has none.
    pub names: [Option<String>; 2],
    /// Git's, for each side.
    pub modes: [Option<u32>; 2],
    pub is_rename: bool,
    /// Its header had CRLF line ends, so those were taken off all of it.
    pub lost_carriage_returns: bool,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone)]
pub struct Hunk {
    /// The first line on each side, counted from 0.
    pub starts: [usize; 2],
    pub lines: Vec<(Kind, Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Kept,
    Removed,
    Added,
}

pub enum Unread {
    Malformed { line: usize },
    Unsupported(&'static str),
}

impl FilePatch {
    /// Whether the file before (side 0) or after (side 1) has nothing in it, or does not exist.
    pub fn starts_empty(&self, side: usize) -> bool {
        let other = [Kind::Added, Kind::Removed][side];
        let is_empty = |hunk: &Hunk| hunk.starts[side] == 0 && hunk.without(other).is_empty();
        self.names[side].is_none() && self.names[1 - side].is_some()
            || self.hunks.first().is_some_and(is_empty)
    }

    pub fn reverse(&mut self) {
        self.names.reverse();
        self.modes.reverse();
        self.hunks.iter_mut().for_each(Hunk::reverse);
    }
}

impl Hunk {
    pub fn reverse(&mut self) {
        self.starts.reverse();
        for (kind, _) in &mut self.lines {
            *kind = match kind {
                Kind::Kept => Kind::Kept,
                Kind::Removed => Kind::Added,
                Kind::Added => Kind::Removed,
            };
        }
    }

    /// The lines of one side, which are all but those of the kind `other`.
    pub fn without(&self, other: Kind) -> Vec<&[u8]> {
        self.lines.iter().filter(|(kind, _)| *kind != other).map(|(_, text)| &text[..]).collect()
    }
}

/// With `is_binary`, carriage returns always stay.
pub fn parse(text: &[u8], is_binary: bool) -> Result<Vec<FilePatch>, Unread> {
    let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let (mut patches, mut next) = (Vec::new(), FilePatch::default());
    let (mut at, mut is_gits) = (0, false);
    while let Some(bytes) = lines.get(at) {
        let line = String::from_utf8_lossy(bytes);
        let (word, rest) = split_header(line.trim_end_matches(['\r', '\n']));
        let mode = || u32::from_str_radix(rest, 8).ok();
        match word {
            "@@ -" => {
                while lines.get(at).is_some_and(|line| line.starts_with(b"@@ -")) {
                    next.hunks.push(hunk(&lines, &mut at, next.lost_carriage_returns)?);
                }
                patches.push(std::mem::take(&mut next));
                is_gits = false;
                continue;
            }
            "diff --git " => {
                patches.extend(Some(std::mem::take(&mut next)).filter(|_| is_gits));
                let middle = rest.rfind(" b/").or(rest.rfind(" \"b/")).or(rest.rfind(' '));
                let (old, new) = rest.split_at(middle.unwrap_or(0));
                next.names = [old, new.trim_start()].map(|side| name(&format!("{side}\t")));
                is_gits = true;
            }
            "--- " => next.names[0] = name(rest),
            "+++ " => {
                next.names[1] = name(rest);
                next.lost_carriage_returns = !is_binary && bytes.ends_with(b"\r\n");
            }
            "old mode " if is_gits => next.modes[0] = mode(),
            "new mode " if is_gits => next.modes[1] = mode(),
            "deleted file mode " if is_gits => (next.names[1], next.modes[0]) = (None, mode()),
            "new file mode " if is_gits => (next.names[0], next.modes[1]) = (None, mode()),
            "rename from " if is_gits => next.is_rename = true,
            "copy from " | "GIT binary patch" | "Binary files " if is_gits => {
                return Err(Unread::Unsupported("it takes no copy and no binary file"));
            }
            _ if word == "***************" || is_normal_hunk(&lines[at..]) => {
                return Err(Unread::Unsupported("it reads only unified diffs, as from `diff -u`"));
            }
            _ => {}
        }
        at += 1;
    }
    patches.extend(Some(next).filter(|_| is_gits));
    Ok(patches)
}

fn split_header(line: &str) -> (&'static str, &str) {
    let words = [
        "@@ -",
        "--- ",
        "+++ ",
        "diff --git ",
        "old mode ",
        "new mode ",
        "deleted file mode ",
        "new file mode ",
        "rename from ",
        "copy from ",
        "GIT binary patch",
        "Binary files ",
        "***************",
    ];
    words.into_iter().find_map(|word| Some((word, line.strip_prefix(word)?))).unwrap_or(("", line))
}

/// Whether `lines` start as in `3c3` and then `< old`.
fn is_normal_hunk(lines: &[&[u8]]) -> bool {
    matches!(lines, [[b'0'..=b'9', ..], [b'<' | b'>', b' ', ..], ..])
}

/// The name in a header. A time may follow it, after a tab or a space.
fn name(header: &str) -> Option<String> {
    let name = match header.strip_prefix('"') {
        Some(quoted) => unquoted(quoted),
        None => header.split(if header.contains('\t') { '\t' } else { ' ' }).next()?.into(),
    };
    // That is how `diff -N` marks a file that does not exist.
    let is_timeless = header.contains("\t1970-01-01 00:00:00.000000000 +0000");
    (name != "/dev/null" && !is_timeless).then_some(name)
}

/// A name in C's quoting, up to the closing quote.
fn unquoted(quoted: &str) -> String {
    let (mut name, mut rest) = (Vec::new(), quoted.as_bytes());
    loop {
        let (byte, length) = match *rest {
            [] | [b'"', ..] => return String::from_utf8_lossy(&name).into(),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        name.push(byte);
        rest = &rest[length..];
    }
}

/// Reads the hunk whose header is the line `at`, and moves past it.
fn hunk(lines: &[&[u8]], at: &mut usize, drops_carriage_returns: bool) -> Result<Hunk, Unread> {
    let malformed = |at: usize| Unread::Malformed { line: at + 1 };
    let [(old_start, mut old_left), (new_start, mut new_left)] =
        ranges(lines[*at]).ok_or(malformed(*at))?;
    let mut hunk = Hunk { starts: [old_start, new_start], lines: Vec::new() };
    *at += 1;
    while old_left + new_left > 0 {
        let line = match lines.get(*at) {
            Some(line) if line.ends_with(b"\n") => *line,
            // An editor may have cut blank lines off the end.
            None if old_left == new_left && new_left <= 3 => b"\n",
            _ => return Err(malformed(*at)),
        };
        let mut line = line.to_vec();
        if drops_carriage_returns && line.ends_with(b"\r\n") {
            line.remove(line.len() - 2);
        }
        let (kind, text) = match &line[..] {
            [b' ', text @ ..] | text @ [b'\n' | b'\t', ..] => (Kind::Kept, text),
            [b'-', text @ ..] => (Kind::Removed, text),
            [b'+', text @ ..] => (Kind::Added, text),
            _ => return Err(malformed(*at)),
        };
        old_left = old_left.checked_sub((kind != Kind::Added).into()).ok_or(malformed(*at))?;
        new_left = new_left.checked_sub((kind != Kind::Removed).into()).ok_or(malformed(*at))?;
        let has_no_end = lines.get(*at + 1).is_some_and(|next| next.starts_with(b"\\"));
        hunk.lines.push((kind, text[..text.len() - usize::from(has_no_end)].to_vec()));
        *at += 1 + usize::from(has_no_end);
    }
    Ok(hunk)
}

/// Each side's first line, counted from 0, and its number of lines.
fn ranges(header: &[u8]) -> Option<[(usize, usize); 2]> {
    let header = String::from_utf8_lossy(header);
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @")?.0.split_once(" +")?;
    let range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        let [start, count] = [start, count].map(|it| it.parse().ok().filter(|it| *it < 1 << 30));
        let (start, count): (usize, usize) = (start?, count?);
        // An empty side gives the line that it comes after.
        Some((if count == 0 { start } else { start.saturating_sub(1) }, count))
    };
    Some([range(old)?, range(new)?])
}
