//! `parallel` and `map`: branches that run together, and the landing of their copies.

use futures::stream::{FuturesUnordered, StreamExt};
use lockgate_flowfile::{Branch, ErrorKind, Items, Map, Node, Together};
use lockgate_record::Event;
use lockgate_workspace::CopyOrigin;
use serde_json::{Value, json};

use super::copies::Landing;
use super::error::{NodeError, NodeResult, failed};
use super::executor::{FlowExecutor, NodeEndings};
use super::frame::{BlockScope, Frame};
use crate::failure::{StepError, decisive};

impl<'a> FlowExecutor<'a> {
    pub async fn parallel(
        &self,
        node: &'a Node,
        branches: &'a [Branch],
        together: Together,
        frame: &Frame<'a>,
    ) -> NodeResult {
        let block = frame.below(&node.id, "");
        let all = branches.iter().map(|branch| {
            (
                block
                    .below(&branch.name, "")
                    .within(&node.id, BlockScope::new(&branch.nodes, None)),
                &*branch.nodes,
            )
        });
        let entries = self.join(node, all.collect(), branches.len(), together, frame).await?;
        let names = branches.iter().map(|branch| branch.name.clone());
        Ok(Value::Object(names.zip(entries).collect()))
    }

    pub async fn map(&self, node: &'a Node, map: &'a Map, frame: &Frame<'a>) -> NodeResult {
        let items: Vec<Value> = match &map.items {
            Items::Written(texts) => texts.iter().map(|text| json!(text)).collect(),
            Items::From { address, max } => {
                let items =
                    self.value(address, frame).await?.as_array().cloned().unwrap_or_default();
                if items.len() > *max as usize {
                    let message =
                        format!("`{address}` has {} items, and `max` is {max}.", items.len());
                    return failed(ErrorKind::TooMany, message);
                }
                items
            }
        };
        self.nodes.record(&frame.path_of(node), Event::MapItems { items: items.clone() })?;
        let all = (1..).zip(&items).map(|(number, item)| {
            let inside = frame.below(&node.id, &format!("[{number}]"));
            let scope = BlockScope::new(&map.nodes, map.has_ledger.then_some(inside.own_path()));
            (inside.within(&node.id, scope).with("item", item.clone()), &*map.nodes)
        });
        let width = map.concurrency as usize;
        let mut entries = self.join(node, all.collect(), width, map.together, frame).await?;
        for (entry, item) in entries.iter_mut().zip(items) {
            entry["item"] = item;
        }
        Ok(entries.into())
    }

    /// Runs the branches, lands their copies, and returns each one's entry in the block's output.
    async fn join(
        &self,
        node: &Node,
        branches: Vec<(Frame<'a>, &'a [Node])>,
        width: usize,
        together: Together,
        frame: &Frame<'a>,
    ) -> NodeResult<Vec<Value>> {
        let ended = self.run_branches(branches, width, together, frame).await;
        let mut landing = Landing::onto(frame, self);
        if let Some((_, failure)) =
            decisive(ended.iter().map(|(_, result)| result.as_ref().err()?.fatal()))
        {
            // The failure that ends the run says more than one to keep a copy.
            let mut copies = ended.iter().filter(|_| together.copies);
            let _ = copies.try_for_each(|(inside, _)| landing.abandon(inside));
            return Err(failure.clone().into());
        }

        let mut entries = Vec::new();
        let mut errors = Vec::new();
        for (inside, result) in ended {
            let mut entry = match result {
                Ok(endings) => endings.into_values().next_back().unwrap_or(json!({ "ok": true })),
                Err(StepError::Recoverable(error)) => errors.push_mut(error).value(),
                Err(fatal) => return Err(fatal),
            };
            if together.copies {
                let refused = landing.land(&inside).await?;
                entry["landed"] = json!(!landing.is_blocked);
                refused.iter().for_each(|why| entry["refused"] = json!(why));
            }
            entries.push(entry);
        }
        let is_cancelled = |error: &NodeError| error.kind == ErrorKind::Cancelled;
        match errors.into_iter().min_by_key(is_cancelled) {
            Some(error) if !node.continues || is_cancelled(&error) => Err(error.in_block().into()),
            _ => Ok(entries),
        }
    }

    /// Runs the branches in order, `width` at once, and returns how each went, in that order.
    async fn run_branches(
        &self,
        branches: Vec<(Frame<'a>, &'a [Node])>,
        width: usize,
        together: Together,
        frame: &Frame<'a>,
    ) -> Vec<(Frame<'a>, NodeResult<NodeEndings>)> {
        let cut = frame.cut.child_token();
        let start = frame.view.as_ref().filter(|_| together.copies).map(|view| view.fork());
        // A branch that an earlier run cut stays cut only if the failure that cut it stands, so it waits.
        let prior = self.nodes.prior().filter(|it| frame.is_settled && !it.is_replayed);
        let (were_cut, others): (Vec<_>, Vec<_>) = (branches.into_iter().enumerate())
            .partition(|(_, (inside, _))| prior.is_some_and(|it| it.was_cut_under(&inside.path)));
        let mut ended = Vec::new();
        for (round, were_cut) in [(others, false), (were_cut, true)] {
            let mut waiting = round.into_iter();
            let mut running = FuturesUnordered::new();
            let is_settled = frame.is_settled && (!were_cut || cut.is_cancelled());
            loop {
                while running.len() < width.max(1)
                    && let Some((position, (mut inside, nodes))) = waiting.next()
                {
                    (inside.cut, inside.is_settled) = (cut.clone(), is_settled);
                    if let Some(start) = &start {
                        let path = inside.own_path().into();
                        inside.copy = Some(CopyOrigin { path, start: start.clone() }.into());
                        inside.view = Some(start.fork());
                    }
                    running.push(async move {
                        let result = self.branch(nodes, &mut inside, together).await;
                        (position, inside, result)
                    });
                }
                let Some(branch) = running.next().await else { break };
                let cuts_the_others = match &branch.2 {
                    Ok(_) => false,
                    Err(StepError::Recoverable(_)) => together.fail_fast,
                    Err(StepError::Fatal(_)) => true,
                };
                if cuts_the_others {
                    cut.cancel();
                }
                ended.push(branch);
            }
        }
        ended.sort_by_key(|(position, ..)| *position);
        ended.into_iter().map(|(_, inside, result)| (inside, result)).collect()
    }

    async fn branch(
        &self,
        nodes: &'a [Node],
        inside: &mut Frame<'a>,
        together: Together,
    ) -> NodeResult<NodeEndings> {
        if together.copies {
            self.nodes.record(inside.own_path(), Event::CopyOpened)?;
        }
        self.sequence(nodes, inside).await
    }
}
