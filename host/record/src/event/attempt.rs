//! The attempt that an event belongs to, and where the run keeps that attempt's files.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::SESSION_FILE;

/// One attempt of one stage.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The stage's path in its flow.
    pub stage: String,
    /// The number of the loop's repeat, from 1. A stage outside a loop has none.
    pub repeat: Option<u32>,
    /// The number of the attempt, from 1.
    pub retry: u32,
}

impl Attempt {
    /// The stage, and its repeat if it has one: `02-review#2`.
    pub fn identity(&self) -> String {
        match self.repeat {
            Some(repeat) => format!("{}#{repeat}", self.stage),
            None => self.stage.clone(),
        }
    }

    /// Whether `name` is the stage's path, with or without its repeat.
    pub fn is_named(&self, name: &str) -> bool {
        self.stage == name || self.identity() == name
    }

    /// The folder that all of the stage's attempts share, relative to the run.
    pub fn stage_folder(&self) -> String {
        format!("stages/{}/{}", self.stage, self.repeat.unwrap_or(1))
    }

    /// The stage's conversation, relative to the run.
    pub fn session_path(&self) -> String {
        format!("{}/{SESSION_FILE}", self.stage_folder())
    }

    /// This attempt's own folder, relative to the run.
    pub fn folder(&self) -> String {
        format!("{}/{}", self.stage_folder(), self.retry)
    }

    /// The run directory of this attempt's subflow call number `call`, relative to the run.
    pub fn child_folder(&self, call: u32) -> String {
        format!("{}/subflows/{call}", self.folder())
    }
}
