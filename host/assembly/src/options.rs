//! The four options that every stage inherits, and the places that can set them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::keys::KeyReader;

pub const OPTION_NAMES: [&str; 4] = ["intelligence", "timeout", "retries", "local-context"];
const MAX_TIMEOUT_SECONDS: u64 = 2_147_483;
const MAX_RETRIES: u64 = i32::MAX as u64;

/// A place that can set an option. An earlier one wins over a later one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ConfigSource {
    Command,
    Task,
    Stage,
    Container,
    Flow,
    Assembly,
    Home,
    Default,
}

impl ConfigSource {
    /// The end of a sentence that says what chose an intelligence.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Command => "set by a flag",
            Self::Task => "set by the request's frontmatter",
            Self::Stage => "set by the stage or its agent",
            Self::Container => "set by a container around the stage",
            Self::Flow => "set by the flow",
            Self::Assembly => "set by ASSEMBLY.md",
            Self::Home | Self::Default => "since nothing names another",
        }
    }
}

impl std::fmt::Display for ConfigSource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LocalContext {
    Ignore,
    Announce,
    Use,
}

impl std::fmt::Display for LocalContext {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting<T> {
    pub value: T,
    pub from: ConfigSource,
}

/// The options that one source sets, or several sources together.
#[derive(Clone, Default)]
pub struct Authored {
    intelligence: Option<Setting<String>>,
    timeout: Option<Setting<u64>>,
    retries: Option<Setting<u64>>,
    local_context: Option<Setting<LocalContext>>,
}

#[derive(Clone, PartialEq)]
pub struct Options {
    pub intelligence: Setting<String>,
    /// The time that each agent gets, and in an assembly each gate and hook, in seconds.
    pub timeout: Setting<u64>,
    pub retries: Setting<u64>,
    pub local_context: Setting<LocalContext>,
}

impl Authored {
    pub(crate) fn read(keys: &mut KeyReader, from: ConfigSource) -> Self {
        // The home defines intelligences; it does not choose one.
        let intelligence =
            (from != ConfigSource::Home).then(|| keys.line("intelligence")).flatten();
        let local_context = keys.one_of("local-context", &["ignore", "announce", "use"]);
        let local_context = local_context.map(|word| match word {
            "announce" => LocalContext::Announce,
            "use" => LocalContext::Use,
            _ => LocalContext::Ignore,
        });
        Self {
            intelligence: set(intelligence, from),
            timeout: set(keys.seconds("timeout", MAX_TIMEOUT_SECONDS), from),
            retries: set(keys.integer("retries", 0..=MAX_RETRIES), from),
            local_context: set(local_context, from),
        }
    }

    /// Each option that is set, as a flag's value.
    pub fn by_name(&self) -> BTreeMap<String, String> {
        let Self { intelligence, timeout, retries, local_context } = self;
        let number =
            |setting: &Option<Setting<u64>>| setting.as_ref().map(|set| set.value.to_string());
        let word = local_context.as_ref().map(|set| set.value.to_string());
        let values = [
            intelligence.as_ref().map(|set| set.value.clone()),
            number(timeout),
            number(retries),
            word,
        ];
        OPTION_NAMES
            .into_iter()
            .zip(values)
            .filter_map(|(name, value)| Some((name.into(), value?)))
            .collect()
    }

    /// A home's options, from what [`Self::by_name`] gave.
    pub fn of_home(options: &BTreeMap<String, String>) -> Self {
        let flags: Vec<_> =
            options.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
        Self::read(&mut KeyReader::of_flags(&flags, &mut Vec::new()), ConfigSource::Home)
    }

    /// These options, with the gaps filled from `farther`.
    pub(crate) fn over(&self, farther: &Self) -> Self {
        let near = self.clone();
        let far = farther.clone();
        Self {
            intelligence: near.intelligence.or(far.intelligence),
            timeout: near.timeout.or(far.timeout),
            retries: near.retries.or(far.retries),
            local_context: near.local_context.or(far.local_context),
        }
    }

    pub(crate) fn or_defaults(self) -> Options {
        let from = ConfigSource::Default;
        let unnamed = Setting { value: "default".into(), from: ConfigSource::Home };
        Options {
            intelligence: self.intelligence.unwrap_or(unnamed),
            timeout: self.timeout.unwrap_or(Setting { value: 3600, from }),
            retries: self.retries.unwrap_or(Setting { value: 2, from }),
            local_context: self
                .local_context
                .unwrap_or(Setting { value: LocalContext::Ignore, from }),
        }
    }
}

fn set<T>(value: Option<T>, from: ConfigSource) -> Option<Setting<T>> {
    value.map(|value| Setting { value, from })
}
