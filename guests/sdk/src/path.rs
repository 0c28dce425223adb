//! Paths as a model writes them.

use std::fmt::Display;
use std::path::PathBuf;

use serde_json::Value;

use crate::arguments::Argument;

/// A path argument. It may start with a slot, and it is shown back as it was written.
pub struct SlotPath(String);

impl Default for SlotPath {
    fn default() -> Self {
        Self(".".into())
    }
}

impl Argument for SlotPath {
    const EXPECTED: &'static str = "one path";

    fn from_json(value: Value) -> Option<Self> {
        match value {
            Value::Array(mut paths) if paths.len() == 1 => Self::from_json(paths.pop()?),
            Value::Array(_) | Value::Object(_) => None,
            value => String::from_json(value).filter(|path| !path.is_empty()).map(Self),
        }
    }
}

impl SlotPath {
    pub fn new(written: &str) -> Self {
        Self(written.into())
    }

    /// Whether the path starts somewhere else than at or under `$PWD`, or names a slot.
    pub fn is_rooted(&self) -> bool {
        let first = self.0.split('/').next().unwrap_or_default();
        self.0.starts_with('/') || matches!(first, ".." | "~") || slot_name(first).is_some()
    }

    pub fn resolve(&self) -> Result<PathBuf, String> {
        let (first, rest) = self.0.split_at(self.0.find('/').unwrap_or(self.0.len()));
        if first == "~" {
            return Err(self.error("there is no home directory; start from a slot such as $PWD"));
        }
        let expanded = match slot_name(first) {
            Some(slot) => {
                let value = std::env::var(slot).map_err(|_| self.error("there is no such slot"))?;
                value + rest
            }
            None => self.0.clone(),
        };
        Ok(PathBuf::from(std::env::var_os("PWD").unwrap_or_default()).join(expanded))
    }

    pub fn error(&self, cause: impl Display) -> String {
        format!("{self}: {cause}")
    }

    /// How to write the path of `relative`, which is under this one.
    pub fn show(&self, relative: &std::path::Path) -> String {
        match (self.0.trim_end_matches('/'), relative.to_string_lossy().as_ref()) {
            (_, "") => self.0.clone(),
            (".", relative) => relative.into(),
            (base, relative) => format!("{base}/{relative}"),
        }
    }
}

/// Slots are in capitals, which leaves names such as `$id.tsx` to be files.
fn slot_name(component: &str) -> Option<&str> {
    let name = component.strip_prefix('$')?;
    let name = name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name);
    let in_capitals = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    (!name.is_empty() && name.chars().all(in_capitals)).then_some(name)
}

impl Display for SlotPath {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}
