//! Putting a run's text and files on the page, within bounds, and saying what is left out.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lockgate_record::{ImageKind, Kept, open_in, open_kept};
use maud::{Markup, Render, html};

use crate::describe::grouped;
use crate::text::printable;

/// The most that is shown of any one file or message.
const MAX_BYTES: usize = 32 << 10;
/// Images have this many times as much room as text.
const IMAGE_SHARE: usize = 8;
const MAX_IMAGE_BYTES: usize = 4 << 20;

/// Text from a run. Besides being escaped, it has its control characters spelt out.
pub struct Text<'a>(pub &'a str);

impl Render for Text<'_> {
    fn render_to(&self, page: &mut String) {
        printable(self.0).render_to(page);
    }
}

/// Reads one run's files, and shows no more of them in all than it has room for.
pub struct ExcerptReader {
    folder: PathBuf,
    room: usize,
    image_room: usize,
}

impl ExcerptReader {
    pub fn new(folder: PathBuf, room: usize) -> Self {
        Self { folder, room, image_room: room.saturating_mul(IMAGE_SHARE) }
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    pub fn open(&self, path: &str) -> Option<File> {
        open_in(&self.folder, path).ok()
    }

    /// Shows the start of a file. An empty file shows as nothing.
    pub fn file(&mut self, path: &str) -> Markup {
        let shown = self.open(path).and_then(|file| self.content(file, path));
        shown.unwrap_or_else(|| html! { p.cut { (Text(path)) " cannot be read." } })
    }

    /// Shows the start of a file, after checking it against its hash in the record.
    pub fn kept(&mut self, kept: &Kept) -> Markup {
        match open_kept(&self.folder, kept) {
            Ok(_) if kept.bytes == 0 => html! { p.quiet { "It is empty." } },
            Ok(file) => self.content(file, &kept.path).unwrap_or_default(),
            Err(error) => html! { p.cut { (Text(&error.to_string())) "." } },
        }
    }

    /// Shows the start of `text`, which comes from the file `source`.
    pub fn text(&mut self, text: &str, source: &str) -> Markup {
        self.start_of(text.as_bytes(), text.len() as u64, source)
    }

    fn content(&mut self, file: File, path: &str) -> Option<Markup> {
        let size = file.metadata().ok()?.len();
        let mut start = Vec::new();
        (&file).take(MAX_BYTES as u64).read_to_end(&mut start).ok()?;
        let most = self.image_room.min(MAX_IMAGE_BYTES) as u64;
        if let Some(kind) = ImageKind::of(&start).filter(|_| size <= most) {
            file.take(most).read_to_end(&mut start).ok()?;
            self.image_room = self.image_room.saturating_sub(start.len());
            let url = format!("data:{};base64,{}", kind.media_type, BASE64_STANDARD.encode(start));
            return Some(html! { img src=(url) alt=(Text(path)); });
        }
        Some(self.start_of(&start, size, path))
    }

    fn start_of(&mut self, start: &[u8], size: u64, source: &str) -> Markup {
        // The start of a longer file may end in the middle of a character.
        let is_text = !start.contains(&0)
            && str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none());
        if !is_text {
            return html! { p.cut { (grouped(size)) " bytes that are not text are left out: " (Text(source)) } };
        }
        let text = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let most = self.room.min(MAX_BYTES);
        let shown = &text[..text.floor_char_boundary(most)];
        self.room -= text.len().min(most);
        let left_out = size.saturating_sub(shown.len() as u64);
        html! {
            // A browser drops a newline that comes first.
            @if !shown.is_empty() { pre { "\n" (Text(shown)) } }
            @if left_out > 0 {
                p.cut { (grouped(left_out)) " of " (grouped(size)) " bytes are left out: " (Text(source)) }
            }
        }
    }
}
