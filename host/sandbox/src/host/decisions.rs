//! The host's side of the `decisions` interface.

use tokio::sync::oneshot;

use crate::bindings::lockgate::agent::decisions;
use crate::plugin::{Accepted, Decision, ItemState, Ruling, SubflowAnswer, SubflowCall};
use crate::state::GuestState;

type DecisionResult<T = ()> = wasmtime::Result<Result<T, String>>;

impl GuestState {
    async fn tell(&mut self, decision: Decision) -> DecisionResult {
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

impl decisions::Host for GuestState {
    async fn granted(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.imports.granted.iter().map(|(name, _)| name.to_string()).collect())
    }

    async fn mark(
        &mut self,
        item: u32,
        state: ItemState,
        evidence: String,
        reason: Option<String>,
    ) -> DecisionResult {
        self.tell(Decision::Mark { item, state, evidence, reason }).await
    }

    async fn refuse(&mut self, reason: String) -> DecisionResult {
        self.tell(Decision::Refuse { reason }).await
    }

    async fn fault(&mut self, reason: String) -> DecisionResult {
        self.tell(Decision::Fault { reason }).await
    }

    async fn clean_temp(&mut self) -> DecisionResult {
        self.tell(Decision::CleanTemp).await
    }

    async fn continue_(&mut self, again: bool, reason: String) -> DecisionResult {
        self.tell(Decision::Continue { again, reason }).await
    }

    async fn select(&mut self, name: String, reason: String) -> DecisionResult {
        self.tell(Decision::Select { name, reason }).await
    }

    async fn subflow(&mut self, calls: Vec<SubflowCall>) -> DecisionResult<Vec<SubflowAnswer>> {
        let answers = |accepted| {
            if let Accepted::Subflows(answers) = accepted { answers } else { Vec::new() }
        };
        Ok(self.ask(Decision::Subflow(calls)).await?.map(answers))
    }

    async fn parameters(&mut self, decision: String) -> wasmtime::Result<Option<String>> {
        let found = self.imports.granted.iter().find(|(name, _)| *name == decision);
        Ok(found.and_then(|(_, parameters)| parameters.clone()))
    }

    async fn submit(&mut self, arguments: String) -> DecisionResult {
        self.tell(Decision::Submit { arguments }).await
    }

    async fn verdict(
        &mut self,
        approved: bool,
        remarks: Option<String>,
        resolved: Vec<String>,
        raised: Vec<String>,
    ) -> DecisionResult {
        self.tell(Decision::Verdict { approved, remarks, resolved, raised }).await
    }

    async fn subagent(&mut self, agent: String, task: String) -> DecisionResult<String> {
        let answer =
            |accepted| if let Accepted::Answer(text) = accepted { text } else { String::new() };
        Ok(self.ask(Decision::Subagent { agent, task }).await?.map(answer))
    }
}
