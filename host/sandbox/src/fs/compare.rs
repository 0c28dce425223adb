//! How an overlay differs from its lower directory, or from the overlay that it was forked from.

use std::collections::BTreeSet;
use std::io;

use super::overlay::Overlay;
use super::version::Difference;

impl Overlay {
    /// Each path that holds something else than in the lower directory, in path order.
    pub fn differences(&self) -> io::Result<Vec<Difference>> {
        let paths = BTreeSet::from_iter(self.upper.lock().changed.paths());
        self.differences_at(paths, None)
    }

    /// Lists the differences from `start`, which is as this overlay was when it was forked.
    pub fn differences_from(&self, start: &Self) -> io::Result<Vec<Difference>> {
        let paths = self.upper.lock().changed.since_fork();
        self.differences_at(paths, Some(start))
    }

    fn differences_at(
        &self,
        paths: BTreeSet<String>,
        start: Option<&Self>,
    ) -> io::Result<Vec<Difference>> {
        paths.iter().filter_map(|path| self.difference_at(path, start).transpose()).collect()
    }

    /// How `path` differs from `start`, or from the lower directory without one.
    pub fn difference_at(
        &self,
        path: &str,
        start: Option<&Self>,
    ) -> io::Result<Option<Difference>> {
        let own = self.upper.lock().sides(path);
        let started = start.and_then(|start| start.upper.lock().sides(path));
        let Some(in_lower) = own.as_ref().or(started.as_ref()).map(|sides| &sides.in_lower) else {
            return Ok(None);
        };
        let [before, after] = [&started, &own].map(|sides| match sides {
            Some(sides) => sides.version(),
            None => Ok(in_lower.clone()),
        });
        Ok(Difference::between(path, before?, after?))
    }
}
