//! Putting both sides of a run's changes into its directory.

use std::io;

use lockgate_record::{RunWriter, ViewChange, content_path};
use lockgate_sandbox::fs::{Difference, HashedFile};

use super::checkpoint::{contents_of, recorded, saved_path};

#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    WhileRunning,
    /// The checkpoint is not needed any more, so its files can be taken.
    AtTheEnd,
}

/// Keeps the content of both sides. No budget refuses this, so that a run that has spent one loses
/// no work.
pub fn keep_all(
    differences: Vec<Difference>,
    writer: &RunWriter,
    when: Keeping,
) -> io::Result<Vec<ViewChange>> {
    let keep_content = |content: &HashedFile| {
        let path = content_path(&content.sha256);
        let saved = saved_path(&content.sha256);
        if writer.has(&path) {
            Ok(())
        } else if when == Keeping::AtTheEnd && writer.has(&saved) {
            writer.keep_moved(&saved, &path)
        } else if content.is_at_hand() {
            writer.keep(&path, content.file.reader()).map(drop)
        } else {
            Ok(())
        }
    };
    let kept = differences.iter().map(|difference| {
        contents_of(difference).try_for_each(keep_content)?;
        Ok(recorded(difference))
    });
    kept.collect()
}
