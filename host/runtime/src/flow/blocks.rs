//! `parallel` and `map`: branches that run together, and the landing of their copies.

use futures::stream::{FuturesUnordered, StreamExt};
use lockgate_flowfile::{Branch, ErrorKind, Items, Map, Node, Together};
use lockgate_record::Event;
use lockgate_workspace::CopyOrigin;
use serde_json::{Value, json};

use super::NodeError;
use super::copies::Landing;
use super::executor::{Failed, FlowExecutor, Visited, Walked};
use super::frame::{BlockScope, Frame};
use crate::failure::{Outcome, decisive};

/// Each branch's entry in its block's output, unless the block failed.
type Joined = Outcome<Result<Vec<Value>, Failed>>;

impl<'a> FlowExecutor<'a> {
    pub async fn parallel(
        &self,
        node: &'a Node,
        branches: &'a [Branch],
        together: Together,
        frame: &Frame<'a>,
    ) -> Visited {
        let block = frame.below(&node.id, "");
        let all = branches.iter().map(|branch| {
            (
                block
                    .below(&branch.name, "")
                    .within(&node.id, BlockScope::new(&branch.nodes, None)),
                &*branch.nodes,
            )
        });
        let joined = self.join(node, all.collect(), branches.len(), together, frame).await?;
        let names = branches.iter().map(|branch| branch.name.clone());
        Ok(joined.map(|entries| Some(Value::Object(names.zip(entries).collect()))))
    }

    pub async fn map(&self, node: &'a Node, map: &'a Map, frame: &Frame<'a>) -> Visited {
        let path = format!("{}{}", frame.path, node.id);
        let items = match &map.items {
            Items::Written(texts) => Ok(texts.iter().map(|text| json!(text)).collect()),
            Items::From { address, max } => self.value(address, frame).await?.and_then(|list| {
                let items = list.as_array().cloned().unwrap_or_default();
                let too_many =
                    format!("`{address}` has {} items, and `max` is {max}.", items.len());
                (items.len() <= *max as usize)
                    .then_some(items)
                    .ok_or(NodeError::new(ErrorKind::TooMany, too_many))
            }),
        };
        let items: Vec<Value> = match items {
            Ok(items) => items,
            Err(error) => return Ok(Err(Failed::at(&path, error))),
        };
        self.nodes.record(&path, Event::MapItems { items: items.clone() })?;
        let all = (1..).zip(&items).map(|(number, item)| {
            let inside = frame.below(&node.id, &format!("[{number}]"));
            let scope = BlockScope::new(&map.nodes, map.has_ledger.then_some(inside.own_path()));
            (inside.within(&node.id, scope).with("item", item.clone()), &*map.nodes)
        });
        let joined =
            self.join(node, all.collect(), map.concurrency as usize, map.together, frame).await?;
        Ok(joined.map(|mut entries| {
            entries.iter_mut().zip(items).for_each(|(entry, item)| entry["item"] = item);
            Some(entries.into())
        }))
    }

    /// Runs the branches, lands their copies, and gives the block's ending.
    async fn join(
        &self,
        node: &Node,
        branches: Vec<(Frame<'a>, &'a [Node])>,
        width: usize,
        together: Together,
        frame: &Frame<'a>,
    ) -> Joined {
        let ended = self.run_branches(branches, width, together, frame).await;
        let mut landing = Landing::onto(frame, self);
        if let Some((_, failure)) = decisive(ended.iter().map(|(_, walked)| walked)) {
            // The failure that ends the run says more than one to keep a copy.
            let mut copies = ended.iter().filter(|_| together.copies);
            let _ = copies.try_for_each(|(inside, _)| landing.abandon(inside));
            return Err(failure.clone());
        }

        let (mut entries, mut failures) = (Vec::new(), Vec::new());
        for (inside, walked) in ended {
            let mut entry = match walked? {
                Ok(ended) => ended.into_values().next_back().unwrap_or(json!({ "ok": true })),
                Err(failed) => failures.push_mut(failed).value(),
            };
            if together.copies {
                let refused = landing.land(&inside).await?;
                entry["landed"] = json!(!landing.is_blocked);
                refused.iter().for_each(|why| entry["refused"] = json!(why));
            }
            entries.push(entry);
        }
        let is_cancelled = |failed: &Failed| failed.error.kind == ErrorKind::Cancelled;
        Ok(match failures.into_iter().min_by_key(is_cancelled) {
            Some(failed) if !node.continues || is_cancelled(&failed) => Err(failed.in_block()),
            _ => Ok(entries),
        })
    }

    /// Runs the branches in order, `width` at once, and returns how each went, in that order.
    async fn run_branches(
        &self,
        branches: Vec<(Frame<'a>, &'a [Node])>,
        width: usize,
        together: Together,
        frame: &Frame<'a>,
    ) -> Vec<(Frame<'a>, Walked)> {
        let cut = frame.cut.child_token();
        let start = frame.view.as_ref().filter(|_| together.copies).map(|view| view.fork());
        // A branch that an earlier run cut stays cut only if the failure that cut it stands, so it waits.
        let earlier = self.nodes.earlier().filter(|it| frame.is_settled && !it.is_replayed);
        let (were_cut, others): (Vec<_>, Vec<_>) = (branches.into_iter().enumerate())
            .partition(|(_, (inside, _))| earlier.is_some_and(|it| it.was_cut_under(&inside.path)));
        let mut ended = Vec::new();
        for (round, were_cut) in [(others, false), (were_cut, true)] {
            let (mut waiting, mut running) = (round.into_iter(), FuturesUnordered::new());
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
                        let walked = self.branch(nodes, &mut inside, together).await;
                        (position, inside, walked)
                    });
                }
                let Some(branch) = running.next().await else { break };
                if !matches!((&branch.2, together.fail_fast), (Ok(Ok(_)), _) | (Ok(Err(_)), false))
                {
                    cut.cancel();
                }
                ended.push(branch);
            }
        }
        ended.sort_by_key(|(position, ..)| *position);
        ended.into_iter().map(|(_, inside, walked)| (inside, walked)).collect()
    }

    async fn branch(
        &self,
        nodes: &'a [Node],
        inside: &mut Frame<'a>,
        together: Together,
    ) -> Walked {
        if together.copies {
            self.nodes.record(inside.own_path(), Event::CopyOpened)?;
        }
        self.sequence(nodes, inside).await
    }
}
