//! Binding an intelligence to its provider's plugin and server.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_assembly::{Config, Intelligence};
use lockgate_flowfile::Thinking;
use lockgate_home::{ModelName, PluginKind, Plugins, Provider, Settings};
use lockgate_sandbox::plugin::Request;
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::ProviderKeys;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Backend, BoundModel, Lessons, ModelFacts, blank_request};
use crate::runtime::{RUST_PROVIDER, Runtime};
use crate::server::{Operator, Server};

const OLLAMA: &str = "ollama";
const OLLAMA_PORT: &str = ":11434/";

/// Binds the intelligences of one run. Those that have the same provider share its server, as do
/// all the runs of a batch.
pub(crate) struct Binder<'a> {
    runtime: &'a Runtime,
    settings: &'a Settings,
    plugins: &'a Plugins,
    withheld: &'a ProviderKeys,
    servers: tokio::sync::Mutex<BTreeMap<String, Arc<Server>>>,
    /// What has been learnt of each model, at each level of reasoning.
    lessons: BTreeMap<(ModelName, &'static str), Arc<Mutex<Lessons>>>,
}

impl<'a> Binder<'a> {
    /// Each key that a command gives is added to `withheld`.
    pub fn new(
        runtime: &'a Runtime,
        settings: &'a Settings,
        plugins: &'a Plugins,
        withheld: &'a ProviderKeys,
    ) -> Self {
        let (servers, lessons) = Default::default();
        Self { runtime, settings, plugins, withheld, servers, lessons }
    }

    /// Binds the intelligence `name`, which is the caller's own model or else `row`.
    pub async fn bind(&mut self, name: &str, row: &Intelligence) -> Result<BoundModel, Diagnostic> {
        let models = &self.runtime.models;
        let Some(model) = models.get(name).or_else(|| models.get(Thinking::split_from(name).0))
        else {
            return self.bind_provider(row).await;
        };
        let bound = BoundModel::without_server(RUST_PROVIDER, name, Backend::Rust(model.clone()));
        let model = ModelName { provider: RUST_PROVIDER.into(), model: name.into() };
        Ok(BoundModel {
            facts: ModelFacts::of(&model, self.settings),
            rate_limiter: self.runtime.rate_limiter(&format!("{RUST_PROVIDER}/{name}")),
            ..bound
        })
    }

    /// Binds `row`, and sees that its server answers.
    pub async fn bind_provider(&mut self, row: &Intelligence) -> Result<BoundModel, Diagnostic> {
        let (name, provider) = self.provider_of(row)?;
        let server = self.server(&name, &provider).await?;
        tracing::debug!(
            provider = name,
            plugin = provider.plugin,
            model = row.model,
            "bound a model"
        );
        let request = Request {
            base_url: server.endpoint.base_url().into(),
            options: Value::Object(provider.options).to_string(),
            max_output_tokens: provider.max_output_tokens.map(Into::into),
            ..blank_request(&row.model, row.reasoning)
        };
        let model = ModelName { provider: name.clone(), model: row.model.clone() };
        Ok(BoundModel {
            is_ollama: name == OLLAMA || request.base_url.contains(OLLAMA_PORT),
            backend: Backend::Plugin { name: provider.plugin, server },
            reasoning: row.reasoning,
            request,
            facts: ModelFacts::of(&model, self.settings),
            lessons: self.lessons.entry((model, row.reasoning)).or_default().clone(),
            rate_limiter: self.runtime.rate_limiter(&name),
            provider: name,
        })
    }

    async fn server(&self, name: &str, provider: &Provider) -> Result<Arc<Server>, Diagnostic> {
        let Runtime { home, environment, secrets, batch, .. } = self.runtime;
        let mut servers = batch.as_ref().map_or(&self.servers, |batch| &batch.servers).lock().await;
        if let Some(server) = servers.get(name) {
            return Ok(server.clone());
        }
        let operator = Operator { home, environment, secrets: &**secrets };
        let server = Arc::new(Server::connect(name, provider, &operator, self.withheld).await?);
        servers.insert(name.into(), server.clone());
        Ok(server)
    }

    fn provider_of(&self, row: &Intelligence) -> Result<(String, Provider), Diagnostic> {
        let home = &self.runtime.home;
        let unresolved = |problem: String| {
            let sentence = format!(
                "{problem} Define it again:\n\
                 lockgate intelligence set NAME --provider PROVIDER --model MODEL --base-url URL"
            );
            let config = Config::shown(&home.root.join("config.yaml"));
            Diagnostic::new(Code::ModelUnresolved, config, sentence)
        };
        let name = self.settings.provider_of(row);
        let name = name.ok_or_else(|| unresolved("it names no provider.".into()))?;
        let provider = self.settings.provider(name);
        let provider =
            provider.ok_or_else(|| unresolved(format!("there is no provider `{name}`.")))?;
        if provider.base_url.is_empty() {
            return Err(unresolved(format!("`{name}` has no base URL yet.")));
        } else if !self.plugins.has(&provider.plugin, PluginKind::Provider) {
            let sentence = format!(
                "there is no provider plugin `{}`. Add it:\nlockgate plugin add FILE",
                provider.plugin
            );
            return Err(Diagnostic::new(Code::ModelUnresolved, Settings::shown(home), sentence));
        }
        Ok((name.clone(), provider))
    }
}
