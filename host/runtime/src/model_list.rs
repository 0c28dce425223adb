//! What is known of each model's price and context window, for `model list`.

use std::collections::BTreeSet;

use lockgate_home::{ModelName, Price, Settings};
use lockgate_source::{Code, Diagnostic};
use serde::Serialize;

use crate::error::StartError;
use crate::models::{ModelFacts, Pricing, vendor_of};
use crate::runtime::Runtime;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedModel {
    pub provider: String,
    pub model: String,
    /// In tokens.
    pub context_window: Option<u64>,
    pub price: Option<Price>,
    /// Where the price is from: `settings` or `catalogue`.
    pub price_source: Option<&'static str>,
}

impl Runtime {
    /// The models that the home names. With a `provider`, they are all that are known of that one's.
    pub fn models(&self, provider: Option<&str>) -> Result<Vec<ListedModel>, StartError> {
        let (config, settings, _) = self.read_home()?;
        let in_use = config.intelligences.values().filter_map(|row| {
            Some(ModelName {
                provider: settings.provider_of(row)?.clone(),
                model: row.model.clone(),
            })
        });
        let mut names: BTreeSet<ModelName> =
            in_use.chain(settings.models.keys().cloned()).collect();
        if let Some(provider) = provider {
            names.retain(|name| name.provider == provider);
            if names.is_empty() && settings.provider(provider).is_none() {
                let presets = Settings::preset_names();
                let sentence =
                    format!("The home has no such provider. The presets are: {presets}.");
                return Err(Diagnostic::new(Code::ModelUnresolved, provider, sentence).into());
            }
            let listed = vendor_of(provider, &settings).into_iter().flat_map(|it| it.models());
            names.extend(
                listed.map(|it| ModelName { provider: provider.into(), model: it.id().into() }),
            );
        }
        Ok(names.into_iter().map(|name| ListedModel::of(name, &settings)).collect())
    }
}

impl ListedModel {
    fn of(name: ModelName, settings: &Settings) -> Self {
        let ModelFacts { context_window, pricing, .. } = ModelFacts::of(&name, settings);
        Self {
            provider: name.provider,
            model: name.model,
            context_window,
            price: pricing.as_ref().and_then(Pricing::price),
            price_source: pricing.map(|pricing| match pricing {
                Pricing::Operator(_) => "settings",
                Pricing::Catalogue { .. } => "catalogue",
            }),
        }
    }
}
