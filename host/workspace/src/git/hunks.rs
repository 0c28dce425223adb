//! The hunks by which two texts differ. What both start and end with is never split into lines.

use std::ops::Range;
use std::time::{Duration, Instant};

use memchr::{memchr_iter, memrchr_iter};
use similar::algorithms::{Capture, DiffHook, IdentifyDistinct, Replace};
use similar::{Algorithm, ChangeTag, DiffOp, capture_diff_deadline, group_diff_ops};

const CONTEXT_LINES: usize = 3;
/// The ends of two texts are compared this much at a time.
const BLOCK_BYTES: usize = 1024;
/// After this, a diff is still right, but no longer the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(1);

pub(super) struct TextChange<'a> {
    pub hunks: Vec<Vec<DiffOp>>,
    /// How many lines come before `old` and `new`.
    skipped: usize,
    old: Vec<&'a str>,
    new: Vec<&'a str>,
}

impl<'a> TextChange<'a> {
    pub fn between(old: &'a str, new: &'a str) -> Self {
        let (start, end) = common_ends(old.as_bytes(), new.as_bytes());
        let skipped = memchr_iter(b'\n', &old.as_bytes()[..start]).count();
        let [old, new] = [old, new]
            .map(|text| Vec::from_iter(text[start..text.len() - end].split_inclusive('\n')));
        // Git reads a hunk that lacks its context as one at an end of the file, so the search for
        // changes stays out of those lines.
        let [before, after] = [start, end].map(|cut| if cut > 0 { CONTEXT_LINES } else { 0 });
        let [old_end, new_end] = [&old, &new].map(|lines| lines.len() - after);
        let ids = IdentifyDistinct::<u32>::new(&old, before..old_end, &new, before..new_end);
        let inner = capture_diff_deadline(
            Algorithm::Myers,
            ids.old_lookup(),
            ids.old_range(),
            ids.new_lookup(),
            ids.new_range(),
            Some(Instant::now() + SEARCH_TIME),
        );
        let first = DiffOp::Equal { old_index: 0, new_index: 0, len: before };
        let last = DiffOp::Equal { old_index: old_end, new_index: new_end, len: after };
        let mut joined = Replace::new(Capture::new());
        for step in [first].into_iter().chain(inner).chain([last]) {
            if step.old_range().len() + step.new_range().len() > 0 {
                let Ok(()) = step.apply_to_hook(&mut joined);
            }
        }
        let Ok(()) = joined.finish();
        let hunks = group_diff_ops(joined.into_inner().into_ops(), CONTEXT_LINES);
        Self { hunks, skipped, old, new }
    }

    /// The hunk's `@@` line.
    pub fn header_of(&self, hunk: &[DiffOp]) -> String {
        let span = |side: fn(&DiffOp) -> Range<usize>| {
            let start = self.skipped + hunk.first().map_or(0, |step| side(step).start);
            match hunk.iter().map(|step| side(step).len()).sum() {
                0 => format!("{start},0"),
                1 => (start + 1).to_string(),
                count @ 2_usize.. => format!("{},{count}", start + 1),
            }
        };
        format!("@@ -{} +{} @@\n", span(DiffOp::old_range), span(DiffOp::new_range))
    }

    pub fn lines_of(&self, hunk: &[DiffOp]) -> impl Iterator<Item = (ChangeTag, &'a str)> {
        let changes = hunk.iter().flat_map(|step| step.iter_changes(&self.old, &self.new));
        changes.map(|line| (line.tag(), line.value()))
    }
}

/// How many bytes of whole lines can be cut from the start and the end of both texts, so that a hunk's
/// context is still left.
fn common_ends(old: &[u8], new: &[u8]) -> (usize, usize) {
    let is_alike = |blocks: &(&[u8], &[u8])| blocks.0 == blocks.1;
    let head = old.chunks(BLOCK_BYTES).zip(new.chunks(BLOCK_BYTES)).take_while(is_alike);
    let head: usize = head.map(|(block, _)| block.len()).sum();
    let tail = old[head..].rchunks(BLOCK_BYTES).zip(new[head..].rchunks(BLOCK_BYTES));
    let tail: usize = tail.take_while(is_alike).map(|(block, _)| block.len()).sum();
    let start = memrchr_iter(b'\n', &old[..head]).nth(CONTEXT_LINES);
    let end = memchr_iter(b'\n', &old[old.len() - tail..]).nth(CONTEXT_LINES);
    (start.map_or(0, |at| at + 1), end.map_or(0, |at| tail - at - 1))
}
