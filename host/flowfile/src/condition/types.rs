//! Whether the parts of a condition fit each other.

use lockgate_source::Code;
use serde_json::Value;

use super::{Expr, Operator};
use crate::problem::{Problem, offer};
use crate::schema::SchemaKind;
use crate::scope::{NameType, TypeScope};
use crate::{Address, Schema};

pub fn check(tree: &Expr, scope: &mut TypeScope) -> Vec<Problem> {
    let mut checker = TypeChecker { scope, problems: Vec::new() };
    checker.boolean(tree);
    checker.problems
}

struct TypeChecker<'a> {
    scope: &'a mut TypeScope,
    problems: Vec<Problem>,
}

impl TypeChecker<'_> {
    fn refuse(&mut self, code: Code, message: String) -> Schema {
        self.problems.push(Problem::new(code, message));
        Schema::unknown()
    }

    fn mismatch(&mut self, expr: &Expr, schema: &Schema, wanted: &str) -> Schema {
        let message = format!("{} is `{schema}`, where {wanted} is needed.", name(expr));
        self.refuse(Code::ConditionType, message)
    }

    fn boolean(&mut self, expr: &Expr) {
        let schema = self.type_of(expr);
        if !matches!(schema.kind(), SchemaKind::Boolean | SchemaKind::Unknown) {
            self.mismatch(expr, &schema, "true or false");
        }
    }

    fn item_of(&mut self, list: &Expr) -> Schema {
        let schema = self.type_of(list);
        match schema.kind() {
            SchemaKind::List(item, _) => item.clone(),
            SchemaKind::Unknown => schema,
            _ => self.mismatch(list, &schema, "a list"),
        }
    }

    fn address(&mut self, address: &Address) -> Schema {
        let found = match address.first_word() {
            "diff" => Err("A condition cannot read `diff`. Have a node read it and decide.".into()),
            _ => self.scope.type_of(address).map_err(|problem| problem.message),
        };
        found.unwrap_or_else(|message| self.refuse(Code::ConditionUnknownAddress, message))
    }

    fn type_of(&mut self, expr: &Expr) -> Schema {
        match expr {
            Expr::Literal(Value::String(_)) => return SchemaKind::String.into(),
            Expr::Literal(Value::Number(_)) => return SchemaKind::Number.into(),
            Expr::List(items) => return self.list(items),
            Expr::Read(address) => {
                let schema = self.address(address);
                if matches!(schema.kind(), SchemaKind::Text | SchemaKind::Mixed) {
                    let fix = "Give the node an `output:` and read a field of that.";
                    return self
                        .refuse(Code::ConditionType, format!("`{address}` is untyped. {fix}"));
                }
                return schema;
            }
            Expr::Size(inner) => {
                let schema = self.type_of(inner);
                if !schema.is_textual()
                    && !matches!(schema.kind(), SchemaKind::List(..) | SchemaKind::Unknown)
                {
                    self.mismatch(inner, &schema, "a list or a string");
                }
                return SchemaKind::Number.into();
            }
            Expr::Literal(_) => {}
            Expr::Has(address) => drop(self.address(address)),
            Expr::Not(inner) => self.boolean(inner),
            Expr::Join(_, parts) => parts.iter().for_each(|part| self.boolean(part)),
            Expr::Compare(operator, left, right) => self.compare(*operator, left, right),
            Expr::Macro { list, name, body, .. } => {
                let item = self.item_of(list);
                self.scope.bind(name, NameType::Plain(item));
                self.boolean(body);
                self.scope.names.pop();
            }
        }
        SchemaKind::Boolean.into()
    }

    fn list(&mut self, items: &[Expr]) -> Schema {
        let types: Vec<Schema> = items.iter().map(|item| self.type_of(item)).collect();
        let Some(first) = types.first() else { return Schema::list(SchemaKind::Unknown) };
        if let Some(other) = types.iter().find(|other| !comparable(first, other)) {
            return self
                .refuse(Code::ConditionType, format!("A list mixes `{first}` and `{other}`."));
        }
        let is_plain_strings = first.is_textual() && types.iter().any(|other| other != first);
        Schema::list(if is_plain_strings { SchemaKind::String.into() } else { first.clone() })
    }

    fn compare(&mut self, operator: Operator, left: &Expr, right: &Expr) {
        let ours = self.type_of(left);
        let theirs =
            if operator == Operator::In { self.item_of(right) } else { self.type_of(right) };
        let orders = !matches!(operator, Operator::Equal | Operator::Unequal | Operator::In);
        if !comparable(&ours, &theirs) {
            let message = format!("{} is `{ours}`, and is compared with `{theirs}`.", name(left));
            self.refuse(Code::ConditionType, message);
        } else if orders && !(ours.is_textual() || is_number(&ours) || ours.is_unknown()) {
            self.mismatch(left, &ours, "a number or a string");
        } else if !orders && !self.scope.is_of_stored_run && share_no_value(&ours, &theirs) {
            let message =
                format!("{} is `{ours}`, which shares no value with `{theirs}`.", name(left));
            self.refuse(Code::ConditionEnumValue, message);
        } else {
            self.literals(left, &ours, right);
            self.literals(right, &theirs, left);
        }
    }

    /// Checks that each string written in `other` is a value that `expr`, of type `schema`, can
    /// have.
    fn literals(&mut self, expr: &Expr, schema: &Schema, other: &Expr) {
        match (schema.kind(), other) {
            (SchemaKind::List(item, _), _) => self.literals(expr, item, other),
            (_, Expr::List(items)) => items.iter().for_each(|it| self.literals(expr, schema, it)),
            (SchemaKind::Enum(values), Expr::Literal(Value::String(text)))
                if !values.contains(text) =>
            {
                let known = offer(text, "Its values", values.iter().map(String::as_str));
                let message = format!("{} is never `{text}`. {known}", name(expr));
                self.refuse(Code::ConditionEnumValue, message);
            }
            (SchemaKind::FreeString, Expr::Literal(_)) => {
                let message = format!(
                    "{} is worded by a model or a person, so no literal is sure to match it. \
                     Test `answered` or `custom`, or let an agent turn it into an enum.",
                    name(expr)
                );
                self.refuse(Code::ConditionFreeString, message);
            }
            _ => {}
        }
    }
}

fn share_no_value(ours: &Schema, theirs: &Schema) -> bool {
    match (ours.kind(), theirs.kind()) {
        (SchemaKind::Enum(ours), SchemaKind::Enum(theirs)) => {
            !ours.iter().any(|it| theirs.contains(it))
        }
        _ => false,
    }
}

fn is_number(schema: &Schema) -> bool {
    matches!(schema.kind(), SchemaKind::Number | SchemaKind::Integer)
}

fn comparable(ours: &Schema, theirs: &Schema) -> bool {
    match (ours.kind(), theirs.kind()) {
        (SchemaKind::Unknown, _) | (_, SchemaKind::Unknown) => true,
        (SchemaKind::List(ours, _), SchemaKind::List(theirs, _)) => comparable(ours, theirs),
        _ if ours.is_textual() => theirs.is_textual(),
        _ if is_number(ours) => is_number(theirs),
        _ => ours == theirs,
    }
}

/// The words for `expr` at the start of a message.
fn name(expr: &Expr) -> String {
    match expr {
        Expr::Read(address) => format!("`{address}`"),
        Expr::Literal(value) => format!("`{value}`"),
        Expr::Size(_) => "`size()`".into(),
        _ => "A part of the condition".into(),
    }
}
