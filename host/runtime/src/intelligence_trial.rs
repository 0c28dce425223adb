//! Listing the home's intelligences, and trying one with a real call.

use std::sync::Arc;
use std::time::Duration;

use lockgate_home::{ListedIntelligence, list_intelligences};
use lockgate_record::{REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::{
    Block, Content, Failure, FailureKind, Finish, Message, Reply, ToolSpec,
};
use lockgate_sandbox::{Call, Entropy};
use lockgate_source::{Code, Diagnostic};

use crate::error::StartError;
use crate::models::{self, Backend, Binder};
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
        let keys = settings.keys(&*self.secrets);
        let mut model = Binder::new(self, &settings, &plugins, &keys).bind_provider(row).await?;
        let Backend::Plugin { name: plugin, server } = &model.backend else {
            return Err(Diagnostic::new(Code::IntelligenceUnresolved, name, sentence).into());
        };
        let provider = self.engine()?.plugin(&plugins, plugin, observer)?;
        model.request.system = "Be brief.".into();
        model.request.messages.push(Message::User(vec![Block::Text("Say hello.".into())]));
        // Every agent has tools, so a model that refuses them must fail here.
        let parameters = r#"{"type":"object","properties":{"reason":{"type":"string"}}}"#.into();
        let description = "Gives up. Do not call it.".into();
        let tool = ToolSpec { name: "refuse".into(), description, parameters, writes: false };
        model.request.tools.push(tool);
        let call = Call::bare(Entropy::fresh(), TRIAL_TIME, Default::default());
        let outcome =
            provider.turn(&call, &model.request, Some(&server.endpoint), Arc::new(())).await;
        let reply = outcome.result.unwrap_or_else(|halt| {
            Err(Failure::new(FailureKind::Other, format!("its plugin {halt}")))
        });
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
        .ok_or(Failure::new(FailureKind::Other, problem))
}
