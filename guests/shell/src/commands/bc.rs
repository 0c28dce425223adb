//! `bc`, for the sums and comparisons that scripts pipe to it. bashkit's works in floating point
//! and prints a true comparison as `1.00000000000000000000`.

use std::collections::HashMap;

use bashkit::{Builtin, BuiltinContext, ExecResult, async_trait};
use bigdecimal::{BigDecimal, One, RoundingMode, Signed, ToPrimitive, Zero};

use crate::fault;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 6] =
    [&["||"], &["&&"], &["<=", ">=", "==", "!=", "<", ">"], &["+", "-"], &["*", "/", "%"], &["^"]];

pub struct Bc;

#[async_trait]
impl Builtin for Bc {
    async fn execute(&self, context: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let mut variables = HashMap::new();
        for word in context.args {
            match word.as_str() {
                "-l" | "-lq" | "-ql" | "--mathlib" => _ = variables.insert("scale", 20.into()),
                "-q" | "--quiet" => {}
                _ => fault::unsupported("bc", word),
            }
        }
        let input = context.stdin.map_or("", |stdin| stdin);
        let (mut printed, mut errors) = (String::new(), String::new());
        for statement in input.split([';', '\n']).map(str::trim).filter(|text| !text.is_empty()) {
            let assignment = statement
                .split_once('=')
                .filter(|(name, value)| is_name(name.trim_end()) && !value.starts_with('='));
            let rest = assignment.map_or(statement, |(_, value)| value);
            match (Reader { rest, variables: &variables }.whole(), assignment) {
                (Ok(_), Some(("ibase" | "obase", _))) | (Err(Problem::Unread), _) => {
                    fault::unsupported("bc", statement)
                }
                (Ok(value), Some((name, _))) => _ = variables.insert(name.trim_end(), value),
                (Ok(value), None) => printed += &format!("{}\n", shown(&value)),
                (Err(Problem::Bad(why)), _) => errors += &format!("(standard_in): {why}\n"),
            }
        }
        // As in GNU bc, an error leaves the exit code alone.
        Ok(ExecResult { stderr: errors.into(), ..ExecResult::ok(printed) })
    }

    fn uses_up_stdin(&self, _: &[String]) -> bool {
        true
    }
}

enum Problem {
    /// What GNU bc refuses too, such as the `> 0.8` that an empty variable leaves.
    Bad(&'static str),
    Unread,
}

type Value = Result<BigDecimal, Problem>;

struct Reader<'a> {
    rest: &'a str,
    variables: &'a HashMap<&'a str, BigDecimal>,
}

impl Reader<'_> {
    fn whole(mut self) -> Value {
        let value = self.binary(0)?;
        if self.rest.trim().is_empty() { Ok(value) } else { Err(Problem::Unread) }
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn binary(&mut self, level: usize) -> Value {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.take(operator)) {
            let right = self.binary(if operator == "^" { level } else { level + 1 })?;
            let scale = self.variables.get("scale").and_then(ToPrimitive::to_i64);
            left = apply(operator, &left, &right, scale.unwrap_or(0))?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Value {
        if self.take("-") {
            return Ok(-self.operand()?);
        }
        if self.take("(") {
            let value = self.binary(0)?;
            return if self.take(")") { Ok(value) } else { Err(Problem::Unread) };
        }
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        match word {
            "" if !text.starts_with(['!', '"', '{', '#']) => Err(Problem::Bad("syntax error")),
            "quit" | "last" => Err(Problem::Unread),
            name if is_name(name) => Ok(self.variables.get(name).cloned().unwrap_or_default()),
            _ if word.contains(char::is_alphabetic) => Err(Problem::Unread),
            number => number.parse().or(Err(Problem::Unread)),
        }
    }
}

fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

/// Each result keeps as many decimals as POSIX says, and drops the rest.
fn apply(operator: &str, a: &BigDecimal, b: &BigDecimal, scale: i64) -> Value {
    let (of_a, of_b) = (a.fractional_digit_count(), b.fractional_digit_count());
    let cut = |value: BigDecimal, digits| value.with_scale_round(digits, RoundingMode::Down);
    let truth = |holds: bool| BigDecimal::from(u8::from(holds));
    Ok(match operator {
        "||" => truth(!a.is_zero() || !b.is_zero()),
        "&&" => truth(!a.is_zero() && !b.is_zero()),
        "<=" => truth(a <= b),
        ">=" => truth(a >= b),
        "==" => truth(a == b),
        "!=" => truth(a != b),
        "<" => truth(a < b),
        ">" => truth(a > b),
        "+" => cut(a + b, of_a.max(of_b)),
        "-" => cut(a - b, of_a.max(of_b)),
        "*" => cut(a * b, (of_a + of_b).min(scale.max(of_a).max(of_b))),
        "/" | "%" if b.is_zero() => return Err(Problem::Bad("divide by zero")),
        "/" => {
            let whole =
                |value: &BigDecimal, digits| value.with_scale(digits).into_bigint_and_exponent().0;
            BigDecimal::new(whole(a, of_a + of_b + scale) / whole(b, of_a + of_b), scale)
        }
        "%" => cut(a - apply("/", a, b, scale)? * b, of_a.max(of_b + scale)),
        _ => {
            let times = b.to_u32().filter(|_| !b.is_negative()).ok_or(Problem::Unread)?;
            let power = (0..times).fold(BigDecimal::one(), |power, _| power * a);
            cut(power, (of_a * i64::from(times)).min(scale.max(of_a)))
        }
    })
}

fn shown(value: &BigDecimal) -> String {
    if value.is_zero() {
        return "0".into();
    }
    let sign = if value.is_negative() { "-" } else { "" };
    format!("{sign}{}", value.abs().to_plain_string().trim_start_matches('0'))
}
