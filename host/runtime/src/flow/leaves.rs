//! What an agent, a check, an ask or a commit is handed, and what is made of its answer.

use lockgate_flowfile::{
    Address, Ask, ErrorKind, Form, Kind, Node, Pick, Question, Resolution, Turn,
};
use lockgate_record::{Event, VisitEnd};
use serde_json::Value;

use super::error::{NodeError, NodeResult, failed};
use super::executor::FlowExecutor;
use super::frame::Frame;
use super::node_executor::{AgentTask, Leaf, LeafVisit, Shown, as_text, attempt_at};
use crate::failure::{Failure, StepError};
use crate::user_prompt::{PromptForm, UserPrompt};

const MAX_READ_BYTES: usize = 8 << 20;

impl<'a> FlowExecutor<'a> {
    pub async fn leaf(&self, node: &'a Node, frame: &Frame<'a>, end: &mut VisitEnd) -> NodeResult {
        let path = &frame.path_of(node);
        let address = &frame.address_of(node);
        let mut shown = Shown::default();
        let leaf = match &node.kind {
            Kind::Agent(turn) => {
                let task = self.agent_task(turn, frame, [path, address], &mut shown).await?;
                end.agent = Some(task.agent.name.clone());
                Leaf::Agent(task)
            }
            Kind::Check { script, timeout } => Leaf::Check { script, timeout: *timeout },
            Kind::Ask(ask) => {
                Leaf::Ask { ask, prompt: self.user_prompt(ask, frame, path, &mut shown).await? }
            }
            Kind::Commit { message } => {
                let text = as_text(&self.value(message, frame).await?);
                if text.trim().is_empty() {
                    return failed(ErrorKind::EmptyMessage, format!("`{message}` is empty."));
                }
                Leaf::Commit { message: text }
            }
            _ => {
                let reason = "A block was taken for a leaf. This is a bug in Lockgate.";
                return Err(Failure::fault(reason).into());
            }
        };
        let visit = LeafVisit { frame, path, address, continues: node.continues, shown };
        let value = match self.nodes.work(visit, leaf).await {
            Err(StepError::Recoverable(error)) if error.kind == ErrorKind::Stopped => {
                // A declined question ends the run, whatever `on-fail` says.
                let end = VisitEnd { error: Some(error.recorded()), ..VisitEnd::default() };
                self.nodes.record(path, Event::VisitEnd(end))?;
                return Err(Failure { at: Some(attempt_at(path)), ..error.failure() }.into());
            }
            result => result?,
        };
        let Kind::Agent(Turn { verdict: Some(id), .. }) = &node.kind else { return Ok(value) };
        let Some(ledger) = frame.scope(id).and_then(|scope| scope.ledger.as_ref()) else {
            return Ok(value);
        };
        let precedent = self.nodes.prior().map(|prior| prior.precedent(&ledger.path, path));
        let (output, events) = ledger.rule(address, &value, precedent.unwrap_or_default());
        ledger.verdicts.lock().push(path.into());
        end.approved = output["approved"].as_bool();
        events.into_iter().try_for_each(|event| self.nodes.record(path, event))?;
        Ok(output)
    }

    async fn agent_task(
        &self,
        turn: &'a Turn,
        frame: &Frame<'a>,
        [path, address]: [&str; 2],
        shown: &mut Shown,
    ) -> NodeResult<AgentTask<'a>> {
        let name = match &turn.agent {
            Pick::Named(name) => name.clone(),
            Pick::From { address, .. } => {
                let picked = self.value(address, frame).await?;
                as_text(&shown.values.push_mut((address.to_string(), picked)).1)
            }
        };
        let agent = self
            .checked
            .agents
            .get(&name)
            .ok_or_else(|| Failure::fault(format!("The flow has no agent `{name}`.")))?;
        let mut parts = vec![turn.prose.clone()];
        for (address, value) in self.reads(&turn.reads, frame).await? {
            let text = if value.is_string() {
                as_text(&value)
            } else {
                format!("```json\n{value:#}\n```")
            };
            parts.push(format!("## {address}\n\n{text}"));
            shown.values.push((address, value));
        }
        let ledger = turn.verdict.as_ref().and_then(|id| frame.scope(id)?.ledger.as_ref());
        if let Some(ledger) = ledger {
            shown.visits.extend(ledger.verdicts.lock().iter().cloned());
            let open = ledger.open();
            let lines = open
                .as_array()
                .into_iter()
                .flatten()
                .map(|one| format!("- {}: {}", as_text(&one["id"]), as_text(&one["text"])));
            let lines =
                Some(lines.collect::<Vec<_>>().join("\n")).filter(|lines| !lines.is_empty());
            parts.push(format!("## Open obligations\n\n{}", lines.as_deref().unwrap_or("None.")));
            parts.push("Only a call of `verdict` counts as your decision. An obligation that you do not list under `resolved` stays open.".into());
        } else if turn.output.is_some() {
            parts.push("Only a call of `submit` counts as your answer.".into());
        }
        parts.push("Write in the language that the work above is in.".into());
        let conversation =
            turn.memory.as_ref().and_then(|id| Some(frame.scope(id)?.conversation(id, &name)));
        if let Some(conversation) = &conversation {
            let mut visits = conversation.visits.lock();
            shown.visits.extend(visits.iter().cloned());
            visits.push(path.into());
        }
        Ok(AgentTask {
            agent,
            turn,
            text: parts.join("\n\n"),
            conversation,
            closable: ledger.map(|ledger| ledger.closable_by(address)).unwrap_or_default(),
        })
    }

    async fn user_prompt(
        &self,
        ask: &Ask,
        frame: &Frame<'a>,
        path: &str,
        shown: &mut Shown,
    ) -> NodeResult<UserPrompt> {
        let options = |Question { question, header, options }, takes_text| {
            (
                header,
                question,
                PromptForm::Options { options, takes_text, enough: ask.enough.clone() },
            )
        };
        let (header, question, form) = match &ask.form {
            Form::Options(question) => options(question.clone(), false),
            Form::From(address) => {
                let value = self.value(address, frame).await?;
                shown.values.push((address.to_string(), value.clone()));
                let question = serde_json::from_value(value);
                options(
                    question.map_err(|error| NodeError::new(ErrorKind::Condition, error))?,
                    true,
                )
            }
            Form::Confirm(question) => (None, question.clone(), PromptForm::Confirm),
            Form::Text(question) => (None, question.clone(), PromptForm::Text),
        };
        let reads = self.reads(&ask.reads, frame).await?;
        shown.values.extend(reads.iter().cloned());
        let reads = reads.into_iter().map(|(address, value)| (address, as_text(&value))).collect();
        Ok(UserPrompt { visit: path.into(), header, question, form, reads })
    }

    /// Reads each address that is not absent, and gives its value or its node's failure.
    async fn reads(
        &self,
        addresses: &[Address],
        frame: &Frame<'a>,
    ) -> NodeResult<Vec<(String, Value)>> {
        let mut reads = Vec::new();
        let mut bytes = 0;
        for address in addresses {
            if let Resolution::Value(value) | Resolution::Failed(value) =
                self.read(address, frame).await?
            {
                bytes += value.to_string().len();
                if bytes > MAX_READ_BYTES {
                    let message = "What it reads passes the limit of 8 MiB.";
                    return failed(ErrorKind::Unavailable, message);
                }
                reads.push((address.to_string(), value));
            }
        }
        Ok(reads)
    }
}
