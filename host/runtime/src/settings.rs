//! `<home>/lockgate.yaml`: what only the operator may say.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::NonZeroU32;

use lockgate_assembly::{Code, Config, Fault, parse_yaml};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::budget::Limits;
use crate::grants::Grants;
use crate::home::Home;

pub(crate) const SETTINGS_FILE: &str = "lockgate.yaml";
const OPENAI_KEY: &str = "OPENAI_API_KEY";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub providers: BTreeMap<String, Provider>,
    pub grants: Grants,
    pub limits: Limits,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) struct Provider {
    pub plugin: Plugin,
    pub base_url: String,
    pub key_env: Option<String>,
    pub max_output_tokens: Option<NonZeroU32>,
    /// Handed to the plugin as they are.
    #[serde(default)]
    pub options: Map<String, Value>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Plugin {
    #[default]
    OpenAi,
}

impl Settings {
    pub fn read(home: &Home) -> Result<Self, Fault> {
        let path = Self::shown(home);
        match std::fs::read(home.root.join(SETTINGS_FILE)) {
            Ok(bytes) => Ok(parse_yaml::<Option<Self>>(&path, &bytes)?.unwrap_or_default()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => {
                Err(Fault::new(Code::PathMissing, path, format!("It cannot be read: {error}.")))
            }
        }
    }

    /// The file's path, as a fault names it.
    pub fn shown(home: &Home) -> String {
        Config::shown(&home.root.join(SETTINGS_FILE))
    }

    /// The variables that hold providers' keys, whether or not a run uses them.
    pub fn key_variables(&self) -> Vec<String> {
        let own = self.providers.values().filter_map(|provider| provider.key_env.clone());
        own.chain([OPENAI_KEY.into()]).collect()
    }

    /// An entry replaces the preset of its name whole, so a preset's key never goes to another URL.
    pub fn provider(&self, name: &str) -> Option<Provider> {
        self.providers.get(name).cloned().or_else(|| {
            (name == "openai").then(|| Provider {
                base_url: "https://api.openai.com/v1".into(),
                key_env: Some(OPENAI_KEY.into()),
                ..Provider::default()
            })
        })
    }
}
