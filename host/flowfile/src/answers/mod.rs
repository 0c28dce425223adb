//! A dry run's script: what each visit would have answered.

mod keys;
mod values;

use std::collections::BTreeMap;

use lockgate_source::{Code, Diagnostic, without_bom};
use serde_json::Value;

use crate::problem::Problem;
use crate::yaml::{MapEntry, Yaml};
use crate::{Checked, ErrorKind, Kind, limits};

#[derive(Clone)]
enum ScriptedAnswer {
    Output(Value),
    Failure(ErrorKind),
}

enum NodeScript {
    Always(ScriptedAnswer),
    InTurn(Vec<ScriptedAnswer>),
}

/// A dry run's script, checked against its flow.
pub struct Answers {
    scripts: BTreeMap<String, NodeScript>,
    /// How many answers of each list are used, by the list's key and the map item that uses it.
    spent: BTreeMap<(String, String), usize>,
}

impl Answers {
    /// Reads a script from `bytes`, which are JSON or YAML, and checks it against the flow.
    pub fn check(checked: &Checked, file: &str, bytes: &[u8]) -> Result<Self, Vec<Diagnostic>> {
        let yaml = Yaml::parse(without_bom(bytes)).map_err(|problem| vec![problem.at(file, "")])?;
        let entries = match &yaml {
            Yaml::Map(entries) => &entries[..],
            Yaml::Scalar(Value::Null) => &[],
            _ => {
                let message = "The answers must be a mapping, from each node to its answer.";
                return Err(vec![
                    Problem::new(Code::AnswerOffSchema, message).on_line(1).at(file, ""),
                ]);
            }
        };
        let mut scripts = BTreeMap::new();
        let mut diagnostics = Vec::new();
        for entry in entries {
            let mut problems = Vec::new();
            let script = script(checked, entry, entries, &mut problems);
            if script.is_some_and(|(key, script)| scripts.insert(key, script).is_some()) {
                let message = "An earlier key names the same node. Keep one.";
                problems.push(Problem::new(Code::AnswerFlowOverlap, message).on_line(entry.line));
            }
            diagnostics.extend(problems.into_iter().map(|problem| problem.at(file, &entry.key)));
            if diagnostics.len() >= limits::DIAGNOSTICS {
                break;
            }
        }
        if diagnostics.is_empty() {
            Ok(Self { scripts, spent: BTreeMap::new() })
        } else {
            Err(diagnostics)
        }
    }

    /// Takes the next answer for the visit at `path`, whose node's address through the calls is
    /// `address`. An output comes as the node gives it, and a verdict as its call's arguments. The
    /// result is `None` if the script has no answer.
    pub fn next(&mut self, path: &str, address: &str) -> Option<Result<Value, ErrorKind>> {
        let (key, script) =
            [path, address].iter().find_map(|key| self.scripts.get_key_value(*key))?;
        let answer = match script {
            NodeScript::Always(answer) => answer,
            NodeScript::InTurn(answers) => {
                // Iterations share a list and items do not, so only the items on the way count.
                let items = path.split('/').filter(|segment| segment.ends_with(']'));
                let spent = self.spent.entry((key.clone(), items.collect())).or_default();
                *spent += 1;
                answers.get(*spent - 1)?
            }
        };
        Some(match answer.clone() {
            ScriptedAnswer::Output(value) => Ok(value),
            ScriptedAnswer::Failure(kind) => Err(kind),
        })
    }
}

fn script(
    checked: &Checked,
    MapEntry { key, line, value }: &MapEntry,
    all: &[MapEntry],
    problems: &mut Vec<Problem>,
) -> Option<(String, NodeScript)> {
    let target = keys::resolve(&checked.flow, key);
    let target = target.map_err(|problem| problems.push(problem.on_line(*line))).ok()?;
    let spelt = |entry: &MapEntry| {
        keys::resolve(&checked.flow, &entry.key).map_or(entry.key.clone(), |it| it.key)
    };
    if matches!(target.node.kind, Kind::Call { .. })
        && let Some(inner) = all.iter().find(|other| keys::is_under(&spelt(other), &target.key))
    {
        let message = format!("This answers the whole call, so `{}` is never used.", inner.key);
        problems.push(Problem::new(Code::AnswerFlowOverlap, message).on_line(*line));
    }
    if let Yaml::List(items) = value
        && items.len() as u64 > target.most_asked
    {
        let given = items.len();
        let most = target.most_asked;
        let message = format!(
            "There are {given} answers, and at most {most} can be asked for. \
             An output that is a list goes inside a list of answers."
        );
        problems.push(Problem::new(Code::AnswerPastMax, message).on_line(*line));
    }
    let mut answer = |line: u64, yaml: &Yaml| {
        let answer = values::answer(checked, target.node, yaml.to_json());
        answer.map_err(|problem| problems.push(problem.on_line(line))).ok()
    };
    let script = match value {
        Yaml::List(items) => Some(NodeScript::InTurn(
            items.iter().filter_map(|(line, it)| answer(*line, it)).collect(),
        )),
        single => answer(*line, single).map(NodeScript::Always),
    };
    script.map(|script| (target.key, script))
}
