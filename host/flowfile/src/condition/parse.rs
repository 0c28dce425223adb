//! Parses a condition's tokens into a tree, with CEL's precedence.

use lockgate_source::Code;

use super::tokens::{Token, split, syntax};
use super::{Expr, Operator, Quantifier, RESERVED};
use crate::address::{Address, is_identifier};
use crate::limits;
use crate::problem::Problem;

type Parsed = Result<Expr, Problem>;

const CALLS: &str = "the only calls are `size()`, `has()`, `.all()` and `.exists()`";
const OPERATORS: [(&str, Operator); 7] = [
    ("==", Operator::Equal),
    ("!=", Operator::Unequal),
    ("<", Operator::Less),
    ("<=", Operator::AtMost),
    (">", Operator::Greater),
    (">=", Operator::AtLeast),
    ("in", Operator::In),
];

pub fn parse(text: &str) -> Parsed {
    let mut parser = Parser { tokens: split(text)?, next: 0, depth: 0 };
    let tree = parser.expression()?;
    match parser.tokens.get(parser.next) {
        None => Ok(tree),
        Some(_) => Err(parser.refuse("an operator or the end should come here")),
    }
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.next + ahead).map_or("", |token| token.text)
    }

    fn take(&mut self, text: &str) -> bool {
        let found = self.peek(0) == text;
        self.next += usize::from(found);
        found
    }

    fn refuse(&self, why: &str) -> Problem {
        syntax(self.tokens.get(self.next).map_or("", |token| token.onwards), why)
    }

    fn expect(&mut self, sign: &str) -> Result<(), Problem> {
        if self.take(sign) { Ok(()) } else { Err(self.refuse(&format!("`{sign}` is missing"))) }
    }

    fn name(&mut self) -> Result<String, Problem> {
        let word = self.peek(0);
        if !is_identifier(word) {
            return Err(self.refuse("a name or a value should come here"));
        }
        self.next += 1;
        Ok(word.into())
    }

    fn variable(&mut self) -> Result<String, Problem> {
        match self.peek(0) {
            "null" => Err(self.refuse("nothing is ever null, so ask `has()`")),
            word if RESERVED.contains(&word) => Err(self.refuse("CEL reserves this word")),
            _ => self.name(),
        }
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == limits::CONDITION_NESTING {
            let message = format!("A condition nests at most {} deep.", self.depth);
            return Err(Problem::new(Code::LimitExceeded, message));
        }
        self.depth += 1;
        let parsed = inner(self);
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Parsed {
        let conjunction = |this: &mut Self| this.joined("&&", Quantifier::All, Self::relation);
        self.nested(|this| this.joined("||", Quantifier::Any, conjunction))
    }

    fn joined(&mut self, sign: &str, how: Quantifier, part: fn(&mut Self) -> Parsed) -> Parsed {
        let mut parts = vec![part(self)?];
        while self.take(sign) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::Join(how, parts) })
    }

    fn relation(&mut self) -> Parsed {
        let mut left = self.unary()?;
        while let Some((_, operator)) = OPERATORS.iter().find(|(sign, _)| self.take(sign)) {
            left = Expr::Compare(*operator, left.into(), self.unary()?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        if self.take("!") {
            return Ok(Expr::Not(self.nested(Self::unary)?.into()));
        }
        let mut value = self.primary()?;
        while self.take(".") {
            if self.peek(1) == "(" {
                value = self.method(value)?;
            } else if let Expr::Read(address) = &mut value {
                address.fields.push(self.name()?);
            } else {
                return Err(self.refuse("only an address has fields"));
            }
        }
        match self.peek(0) {
            "[" => Err(self.refuse("a list is not indexed, so use `.all()` or `.exists()`")),
            _ => Ok(value),
        }
    }

    fn method(&mut self, target: Expr) -> Parsed {
        let quantifier = match self.peek(0) {
            "all" => Some(Quantifier::All),
            "exists" => Some(Quantifier::Any),
            "size" => None,
            _ => return Err(self.refuse(CALLS)),
        };
        self.next += 2;
        let call = match quantifier {
            None => Expr::Size(target.into()),
            Some(quantifier) => {
                let name = self.variable()?;
                self.expect(",")?;
                let body = self.expression()?.into();
                Expr::Macro { quantifier, list: target.into(), name, body }
            }
        };
        self.expect(")").map(|()| call)
    }

    fn primary(&mut self) -> Parsed {
        let written = self.tokens.get(self.next).and_then(|token| token.literal.clone());
        if let Some(value) = written.or_else(|| self.peek(0).parse::<bool>().ok().map(Into::into)) {
            self.next += 1;
            return Ok(Expr::Literal(value));
        }
        if self.take("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        if self.take("[") {
            let mut items = Vec::new();
            while !self.take("]") {
                items.push(self.expression()?);
                if !self.take(",") {
                    self.expect("]")?;
                    break;
                }
            }
            return Ok(Expr::List(items));
        }
        if self.peek(1) == "(" {
            return self.function();
        }
        Ok(Expr::Read(Address { first: self.variable()?, fields: Vec::new() }))
    }

    fn function(&mut self) -> Parsed {
        let name = self.peek(0);
        if name != "size" && name != "has" {
            return Err(self.refuse(CALLS));
        }
        let not_a_field = self.refuse("`has()` takes a field, as in `has(plan.output.note)`");
        self.next += 2;
        let call = match self.expression()? {
            argument if name == "size" => Expr::Size(argument.into()),
            Expr::Read(address) if !address.fields.is_empty() => Expr::Has(address),
            _ => return Err(not_a_field),
        };
        self.expect(")").map(|()| call)
    }
}
