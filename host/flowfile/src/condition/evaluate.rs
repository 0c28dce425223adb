//! A condition's value in a run.

use std::cell::Cell;
use std::cmp::Ordering;

use serde_json::Value;

use super::{Expr, Operator, Quantifier};
use crate::{Address, BoundValue, Lookup, Resolution, limits};

pub fn holds(tree: &Expr, lookup: Lookup) -> Result<bool, String> {
    Evaluator { lookup, steps: &Cell::new(0) }.boolean(tree)
}

/// What a copy of `value` costs, in steps.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => 1 + text.len() / 256,
        Value::Array(items) => 1 + items.iter().map(weight).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(weight).sum::<usize>(),
        _ => 1,
    }
}

struct Evaluator<'a> {
    lookup: Lookup<'a>,
    /// The steps taken so far. They are limited because nested macros multiply the work.
    steps: &'a Cell<usize>,
}

impl Evaluator<'_> {
    fn boolean(&self, expr: &Expr) -> Result<bool, String> {
        self.value(expr)?.as_bool().ok_or_else(|| "a value is neither true nor false".into())
    }

    fn list(&self, expr: &Expr) -> Result<Vec<Value>, String> {
        match self.value(expr)? {
            Value::Array(items) => Ok(items),
            _ => Err("a value is not a list".into()),
        }
    }

    fn value(&self, expr: &Expr) -> Result<Value, String> {
        if self.steps.get() >= limits::CONDITION_STEPS {
            return Err(format!("it takes more than {} steps", limits::CONDITION_STEPS));
        }
        self.steps.set(self.steps.get() + 1);
        let lookup = |word: &str| {
            (self.lookup)(word).inspect(|(BoundValue::Node(value) | BoundValue::Plain(value))| {
                self.steps.set(self.steps.get() + weight(value));
            })
        };
        Ok(match expr {
            Expr::Literal(value) => value.clone(),
            Expr::List(items) => items.iter().map(|it| self.value(it)).collect::<Result<_, _>>()?,
            Expr::Read(address) => present(address, address.read(&lookup))?,
            Expr::Has(address) => {
                let parent = present(address, address.read_parent(&lookup))?;
                address.fields.last().is_some_and(|field| !parent[field].is_null()).into()
            }
            Expr::Size(inner) => match self.value(inner)? {
                Value::String(text) => text.chars().count().into(),
                Value::Array(items) => items.len().into(),
                _ => return Err("`size()` is given neither a list nor a string".into()),
            },
            Expr::Not(inner) => (!self.boolean(inner)?).into(),
            Expr::Join(how, parts) => decide(*how, parts.iter().map(|it| self.boolean(it)))?.into(),
            Expr::Compare(Operator::In, item, list) => {
                let item = self.value(item)?;
                self.list(list)?.iter().any(|other| equal(&item, other)).into()
            }
            Expr::Compare(operator, left, right) => {
                compare(*operator, &self.value(left)?, &self.value(right)?)?.into()
            }
            Expr::Macro { quantifier, list, name, body } => {
                let each = self.list(list)?.into_iter().map(|item| {
                    let lookup = |word: &str| {
                        if word == name {
                            Some(BoundValue::Plain(item.clone()))
                        } else {
                            (self.lookup)(word)
                        }
                    };
                    Evaluator { lookup: &lookup, steps: self.steps }.boolean(body)
                });
                decide(*quantifier, each)?.into()
            }
        })
    }
}

/// As in CEL, a part that settles the answer outweighs an error in any other, before it or after.
fn decide(
    quantifier: Quantifier,
    parts: impl Iterator<Item = Result<bool, String>>,
) -> Result<bool, String> {
    let settling = quantifier == Quantifier::Any;
    let mut otherwise = Ok(!settling);
    for part in parts {
        if part == Ok(settling) {
            return part;
        }
        otherwise = otherwise.and(part);
    }
    otherwise
}

fn present(address: &Address, found: Resolution) -> Result<Value, String> {
    match found {
        Resolution::Value(value) => Ok(value),
        Resolution::Absent => Err(format!("`{address}` is absent")),
        Resolution::Failed(node) => {
            let kind = node["error"]["kind"].as_str().unwrap_or_default();
            Err(format!("`{address}` is in the output of a node that failed ({kind})"))
        }
    }
}

fn compare(operator: Operator, left: &Value, right: &Value) -> Result<bool, String> {
    let wanted = match operator {
        Operator::Equal | Operator::In => return Ok(equal(left, right)),
        Operator::Unequal => return Ok(!equal(left, right)),
        Operator::Less => Ordering::is_lt,
        Operator::AtMost => Ordering::is_le,
        Operator::Greater => Ordering::is_gt,
        Operator::AtLeast => Ordering::is_ge,
    };
    order(left, right).map(wanted).ok_or_else(|| "two values have no order".into())
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

/// Unlike JSON's own equality, this takes `1` and `1.0` for one number.
fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(_), _) => left.as_f64() == right.as_f64(),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| equal(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.len() == theirs.len() && ours.iter().all(|(key, it)| equal(it, &right[key]))
        }
        _ => left == right,
    }
}
