//! An entry under `models` in `lockgate.yaml`: what the operator knows of one model.

use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::DeserializeFromStr;

/// A model at a provider, written `PROVIDER/MODEL`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, DeserializeFromStr)]
pub struct ModelName {
    pub provider: String,
    pub model: String,
}

impl FromStr for ModelName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (provider, model) = text.split_once('/').ok_or("name a model as PROVIDER/MODEL")?;
        Ok(Self { provider: provider.into(), model: model.into() })
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ModelSettings {
    /// The most tokens that a request and its reply may have together.
    pub context_window: Option<NonZeroU64>,
    pub price: Option<Price>,
    /// Whether the model takes images.
    pub images: Option<bool>,
}

/// What each kind of token costs. A cached token with no rate of its own costs what input does.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase", deserialize = "kebab-case"), deny_unknown_fields)]
pub struct Price {
    pub input: Rate,
    pub output: Rate,
    pub cache_read: Option<Rate>,
    pub cache_write: Option<Rate>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Rate(pub f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        let is_valid = dollars.is_finite() && dollars >= 0.0;
        is_valid.then_some(Self(dollars)).ok_or("write the dollars for a million tokens, 0 or more")
    }
}
