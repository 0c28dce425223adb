//! The versions of files that stages leave, under a run's `files/`.
//!
//! A later version of a large file is kept as a *delta*: what `zstd --patch-from` makes of it and of an
//! earlier version, which is its *base* and is kept whole.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, ensure};
use parking_lot::Mutex;

use crate::event::content_path;
use crate::files::{open_checked, open_in, sha256_of};
use crate::write::RunWriter;

/// A base is held in memory while a delta is made or read.
const DELTA_SIZES: RangeInclusive<u64> = 1 << 20..=256 << 20;
/// A delta can refer back over both versions.
const WINDOW_LOG: u32 = 29;
const HASH_DIGITS: u64 = 64;

pub(crate) fn delta_path(sha256: &str) -> String {
    content_path(sha256) + ".zst"
}

fn base_path(sha256: &str) -> String {
    content_path(sha256) + ".base"
}

/// Keeps the versions of one run's files.
#[derive(Default)]
pub struct ContentKeeper {
    /// The hash of each large file's base, by the file's path.
    bases: Mutex<HashMap<String, String>>,
}

impl ContentKeeper {
    pub fn has(writer: &RunWriter, sha256: &str) -> bool {
        writer.has(&content_path(sha256)) || writer.has(&delta_path(sha256))
    }

    /// Keeps a version of the file at `path`, which has this hash and size. Each call of `open` reads
    /// it from its start.
    pub fn keep<R: Read>(
        &self,
        writer: &RunWriter,
        (path, sha256, size): (&str, &str, u64),
        open: impl Fn() -> io::Result<R>,
    ) -> io::Result<()> {
        let is_large = DELTA_SIZES.contains(&size);
        let base = self.bases.lock().get(path).cloned().filter(|_| is_large);
        if let Some(base) = base
            && let Some(delta) = delta_from(&read_base(writer.folder(), &base)?, open()?, size)?
        {
            writer.keep(&base_path(sha256), base.as_bytes())?;
            return writer.keep(&delta_path(sha256), delta.as_slice()).map(drop);
        }
        writer.keep(&content_path(sha256), open()?)?;
        if is_large {
            self.bases.lock().insert(path.into(), sha256.into());
        }
        Ok(())
    }
}

fn read_base(run: &Path, sha256: &str) -> io::Result<Vec<u8>> {
    let mut base = Vec::new();
    open_in(run, &content_path(sha256))?.take(*DELTA_SIZES.end()).read_to_end(&mut base)?;
    Ok(base)
}

/// The delta of `content`, which has `size` bytes, unless it would be more than a tenth of that.
fn delta_from(base: &[u8], content: impl Read, size: u64) -> io::Result<Option<Vec<u8>>> {
    let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), 1, base)?;
    encoder.set_pledged_src_size(Some(size))?;
    encoder.window_log(WINDOW_LOG)?;
    encoder.long_distance_matching(true)?;
    let mut content = BufReader::with_capacity(1 << 20, content);
    while io::copy(&mut content.by_ref().take(1 << 20), &mut encoder)? > 0 {
        if encoder.get_ref().len() as u64 > size / 10 {
            return Ok(None);
        }
    }
    encoder.finish().map(Some)
}

/// Opens the version of a file that has this hash, once its bytes are seen to match.
pub fn open_content(run: &Path, sha256: &str) -> anyhow::Result<File> {
    let whole = open_checked(run, &content_path(sha256), sha256);
    let Some(delta) = whole.is_err().then(|| open_in(run, &delta_path(sha256)).ok()).flatten()
    else {
        return whole;
    };
    let unpack = || {
        let base = io::read_to_string(open_in(run, &base_path(sha256))?.take(HASH_DIGITS))?;
        let base = read_base(run, &base)?;
        let mut decoder = zstd::Decoder::with_ref_prefix(BufReader::new(delta), &base)?;
        decoder.window_log_max(WINDOW_LOG)?;
        let mut file = tempfile::tempfile()?;
        io::copy(&mut decoder.take(*DELTA_SIZES.end()), &mut file)?;
        file.rewind().map(|()| file)
    };
    let mut file = unpack().with_context(|| format!("{} cannot be read", delta_path(sha256)))?;
    ensure!(
        sha256_of(&mut file)? == sha256,
        "{} has changed since it was recorded",
        delta_path(sha256)
    );
    file.rewind()?;
    Ok(file)
}
