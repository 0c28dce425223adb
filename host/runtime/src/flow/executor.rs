//! Walking a flow's nodes: sequences, choices, loops and calls, and how a failure travels up.

use std::sync::atomic::{AtomicU32, Ordering};

use futures::future::BoxFuture;
use lockgate_flowfile::{Address, Case, Checked, Condition, ErrorKind, Found, Kind, Loop, Node};
use lockgate_record::{Event, VisitEnd, VisitStart};
use serde_json::{Map, Value, json};

use super::frame::{BlockScope, Frame};
use super::{NodeError, NodeExecutor, Worked, as_text};
use crate::failure::{Failure, Outcome};

/// Blocks spend no budget but the disk's, which loops in loops would fill.
const MAX_VISITS: u32 = 50_000;

pub(super) struct FlowExecutor<'a> {
    pub checked: &'a Checked,
    pub nodes: &'a dyn NodeExecutor,
    visits: AtomicU32,
}

/// A node's failure, and the one that it started from.
#[derive(Clone)]
pub(super) struct Failed {
    pub error: NodeError,
    pub origin: NodeError,
    /// The origin's.
    pub path: String,
}

/// A node's output, which a call whose last node failed does not have.
pub(super) type Visited = Outcome<Result<Option<Value>, Failed>>;

/// How each node of a sequence ended, by its id and in order, unless one failed for good.
pub(super) type Walked = Outcome<Result<Map<String, Value>, Failed>>;

impl Failed {
    pub fn at(path: &str, error: NodeError) -> Self {
        Self { origin: error.clone(), error, path: path.into() }
    }

    /// As the failure of the block around it.
    pub fn in_block(self) -> Self {
        let Self { origin: NodeError { kind, message }, path, .. } = &self;
        match self.error.kind {
            ErrorKind::Stopped | ErrorKind::Cancelled => self,
            _ => Self {
                error: NodeError::new(ErrorKind::Child, format!("{path}: {kind}: {message}")),
                ..self
            },
        }
    }

    /// As a later node reads it.
    pub fn value(&self) -> Value {
        json!({ "ok": false, "error": { "kind": self.error.kind, "message": self.error.message } })
    }
}

fn last_output(ended: &Map<String, Value>) -> Option<Value> {
    ended.values().next_back()?.get("output").cloned()
}

impl<'a> FlowExecutor<'a> {
    pub fn new(checked: &'a Checked, nodes: &'a dyn NodeExecutor) -> Self {
        Self { checked, nodes, visits: AtomicU32::default() }
    }

    /// Runs the flow on `input`, from `frame`.
    pub async fn root(&self, frame: Frame<'a>, input: Value) -> Visited {
        let flow = &self.checked.flow;
        let walked = self.sequence(&flow.nodes, &mut frame.entering(flow, input)).await?;
        Ok(walked.map(|ended| last_output(&ended)))
    }

    pub fn sequence<'b>(
        &'b self,
        nodes: &'a [Node],
        frame: &'b mut Frame<'a>,
    ) -> BoxFuture<'b, Walked> {
        Box::pin(async move {
            let mut all = Map::new();
            for node in nodes {
                let ended = match self.visit(node, frame).await? {
                    Ok(Some(output)) => json!({ "ok": true, "output": output }),
                    Ok(None) => json!({ "ok": true }),
                    Err(failed) if node.continues && failed.error.kind != ErrorKind::Cancelled => {
                        failed.value()
                    }
                    Err(failed) => return Ok(Err(failed)),
                };
                frame.add_node(&node.id, ended.clone());
                all.insert(node.id.clone(), ended);
            }
            Ok(Ok(all))
        })
    }

    async fn visit(&self, node: &'a Node, frame: &Frame<'a>) -> Visited {
        let (path, address) =
            (format!("{}{}", frame.path, node.id), format!("{}{}", frame.address, node.id));
        if self.visits.fetch_add(1, Ordering::Relaxed) >= MAX_VISITS {
            return Err(Failure::fault(format!(
                "The run passed the limit of {MAX_VISITS} visits."
            )));
        }
        let start = VisitStart { node: address.clone(), kind: node.kind_name().into() };
        self.nodes.record(&path, Event::VisitStart(start))?;
        let (mut end, earlier) = (VisitEnd::default(), self.nodes.earlier());
        let is_skipped = match earlier.filter(|_| frame.is_settled) {
            Some(earlier) => earlier.was_skipped(&path),
            None => frame.cut.is_cancelled(),
        };
        end.skipped = is_skipped.then_some(true);
        let block = || {
            let mut block = frame.clone();
            block.is_settled |= earlier.is_some_and(|it| it.is_settled(&path, node.continues));
            block
        };
        let visited = match &node.kind {
            _ if is_skipped => Err(Failed::at(&path, NodeError::cancelled())),
            Kind::Choice { cases, default } => {
                self.choice(node, cases, default, &block(), &mut end).await?
            }
            Kind::Loop(repeat) => self.repeat(node, repeat, &block(), &mut end).await?,
            Kind::Parallel { branches, together } => {
                self.parallel(node, branches, *together, &block()).await?
            }
            Kind::Map(map) => self.map(node, map, &block()).await?,
            Kind::Call { flow, input } => {
                match (self.nodes.stand_in(&path, &address), self.value(input, frame).await?) {
                    (Some(Ok(output)), _) => Ok(Some(output)),
                    (Some(Err(error)), _) | (None, Err(error)) => Err(Failed::at(&path, error)),
                    (None, Ok(input)) => {
                        let input =
                            if flow.input.is_string() { as_text(&input).into() } else { input };
                        let mut inside = block().below(&node.id, "").entering(flow, input);
                        let walked = self.sequence(&flow.nodes, &mut inside).await?;
                        walked.map(|ended| last_output(&ended)).map_err(Failed::in_block)
                    }
                }
            }
            _ => {
                let worked = self.leaf(node, frame, [&path, &address], &mut end).await?;
                worked.map(Some).map_err(|error| Failed::at(&path, error))
            }
        };
        let error = visited.as_ref().err().map(|failed| failed.error.recorded());
        self.nodes
            .record(&path, Event::VisitEnd(VisitEnd { ok: error.is_none(), error, ..end }))?;
        Ok(visited)
    }

    async fn choice(
        &self,
        node: &'a Node,
        cases: &'a [Case],
        default: &'a [Node],
        frame: &Frame<'a>,
        end: &mut VisitEnd,
    ) -> Visited {
        let mut taken = ("default".to_owned(), default);
        for (number, case) in (1..).zip(cases) {
            match holds(&case.when, frame) {
                Ok(false) => continue,
                Ok(true) => taken = (number.to_string(), &case.nodes),
                Err(error) => {
                    return Ok(Err(Failed::at(&format!("{}{}", frame.path, node.id), error)));
                }
            }
            break;
        }
        end.case = Some(taken.0.clone());
        let mut inside = frame.below(&node.id, "").within(&node.id, BlockScope::new(taken.1, None));
        Ok(self.sequence(taken.1, &mut inside).await?.map_err(Failed::in_block).map(|ended| {
            let mut output = json!({ "case": taken.0 });
            last_output(&ended).into_iter().for_each(|last| output["output"] = last);
            Some(output)
        }))
    }

    async fn repeat(
        &self,
        node: &'a Node,
        repeat: &'a Loop,
        frame: &Frame<'a>,
        end: &mut VisitEnd,
    ) -> Visited {
        let path = format!("{}{}", frame.path, node.id);
        let failed = |error| Ok(Err(Failed::at(&path, error)));
        let scope = BlockScope::new(&repeat.nodes, repeat.has_ledger.then_some(&path));
        let (mut own, mut inside, mut iterations) = (json!({}), frame.clone(), 0);
        let (stop, last) = loop {
            iterations += 1;
            let next =
                frame.below(&node.id, &format!("#{iterations}")).within(&node.id, scope.clone());
            if let Some(carry) = &repeat.carry {
                let address = if iterations == 1 { &carry.first } else { &carry.next };
                own["carry"] = match self.value(address, &inside).await? {
                    Ok(value) => carry.shared.narrow(value),
                    Err(error) => return failed(error),
                };
                self.nodes.record(next.own_path(), Event::Carry { value: own["carry"].clone() })?;
            }
            inside = next.with(&node.id, own.clone());
            let last = match self.sequence(&repeat.nodes, &mut inside).await? {
                Ok(last) => last,
                Err(failed) => return Ok(Err(failed.in_block())),
            };
            let stop = holds(&repeat.until, &inside).and_then(|is_done| match &repeat.give_up {
                _ if is_done => Ok(Some("until")),
                Some(give_up) if holds(give_up, &inside)? => Ok(Some("give-up")),
                _ => Ok((iterations >= repeat.max).then_some("cap")),
            });
            match stop {
                Ok(Some(stop)) => break (stop, last),
                Ok(None) => own["previous"] = last.into(),
                Err(error) => return failed(error),
            }
        };
        end.converged = Some(stop == "until");
        if stop != "until" && !node.continues {
            let how = if stop == "cap" { "reached its `max`" } else { "gave up" };
            let words = format!(
                "It {how} at iteration {iterations}, and `{}` does not hold.",
                repeat.until
            );
            return failed(NodeError::new(ErrorKind::Unconverged, words));
        }
        Ok(Ok(Some(
            json!({ "converged": stop == "until", "stop": stop, "iterations": iterations, "last": last }),
        )))
    }

    pub async fn read(&self, address: &Address, frame: &Frame<'a>) -> Worked<Found> {
        match address.first_word() {
            "diff" => {
                Ok(self.nodes.diff(frame.view.clone()).await?.map(|text| Found::Value(text.into())))
            }
            _ => Ok(Ok(address.read(&|name| frame.lookup(name)))),
        }
    }

    /// Reads an address that a node cannot do without.
    pub async fn value(&self, address: &Address, frame: &Frame<'a>) -> Worked {
        let unreadable = |why| {
            Err(NodeError::new(ErrorKind::Condition, format!("`{address}` cannot be read: {why}.")))
        };
        Ok(self.read(address, frame).await?.and_then(|found| match found {
            Found::Value(value) => Ok(value),
            Found::Failed(_) => unreadable("its node failed"),
            Found::Absent => unreadable("it is absent"),
        }))
    }
}

fn holds(condition: &Condition, frame: &Frame) -> Result<bool, NodeError> {
    let unreadable = |why| {
        NodeError::new(ErrorKind::Condition, format!("`{condition}` cannot be worked out: {why}"))
    };
    condition.holds(&|name| frame.lookup(name)).map_err(unreadable)
}
