//! `<home>/lockgate.yaml`: what only the operator may say.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use lockgate_assembly::{Config, Intelligence};
use lockgate_source::{Diagnostic, parse_yaml};
use lockgate_workspace::ProviderKeys;
use serde::Deserialize;

use crate::home::{Home, SETTINGS_FILE};
use crate::limits::Limits;
use crate::mcp::McpServer;
use crate::models::{ModelName, ModelSettings};
use crate::providers::{PRESETS, Provider};
use crate::secrets::Secrets;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub providers: BTreeMap<String, Provider>,
    pub models: BTreeMap<ModelName, ModelSettings>,
    pub mcp: BTreeMap<String, McpServer>,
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
    pub allow_exec: Vec<String>,
    pub exec_read: Vec<String>,
    pub allow_tool: Vec<String>,
    pub only_intelligence: Option<String>,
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

    /// The name of the key of each provider and MCP server, whether or not a run uses it.
    pub fn key_names(&self) -> Vec<String> {
        let own = self.providers.values().flat_map(Provider::key_names);
        let own = own.chain(self.mcp.values().flat_map(McpServer::key_names));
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
