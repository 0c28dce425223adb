//! Going through a flow's nodes: sequences, choices, loops and calls, and how an error travels up.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::future::BoxFuture;
use lockgate_flowfile::{
    Address, Case, Checked, Condition, ErrorKind, Flow, Kind, Loop, Node, Resolution,
};
use lockgate_record::{Event, VisitEnd, VisitStart};
use lockgate_source::with_stack;
use serde_json::{Map, Value, json};

use super::error::{NodeError, NodeResult, failed};
use super::frame::{BlockScope, Frame};
use super::node_executor::{NodeExecutor, as_text};
use crate::failure::{Failure, StepError};

/// Blocks spend no budget but the disk's, which loops in loops would fill.
const MAX_VISITS: u32 = 50_000;

pub(super) struct FlowExecutor<'a> {
    pub checked: &'a Checked,
    pub nodes: &'a dyn NodeExecutor,
    visits: AtomicU32,
}

/// A node's output. A call whose last node failed and went on has none.
pub(super) type NodeOutput = Option<Value>;

/// How each node of a sequence ended, by its id and in order.
pub(super) type NodeEndings = Map<String, Value>;

fn last_output(endings: &NodeEndings) -> NodeOutput {
    endings.values().next_back()?.get("output").cloned()
}

impl<'a> FlowExecutor<'a> {
    pub fn new(checked: &'a Checked, nodes: &'a dyn NodeExecutor) -> Self {
        Self { checked, nodes, visits: AtomicU32::default() }
    }

    /// Runs the flow on `input`, from `frame`.
    pub async fn root(&self, frame: Frame<'a>, input: Value) -> NodeResult<NodeOutput> {
        let flow = &self.checked.flow;
        Ok(last_output(&self.sequence(&flow.nodes, &mut frame.entering(flow, input)).await?))
    }

    pub fn sequence<'b>(
        &'b self,
        nodes: &'a [Node],
        frame: &'b mut Frame<'a>,
    ) -> BoxFuture<'b, NodeResult<NodeEndings>> {
        Box::pin(async move {
            let mut endings = Map::new();
            for node in nodes {
                let ending = match with_room(self.visit(node, frame)).await {
                    Ok(Some(output)) => json!({ "ok": true, "output": output }),
                    Ok(None) => json!({ "ok": true }),
                    Err(StepError::Recoverable(error))
                        if node.continues && error.kind != ErrorKind::Cancelled =>
                    {
                        error.value()
                    }
                    Err(error) => return Err(error),
                };
                frame.add_node(&node.id, ending.clone());
                endings.insert(node.id.clone(), ending);
            }
            Ok(endings)
        })
    }

    /// Runs the nodes that a block holds. The error of one of them becomes the block's.
    async fn block_body(
        &self,
        nodes: &'a [Node],
        frame: &mut Frame<'a>,
    ) -> NodeResult<NodeEndings> {
        self.sequence(nodes, frame).await.map_err(|error| error.map(NodeError::in_block))
    }

    /// Runs one node, between its `visit_start` and its `visit_end`.
    async fn visit(&self, node: &'a Node, frame: &Frame<'a>) -> NodeResult<NodeOutput> {
        if self.visits.fetch_add(1, Ordering::Relaxed) >= MAX_VISITS {
            let reason = format!("The run passed the limit of {MAX_VISITS} visits.");
            return Err(Failure::fault(reason).into());
        }
        let path = frame.path_of(node);
        let start = VisitStart { node: frame.address_of(node), kind: node.kind_name().into() };
        self.nodes.record(&path, Event::VisitStart(start))?;
        let is_skipped = match self.nodes.prior().filter(|_| frame.is_settled) {
            Some(prior) => prior.was_skipped(&path),
            None => frame.cut.is_cancelled(),
        };
        let mut end = VisitEnd { skipped: is_skipped.then_some(true), ..VisitEnd::default() };
        let result = if is_skipped {
            Err(NodeError::cancelled().into())
        } else {
            self.execute(node, frame, &mut end).await
        };
        let result = result.map_err(|error| error.map(|error| error.at(&path)));
        match &result {
            Ok(_) => end.ok = true,
            Err(StepError::Recoverable(error)) => end.error = Some(error.recorded()),
            Err(StepError::Fatal(_)) => return result,
        }
        self.nodes.record(&path, Event::VisitEnd(end))?;
        result
    }

    async fn execute(
        &self,
        node: &'a Node,
        frame: &Frame<'a>,
        end: &mut VisitEnd,
    ) -> NodeResult<NodeOutput> {
        let block = || {
            let prior = self.nodes.prior();
            let mut block = frame.clone();
            block.is_settled |=
                prior.is_some_and(|prior| prior.is_settled(&frame.path_of(node), node.continues));
            block
        };
        let output = match &node.kind {
            Kind::Choice { cases, default } => {
                self.choice(node, cases, default, &block(), end).await
            }
            Kind::Loop(repeat) => self.repeat(node, repeat, &block(), end).await,
            Kind::Parallel { branches, together } => {
                self.parallel(node, branches, *together, &block()).await
            }
            Kind::Map(map) => self.map(node, map, &block()).await,
            Kind::Call { flow, input } => return self.call(node, flow, input, &block()).await,
            _ => self.leaf(node, frame, end).await,
        };
        output.map(Some)
    }

    async fn call(
        &self,
        node: &'a Node,
        flow: &'a Flow,
        input: &Address,
        frame: &Frame<'a>,
    ) -> NodeResult<NodeOutput> {
        if let Some(scripted) = self.nodes.stand_in(&frame.path_of(node), &frame.address_of(node)) {
            return scripted.map(Some);
        }
        let input = self.value(input, frame).await?;
        let input = if flow.input.is_string() { as_text(&input).into() } else { input };
        let mut inside = frame.below(&node.id, "").entering(flow, input);
        Ok(last_output(&self.block_body(&flow.nodes, &mut inside).await?))
    }

    async fn choice(
        &self,
        node: &'a Node,
        cases: &'a [Case],
        default: &'a [Node],
        frame: &Frame<'a>,
        end: &mut VisitEnd,
    ) -> NodeResult {
        let mut taken = ("default".to_owned(), default);
        for (number, case) in (1..).zip(cases) {
            if holds(&case.when, frame)? {
                taken = (number.to_string(), &case.nodes);
                break;
            }
        }
        let (case, nodes) = taken;
        end.case = Some(case.clone());
        let mut inside = frame.below(&node.id, "").within(&node.id, BlockScope::new(nodes, None));
        let mut output = json!({ "case": case });
        if let Some(last) = last_output(&self.block_body(nodes, &mut inside).await?) {
            output["output"] = last;
        }
        Ok(output)
    }

    async fn repeat(
        &self,
        node: &'a Node,
        repeat: &'a Loop,
        frame: &Frame<'a>,
        end: &mut VisitEnd,
    ) -> NodeResult {
        let path = frame.path_of(node);
        let scope = BlockScope::new(&repeat.nodes, repeat.has_ledger.then_some(&path));
        let mut own = json!({});
        let mut inside = frame.clone();
        let mut iterations = 0;
        let (stop, last) = loop {
            iterations += 1;
            let next =
                frame.below(&node.id, &format!("#{iterations}")).within(&node.id, scope.clone());
            if let Some(carry) = &repeat.carry {
                let address = if iterations == 1 { &carry.first } else { &carry.next };
                own["carry"] = carry.shared.narrow(self.value(address, &inside).await?);
                self.nodes.record(next.own_path(), Event::Carry { value: own["carry"].clone() })?;
            }
            inside = next.with(&node.id, own.clone());
            let last = self.block_body(&repeat.nodes, &mut inside).await?;
            match LoopStop::after(iterations, repeat, &inside)? {
                Some(stop) => break (stop, last),
                None => own["previous"] = last.into(),
            }
        };
        let converged = stop == LoopStop::Until;
        end.converged = Some(converged);
        if !converged && !node.continues {
            let how = if stop == LoopStop::Cap { "reached its `max`" } else { "gave up" };
            let until = &repeat.until;
            let message =
                format!("It {how} at iteration {iterations}, and `{until}` does not hold.");
            return failed(ErrorKind::Unconverged, message);
        }
        Ok(json!({ "converged": converged, "stop": stop, "iterations": iterations, "last": last }))
    }

    pub async fn read(&self, address: &Address, frame: &Frame<'a>) -> NodeResult<Resolution> {
        if address.first_word() == "diff" {
            return Ok(Resolution::Value(self.nodes.diff(frame.view.clone()).await?.into()));
        }
        Ok(address.read(&|name| frame.lookup(name)))
    }

    /// Reads an address that a node cannot do without.
    pub async fn value(&self, address: &Address, frame: &Frame<'a>) -> NodeResult {
        let why = match self.read(address, frame).await? {
            Resolution::Value(value) => return Ok(value),
            Resolution::Failed(_) => "its node failed",
            Resolution::Absent => "it is absent",
        };
        failed(ErrorKind::Condition, format!("`{address}` cannot be read: {why}."))
    }
}

/// Why a loop ended.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum LoopStop {
    Until,
    GiveUp,
    Cap,
}

impl LoopStop {
    /// Why the loop ends after this many `iterations`, if it does.
    fn after(iterations: u32, repeat: &Loop, frame: &Frame) -> Result<Option<Self>, NodeError> {
        if holds(&repeat.until, frame)? {
            return Ok(Some(Self::Until));
        }
        if let Some(give_up) = &repeat.give_up
            && holds(give_up, frame)?
        {
            return Ok(Some(Self::GiveUp));
        }
        Ok((iterations >= repeat.max).then_some(Self::Cap))
    }
}

fn holds(condition: &Condition, frame: &Frame) -> Result<bool, NodeError> {
    condition.holds(&|name| frame.lookup(name)).map_err(|why| {
        NodeError::new(ErrorKind::Condition, format!("`{condition}` cannot be worked out: {why}"))
    })
}

/// Awaits one level of a recursion, on a stack that grows to fit. A run is a task on the caller's
/// threads, whose stacks may be small.
pub(super) async fn with_room<T>(level: impl Future<Output = T>) -> T {
    let mut level = pin!(level);
    poll_fn(|waker| with_stack(|| level.as_mut().poll(waker))).await
}
