//! Listing the home's intelligences, and trying one with a real call.

use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::{Code, Config, Fault};
use lockgate_sandbox::plugin::{Content, Failure, Message};
use lockgate_sandbox::{Call, Entropy, Sandbox};
use serde::Serialize;

use crate::home::Home;
use crate::log::Observer;
use crate::models;
use crate::plugins::Plugins;
use crate::prepare::StartError;
use crate::settings::Settings;

const TRIAL_TIME: Duration = Duration::from_secs(300);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub name: String,
    pub model: String,
    pub reasoning: &'static str,
    pub provider: Option<String>,
    /// This and the rest are absent if the home has no such provider.
    pub plugin: Option<String>,
    pub base_url: Option<String>,
    pub key_env: Option<String>,
    pub key_is_set: Option<bool>,
}

pub struct Trial {
    /// The reply's text, or what went wrong.
    pub answer: Result<String, String>,
    pub tokens: Option<u64>,
    pub time: Duration,
}

pub fn list_intelligences(home: &Home) -> Result<Vec<Listed>, Vec<Fault>> {
    let (config, settings) = read(home)?;
    let rows = config.intelligences.into_iter().map(|(name, row)| {
        let provider_name = settings.provider_of(&row).cloned();
        let provider = provider_name.as_ref().and_then(|name| settings.provider(name));
        let key_env = provider.as_ref().and_then(|provider| provider.key_env.clone());
        let (plugin, base_url) =
            provider.map(|provider| (provider.plugin, provider.base_url)).unzip();
        let key_is_set = key_env
            .as_ref()
            .map(|name| std::env::var(name).is_ok_and(|key| !key.trim().is_empty()));
        Listed {
            name,
            model: row.model,
            reasoning: row.reasoning,
            provider: provider_name,
            plugin,
            base_url,
            key_env,
            key_is_set,
        }
    });
    Ok(rows.collect())
}

/// Makes one call, with no retry.
pub async fn try_intelligence(
    name: &str,
    home: &Home,
    observer: &dyn Observer,
) -> Result<Trial, StartError> {
    let refused = |fault| StartError::Refused(vec![fault]);
    let ((config, settings), plugins) =
        (read(home).map_err(StartError::Refused)?, Plugins::of(home)?);
    let sentence = "The home has no such intelligence. See `lockgate intelligence list`.";
    let row = config
        .intelligences
        .get(name)
        .ok_or_else(|| refused(Fault::new(Code::IntelligenceUnresolved, name, sentence)))?;
    let mut model = models::bind(row, &settings, &plugins, home).await.map_err(refused)?;
    let provider = plugins.load(&model.plugin, &Sandbox::new(&home.cache)?, observer)?;
    model.request.system = "Be brief.".into();
    model.request.messages.push(Message::User("Say hello.".into()));
    let call = Call::bare(Entropy::fresh(), TRIAL_TIME, Default::default());
    let outcome =
        provider.turn(&call, &model.request, model.endpoint.as_ref(), Arc::new(|_| {})).await;
    let reply =
        outcome.result.unwrap_or_else(|halt| Err(Failure::Other(format!("its plugin {halt}"))));
    let tokens =
        reply.as_ref().ok().and_then(|reply| reply.usage).map(|usage| models::counts(usage).total);
    let answer = reply.map_err(|failure| model.explain(failure)).map(|reply| {
        let texts = reply.parts.into_iter().filter_map(|part| match part.content {
            Content::Text(text) => Some(text),
            _ => None,
        });
        model.redacted(texts.collect())
    });
    Ok(Trial { answer, tokens, time: outcome.elapsed })
}

fn read(home: &Home) -> Result<(Config, Settings), Vec<Fault>> {
    let mut faults = Vec::new();
    let config = Config::read(&home.root, &mut faults);
    let settings = Settings::read(home).map_err(|fault| vec![fault])?;
    if faults.is_empty() { Ok((config, settings)) } else { Err(faults) }
}
