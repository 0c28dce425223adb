//! The node that a key of the script names, by its address or by the path of one visit.

use std::iter::Peekable;
use std::str::Split;

use lockgate_source::Code;

use crate::flat::flatten;
use crate::problem::{Problem, listing, nearest};
use crate::{Flow, Items, Kind, Node};

pub struct AnsweredNode<'a> {
    pub node: &'a Node,
    /// The key as a run spells it, with the name of each branch on the way.
    pub key: String,
    /// The most answers that one list can be asked for.
    pub most_asked: u64,
}

/// A segment's name, and its `#2` or `[2]` if it has one.
fn split(segment: &str) -> (&str, &str) {
    segment.split_at(segment.find(['#', '[']).unwrap_or(segment.len()))
}

fn address_of(key: &str) -> String {
    key.split('/').map(|segment| split(segment).0).collect::<Vec<_>>().join("/")
}

/// Whether every visit that `key` names is inside one that `call` names.
pub fn is_under(key: &str, call: &str) -> bool {
    let starts = |key: &str| key.strip_prefix(call).is_some_and(|rest| rest.starts_with('/'));
    starts(key) || starts(&address_of(key))
}

fn takes_answers(node: &Node) -> bool {
    !matches!(node.kind, Kind::Choice { .. } | Kind::Parallel { .. } | Kind::Map(_) | Kind::Loop(_))
}

pub fn resolve<'a>(flow: &'a Flow, key: &str) -> Result<AnsweredNode<'a>, Problem> {
    let is_path = key.contains(['#', '[']);
    let mut segments = key.split('/').peekable();
    let mut sequences = vec![&flow.nodes[..]];
    let mut visits: u64 = 1;
    let mut spelt: Vec<&str> = Vec::new();
    while let Some(segment) = segments.next() {
        let (id, mark) = split(segment);
        spelt.push(segment);
        let Some(node) = sequences.iter().copied().flatten().find(|node| node.id == id) else {
            break;
        };
        if segments.peek().is_none() {
            if !takes_answers(node) || !mark.is_empty() {
                break;
            }
            let retries = if let Kind::Agent(turn) = &node.kind { turn.retry } else { 0 };
            return Ok(AnsweredNode {
                node,
                key: spelt.join("/"),
                most_asked: visits.saturating_mul(u64::from(retries) + 1),
            });
        }
        match &node.kind {
            Kind::Loop(looped) if is_path => within(id, mark, ("#", ""), looped.max.into())?,
            Kind::Loop(looped) => visits = visits.saturating_mul(looped.max.into()),
            Kind::Map(map) if is_path => {
                let most = match &map.items {
                    Items::Written(items) => items.len() as u64,
                    Items::From { max, .. } => (*max).into(),
                };
                within(id, mark, ("[", "]"), most)?;
            }
            Kind::Map(_) => {}
            _ if !mark.is_empty() => break,
            _ => {}
        }
        let branch = branch_of(node, &mut segments);
        spelt.extend(branch);
        let inner = node.sequences().into_iter().filter(|(name, _)| *name == branch);
        sequences = inner.map(|(_, nodes)| nodes).collect();
    }
    Err(unknown(flow, key))
}

/// The branch of a `parallel` that a key goes on into. The key may name it, or only a node in it.
fn branch_of<'a>(node: &'a Node, segments: &mut Peekable<Split<char>>) -> Option<&'a str> {
    let Kind::Parallel { branches, .. } = &node.kind else { return None };
    let (next, _) = split(segments.peek()?);
    let is_last = segments.clone().count() == 1;
    if let Some(named) = branches.iter().find(|it| segments.peek() == Some(&&*it.name) && !is_last)
    {
        segments.next();
        return Some(&named.name);
    }
    let holder = branches.iter().find(|branch| branch.nodes.iter().any(|node| node.id == next));
    holder.map(|branch| branch.name.as_str())
}

fn within(id: &str, mark: &str, (open, close): (&str, &str), most: u64) -> Result<(), Problem> {
    let digits = mark.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
    let digits = digits.filter(|digits| !digits.starts_with(['0', '+']));
    match digits.and_then(|digits| digits.parse::<u64>().ok()) {
        Some(number) if number <= most => Ok(()),
        Some(_) => Err(Problem::new(Code::AnswerPastMax, format!("`{id}` stops at {most}."))),
        None => {
            let message = format!(
                "A visit's path numbers every loop and map from 1, as in `{id}{open}1{close}`. \
                 An address numbers none."
            );
            Err(Problem::new(Code::AnswerUnknownNode, message))
        }
    }
}

fn unknown(flow: &Flow, key: &str) -> Problem {
    let mut nodes = flatten(&flow.nodes);
    nodes.retain(|flat| takes_answers(flat.node));
    let typed = address_of(key);
    let addresses = nodes.iter().map(|flat| flat.address.as_str());
    let hint = match nodes.iter().find(|flat| typed.rsplit('/').next() == Some(&flat.node.id)) {
        Some(flat) => format!(" Did you mean `{}`?", flat.address),
        None => nearest(&typed, addresses.clone()),
    };
    let message = format!("No node here takes an answer. These do: {}.{hint}", listing(addresses));
    Problem::new(Code::AnswerUnknownNode, message)
}
