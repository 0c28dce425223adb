//! Keys and the values that they hold. Each reader gives `None` only after it has reported why.

use std::time::Duration;

use lockgate_source::{Code, parse_flow_timeout};

use super::FlowReader;
use crate::problem::offer;
use crate::yaml::{MapEntry, Yaml};
use crate::{Address, Condition, Schema, limits};

/// A YAML value, with the place at which a diagnostic about it is reported.
#[derive(Clone)]
pub struct YamlKey<'y> {
    pub name: &'y str,
    pub at: String,
    pub line: u64,
    pub value: &'y Yaml,
}

impl<'y> YamlKey<'y> {
    pub fn root(value: &'y Yaml) -> Self {
        Self { name: "", at: String::new(), line: 1, value }
    }

    pub fn child(&self, entry: &'y MapEntry) -> Self {
        let MapEntry { key, line, value } = entry;
        Self { name: key, at: self.path_to(key), line: *line, value }
    }

    pub fn get(&self, name: &str) -> Option<Self> {
        self.value.entries()?.iter().find(|entry| entry.key == name).map(|it| self.child(it))
    }

    /// The key `name`, or the place that it would have if it is absent.
    pub fn place_of(&self, name: &str) -> Self {
        self.get(name).unwrap_or_else(|| Self { at: self.path_to(name), ..self.clone() })
    }

    fn path_to(&self, name: &str) -> String {
        if self.at.is_empty() { name.into() } else { format!("{}.{name}", self.at) }
    }
}

impl FlowReader<'_, '_> {
    pub(super) fn wrong<T>(&mut self, key: &YamlKey, wanted: &str) -> Option<T> {
        self.refuse(key, Code::KeyType, format!("`{}` must be {wanted}.", key.name))
    }

    /// Refuses each key of `owner` that is not `known`. `what` names the mapping at the start of
    /// the message.
    pub(super) fn refuse_other_keys(&mut self, owner: &YamlKey, what: &str, known: &[&str]) {
        for entry in owner.value.entries().unwrap_or_default() {
            if !known.contains(&entry.key.as_str()) {
                let keys = offer(&entry.key, "Its keys", known.iter().copied());
                let message = format!("{what} has no `{}`. {keys}", entry.key);
                self.report_at(&owner.child(entry), Code::UnknownKey, message);
            }
        }
    }

    pub(super) fn required<'y>(&mut self, owner: &YamlKey<'y>, name: &str) -> Option<YamlKey<'y>> {
        let missing =
            || self.refuse(&owner.place_of(name), Code::MissingKey, format!("Add `{name}`."));
        owner.get(name).or_else(missing)
    }

    pub(super) fn text(&mut self, key: &YamlKey) -> Option<String> {
        match key.value {
            Yaml::Scalar(value) if value.is_number() || value.is_boolean() => {
                self.wrong(key, &format!("a text, so put `{value}` in quotes"))
            }
            value => match value.as_str().filter(|text| !text.trim().is_empty()) {
                Some(text) => Some(text.into()),
                None => self.wrong(key, "a text that is not empty"),
            },
        }
    }

    /// Reads a boolean key, which is false when it is absent.
    pub(super) fn flag(&mut self, owner: &YamlKey, name: &str) -> bool {
        let Some(key) = owner.get(name) else { return false };
        key.value.as_bool().or_else(|| self.wrong(&key, "`true` or `false`")).unwrap_or(false)
    }

    pub(super) fn count(&mut self, key: &YamlKey, least: u64) -> Option<u32> {
        match key.value.scalar().and_then(|value| value.as_u64()) {
            Some(count) if count > limits::COUNT => {
                let message = format!("`{}` is at most {}.", key.name, limits::COUNT);
                self.refuse(key, Code::LimitExceeded, message)
            }
            Some(count) if count >= least => Some(count as u32),
            _ => self.wrong(key, &format!("a whole number, {least} or more")),
        }
    }

    pub(super) fn timeout(&mut self, owner: &YamlKey) -> Option<Duration> {
        let key = owner.get("timeout")?;
        let duration = key.value.as_str().and_then(parse_flow_timeout);
        duration.or_else(|| self.wrong(&key, "a length of time, such as `45s`, `5m` or `2h`"))
    }

    /// Reads a list's items. A diagnostic about an item names the list's key and the item's line.
    pub(super) fn list<'y>(&mut self, key: &YamlKey<'y>, wanted: &str) -> Option<Vec<YamlKey<'y>>> {
        let Yaml::List(items) = key.value else { return self.wrong(key, wanted) };
        if items.len() > limits::ENTRIES {
            self.report_at(
                key,
                Code::LimitExceeded,
                format!("A list holds at most {}.", limits::ENTRIES),
            );
            self.notes.cut_short = true;
            return None;
        }
        Some(
            items
                .iter()
                .map(|(line, value)| YamlKey { line: *line, value, ..key.clone() })
                .collect(),
        )
    }

    /// Reads a list of one or more texts.
    pub(super) fn texts(&mut self, key: &YamlKey) -> Option<Vec<String>> {
        let wanted = "a list of one or more texts";
        self.list(key, wanted)?;
        key.value.texts().filter(|texts| !texts.is_empty()).or_else(|| self.wrong(key, wanted))
    }

    pub(super) fn schema(&mut self, key: &YamlKey) -> Option<Schema> {
        Schema::parse(key.value, key.line).map_err(|problems| self.problems(key, problems)).ok()
    }

    pub(super) fn address(&mut self, key: &YamlKey) -> Option<(Address, Schema)> {
        let Some(text) = key.value.as_str() else {
            return self.refuse(
                key,
                Code::KeyType,
                "Write an address here, such as `plan.output.task`.",
            );
        };
        let Some(address) = Address::parse(text) else {
            let message = format!("`{text}` is no address. One looks like `plan.output.task`.");
            return self.refuse(key, Code::InvalidAddress, message);
        };
        let schema = self.scope.type_of(&address);
        Some((address, schema.map_err(|problem| self.problems(key, [problem])).ok()?))
    }

    /// Reads an address, and refuses it unless its type `fits`.
    pub(super) fn address_of(
        &mut self,
        key: &YamlKey,
        wanted: &str,
        fits: impl Fn(&Schema) -> bool,
    ) -> Option<(Address, Schema)> {
        let (address, schema) = self.address(key)?;
        if schema.is_unknown() || fits(&schema) {
            return Some((address, schema));
        }
        self.wrong(key, &format!("the address of {wanted}, and `{address}` is `{schema}`"))
    }

    pub(super) fn reads(&mut self, node: &YamlKey) -> Vec<Address> {
        let items = node.get("reads").and_then(|key| self.list(&key, "a list of addresses"));
        items.iter().flatten().filter_map(|item| Some(self.address(item)?.0)).collect()
    }

    pub(super) fn condition(&mut self, key: &YamlKey) -> Option<Condition> {
        if self.notes.cut_short {
            return None;
        }
        let written = key.value.as_bool().map(|value| value.to_string());
        let Some(text) = written.as_deref().or(key.value.as_str()) else {
            return self.wrong(key, "a condition, in quotes if it starts with `!` or `[`");
        };
        Condition::check(text, &mut self.scope).map_err(|found| self.problems(key, found)).ok()
    }
}
