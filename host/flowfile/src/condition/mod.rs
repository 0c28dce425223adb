//! The part of CEL that `when`, `loop` and `give-up` are written in.

mod evaluate;
mod parse;
mod tokens;
mod types;

use serde_json::Value;

use crate::problem::Problem;
use crate::scope::TypeScope;
use crate::{Address, Lookup};

/// Words that CEL keeps for itself.
pub(crate) const RESERVED: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// A condition that has passed type checking. It never names `diff`, so evaluating it needs no git.
pub struct Condition {
    text: String,
    tree: Expr,
}

enum Expr {
    Literal(Value),
    List(Vec<Expr>),
    Read(Address),
    Has(Address),
    Size(Box<Expr>),
    Not(Box<Expr>),
    /// Parts that are joined by `&&` or by `||`.
    Join(Quantifier, Vec<Expr>),
    Compare(Operator, Box<Expr>, Box<Expr>),
    Macro {
        quantifier: Quantifier,
        list: Box<Expr>,
        name: String,
        body: Box<Expr>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Quantifier {
    All,
    Any,
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
}

impl Condition {
    pub(crate) fn check(text: &str, scope: &mut TypeScope) -> Result<Self, Vec<Problem>> {
        let tree = parse::parse(text).map_err(|problem| vec![problem])?;
        let problems = types::check(&tree, scope);
        if problems.is_empty() {
            Ok(Self { text: text.trim().into(), tree })
        } else {
            Err(problems)
        }
    }

    /// Evaluates the condition. The error says why that cannot be done.
    pub fn holds(&self, lookup: Lookup) -> Result<bool, String> {
        evaluate::holds(&self.tree, lookup)
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.text)
    }
}
