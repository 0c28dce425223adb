//! From the name of an intelligence to a provider that can be called.

use std::collections::BTreeMap;

use lockgate_assembly::{Code, Config, Fault, Intelligence, Job, Rung};
use lockgate_sandbox::plugin::{Effort, Request};
use lockgate_sandbox::{Builtin, Endpoint, Key};
use serde_json::Value;

use crate::home::Home;
use crate::script::{Replies, Script, Speaker};
use crate::settings::{Plugin, Settings};

/// Everything about a model that the agent loop needs.
#[derive(Clone)]
pub(crate) struct Model {
    pub provider: String,
    pub plugin: Builtin,
    pub endpoint: Option<Endpoint>,
    pub reasoning: &'static str,
    /// A request with no conversation in it yet.
    pub request: Request,
    pub replies: Option<Replies>,
}

pub(crate) enum Models {
    Scripted(Script),
    /// Those that the run can reach, by intelligence.
    Real(BTreeMap<String, Model>),
}

impl Models {
    /// Binds each intelligence that `job` can reach, and sees that its server answers.
    pub async fn bind(job: &Job, settings: &Settings, home: &Home) -> Result<Self, Vec<Fault>> {
        let agents = job.reachable().filter(|(node, _)| node.has_agent());
        let wanted: BTreeMap<String, Rung> = agents
            .map(|(_, options)| (options.intelligence.value, options.intelligence.from))
            .collect();
        let (mut models, mut faults) = (BTreeMap::new(), Vec::new());
        for (name, row) in &job.config.intelligences {
            let Some(rung) = wanted.get(name) else { continue };
            match bind(row, settings, home).await {
                Ok(model) => drop(models.insert(name.clone(), model)),
                Err(fault) => faults.push(Fault {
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

    pub fn plugins(&self) -> Vec<Builtin> {
        match self {
            Self::Scripted(_) => vec![Builtin::Scripted],
            Self::Real(models) => models.values().map(|model| model.plugin).collect(),
        }
    }

    /// The model for one agent. `None` only for an intelligence that the job cannot reach.
    pub fn for_agent(&self, intelligence: &str, speaker: &Speaker) -> Option<Model> {
        match self {
            Self::Real(models) => models.get(intelligence).cloned(),
            Self::Scripted(script) => Some(Model {
                provider: "scripted".into(),
                plugin: Builtin::Scripted,
                endpoint: None,
                reasoning: "medium",
                request: blank_request("scripted", "medium"),
                replies: Some(script.replies_for(speaker)),
            }),
        }
    }
}

async fn bind(row: &Intelligence, settings: &Settings, home: &Home) -> Result<Model, Fault> {
    let in_settings = |code, sentence: String| Fault::new(code, Settings::shown(home), sentence);
    let unresolved = |problem: String| {
        let sentence = format!(
            "{problem} Define it again:\n\
             lockgate intelligence set NAME --provider PROVIDER --model MODEL --base-url URL"
        );
        Fault::new(Code::ModelUnresolved, Config::shown(&home.root.join("config.yaml")), sentence)
    };
    let only = settings.providers.keys().next().filter(|_| settings.providers.len() == 1);
    let name = row.provider.as_ref().or(only);
    let name = name.ok_or_else(|| unresolved("it names no provider.".into()))?;
    let provider = settings.provider(name);
    let provider = provider.ok_or_else(|| unresolved(format!("there is no provider `{name}`.")))?;

    let key = provider.key_env.as_ref().map(|variable| {
        let secret = std::env::var(variable).unwrap_or_default();
        Key::bearer(variable, secret.trim()).ok_or_else(|| {
            in_settings(
                Code::CredentialMissing,
                format!("set ${variable} to the key for `{name}`."),
            )
        })
    });
    let endpoint = Endpoint::new(&provider.base_url, key.transpose()?).map_err(|error| {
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
    let plugin = match provider.plugin {
        Plugin::OpenAi => Builtin::OpenAi,
    };
    let (provider, endpoint) = (name.clone(), Some(endpoint));
    Ok(Model { provider, plugin, endpoint, reasoning: row.reasoning, request, replies: None })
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
