//! A run's changes as a patch that `git apply` takes.

use std::fs::File;
use std::io::{self, Read, Seek};

use flate2::read::ZlibEncoder;
use git2::ObjectFormat;
use lockgate_record::{Version, ViewChange};

use super::{Changes, path_in_repository};
use crate::git::Checkout;
use crate::git::patch::{Blob, PatchLine, PatchSink, write_text};

/// A larger file goes into the patch whole, as a binary one does. Git draws the line here too.
const MAX_TEXT_BYTES: u64 = 512 << 20;
const BINARY_LINE_BYTES: u64 = 52;

/// One side of one file.
struct Side {
    mode: &'static str,
    file: File,
    /// How the repository names its objects.
    format: ObjectFormat,
}

impl Changes<'_> {
    /// Writes the patch of `changes`. Returns the paths that it lacks, because their content is not in the run.
    pub fn write_patch<'b>(
        &self,
        changes: &'b [ViewChange],
        patch: &mut impl PatchSink,
    ) -> io::Result<Vec<&'b str>> {
        // Git reads a patch's paths from the top of the repository, wherever it is run.
        let within = self.workspace.as_deref().map(path_in_repository).unwrap_or_default();
        let checkout =
            self.workspace.as_deref().and_then(|folder| Checkout::around(folder).ok()?);
        let format = checkout.and_then(|it| it.object_format().ok()).unwrap_or(ObjectFormat::Sha1);
        let mut lacking = Vec::new();
        for change @ ViewChange { path, before, after } in changes {
            patch.start(change);
            let [old, new] = [before, after].map(|version| self.side(path, version, format));
            let (Ok(old), Ok(new)) = (old, new) else {
                lacking.push(path.as_str());
                continue;
            };
            let path = within.join(path);
            let path = &path.to_string_lossy();
            if matches!(before, Some(Version::Link { .. })) {
                write_file(patch, path, old, None)?;
                write_file(patch, path, None, new)?;
            } else {
                write_file(patch, path, old, new)?;
            }
        }
        Ok(lacking)
    }

    fn side(
        &self,
        path: &str,
        version: &Option<Version>,
        format: ObjectFormat,
    ) -> anyhow::Result<Option<Side>> {
        let (mode, sha256) = match version {
            None | Some(Version::Folder) => return Ok(None),
            Some(Version::Link { sha256 }) => ("120000", sha256),
            Some(Version::File { sha256, mode }) if mode & 0o100 != 0 => ("100755", sha256),
            Some(Version::File { sha256, .. }) => ("100644", sha256),
        };
        Ok(Some(Side { mode, file: self.content(path, sha256)?, format }))
    }
}

fn write_file(
    patch: &mut impl PatchSink,
    path: &str,
    mut old: Option<Side>,
    mut new: Option<Side>,
) -> io::Result<()> {
    let [before, after] =
        [&mut old, &mut new].map(|side| side.as_mut().map(Side::blob).transpose());
    if write_text(patch, path, before?, after?)? {
        return Ok(());
    }
    patch.line(PatchLine::Binary, "GIT binary patch\n")?;
    write_literal(patch, new)?;
    write_literal(patch, old)
}

fn write_literal(patch: &mut impl PatchSink, side: Option<Side>) -> io::Result<()> {
    let (size, content): (u64, Box<dyn Read>) = match side {
        Some(Side { file, .. }) => (file.metadata()?.len(), Box::new(file)),
        None => (0, Box::new(io::empty())),
    };
    patch.line(PatchLine::Binary, &format!("literal {size}\n"))?;
    let mut deflated = io::BufReader::new(ZlibEncoder::new(content, Default::default()));
    loop {
        let mut line = Vec::new();
        let letter = match (&mut deflated).take(BINARY_LINE_BYTES).read_to_end(&mut line)? as u8 {
            0 => return patch.line(PatchLine::Binary, "\n"),
            count @ ..=26 => b'A' + (count - 1),
            count => b'a' + (count - 27),
        };
        line.resize(line.len().next_multiple_of(4), 0);
        patch.line(
            PatchLine::Binary,
            &format!("{}{}\n", char::from(letter), base85::encode(&line)),
        )?;
    }
}

impl Side {
    fn blob(&mut self) -> io::Result<Blob> {
        let size = self.file.metadata()?.len();
        let blob = Blob::read(self.format, self.mode, size, &self.file, MAX_TEXT_BYTES)?;
        self.file.rewind()?;
        Ok(blob)
    }
}
