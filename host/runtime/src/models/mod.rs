//! From the name of an intelligence to a provider that can be called.

mod script;

pub(crate) use script::{Script, ScriptKeys};

use std::collections::BTreeMap;

use lockgate_assembly::{Config, ConfigSource, Intelligence};
use lockgate_record::TokenCounts;
use lockgate_sandbox::plugin::{Effort, Failure, Request, Usage};
use lockgate_sandbox::{Endpoint, Key};
use lockgate_source::{Code, Diagnostic};
use serde_json::Value;

use crate::home::Home;
use crate::plugins::{PluginKind, Plugins};
use crate::settings::Settings;
use script::Replies;

/// Everything about a model that the agent loop needs.
#[derive(Clone)]
pub(crate) struct BoundModel {
    pub provider: String,
    pub plugin: String,
    pub endpoint: Option<Endpoint>,
    pub reasoning: &'static str,
    /// A request with no conversation in it yet.
    pub request: Request,
    pub replies: Option<Replies>,
}

impl BoundModel {
    /// A sentence for `failure`, with the provider's own words but not its key.
    pub fn explain(&self, failure: Failure) -> String {
        let (what, words) = match failure {
            Failure::Retryable(retryable) => ("kept failing", retryable.message),
            Failure::Quota(words) => ("is out of quota", words),
            Failure::Auth(words) => ("needs a valid key (see `key-env`)", words),
            Failure::ContextOverflow(words) => ("cannot take so long a conversation", words),
            Failure::Other(words) => ("failed", words),
        };
        let Self { provider, request, .. } = self;
        format!(
            "The provider `{provider}` (model {}) {what}: {}",
            request.model,
            self.redacted(words)
        )
    }

    pub fn redacted(&self, mut text: String) -> String {
        self.endpoint.iter().for_each(|endpoint| endpoint.redact(&mut text));
        text
    }
}

pub(crate) fn counts(Usage { input, output, cache_read, cache_write }: Usage) -> TokenCounts {
    let total = [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add);
    TokenCounts { input, output, cache_read, cache_write, total }
}

pub(crate) enum Models {
    Scripted(Script),
    /// Each stage of a replay has its own replies.
    Recorded,
    /// Those that the run can reach, by intelligence.
    Real(BTreeMap<String, BoundModel>),
}

impl Models {
    /// Binds each intelligence, and sees that its server answers. `wanted` has the rung that named each.
    pub async fn bind(
        wanted: &BTreeMap<String, (Intelligence, ConfigSource)>,
        settings: &Settings,
        plugins: &Plugins,
        home: &Home,
    ) -> Result<Self, Vec<Diagnostic>> {
        let (mut models, mut faults) = (BTreeMap::new(), Vec::new());
        for (name, (row, rung)) in wanted {
            match bind(row, settings, plugins, home).await {
                Ok(model) => drop(models.insert(name.clone(), model)),
                Err(fault) => faults.push(Diagnostic {
                    sentence: format!(
                        "The intelligence `{name}` (model {}, from the {rung} rung): {}",
                        row.model, fault.sentence
                    ),
                    ..fault
                }),
            }
        }
        if faults.is_empty() { Ok(Self::Real(models)) } else { Err(faults) }
    }

    /// Each provider's base URL, by name.
    pub fn providers(&self) -> BTreeMap<String, String> {
        let Self::Real(models) = self else { return BTreeMap::new() };
        models
            .values()
            .map(|model| (model.provider.clone(), model.request.base_url.clone()))
            .collect()
    }

    /// The provider plugins that it needs, or `None` for a script.
    pub fn plugins(&self) -> Option<Vec<String>> {
        match self {
            Self::Real(models) => Some(models.values().map(|model| model.plugin.clone()).collect()),
            Self::Recorded => Some(Vec::new()),
            Self::Scripted(_) => None,
        }
    }

    /// The model for one agent, with the `keys` of a script that fit it. `None` only for an intelligence that the job cannot reach.
    pub fn for_agent(
        &self,
        intelligence: &str,
        keys: impl FnOnce() -> Vec<String>,
    ) -> Option<BoundModel> {
        let (name, replies) = match self {
            Self::Real(models) => return models.get(intelligence).cloned(),
            Self::Scripted(script) => ("scripted", Some(script.replies_for(&keys()))),
            Self::Recorded => ("recorded", None),
        };
        let (provider, plugin, request) = (name.into(), name.into(), blank_request(name, "medium"));
        Some(BoundModel { provider, plugin, endpoint: None, reasoning: "medium", request, replies })
    }
}

pub(crate) async fn bind(
    row: &Intelligence,
    settings: &Settings,
    plugins: &Plugins,
    home: &Home,
) -> Result<BoundModel, Diagnostic> {
    let in_settings =
        |code, sentence: String| Diagnostic::new(code, Settings::shown(home), sentence);
    let unresolved = |problem: String| {
        let sentence = format!(
            "{problem} Define it again:\n\
             lockgate intelligence set NAME --provider PROVIDER --model MODEL --base-url URL"
        );
        Diagnostic::new(
            Code::ModelUnresolved,
            Config::shown(&home.root.join("config.yaml")),
            sentence,
        )
    };
    let name = settings.provider_of(row);
    let name = name.ok_or_else(|| unresolved("it names no provider.".into()))?;
    let provider = settings.provider(name);
    let provider = provider.ok_or_else(|| unresolved(format!("there is no provider `{name}`.")))?;
    if !plugins.has(&provider.plugin, PluginKind::Provider) {
        let sentence = format!(
            "there is no provider plugin `{}`. Add it:\nlockgate plugin add FILE",
            provider.plugin
        );
        return Err(in_settings(Code::ModelUnresolved, sentence));
    }

    let key = provider.key_env.as_ref().map(|variable| {
        let secret = std::env::var(variable).unwrap_or_default();
        let header = provider.key_header().parse().map_err(|_| {
            in_settings(
                Code::ValueInvalid,
                format!("the key-header of `{name}` is not a header's name."),
            )
        })?;
        Key::new(variable, header, secret.trim()).ok_or_else(|| {
            in_settings(
                Code::CredentialMissing,
                format!("set ${variable} to the key for `{name}`, as one line of ASCII."),
            )
        })
    });
    let endpoint = Endpoint::new(
        &provider.base_url,
        key.transpose()?,
        provider.stall_timeout.map(|time| time.0),
    )
    .map_err(|error| {
        in_settings(
            Code::ValueInvalid,
            format!("the base-url of `{name}` cannot be used: {error:#}."),
        )
    })?;
    endpoint.probe().await.map_err(|error| {
        let sentence = format!(
            "nothing answers at {}: {error}. Start the server, or correct the base-url of `{name}`.",
            provider.base_url
        );
        in_settings(Code::ProviderUnreachable, sentence)
    })?;
    let request = Request {
        base_url: endpoint.base_url().into(),
        options: Value::Object(provider.options).to_string(),
        max_output_tokens: provider.max_output_tokens.map(Into::into),
        ..blank_request(&row.model, row.reasoning)
    };
    let (plugin, provider, endpoint) = (provider.plugin, name.clone(), Some(endpoint));
    Ok(BoundModel { provider, plugin, endpoint, reasoning: row.reasoning, request, replies: None })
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
