//! `parallel` and `map`: branches that run together, and the landing of their copies.

use std::sync::Arc;

use futures::stream::{FuturesUnordered, StreamExt};
use lockgate_flowfile::{Branch, ErrorKind, Items, Map, Node, Together};
use lockgate_record::Event;
use lockgate_sandbox::fs::Tree;
use serde_json::{Value, json};

use super::Error;
use super::site::{Scope, Site};
use super::walk::{Failed, Visited, Walker};
use crate::failure::{Outcome, decisive};

/// Each branch's entry in its block's output, unless the block failed.
type Joined = Outcome<Result<Vec<Value>, Failed>>;

impl<'a> Walker<'a> {
    pub async fn parallel(
        &self,
        node: &'a Node,
        branches: &'a [Branch],
        together: Together,
        site: &Site<'a>,
    ) -> Visited {
        let block = site.below(&node.id, "");
        let all = branches.iter().map(|branch| {
            (block.below(&branch.name, "").within(&node.id, Scope::new(None)), &*branch.nodes)
        });
        let joined = self.join(node, all.collect(), branches.len(), together, site).await?;
        let names = branches.iter().map(|branch| branch.name.clone());
        Ok(joined.map(|entries| Some(Value::Object(names.zip(entries).collect()))))
    }

    pub async fn map(&self, node: &'a Node, map: &'a Map, site: &Site<'a>) -> Visited {
        let path = format!("{}{}", site.path, node.id);
        let items = match &map.items {
            Items::Written(texts) => Ok(texts.iter().map(|text| json!(text)).collect()),
            Items::From { address, max } => self.value(address, site).await?.and_then(|list| {
                let items = list.as_array().cloned().unwrap_or_default();
                let too_many =
                    format!("`{address}` has {} items, and `max` is {max}.", items.len());
                (items.len() <= *max as usize)
                    .then_some(items)
                    .ok_or(Error::new(ErrorKind::TooMany, too_many))
            }),
        };
        let items: Vec<Value> = match items {
            Ok(items) => items,
            Err(error) => return Ok(Err(Failed::at(&path, error))),
        };
        self.world.record(&path, Event::MapItems { items: items.clone() })?;
        let all = (1..).zip(&items).map(|(number, item)| {
            let inside = site.below(&node.id, &format!("[{number}]"));
            let scope = Scope::new(map.has_ledger.then_some(inside.own_path()));
            (inside.within(&node.id, scope).with("item", item.clone()), &*map.nodes)
        });
        let joined =
            self.join(node, all.collect(), map.concurrency as usize, map.together, site).await?;
        Ok(joined.map(|mut entries| {
            entries.iter_mut().zip(items).for_each(|(entry, item)| entry["item"] = item);
            Some(entries.into())
        }))
    }

    /// Runs the branches in order, `width` at once, and waits for them all.
    async fn join(
        &self,
        node: &Node,
        branches: Vec<(Site<'a>, &'a [Node])>,
        width: usize,
        together: Together,
        site: &Site<'a>,
    ) -> Joined {
        let cut = site.cut.child_token();
        let start = site.view.as_ref().filter(|_| together.copies).map(|view| view.fork());
        let (mut waiting, mut running, mut ended) =
            (branches.into_iter().enumerate(), FuturesUnordered::new(), Vec::new());
        loop {
            while running.len() < width.max(1)
                && let Some((position, (mut inside, nodes))) = waiting.next()
            {
                inside.cut = cut.clone();
                inside.view = start.as_ref().map(|start| start.fork()).or(inside.view);
                running.push(async move {
                    let opened = together
                        .copies
                        .then(|| self.world.record(inside.own_path(), Event::CopyOpened));
                    let walked = match opened {
                        Some(Err(failure)) => Err(failure),
                        _ => self.sequence(nodes, &mut inside).await,
                    };
                    (position, inside, walked)
                });
            }
            let Some(branch) = running.next().await else { break };
            if !matches!((&branch.2, together.fail_fast), (Ok(Ok(_)), _) | (Ok(Err(_)), false)) {
                cut.cancel();
            }
            ended.push(branch);
        }
        ended.sort_by_key(|(position, ..)| *position);
        if let Some((_, failure)) = decisive(ended.iter().map(|(.., walked)| walked)) {
            return Err(failure.clone());
        }

        let (mut entries, mut failures, mut is_landing) = (Vec::new(), Vec::new(), true);
        for (_, inside, walked) in ended {
            let mut entry = match walked? {
                Ok(ended) => ended.into_values().next_back().unwrap_or(json!({ "ok": true })),
                Err(failed) => failures.push_mut(failed).value(),
            };
            if together.copies {
                let trees = site
                    .view
                    .clone()
                    .zip(start.clone())
                    .zip(inside.view.clone())
                    .filter(|_| is_landing);
                let refused = match trees {
                    Some(((view, start), copy)) => land(view, start, copy).await?,
                    None => None,
                };
                is_landing &= refused.is_none();
                entry["landed"] = is_landing.into();
                refused.iter().for_each(|why| entry["refused"] = json!(why));
                self.world
                    .record(inside.own_path(), Event::CopyLanded { landed: is_landing, refused })?;
            }
            entries.push(entry);
        }
        let is_cancelled = |failed: &Failed| failed.error.kind == ErrorKind::Cancelled;
        Ok(match failures.into_iter().min_by_key(is_cancelled) {
            Some(failed) if !node.continues || is_cancelled(&failed) => Err(failed.in_block()),
            _ => Ok(entries),
        })
    }
}

/// Returns the conflict, if there is one.
async fn land(view: Arc<Tree>, start: Arc<Tree>, copy: Arc<Tree>) -> Outcome<Option<String>> {
    Ok(tokio::task::spawn_blocking(move || crate::git::land(&view, &start, &copy)).await??.err())
}
