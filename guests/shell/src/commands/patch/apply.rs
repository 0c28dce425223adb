//! Finding where hunks go in a file, by GNU patch's rules, and making the new file.

use super::parse::{Hunk, Kind};

/// A file, part of the way through its hunks.
pub struct Editor<'a> {
    lines: Vec<&'a [u8]>,
    ignores_whitespace: bool,
    /// The lines before this one are in `new`, or removed.
    done: usize,
    /// How far from its own line the last hunk was found.
    pub offset: isize,
    /// How many lines the hunks so far have added.
    pub growth: isize,
    new: Vec<u8>,
}

/// The numbers of unchanged lines at a hunk's start and end.
pub fn context(hunk: &Hunk) -> [usize; 2] {
    let is_kept = |(kind, _): &&(Kind, Vec<u8>)| *kind == Kind::Kept;
    [
        hunk.lines.iter().take_while(is_kept).count(),
        hunk.lines.iter().rev().take_while(is_kept).count(),
    ]
}

impl<'a> Editor<'a> {
    pub fn new(old: &'a [u8], ignores_whitespace: bool) -> Self {
        let lines = old.split_inclusive(|byte| *byte == b'\n').collect();
        Self { lines, ignores_whitespace, done: 0, offset: 0, growth: 0, new: Vec::new() }
    }

    /// The line nearest to its own at which `hunk` fits, if `fuzz` lines at each end may differ.
    pub fn locate(&self, hunk: &Hunk, fuzz: usize) -> Option<usize> {
        let wanted = hunk.without(Kind::Added);
        let guess = hunk.starts[0].saturating_add_signed(self.offset);
        if wanted.is_empty() {
            return Some(guess.clamp(self.done, self.lines.len()));
        }
        let [before, after] = context(hunk);
        // A hunk with less context at one end than at the other was made at that end of the file.
        let [head, tail] = [before, after].map(|own| (fuzz + own).checked_sub(before.max(after)));
        let is_at_start = head.is_none() && hunk.starts[0] == 0;
        let compared = head.unwrap_or(0)..wanted.len().saturating_sub(tail.unwrap_or(0));
        let fits = |at: &usize| {
            let matches = |line: usize| {
                self.lines.get(at + line).is_some_and(|found| self.is_same(found, wanted[line]))
            };
            at + before >= self.done
                && (!is_at_start || *at == 0)
                && (tail.is_some() || at + wanted.len() == self.lines.len())
                && compared.clone().all(matches)
        };
        let last = self.lines.len().checked_sub(compared.end)?;
        let guess = guess.min(last);
        let around = |distance| [Some(guess + distance), guess.checked_sub(distance)];
        (0..=last).flat_map(around).flatten().filter(|at| *at <= last).find(fits)
    }

    fn is_same(&self, one: &[u8], other: &[u8]) -> bool {
        let squeezed = |line: &[u8]| {
            let mut line = line.to_vec();
            line.iter_mut().filter(|byte| **byte == b'\t').for_each(|byte| *byte = b' ');
            line.dedup_by(|one, other| *one == b' ' && *other == b' ');
            while line.pop_if(|byte| b" \n".contains(byte)).is_some() {}
            line
        };
        one == other || self.ignores_whitespace && squeezed(one) == squeezed(other)
    }

    /// Applies `hunk` at the line that [`Self::locate`] gave. Unchanged lines are the file's own.
    pub fn apply(&mut self, hunk: &Hunk, at: usize) {
        self.offset = at as isize - hunk.starts[0] as isize;
        let mut line = at;
        for (kind, text) in &hunk.lines {
            match kind {
                Kind::Kept => line += 1,
                Kind::Removed => {
                    self.copy_up_to(line);
                    line += 1;
                    (self.done, self.growth) = (line, self.growth - 1);
                }
                Kind::Added => {
                    self.copy_up_to(line);
                    self.add(text);
                    self.growth += 1;
                }
            }
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.copy_up_to(self.lines.len());
        self.new
    }

    fn copy_up_to(&mut self, end: usize) {
        while self.done < end.min(self.lines.len()) {
            self.add(self.lines[self.done]);
            self.done += 1;
        }
    }

    fn add(&mut self, line: &[u8]) {
        if self.new.last().is_some_and(|byte| *byte != b'\n') {
            self.new.push(b'\n');
        }
        self.new.extend(line);
    }
}

/// The hunk as a `.rej` file has it.
pub fn rejected(hunk: &Hunk, growth: isize) -> Vec<u8> {
    let range = |side: usize, other: Kind| {
        let start = hunk.starts[side].saturating_add_signed(growth);
        match hunk.without(other).len() {
            0 => format!("{start},0"),
            1 => (start + 1).to_string(),
            count => format!("{},{count}", start + 1),
        }
    };
    let header = format!("@@ -{} +{} @@\n", range(0, Kind::Added), range(1, Kind::Removed));
    let mut text = header.into_bytes();
    for (kind, line) in &hunk.lines {
        text.push(match kind {
            Kind::Kept => b' ',
            Kind::Removed => b'-',
            Kind::Added => b'+',
        });
        text.extend(line);
    }
    text
}
