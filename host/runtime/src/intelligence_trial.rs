//! Trying an intelligence with a real call.

use std::sync::Arc;
use std::time::Duration;

use lockgate_record::{REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::{Content, Failure, Finish, Message, Reply, ToolSpec};
use lockgate_sandbox::{Call, Entropy, Sandbox};
use lockgate_source::{Code, Diagnostic};

use crate::home::Home;
use crate::intelligence::read;
use crate::log::Observer;
use crate::models;
use crate::prepare::StartError;

const TRIAL_TIME: Duration = Duration::from_secs(300);

pub struct IntelligenceTrial {
    /// The reply's text, or what went wrong.
    pub answer: Result<String, String>,
    pub tokens: Option<u64>,
    pub time: Duration,
}

/// Asks for one reply, with no retry.
pub async fn try_intelligence(
    name: &str,
    home: &Home,
    observer: &dyn Observer,
) -> Result<IntelligenceTrial, StartError> {
    let refused = |fault| StartError::Refused(vec![fault]);
    let (config, settings, plugins) = read(home)?;
    let sentence = "The home has no such intelligence. See `lockgate intelligence list`.";
    let row = config
        .intelligences
        .get(name)
        .ok_or_else(|| refused(Diagnostic::new(Code::IntelligenceUnresolved, name, sentence)))?;
    let mut model = models::bind(row, &settings, &plugins, home).await.map_err(refused)?;
    let provider = plugins.load(&model.plugin, &Sandbox::new(&home.cache)?, observer)?;
    model.request.system = "Be brief.".into();
    model.request.messages.push(Message::User("Say hello.".into()));
    // Every agent has tools, so a model that refuses them must fail here.
    let parameters = r#"{"type":"object","properties":{"reason":{"type":"string"}}}"#.into();
    let description = "Gives up. Do not call it.".into();
    model.request.tools.push(ToolSpec { name: "refuse".into(), description, parameters });
    let call = Call::bare(Entropy::fresh(), TRIAL_TIME, Default::default());
    let outcome =
        provider.turn(&call, &model.request, model.endpoint.as_ref(), Arc::new(|_| {})).await;
    let reply =
        outcome.result.unwrap_or_else(|halt| Err(Failure::Other(format!("its plugin {halt}"))));
    let tokens =
        reply.as_ref().ok().and_then(|reply| reply.usage).map(|usage| models::counts(usage).total);
    let answer = reply.and_then(words_of).map_err(|failure| model.explain(failure));
    let brief = |text: String| excerpt(model.redacted(text).as_bytes(), REASON_BYTES);
    Ok(IntelligenceTrial {
        answer: answer.map(brief).map_err(brief),
        tokens,
        time: outcome.elapsed,
    })
}

fn words_of(reply: Reply) -> Result<String, Failure> {
    let words = reply.parts.into_iter().map(|part| match part.content {
        Content::Text(text) => text,
        Content::Reasoning(_) => String::new(),
        Content::ToolCall(call) => format!("[a call of `{}`]", call.name),
    });
    let problem = match reply.finish {
        Finish::Complete => "its reply was empty",
        Finish::CutOff => "its reply was cut off before a word of it; raise `max-output-tokens`",
    };
    Some(words.collect::<String>())
        .filter(|words| !words.trim().is_empty())
        .ok_or(Failure::Other(problem.into()))
}
