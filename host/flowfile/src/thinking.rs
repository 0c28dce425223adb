//! How hard an agent's model is asked to think.

use strum::{Display, EnumString, VariantNames};

/// The value of a `thinking` key, or what follows the last `:` of a model's name.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Thinking {
    /// Splits `MODEL:LEVEL`. Any other ending, as in `llama3:8b`, is part of the model's name.
    pub fn split_from(model: &str) -> (&str, Option<Self>) {
        let split =
            model.rsplit_once(':').and_then(|(name, level)| Some((name, level.parse().ok()?)));
        split.map_or((model, None), |(name, level)| (name, Some(level)))
    }
}
