//! From the name of an intelligence to a provider that can be called.

mod provider;
mod script;

pub(crate) use provider::bind_provider;
pub(crate) use script::{Script, ScriptKeys};

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_assembly::{ConfigSource, Intelligence};
use lockgate_home::{Plugins, Settings};
use lockgate_record::TokenCounts;
use lockgate_sandbox::Endpoint;
use lockgate_sandbox::plugin::{Effort, Failure, Request, Usage};
use lockgate_source::Diagnostic;

use crate::model::Model;
use crate::runtime::{RUST_PROVIDER, Runtime};
use script::Replies;

/// Everything about a model that the agent loop needs.
#[derive(Clone)]
pub(crate) struct BoundModel {
    pub provider: String,
    pub backend: Backend,
    pub reasoning: &'static str,
    /// A request with no conversation in it yet.
    pub request: Request,
}

/// What gives a model's replies.
#[derive(Clone)]
pub(crate) enum Backend {
    /// The provider plugin of this name, which may send requests to `endpoint`.
    Plugin {
        name: String,
        endpoint: Arc<Endpoint>,
    },
    Rust(Arc<dyn Model>),
    Scripted(Replies),
    /// The record of the run that is being replayed.
    Recorded,
}

impl BoundModel {
    fn without_server(provider: &str, model: &str, backend: Backend) -> Self {
        let reasoning = "medium";
        Self {
            provider: provider.into(),
            backend,
            reasoning,
            request: blank_request(model, reasoning),
        }
    }

    fn plugin(&self) -> Option<&str> {
        match &self.backend {
            Backend::Plugin { name, .. } => Some(name),
            _ => None,
        }
    }

    /// A sentence for `failure`, with the provider's own words but not its key.
    pub fn explain(&self, failure: Failure) -> String {
        let (what, message) = match failure {
            Failure::Retryable(retryable) => ("kept failing", retryable.message),
            Failure::Quota(message) => ("is out of quota", message),
            Failure::Auth(message) => ("needs a valid key (see `key-env`)", message),
            Failure::ContextOverflow(message) => ("cannot take so long a conversation", message),
            Failure::Other(message) => ("failed", message),
        };
        let Self { provider, request, .. } = self;
        format!(
            "The provider `{provider}` (model {}) {what}: {}",
            request.model,
            self.redacted(message)
        )
    }

    pub fn redacted(&self, mut text: String) -> String {
        if let Backend::Plugin { endpoint, .. } = &self.backend {
            endpoint.redact(&mut text);
        }
        text
    }
}

pub(crate) fn counts(Usage { input, output, cache_read, cache_write }: Usage) -> TokenCounts {
    let total = [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add);
    TokenCounts { input, output, cache_read, cache_write, total, ..TokenCounts::default() }
}

/// The models that the agents of one run are on.
pub(crate) enum Models {
    Scripted(Script),
    /// Each stage of a replay has its own replies.
    Recorded,
    /// The models that the run can reach, by the name of the intelligence.
    Real(BTreeMap<String, BoundModel>),
}

/// Intelligences by name, each with the place that chose it.
pub(crate) type WantedIntelligences = BTreeMap<String, (Intelligence, ConfigSource)>;

impl Models {
    /// Binds each intelligence, and sees that its server answers.
    pub async fn bind(
        wanted: &WantedIntelligences,
        runtime: &Runtime,
        settings: &Settings,
        plugins: &Plugins,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut models = BTreeMap::new();
        let mut diagnostics = Vec::new();
        for (name, (row, source)) in wanted {
            let bound = match runtime.models.get(name) {
                Some(model) => Ok(BoundModel::without_server(
                    RUST_PROVIDER,
                    name,
                    Backend::Rust(model.clone()),
                )),
                None => bind_provider(row, runtime, settings, plugins).await,
            };
            match bound {
                Ok(model) => drop(models.insert(name.clone(), model)),
                Err(diagnostic) => diagnostics.push(Diagnostic {
                    sentence: format!(
                        "The intelligence `{name}` (model {}, from the {source} rung): {}",
                        row.model, diagnostic.sentence
                    ),
                    ..diagnostic
                }),
            }
        }
        if diagnostics.is_empty() { Ok(Self::Real(models)) } else { Err(diagnostics) }
    }

    /// Each provider's base URL, by name.
    pub fn providers(&self) -> BTreeMap<String, String> {
        let Self::Real(models) = self else { return BTreeMap::new() };
        let served = models.values().filter(|model| model.plugin().is_some());
        served.map(|model| (model.provider.clone(), model.request.base_url.clone())).collect()
    }

    /// The provider plugins that it needs, or `None` for a script.
    pub fn plugins(&self) -> Option<Vec<String>> {
        match self {
            Self::Real(models) => {
                Some(models.values().filter_map(BoundModel::plugin).map(Into::into).collect())
            }
            Self::Recorded => Some(Vec::new()),
            Self::Scripted(_) => None,
        }
    }

    /// The model for one agent, given the `keys` of a script that fit it. It is `None` only for an
    /// intelligence that the workflow cannot reach.
    pub fn for_agent(
        &self,
        intelligence: &str,
        keys: impl FnOnce() -> Vec<String>,
    ) -> Option<BoundModel> {
        let (name, backend) = match self {
            Self::Real(models) => return models.get(intelligence).cloned(),
            Self::Scripted(script) => ("scripted", Backend::Scripted(script.replies_for(&keys()))),
            Self::Recorded => ("recorded", Backend::Recorded),
        };
        Some(BoundModel::without_server(name, name, backend))
    }
}

pub(crate) fn blank_request(model: &str, reasoning: &str) -> Request {
    let effort = match reasoning {
        "minimal" => Effort::Minimal,
        "low" => Effort::Low,
        "high" => Effort::High,
        "xhigh" => Effort::Xhigh,
        "max" => Effort::Max,
        _ => Effort::Medium,
    };
    Request {
        base_url: String::new(),
        options: "{}".into(),
        model: model.into(),
        effort,
        max_output_tokens: None,
        system: String::new(),
        messages: Vec::new(),
        tools: Vec::new(),
    }
}
