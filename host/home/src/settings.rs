//! `<home>/lockgate.yaml`: what only the operator may say.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::NonZeroU32;

use lockgate_assembly::{Config, Intelligence};
use lockgate_source::{Diagnostic, parse_yaml};
use lockgate_workspace::ProviderKeys;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::home::{Home, SETTINGS_FILE};
use crate::limits::{Limits, TimeLimit};
use crate::secrets::Secrets;

/// A provider's name, its plugin, its base URL and its key's variable.
const PRESETS: [(&str, &str, &str, Option<&str>); 10] = [
    ("anthropic", "anthropic", "https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY")),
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
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub providers: BTreeMap<String, Provider>,
    pub grants: StandingGrants,
    pub limits: Limits,
}

/// The grants that every run of the home has. Each key is named after its flag.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct StandingGrants {
    pub reveal: Vec<String>,
    pub env: Vec<String>,
    pub allow_net: Vec<String>,
    pub only_intelligence: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Provider {
    pub plugin: String,
    pub base_url: String,
    pub key_env: Option<String>,
    key_header: Option<String>,
    pub stall_timeout: Option<TimeLimit>,
    pub max_output_tokens: Option<NonZeroU32>,
    /// Options that are handed to the plugin as they are.
    #[serde(default)]
    pub options: Map<String, Value>,
}

impl Provider {
    pub fn preset(name: &str) -> Option<Self> {
        let &(_, plugin, base_url, key) = PRESETS.iter().find(|preset| preset.0 == name)?;
        Some(Self {
            plugin: plugin.into(),
            base_url: base_url.into(),
            key_env: key.map(Into::into),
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
}

impl Settings {
    pub fn read(home: &Home) -> Result<Self, Diagnostic> {
        let path = Self::shown(home);
        match std::fs::read(home.root.join(SETTINGS_FILE)) {
            Ok(bytes) => Ok(parse_yaml::<Option<Self>>(&path, &bytes)?.unwrap_or_default()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Diagnostic::unreadable(&path, error)),
        }
    }

    /// The settings file's path, as a diagnostic names it.
    pub fn shown(home: &Home) -> String {
        Config::shown(&home.root.join(SETTINGS_FILE))
    }

    /// The name of each provider's key, whether or not a run uses that provider.
    pub fn key_names(&self) -> Vec<String> {
        let own = self.providers.values().filter_map(|provider| provider.key_env.clone());
        own.chain(PRESETS.iter().filter_map(|preset| preset.3.map(Into::into))).collect()
    }

    /// The values of the keys that [`Self::key_names`] names.
    pub fn keys(&self, secrets: &dyn Secrets) -> ProviderKeys {
        ProviderKeys::new(self.key_names().iter().filter_map(|name| secrets.key(name)))
    }

    /// An entry replaces the preset of its name whole, so a preset's key never goes to another URL.
    pub fn provider(&self, name: &str) -> Option<Provider> {
        self.providers.get(name).cloned().or_else(|| Provider::preset(name))
    }

    /// An intelligence need not name its provider if the home has just one.
    pub fn provider_of<'a>(&'a self, row: &'a Intelligence) -> Option<&'a String> {
        row.provider.as_ref().or(self.providers.keys().next().filter(|_| self.providers.len() == 1))
    }

    pub fn preset_names() -> String {
        PRESETS.map(|preset| preset.0).join(", ")
    }
}
