//! The options that a flow's run shares with an assembly's.

use std::collections::BTreeMap;
use std::time::Duration;

use lockgate_assembly::LocalContext;
use lockgate_source::{Code, Diagnostic, parse_timeout};

/// What the operator sets for every agent of a flow, whatever its files say.
#[derive(Clone, Copy, Default)]
pub(crate) struct FlowSettings {
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub local_context: Option<LocalContext>,
}

impl FlowSettings {
    /// Takes the value of the flag `name`.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Diagnostic> {
        let invalid =
            |sentence| Diagnostic::new(Code::RequestInvalid, format!("--{name}"), sentence);
        let text = value.unwrap_or_default();
        match name {
            "timeout" => {
                self.timeout =
                    Some(parse_timeout(text).ok_or(invalid("Write a time, as in 90, 10m or 1h."))?)
            }
            "retries" => {
                self.retries = Some(text.parse().map_err(|_| invalid("Write a whole number."))?)
            }
            "local-context" => {
                let ways = [LocalContext::Ignore, LocalContext::Announce, LocalContext::Use];
                let how = ways.into_iter().find(|how| how.to_string() == text);
                self.local_context = Some(how.ok_or(invalid("Write ignore, announce or use."))?);
            }
            _ => return Err(invalid("A flow file has no such option or slot.")),
        }
        Ok(())
    }

    /// Each option that is set, as its flag's value.
    pub fn by_name(&self) -> BTreeMap<String, String> {
        let values = [
            ("timeout", self.timeout.map(|time| time.as_secs().to_string())),
            ("retries", self.retries.map(|count| count.to_string())),
            ("local-context", self.local_context.map(|how| how.to_string())),
        ];
        values.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}
