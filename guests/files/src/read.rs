//! `read`.

use std::fs::File;
use std::io::{self, BufRead};

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::path::SlotPath;
use lockgate_sdk::tool::ToolOutput;
use lockgate_sdk::tools::MAX_BYTES;

use crate::documents::{self, Document};
use crate::page::Page;
use crate::{encoding, names};

/// The lines that were asked for.
struct Lines {
    /// The number of the first, from 1.
    first: usize,
    count: usize,
}

pub fn read(mut arguments: Arguments) -> Result<ToolOutput, String> {
    let path: SlotPath = arguments.required(names::FILE)?;
    let wanted = Lines::of(arguments)?;
    let failed = |error: io::Error| path.error(error);
    let mut file = encoding::buffered(File::open(path.resolve()?).map_err(failed)?);
    let shown = match Document::of(file.fill_buf().map_err(failed)?) {
        Some(Document::Image) => documents::image(file),
        Some(Document::Pdf) => documents::pdf_text(file).and_then(|text| {
            wanted.show(text.split_inclusive('\n').map(|line| Ok(line.replace('\0', ""))))
        }),
        None => wanted.show(encoding::lines(file).map_err(failed)?),
    };
    shown.map_err(|problem| path.error(problem))
}

impl Lines {
    fn of(mut arguments: Arguments) -> Result<Self, String> {
        let mut first = arguments.optional(&[
            "offset",
            "start_line",
            "line_start",
            "start",
            "line",
            "start_line_one_indexed",
        ])?;
        let limit: Option<usize> = arguments.optional(names::LIMIT)?;
        let mut last: Option<f64> = arguments.optional(&[
            "end_line",
            "line_end",
            "end",
            "end_line_one_indexed_inclusive",
        ])?;
        match arguments.optional::<Vec<f64>>(&["view_range", "range"])?.as_deref() {
            None | Some([]) => {}
            Some(&[from, to]) if (first, last) == (None, None) => {
                (first, last) = (Some(from as usize), Some(to));
            }
            Some(_) => {
                return Err("`view_range` must be two line numbers, with no `offset`.".into());
            }
        }
        if arguments.optional(&["should_read_entire_file"])? == Some(true) {
            (first, last) = (None, None);
        }
        arguments.finish()?;
        let first = first.unwrap_or(1).max(1);
        // Models write -1 or 0 for the end of the file.
        let to_last = match last.filter(|last| *last > 0.0).map(|last| last as usize) {
            Some(last) if last < first => return Err("`end_line` is before the first line.".into()),
            last => last.map(|last| last - first + 1),
        };
        let count = limit.filter(|limit| *limit > 0).into_iter().chain(to_last).min();
        Ok(Self { first, count: count.unwrap_or(usize::MAX) })
    }

    fn show(&self, lines: impl Iterator<Item = io::Result<String>>) -> Result<ToolOutput, String> {
        let first = self.first;
        let mut page = Page::new(None);
        for (number, line) in (1..).zip(lines).take((first - 1).saturating_add(self.count)) {
            let line = line.map_err(|error| error.to_string())?;
            if number < first {
                continue;
            } else if line.contains('\0') {
                return Err("this is not a text file".into());
            } else if line.len() > MAX_BYTES && page.lines() == 0 {
                let (start, bytes) = (&line[..line.floor_char_boundary(MAX_BYTES)], line.len());
                let advice = format!("[Line {first} has {bytes} bytes. Use bash for the rest.]");
                return Ok(format!("{start}\n{advice}").into());
            } else if !page.push(&line) {
                break;
            }
        }
        let if_empty = match first {
            1 => "[The file is empty.]".into(),
            _ => format!("[The file has no line {first}.]"),
        };
        let advice = format!("Read on with offset {}.", first.saturating_add(page.lines()));
        Ok(page.finish(&if_empty, &advice).into())
    }
}
