//! The ways in which a node can fail.

use serde::{Deserialize, Serialize};

/// Why a node failed: `error.kind`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    Provider,
    Timeout,
    Schema,
    NoTool,
    Child,
    Stopped,
    Cancelled,
    Unavailable,
    TooMany,
    Unconverged,
    Condition,
    EmptyMessage,
    Nobody,
}

impl std::fmt::Display for ErrorKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
