//! An entry under `providers` in `lockgate.yaml`, and the presets that need none.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::limits::TimeLimit;

pub(crate) const AZURE: &str = "azure";
/// Google's newest models can think for twenty minutes before their first byte.
const GEMINI_STALL_TIMEOUT: Duration = Duration::from_mins(30);

/// A provider's name, its plugin, its base URL and its key's variable. Each of Azure's customers
/// has a base URL of their own.
pub(crate) const PRESETS: [(&str, &str, &str, Option<&str>); 12] = [
    ("anthropic", "anthropic", "https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY")),
    (AZURE, "openai-responses", "", Some("AZURE_OPENAI_API_KEY")),
    ("deepseek", "openai", "https://api.deepseek.com", Some("DEEPSEEK_API_KEY")),
    (
        "google",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        Some("GEMINI_API_KEY"),
    ),
    ("groq", "openai", "https://api.groq.com/openai/v1", Some("GROQ_API_KEY")),
    ("llama.cpp", "openai", "http://127.0.0.1:8080/v1", None),
    ("mistral", "openai", "https://api.mistral.ai/v1", Some("MISTRAL_API_KEY")),
    ("ollama", "openai", "http://127.0.0.1:11434/v1", None),
    ("openai", "openai-responses", "https://api.openai.com/v1", Some("OPENAI_API_KEY")),
    ("openai-responses", "openai-responses", "https://api.openai.com/v1", Some("OPENAI_API_KEY")),
    ("openrouter", "openai", "https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY")),
    ("xai", "openai", "https://api.x.ai/v1", Some("XAI_API_KEY")),
];

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Provider {
    pub plugin: String,
    pub base_url: String,
    pub key_env: Option<String>,
    /// A command that prints the key, for a key that expires.
    pub key_command: Option<KeyCommand>,
    pub(crate) key_header: Option<String>,
    /// More headers for each request, by name.
    #[serde(default)]
    pub headers: BTreeMap<String, HeaderTemplate>,
    stall_timeout: Option<TimeLimit>,
    pub max_output_tokens: Option<NonZeroU32>,
    /// Options that are handed to the plugin as they are.
    #[serde(default)]
    pub options: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a command line, or a list of a program and its arguments")]
pub enum KeyCommand {
    Line(String),
    Words(Vec<String>),
}

/// A header's value, in which `$NAME` or `${NAME}` stands for a variable that holds a key.
#[derive(Clone, Deserialize)]
pub struct HeaderTemplate(String);

impl Provider {
    pub fn preset(name: &str) -> Option<Self> {
        let &(_, plugin, base_url, key) = PRESETS.iter().find(|preset| preset.0 == name)?;
        Some(Self {
            plugin: plugin.into(),
            base_url: base_url.into(),
            key_env: key.map(Into::into),
            key_header: (name == AZURE).then(|| "api-key".into()),
            ..Self::default()
        })
    }

    pub fn key_header(&self) -> &str {
        self.key_header.as_deref().unwrap_or(match self.plugin.as_str() {
            "anthropic" => "x-api-key",
            "gemini" => "x-goog-api-key",
            _ => "authorization",
        })
    }

    /// How long the server may stay silent, if that is not the usual time.
    pub fn stall_timeout(&self) -> Option<Duration> {
        let of_plugin = (self.plugin == "gemini").then_some(GEMINI_STALL_TIMEOUT);
        self.stall_timeout.map(|time| time.0).or(of_plugin)
    }

    /// The variables that hold its keys.
    pub(crate) fn key_names(&self) -> impl Iterator<Item = String> {
        self.key_env
            .clone()
            .into_iter()
            .chain(self.headers.values().flat_map(HeaderTemplate::names))
    }
}

impl KeyCommand {
    /// The program and its arguments. A line is for the system's shell.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Line(line) => vec!["/bin/sh".into(), "-c".into(), line.clone()],
            Self::Words(words) => words.clone(),
        }
    }
}

impl HeaderTemplate {
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.filled(|name| {
            names.push(name.into());
            String::new()
        });
        names
    }

    pub fn filled(&self, mut value_of: impl FnMut(&str) -> String) -> String {
        shellexpand::env_with_context_no_errors(&self.0, |name| Some(value_of(name))).into_owned()
    }
}
