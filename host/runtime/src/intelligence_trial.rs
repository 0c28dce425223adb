//! Listing the home's intelligences, and trying one with a real call.

use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::Config;
use lockgate_home::{ListedIntelligence, Plugins, Settings, list_intelligences};
use lockgate_record::{REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::{Content, Failure, Finish, Message, Reply, ToolSpec};
use lockgate_sandbox::{Call, Entropy};
use lockgate_source::{Code, Diagnostic};

use crate::error::StartError;
use crate::models::{self, Backend};
use crate::observer::Observer;
use crate::runtime::Runtime;

const TRIAL_TIME: Duration = Duration::from_secs(300);

pub struct IntelligenceTrial {
    /// The reply's text, or what went wrong.
    pub answer: Result<String, String>,
    pub tokens: Option<u64>,
    pub time: Duration,
}

impl Runtime {
    /// Each of the home's intelligences, with what it resolves to.
    pub fn intelligences(&self) -> Result<Vec<ListedIntelligence>, StartError> {
        let (config, settings, plugins) = self.read_home()?;
        Ok(list_intelligences(config, &settings, &plugins, &*self.secrets))
    }

    fn read_home(&self) -> Result<(Config, Settings, Plugins), StartError> {
        let mut diagnostics = Vec::new();
        let config = Config::read(&self.home.root, &mut diagnostics);
        match Settings::read(&self.home).map_err(|diagnostic| diagnostics.push(diagnostic)) {
            Ok(settings) if diagnostics.is_empty() => {
                Ok((config, settings, Plugins::of(&self.home)?))
            }
            _ => Err(StartError::Refused(diagnostics)),
        }
    }

    /// Asks one of the home's intelligences for one reply, with no retry.
    pub async fn try_intelligence(
        &self,
        name: &str,
        observer: &dyn Observer,
    ) -> Result<IntelligenceTrial, StartError> {
        let (config, settings, plugins) = self.read_home()?;
        let sentence = "The home has no such intelligence. See `lockgate intelligence list`.";
        let row = config.intelligences.get(name);
        let row =
            row.ok_or_else(|| Diagnostic::new(Code::IntelligenceUnresolved, name, sentence))?;
        let mut model = models::bind_provider(row, self, &settings, &plugins).await?;
        let Backend::Plugin { name: plugin, endpoint } = &model.backend else {
            return Err(Diagnostic::new(Code::IntelligenceUnresolved, name, sentence).into());
        };
        let provider = self.engine()?.plugin(&plugins, plugin, observer)?;
        model.request.system = "Be brief.".into();
        model.request.messages.push(Message::User("Say hello.".into()));
        // Every agent has tools, so a model that refuses them must fail here.
        let parameters = r#"{"type":"object","properties":{"reason":{"type":"string"}}}"#.into();
        let description = "Gives up. Do not call it.".into();
        model.request.tools.push(ToolSpec { name: "refuse".into(), description, parameters });
        let call = Call::bare(Entropy::fresh(), TRIAL_TIME, Default::default());
        let outcome = provider.turn(&call, &model.request, Some(endpoint), Arc::new(|_| {})).await;
        let reply =
            outcome.result.unwrap_or_else(|halt| Err(Failure::Other(format!("its plugin {halt}"))));
        let tokens = reply
            .as_ref()
            .ok()
            .and_then(|reply| reply.usage)
            .map(|usage| models::counts(usage).total);
        let answer = reply.and_then(text_of).map_err(|failure| model.explain(failure));
        let brief = |text: String| excerpt(model.redacted(text).as_bytes(), REASON_BYTES);
        Ok(IntelligenceTrial {
            answer: answer.map(brief).map_err(brief),
            tokens,
            time: outcome.elapsed,
        })
    }
}

fn text_of(reply: Reply) -> Result<String, Failure> {
    let text = reply.parts.into_iter().map(|part| match part.content {
        Content::Text(text) => text,
        Content::Reasoning(_) => String::new(),
        Content::ToolCall(call) => format!("[a call of `{}`]", call.name),
    });
    let problem = match reply.finish {
        Finish::Complete => "its reply was empty",
        Finish::CutOff => "its reply was cut off before a word of it; raise `max-output-tokens`",
    };
    Some(text.collect::<String>())
        .filter(|text| !text.trim().is_empty())
        .ok_or(Failure::Other(problem.into()))
}
