//! `stat`, and the facts about a file that `ls -l` shows too.

use std::time::{Duration, SystemTime};

use bashkit::{FileType, Metadata};
use chrono::{DateTime, Utc};
use clap::Parser;
use lockgate_sdk::modes;

use super::invocation::{Command, Invocation};
use super::mode;

/// Who `whoami` and `id` say that the guest is.
pub const OWNER: &str = "sandbox";
pub const OWNER_ID: &str = "1000";
pub const FULL_TIME: &str = "%Y-%m-%d %H:%M:%S%.9f +0000";

/// Sizes are given as a disk with blocks of this size would give them.
const BLOCK_BYTES: u64 = 4096;

const WHOLE: &str = "  File: %n\n  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F\n\
    Access: (%04a/%A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)\nAccess: %x\nModify: %y";

#[derive(Parser)]
pub struct Stat {
    #[arg(short = 'c', long)]
    format: Option<String>,
    #[arg(long)]
    printf: Option<String>,
    #[arg(short = 'L', long)]
    dereference: bool,
    /// Scripts try BSD's `stat -f%z` first. GNU's then fails, and they go on to `stat -c`.
    #[arg(short, allow_hyphen_values = true)]
    file_system: Option<String>,
    #[arg(required_unless_present = "file_system")]
    names: Vec<String>,
}

impl Command for Stat {
    const NAME: &str = "stat";

    fn run(&self, call: &mut Invocation) {
        match &self.file_system {
            Some(format) if format.starts_with('%') => return call.fail("this is not BSD's stat"),
            Some(_) => return call.refuse("it cannot describe a file system"),
            None => {}
        }
        let format = match (&self.printf, &self.format) {
            (Some(format), _) => format.replace("\\n", "\n").replace("\\t", "\t"),
            (None, format) => format!("{}\n", format.as_deref().unwrap_or(WHOLE)),
        };
        if self.printf.is_some() && format.contains('\\') {
            return call.refuse("it knows only the escapes \\n and \\t");
        }
        for name in &self.names {
            let found = if self.dereference { call.stat(name) } else { call.lstat(name) };
            let Some(found) = call.check("stat", name, found) else { continue };
            match formatted(call, &format, name, &found) {
                Some(text) => call.out.extend(text.as_bytes()),
                None => return call.refuse(&format!("the format {:?}", format.trim_end())),
            }
        }
    }
}

/// `None` if the format asks for something that the sandbox does not know.
fn formatted(call: &Invocation, format: &str, name: &str, found: &Metadata) -> Option<String> {
    let (mut text, mut rest) = (String::new(), format);
    while let Some((plain, directive)) = rest.split_once('%') {
        let end = directive.find(|c: char| c != '-' && !c.is_ascii_digit())?;
        let (flags, letter) = (&directive[..end], directive[end..].chars().next()?);
        let width = flags.trim_start_matches('-').parse::<u16>().map_or(0, usize::from);
        let value = field(call, letter, name, found)?;
        text += plain;
        text += &match flags.chars().next() {
            Some('-') => format!("{value:<width$}"),
            Some('0') => format!("{value:0>width$}"),
            _ => format!("{value:>width$}"),
        };
        rest = &directive[end + letter.len_utf8()..];
    }
    Some(text + rest)
}

fn field(call: &Invocation, letter: char, name: &str, found: &Metadata) -> Option<String> {
    let accessed = || {
        let status = modes::status_of(call.path(name).ok()?.to_str()?, true).ok()?;
        Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(status.accessed))
    };
    let seconds = |time| DateTime::<Utc>::from(time).timestamp().to_string();
    Some(match letter {
        '%' => "%".into(),
        'a' => format!("{:o}", found.mode),
        'A' => mode::with_type(found),
        'b' => (bytes_on_disk(found) / 512).to_string(),
        'B' => "512".into(),
        'F' => match found.file_type {
            FileType::Directory => "directory".into(),
            FileType::Symlink => "symbolic link".into(),
            FileType::Fifo => "fifo".into(),
            FileType::File if size(call, name, found) == 0 => "regular empty file".into(),
            FileType::File => "regular file".into(),
        },
        'g' | 'u' => OWNER_ID.into(),
        'G' | 'U' => OWNER.into(),
        'h' => link_count(call, name, found).to_string(),
        'n' => name.into(),
        'N' if found.file_type.is_symlink() => {
            format!("'{name}' -> '{}'", call.link_target(name).ok()?)
        }
        'N' if !name.contains('\'') => format!("'{name}'"),
        'o' => BLOCK_BYTES.to_string(),
        's' => size(call, name, found).to_string(),
        'x' => local_time(call, accessed()?, FULL_TIME)?,
        'X' => seconds(accessed()?),
        'y' => local_time(call, found.modified, FULL_TIME)?,
        'Y' => seconds(found.modified),
        _ => return None,
    })
}

pub fn size(call: &Invocation, name: &str, found: &Metadata) -> u64 {
    match found.file_type {
        FileType::Directory => BLOCK_BYTES,
        FileType::Symlink => call.link_target(name).map_or(0, |target| target.len() as u64),
        FileType::File | FileType::Fifo => {
            bashkit::held::note_look(&call.context.cwd.join(name));
            found.size
        }
    }
}

pub fn bytes_on_disk(found: &Metadata) -> u64 {
    if found.file_type.is_dir() { BLOCK_BYTES } else { found.size.next_multiple_of(BLOCK_BYTES) }
}

/// A folder has one for its name, one for its `.`, and one for the `..` of each folder in it.
pub fn link_count(call: &Invocation, name: &str, found: &Metadata) -> usize {
    if !found.file_type.is_dir() {
        return 1;
    }
    let entries = call.entries(name).unwrap_or_default();
    2 + entries.iter().filter(|(_, entry)| entry.file_type.is_dir()).count()
}

/// `None` in any time zone but UTC.
pub fn local_time(call: &Invocation, time: SystemTime, format: &str) -> Option<String> {
    let zone = call.context.env.get("TZ").map_or("", String::as_str);
    let is_utc = zone.is_empty() || zone.trim_end_matches('0').eq_ignore_ascii_case("UTC");
    is_utc.then(|| DateTime::<Utc>::from(time).format(format).to_string())
}
