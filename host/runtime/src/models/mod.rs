//! From the name of an intelligence to a provider that can be called.

mod facts;
mod lessons;
mod provider;
mod script;

pub(crate) use facts::{ModelFacts, Pricing, vendor_of};
pub(crate) use lessons::Lessons;
pub(crate) use provider::Binder;
pub(crate) use script::{Script, ScriptKeys};

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_assembly::{ConfigSource, Intelligence, REASONING_LEVELS};
use lockgate_flowfile::Thinking;
use lockgate_home::Settings;
use lockgate_record::TokenCounts;
use lockgate_sandbox::plugin::{Effort, Failure, FailureKind, Request, ToolChoice, Usage};
use lockgate_source::{Code, Diagnostic};
use parking_lot::Mutex;

use crate::model::Model;
use crate::rate_limit::RateLimiter;
use crate::server::Server;
use script::Replies;

/// Everything about a model that the agent loop needs.
#[derive(Clone)]
pub(crate) struct BoundModel {
    pub provider: String,
    pub backend: Backend,
    pub reasoning: &'static str,
    /// A request with no conversation in it yet.
    pub request: Request,
    pub facts: ModelFacts,
    /// Whether the server seems to be Ollama, whose default context window is known.
    pub is_ollama: bool,
    pub lessons: Arc<Mutex<Lessons>>,
    pub rate_limiter: Arc<RateLimiter>,
}

/// What gives a model's replies.
#[derive(Clone)]
pub(crate) enum Backend {
    /// The provider plugin of this name, which may send requests to `server`.
    Plugin {
        name: String,
        server: Arc<Server>,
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
            facts: ModelFacts::default(),
            is_ollama: false,
            lessons: Arc::default(),
            rate_limiter: Arc::default(),
        }
    }

    pub fn server(&self) -> Option<&Server> {
        if let Backend::Plugin { server, .. } = &self.backend { Some(server) } else { None }
    }

    /// The smaller of the window that it is said to have and the one that its server has shown.
    pub fn context_window(&self) -> Option<u64> {
        self.facts.context_window.into_iter().chain(self.lessons.lock().context_window).min()
    }

    pub fn refuses_images(&self) -> bool {
        self.facts.is_text_only || self.lessons.lock().refuses_images
    }

    /// The level of reasoning that it is really sent.
    pub fn reasoning_used(&self) -> String {
        self.lessons.lock().substitutes.get("reasoning").cloned().unwrap_or(self.reasoning.into())
    }

    fn plugin(&self) -> Option<&str> {
        match &self.backend {
            Backend::Plugin { name, .. } => Some(name),
            _ => None,
        }
    }

    /// A sentence for `failure`, with the provider's own words but not its key.
    pub fn explain(&self, failure: Failure) -> String {
        let what = match failure.kind {
            FailureKind::Retryable | FailureKind::Overloaded => "kept failing",
            FailureKind::RateLimited => "will take no request in the time that the agent has left",
            FailureKind::Quota => "is out of quota",
            FailureKind::Auth => "needs a valid key (see `key-env`)",
            FailureKind::ContextOverflow(_) => "cannot take so long a conversation",
            FailureKind::MalformedCall => "kept turning down the model's calls of tools",
            FailureKind::ImagesUnsupported | FailureKind::ImageRefused | FailureKind::Other => {
                "failed"
            }
        };
        let Self { provider, request, .. } = self;
        format!(
            "The provider `{provider}` (model {}) {what}: {}",
            request.model,
            self.redacted(failure.message)
        )
    }

    pub fn redacted(&self, mut text: String) -> String {
        if let Some(server) = self.server() {
            server.endpoint.redact(&mut text);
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

/// What `name` stands for: one of `defined` or `PROVIDER/MODEL`, either of which may end in `:LEVEL`.
pub(crate) fn intelligence_named(
    name: &str,
    defined: &BTreeMap<String, Intelligence>,
    settings: &Settings,
) -> Option<Intelligence> {
    let (plain, level) =
        if defined.contains_key(name) { (name, None) } else { Thinking::split_from(name) };
    let at_provider = || {
        let (provider, model) = plain.split_once('/')?;
        settings.provider(provider)?;
        Some(Intelligence {
            provider: Some(provider.into()),
            model: model.into(),
            reasoning: "medium",
        })
    };
    let row = defined.get(plain).cloned().or_else(at_provider)?;
    // No provider is asked for less than the least, since many models cannot stop thinking.
    let known = |level: Thinking| REASONING_LEVELS.into_iter().find(|it| *it == level.to_string());
    Some(Intelligence {
        reasoning: level.map_or(row.reasoning, |it| known(it).unwrap_or("minimal")),
        ..row
    })
}

impl Models {
    /// Binds each intelligence, and sees that its server answers.
    pub async fn bind(
        wanted: &WantedIntelligences,
        mut binder: Binder<'_>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut models = BTreeMap::new();
        let mut diagnostics = Vec::new();
        for (name, (row, source)) in wanted {
            match binder.bind(name, row).await {
                Ok(model) => drop(models.insert(name.clone(), model)),
                Err(diagnostic) => diagnostics.push(Diagnostic {
                    sentence: format!(
                        "The intelligence `{name}` (model {}, {}): {}",
                        row.model,
                        source.in_words(),
                        diagnostic.sentence
                    ),
                    ..diagnostic
                }),
            }
        }
        if diagnostics.is_empty() { Ok(Self::Real(models)) } else { Err(diagnostics) }
    }

    /// Why `--max-cost` cannot hold for these models: a refusal for each that has no price.
    pub fn unpriced(&self) -> Vec<Diagnostic> {
        let Self::Real(models) = self else { return Vec::new() };
        let unpriced = models.iter().filter(|(_, model)| model.facts.pricing.is_none());
        let refusals = unpriced.map(|(name, BoundModel { provider, request, .. })| {
            let sentence = format!(
                "The intelligence `{name}` has no known price. Give it one in lockgate.yaml, in \
                 dollars for a million tokens:\n\
                 models: {{ \"{provider}/{}\": {{ price: {{ input: 0.5, output: 2 }} }} }}",
                request.model
            );
            Diagnostic::new(Code::PriceUnknown, "--max-cost", sentence)
        });
        refusals.collect()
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
        tool_choice: ToolChoice::Auto,
        note: None,
    }
}
