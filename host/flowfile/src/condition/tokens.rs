//! Splits a condition's text into words, literals and signs.

use lockgate_source::Code;
use serde_json::Value;

use crate::address::is_in_word;
use crate::limits;
use crate::problem::Problem;

const SIGNS: [&str; 15] =
    ["==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "(", ")", "[", "]", ",", "."];

pub struct Token<'a> {
    pub text: &'a str,
    /// The condition from this token on, for messages.
    pub onwards: &'a str,
    /// The token's value, if it is a string or a number.
    pub literal: Option<Value>,
}

pub fn syntax(onwards: &str, why: &str) -> Problem {
    let quoted: String = onwards.trim().chars().take(40).collect();
    let place = if quoted.is_empty() { "its end".into() } else { format!("`{quoted}`") };
    Problem::new(Code::ConditionSyntax, format!("The condition goes wrong at {place}: {why}."))
}

pub fn split(text: &str) -> Result<Vec<Token<'_>>, Problem> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        if tokens.len() == limits::CONDITION_TOKENS {
            let message = format!("A condition holds at most {} words and signs.", tokens.len());
            return Err(Problem::new(Code::LimitExceeded, message));
        }
        let is_number =
            rest.strip_prefix('-').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
        let (length, literal) = if matches!(first, '"' | '\'') {
            string(rest, first).map_err(|why| syntax(rest, why))?
        } else if is_number {
            number(rest).ok_or_else(|| syntax(rest, "this is no number"))?
        } else if is_in_word(first) {
            (rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()), None)
        } else {
            let sign = SIGNS.iter().find(|sign| rest.starts_with(**sign));
            (sign.ok_or_else(|| syntax(rest, why_not(first)))?.len(), None)
        };
        tokens.push(Token { text: &rest[..length], onwards: rest, literal });
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn why_not(sign: char) -> &'static str {
    match sign {
        '+' | '-' | '*' | '/' | '%' => "a condition does no sums",
        '?' | ':' => "`a ? b : c` is not taken, so use `&&` and `||`",
        '=' => "equality is written `==`",
        '&' | '|' => "write `&&` or `||`",
        '“' | '”' | '‘' | '’' => "a string takes straight quotes",
        _ => "this character can only stand inside a string",
    }
}

fn number(text: &str) -> Option<(usize, Option<Value>)> {
    let continues = |(at, c): &(usize, char)| {
        is_in_word(*c) || *c == '.' || matches!(c, '+' | '-') && text[..*at].ends_with(['e', 'E'])
    };
    let end = text.char_indices().skip(1).find(|it| !continues(it));
    let length = end.map_or(text.len(), |(at, _)| at);
    Some((length, Some(Value::Number(text[..length].parse().ok()?))))
}

fn string(text: &str, quote: char) -> Result<(usize, Option<Value>), &'static str> {
    let mut value = String::new();
    let mut chars = text[1..].chars();
    loop {
        match chars.next() {
            None | Some('\n') => return Err("this string is never closed"),
            Some('\\') => value.push(escaped(&mut chars).ok_or("this string has a bad escape")?),
            Some(c) if c == quote => {
                return Ok((text.len() - chars.as_str().len(), Some(value.into())));
            }
            Some(c) => value.push(c),
        }
    }
}

fn escaped(chars: &mut std::str::Chars) -> Option<char> {
    let digits = match chars.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        c @ ('\\' | '"' | '\'' | '`' | '?') => return Some(c),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    char::from_u32(
        (0..digits).try_fold(0, |code, _| Some(code * 16 + chars.next()?.to_digit(16)?))?,
    )
}
