//! The host's side of `lockgate:plugin`.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use wasmtime::component::{HasSelf, Linker};

use crate::state::State;

pub(crate) mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "
            package lockgate:host;
            world every-plugin {
                include lockgate:plugin/gate@0.1.0;
                include lockgate:plugin/control@0.1.0;
                include lockgate:plugin/provider@0.1.0;
                import lockgate:plugin/gaps@0.1.0;
                import lockgate:plugin/modes@0.1.0;
                import lockgate:plugin/programs@0.1.0;
            }
        ",
        world: "lockgate:host/every-plugin",
        imports: {
            "lockgate:plugin/decisions": async | trappable,
            "lockgate:plugin/gaps": trappable,
            "lockgate:plugin/modes": trappable,
            "lockgate:plugin/programs": async | trappable,
        },
        exports: { default: async },
    });
}

pub use bindings::exports::lockgate::plugin::judgement::Verdict;
pub use bindings::exports::lockgate::plugin::model::{
    Content, Effort, Failure, Finish, Message, Part, Reply, Request, Retryable, ToolCall,
    ToolResult, Usage,
};
pub use bindings::lockgate::plugin::decisions::{
    ItemState, SubflowAnswer, SubflowCall, SubflowFailure, SubflowInput,
};
pub use bindings::lockgate::plugin::types::ToolSpec;

use bindings::lockgate::plugin::{decisions, progress, types};

/// What a control guest asks of the host.
pub enum Decision {
    Mark { item: u32, state: ItemState, evidence: String, reason: Option<String> },
    Refuse { reason: String },
    Fault { reason: String },
    CleanTemp,
    Continue { again: bool, reason: String },
    Select { name: String, reason: String },
    Subflow(Vec<SubflowCall>),
    Submit { arguments: String },
    Verdict { approved: bool, remarks: Option<String>, resolved: Vec<String>, raised: Vec<String> },
    Subagent { agent: String, task: String },
}

/// What the host says to a decision that it accepts.
pub enum Accepted {
    Done,
    Subflows(Vec<SubflowAnswer>),
    /// A subagent's.
    Answer(String),
}

/// An error is text for the model.
pub type Ruling = Result<Accepted, String>;

impl Decision {
    /// The name of its function in the `decisions` interface.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Mark { .. } => "mark",
            Self::Refuse { .. } => "refuse",
            Self::Fault { .. } => "fault",
            Self::CleanTemp => "clean-temp",
            Self::Continue { .. } => "continue",
            Self::Select { .. } => "select",
            Self::Subflow(_) => "subflow",
            Self::Submit { .. } => "submit",
            Self::Verdict { .. } => "verdict",
            Self::Subagent { .. } => "subagent",
        }
    }
}

/// The decisions that are granted, each with its parameters.
pub type Offer = Vec<(&'static str, Option<String>)>;

/// Checks and carries out a control guest's decisions.
pub trait Decider: Send {
    /// The names of the decisions that are on offer. They are the same for a whole conversation, as
    /// models require, so [`Self::decide`] refuses one that is not open yet or any more.
    fn granted(&self) -> Vec<&'static str>;

    /// The JSON Schema of a decision's arguments, where the workflow shapes them.
    fn parameters(&self, _decision: &str) -> Option<String> {
        None
    }

    fn offer(&self) -> Offer {
        self.granted().into_iter().map(|name| (name, self.parameters(name))).collect()
    }

    /// The guest's clock stands still meanwhile.
    fn decide(&mut self, decision: Decision) -> impl Future<Output = Ruling> + Send;
}

/// Told of each piece of a reply as it arrives.
pub type OnStreamed = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) type Question = (Decision, oneshot::Sender<Ruling>);

/// What stands behind the imports of the `control` and `provider` worlds.
#[derive(Default)]
pub(crate) struct Imports {
    pub granted: Offer,
    pub questions: Option<mpsc::Sender<Question>>,
    pub on_streamed: Option<OnStreamed>,
}

pub(crate) fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    bindings::EveryPlugin::add_to_linker::<_, HasSelf<State>>(linker, |state| state)
}

type Decided<T = ()> = wasmtime::Result<Result<T, String>>;

impl State {
    async fn tell(&mut self, decision: Decision) -> Decided {
        Ok(self.ask(decision).await?.map(drop))
    }

    async fn ask(&mut self, decision: Decision) -> wasmtime::Result<Ruling> {
        let Some(questions) = &self.imports.questions else {
            wasmtime::bail!("it made a decision outside a tool call");
        };
        let (reply, answer) = oneshot::channel();
        // The caller listens for as long as the guest runs.
        let _ = questions.send((decision, reply)).await;
        Ok(answer.await?)
    }
}

impl decisions::Host for State {
    async fn granted(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.imports.granted.iter().map(|(name, _)| name.to_string()).collect())
    }

    async fn mark(
        &mut self,
        item: u32,
        state: ItemState,
        evidence: String,
        reason: Option<String>,
    ) -> Decided {
        self.tell(Decision::Mark { item, state, evidence, reason }).await
    }

    async fn refuse(&mut self, reason: String) -> Decided {
        self.tell(Decision::Refuse { reason }).await
    }

    async fn fault(&mut self, reason: String) -> Decided {
        self.tell(Decision::Fault { reason }).await
    }

    async fn clean_temp(&mut self) -> Decided {
        self.tell(Decision::CleanTemp).await
    }

    async fn continue_(&mut self, again: bool, reason: String) -> Decided {
        self.tell(Decision::Continue { again, reason }).await
    }

    async fn select(&mut self, name: String, reason: String) -> Decided {
        self.tell(Decision::Select { name, reason }).await
    }

    async fn subflow(&mut self, calls: Vec<SubflowCall>) -> Decided<Vec<SubflowAnswer>> {
        let answers = |accepted| {
            if let Accepted::Subflows(answers) = accepted { answers } else { Vec::new() }
        };
        Ok(self.ask(Decision::Subflow(calls)).await?.map(answers))
    }

    async fn parameters(&mut self, decision: String) -> wasmtime::Result<Option<String>> {
        let found = self.imports.granted.iter().find(|(name, _)| *name == decision);
        Ok(found.and_then(|(_, parameters)| parameters.clone()))
    }

    async fn submit(&mut self, arguments: String) -> Decided {
        self.tell(Decision::Submit { arguments }).await
    }

    async fn verdict(
        &mut self,
        approved: bool,
        remarks: Option<String>,
        resolved: Vec<String>,
        raised: Vec<String>,
    ) -> Decided {
        self.tell(Decision::Verdict { approved, remarks, resolved, raised }).await
    }

    async fn subagent(&mut self, agent: String, task: String) -> Decided<String> {
        let answer =
            |accepted| if let Accepted::Answer(text) = accepted { text } else { String::new() };
        Ok(self.ask(Decision::Subagent { agent, task }).await?.map(answer))
    }
}

impl progress::Host for State {
    fn streamed(&mut self, text: String) {
        if let Some(on_streamed) = &self.imports.on_streamed {
            on_streamed(&text);
        }
    }
}

impl types::Host for State {}
