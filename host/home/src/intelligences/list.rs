//! Each intelligence, with what it resolves to.

use lockgate_assembly::Config;
use serde::Serialize;

use crate::plugins::{PluginKind, Plugins};
use crate::secrets::Secrets;
use crate::settings::Settings;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedIntelligence {
    pub name: String,
    pub model: String,
    pub reasoning: &'static str,
    pub provider: Option<String>,
    /// The provider's plugin. It and the later options are `None` if the home has no such provider.
    pub plugin: Option<String>,
    pub plugin_is_missing: bool,
    pub base_url: Option<String>,
    pub key_env: Option<String>,
    pub key_is_set: Option<bool>,
}

pub fn list_intelligences(
    config: Config,
    settings: &Settings,
    plugins: &Plugins,
    secrets: &dyn Secrets,
) -> Vec<ListedIntelligence> {
    let rows = config.intelligences.into_iter().map(|(name, row)| {
        let provider_name = settings.provider_of(&row).cloned();
        let provider = provider_name.as_ref().and_then(|name| settings.provider(name));
        let key_env = provider.as_ref().and_then(|provider| provider.key_env.clone());
        let (plugin, base_url) =
            provider.map(|provider| (provider.plugin, provider.base_url)).unzip();
        let key_is_set = key_env
            .as_ref()
            .map(|name| secrets.key(name).is_some_and(|key| !key.trim().is_empty()));
        ListedIntelligence {
            name,
            model: row.model,
            reasoning: row.reasoning,
            provider: provider_name,
            plugin_is_missing: plugin
                .as_ref()
                .is_some_and(|name| !plugins.has(name, PluginKind::Provider)),
            plugin,
            base_url,
            key_env,
            key_is_set,
        }
    });
    rows.collect()
}
