//! What an agent, a check, an ask or a commit is handed, and what is made of its answer.

use lockgate_flowfile::{Address, Ask, ErrorKind, Form, Found, Kind, Node, Pick, Question, Turn};
use lockgate_record::VisitEnd;
use serde_json::Value;

use super::executor::Walker;
use super::frame::Site;
use super::{Asking, Error, Shown, Visit, Work, Worked, as_text, attempt_at};
use crate::failure::Failure;
use crate::user_prompt::{Card, CardForm};

const MAX_READ_BYTES: usize = 8 << 20;

/// Gives up on a node if the value is its error.
macro_rules! or_fail {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Ok(Err(error)),
        }
    };
}

impl<'a> Walker<'a> {
    pub async fn leaf(
        &self,
        node: &'a Node,
        site: &Site<'a>,
        [path, address]: [&str; 2],
        end: &mut VisitEnd,
    ) -> Worked {
        let mut shown = Shown::default();
        let work = match &node.kind {
            Kind::Agent(turn) => {
                let asking = or_fail!(self.asking(turn, site, [path, address], &mut shown).await?);
                end.agent = Some(asking.agent.name.clone());
                Work::Agent(asking)
            }
            Kind::Check { script, timeout } => Work::Check { script, timeout: *timeout },
            Kind::Ask(ask) => {
                Work::Ask { ask, card: or_fail!(self.card(ask, site, path, &mut shown).await?) }
            }
            Kind::Commit { message } => {
                match as_text(&or_fail!(self.value(message, site).await?)) {
                    text if text.trim().is_empty() => {
                        return Ok(Err(Error::new(
                            ErrorKind::EmptyMessage,
                            format!("`{message}` is empty."),
                        )));
                    }
                    message => Work::Commit { message },
                }
            }
            _ => {
                return Err(Failure::fault(
                    "A block was taken for a leaf. This is a bug in Lockgate.",
                ));
            }
        };
        let visit = Visit { site, path, address, continues: node.continues, shown };
        let value = match self.world.work(visit, work).await? {
            Err(error) if error.kind == ErrorKind::Stopped => {
                // A declined card ends the run, whatever `on-fail` says.
                self.world.record(path, error.visit_end())?;
                return Err(Failure { at: Some(attempt_at(path)), ..error.failure() });
            }
            worked => or_fail!(worked),
        };
        let Kind::Agent(Turn { verdict: Some(id), .. }) = &node.kind else { return Ok(Ok(value)) };
        let Some(ledger) = site.scope(id).and_then(|scope| scope.ledger.as_ref()) else {
            return Ok(Ok(value));
        };
        let precedent = self.world.earlier().map(|earlier| earlier.precedent(&ledger.path, path));
        let (output, events) = ledger.rule(address, &value, precedent.unwrap_or_default());
        ledger.verdicts.lock().push(path.into());
        end.approved = output["approved"].as_bool();
        events.into_iter().try_for_each(|event| self.world.record(path, event))?;
        Ok(Ok(output))
    }

    async fn asking(
        &self,
        turn: &'a Turn,
        site: &Site<'a>,
        [path, address]: [&str; 2],
        shown: &mut Shown,
    ) -> Worked<Asking<'a>> {
        let name = match &turn.agent {
            Pick::Named(name) => name.clone(),
            Pick::From { address, .. } => {
                let picked = or_fail!(self.value(address, site).await?);
                as_text(&shown.values.push_mut((address.to_string(), picked)).1)
            }
        };
        let agent = self
            .checked
            .agents
            .get(&name)
            .ok_or_else(|| Failure::fault(format!("The flow has no agent `{name}`.")))?;
        let mut parts = vec![turn.prose.clone()];
        for (address, value) in or_fail!(self.reads(&turn.reads, site).await?) {
            let text = if value.is_string() {
                as_text(&value)
            } else {
                format!("```json\n{value:#}\n```")
            };
            parts.push(format!("## {address}\n\n{text}"));
            shown.values.push((address, value));
        }
        let ledger = turn.verdict.as_ref().and_then(|id| site.scope(id)?.ledger.as_ref());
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
            turn.memory.as_ref().and_then(|id| Some(site.scope(id)?.conversation(id, &name)));
        if let Some(conversation) = &conversation {
            let mut visits = conversation.visits.lock();
            shown.visits.extend(visits.iter().cloned());
            visits.push(path.into());
        }
        Ok(Ok(Asking {
            agent,
            turn,
            text: parts.join("\n\n"),
            conversation,
            closable: ledger.map(|ledger| ledger.closable_by(address)).unwrap_or_default(),
        }))
    }

    async fn card(
        &self,
        ask: &Ask,
        site: &Site<'a>,
        path: &str,
        shown: &mut Shown,
    ) -> Worked<Card> {
        let options = |Question { question, header, options }, takes_text| {
            (
                header,
                question,
                CardForm::Options { options, takes_text, enough: ask.enough.clone() },
            )
        };
        let (header, question, form) = match &ask.form {
            Form::Options(question) => options(question.clone(), false),
            Form::From(address) => {
                let value = or_fail!(self.value(address, site).await?);
                shown.values.push((address.to_string(), value.clone()));
                let question = serde_json::from_value(value);
                options(
                    or_fail!(question.map_err(|error| Error::new(ErrorKind::Condition, error))),
                    true,
                )
            }
            Form::Confirm(question) => (None, question.clone(), CardForm::Confirm),
            Form::Text(question) => (None, question.clone(), CardForm::Text),
        };
        let reads = or_fail!(self.reads(&ask.reads, site).await?);
        shown.values.extend(reads.iter().cloned());
        let reads = reads.into_iter().map(|(address, value)| (address, as_text(&value))).collect();
        Ok(Ok(Card { visit: path.into(), header, question, form, reads }))
    }

    /// Each address that is not absent, with its value or its node's failure.
    async fn reads(&self, addresses: &[Address], site: &Site<'a>) -> Worked<Vec<(String, Value)>> {
        let (mut reads, mut bytes) = (Vec::new(), 0);
        for address in addresses {
            if let Found::Value(value) | Found::Failed(value) =
                or_fail!(self.read(address, site).await?)
            {
                bytes += value.to_string().len();
                if bytes > MAX_READ_BYTES {
                    let words = "What it reads passes the limit of 8 MiB.";
                    return Ok(Err(Error::new(ErrorKind::Unavailable, words)));
                }
                reads.push((address.to_string(), value));
            }
        }
        Ok(Ok(reads))
    }
}
