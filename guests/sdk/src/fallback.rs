//! What to send in place of a setting that a model refuses.
//!
//! Every intelligence names an effort, but models differ in which settings they take, and only
//! their errors tell. A fallback that was needed once is used for the rest of the run.

use serde_json::Value;

use crate::failure::mentions;
use crate::provider::notes::{self, Substitute};

/// What a setting that is left out of the request is recorded as.
pub const UNSET: &str = "unset";

/// A change to make to a request's body if the server refuses it.
pub struct Fallback<'a> {
    setting: &'a str,
    used: String,
    signs: &'a [&'a str],
    also: &'a [&'a str],
    change: Box<dyn Fn(&mut Value) + 'a>,
}

impl<'a> Fallback<'a> {
    /// `change` makes `setting` into `used`. It is for an error with one of `signs`, in lower case.
    pub fn new(
        setting: &'a str,
        used: impl Into<String>,
        signs: &'a [&'a str],
        change: impl Fn(&mut Value) + 'a,
    ) -> Self {
        Self { setting, used: used.into(), signs, also: &[], change: Box::new(change) }
    }

    /// The same fallback, only for an error that has all of these words too.
    pub fn if_it_names(self, also: &'a [&'a str]) -> Self {
        Self { also, ..self }
    }

    fn fits(&self, error: &str) -> bool {
        mentions(error, self.signs) && self.also.iter().all(|word| mentions(error, &[word]))
    }
}

/// An adapter's fallbacks, and which of them are in use.
pub(crate) struct Fallbacks<'a> {
    all: &'a [Fallback<'a>],
    /// Positions in `all`, in the order that they came to be used.
    used: Vec<usize>,
    remembered: usize,
}

impl<'a> Fallbacks<'a> {
    /// Takes up the fallbacks that `note` names.
    pub fn resume(all: &'a [Fallback<'a>], note: Option<&str>) -> Self {
        let mut used: Vec<usize> =
            note.and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default();
        used.retain(|at| *at < all.len());
        Self { all, remembered: used.len(), used }
    }

    pub fn apply_used(&self, body: &mut Value) {
        self.used.iter().for_each(|at| (self.all[*at].change)(body));
    }

    /// The body to try after the last of `refused` was refused with `error`. `finish` is done to
    /// it last. A fallback that leads to a body which was refused already is passed over.
    pub fn next(
        &mut self,
        refused: &[Value],
        error: &str,
        finish: impl Fn(&mut Value),
    ) -> Option<Value> {
        let mut unused = self.all.iter().enumerate().filter(|(at, _)| !self.used.contains(at));
        let (at, changed) = unused.find_map(|(at, fallback)| {
            let mut changed = refused.last().filter(|_| fallback.fits(error))?.clone();
            (fallback.change)(&mut changed);
            finish(&mut changed);
            (!refused.contains(&changed)).then_some((at, changed))
        })?;
        self.used.push(at);
        Some(changed)
    }

    /// Hands the host the fallbacks in use, if there is a new one.
    pub fn remember(&self) {
        if self.used.len() > self.remembered {
            let substitutes = self.used.iter().map(|at| &self.all[*at]).map(|fallback| {
                Substitute { setting: fallback.setting.into(), used: fallback.used.clone() }
            });
            notes::remember(
                &Value::from(&*self.used).to_string(),
                &substitutes.collect::<Vec<_>>(),
            );
        }
    }
}
