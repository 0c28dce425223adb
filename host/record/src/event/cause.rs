//! How a stage or a run ends.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Success,
    Refused,
    Exhausted,
    Rejected,
    Blocked,
    Timeout,
    Fault,
    Signal,
}

impl std::fmt::Display for Cause {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub exit: u8,
    pub cause: Cause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Ending {
    pub const SUCCESS: Self = Self { exit: 0, cause: Cause::Success, reason: None };

    pub fn is_success(&self) -> bool {
        self.cause == Cause::Success
    }
}
