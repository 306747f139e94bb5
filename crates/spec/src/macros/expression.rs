//! Expressions, as in `%if` and `%[...]`.

use std::cmp::Ordering;
use std::fmt;

use hoist_model::{Error, Result, bad_input, compare_versions};

use super::Macros;
use super::syntax::reference_length;

const NESTING_LIMIT: usize = 200;

/// Binary operators, loosest first. `&&` and `||` bind alike in rpm. Longer spellings come before their prefixes.
const OPERATORS: [&[&str]; 4] = [&["&&", "||"], &["==", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["*", "/"]];

#[derive(Clone)]
pub enum Value {
    Number(i32),
    Text(String),
    Version(String),
}

impl Value {
    pub fn is_true(&self) -> bool {
        match self {
            Self::Number(number) => *number != 0,
            Self::Text(text) => !text.is_empty(),
            Self::Version(_) => false,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) | Self::Version(text) => f.write_str(text),
        }
    }
}

/// With `expands`, macros in the terms are expanded, but only in the branches that are taken.
pub fn evaluate(macros: &Macros, text: &str, expands: bool) -> Result<Value> {
    let mut parser = Parser { macros, whole: text, rest: text, expands, is_live: true };
    let value = parser.choice()?;
    if !parser.rest.trim_ascii().is_empty() {
        return Err(parser.unexpected());
    }
    Ok(value)
}

struct Parser<'a> {
    macros: &'a Macros,
    whole: &'a str,
    rest: &'a str,
    expands: bool,
    /// False in a branch that is not taken, which is parsed but has no effects.
    is_live: bool,
}

impl Parser<'_> {
    fn error(&self, problem: &str) -> Error {
        bad_input!("{problem} in the expression `{}`", self.whole.trim().chars().take(200).collect::<String>())
    }

    fn unexpected(&self) -> Error {
        match self.rest.split_ascii_whitespace().next() {
            None => self.error("a value is missing").help("write 0%{?name} for a macro that may be undefined or empty"),
            Some(word) => self.error(&format!("`{word}` is unexpected")).help("put text in double quotes"),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        self.eat(token).then_some(()).ok_or_else(|| self.error(&format!("`{token}` is missing")))
    }

    fn nested(&mut self, is_taken: bool, parse: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        let (was_live, depth) = (self.is_live, self.macros.0.expression_depth.get());
        if depth >= NESTING_LIMIT {
            return Err(self.error(&format!("terms nest more than {NESTING_LIMIT} deep")));
        }
        self.is_live &= is_taken;
        self.macros.0.expression_depth.set(depth + 1);
        let value = parse(self);
        self.is_live = was_live;
        self.macros.0.expression_depth.set(depth);
        value
    }

    fn choice(&mut self) -> Result<Value> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.nested(condition.is_true(), Self::choice)?;
        self.expect(":")?;
        let otherwise = self.nested(!condition.is_true(), Self::choice)?;
        Ok(if condition.is_true() { then } else { otherwise })
    }

    fn binary(&mut self, level: usize) -> Result<Value> {
        let Some(operators) = OPERATORS.get(level) else { return self.term() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let is_decided = level == 0 && left.is_true() == (operator == "||");
            let right = self.nested(!is_decided, |parser| parser.binary(level + 1))?;
            if self.is_live && !is_decided {
                left = if level == 0 { right } else { self.apply(operator, left, right)? };
            }
        }
        Ok(left)
    }

    fn apply(&self, operator: &str, left: Value, right: Value) -> Result<Value> {
        let order = match (operator, left, right) {
            ("+", Value::Text(left), Value::Text(right)) => return Ok(Value::Text(left + &right)),
            ("/", Value::Number(_), Value::Number(0)) => return Err(self.error("there is a division by zero")),
            ("+" | "-" | "*" | "/", Value::Number(left), Value::Number(right)) => {
                return Ok(Value::Number(match operator {
                    "+" => left.wrapping_add(right),
                    "-" => left.wrapping_sub(right),
                    "*" => left.wrapping_mul(right),
                    _ => left.wrapping_div(right),
                }));
            }
            ("+" | "-" | "*" | "/", ..) => return Err(self.error(&format!("`{operator}` needs two numbers"))),
            (_, Value::Number(left), Value::Number(right)) => left.cmp(&right),
            (_, Value::Text(left), Value::Text(right)) => left.cmp(&right),
            (_, Value::Version(left), Value::Version(right)) => compare_versions(&left, &right),
            _ => return Err(self.error("values of two types are compared").help("quote both sides or neither")),
        };
        let holds = match order {
            Ordering::Less => matches!(operator, "<" | "<=" | "!="),
            Ordering::Equal => matches!(operator, "==" | "<=" | ">="),
            Ordering::Greater => matches!(operator, ">" | ">=" | "!="),
        };
        Ok(Value::Number(holds.into()))
    }

    fn term(&mut self) -> Result<Value> {
        if self.eat("(") {
            let value = self.nested(true, Self::choice)?;
            return self.expect(")").map(|()| value);
        }
        if self.eat("!") {
            return Ok(Value::Number((!self.nested(true, Self::term)?.is_true()).into()));
        }
        if self.eat("-") {
            let value = self.nested(true, Self::term)?;
            return self.apply("-", Value::Number(0), value);
        }
        if self.eat("lua:") {
            return self.lua_call();
        }
        let is_version = self.eat("v\"");
        if is_version || self.eat("\"") {
            let text = self.take_while(|byte| byte != b'"')?;
            self.expect("\"")?;
            if is_version && text.is_empty() && self.is_live {
                return Err(self.error("a version is empty"));
            }
            return Ok(if is_version { Value::Version(text) } else { Value::Text(text) });
        }
        if !self.rest.starts_with(|first: char| first.is_ascii_digit() || first == '%' && self.expands) {
            return Err(self.unexpected());
        }
        let number = self.take_while(|byte| byte.is_ascii_digit())?;
        let digits = number.strip_prefix('-').unwrap_or(&number);
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(self.error(&format!("`{number}` is not a number")).help("put text in double quotes"));
        }
        // Empty text counts as 0, and long numbers wrap, as with C's atoi.
        Ok(Value::Number(number.parse::<i64>().unwrap_or(0) as i32))
    }

    /// Takes the bytes that pass `accepts`, and whole macro references between them, and expands the lot.
    fn take_while(&mut self, accepts: fn(u8) -> bool) -> Result<String> {
        let (bytes, mut length) = (self.rest.as_bytes(), 0);
        while let Some(&byte) = bytes.get(length) {
            length += match &bytes[length..] {
                [b'%', b'%', ..] if self.expands => 2,
                [b'%', rest @ ..] if self.expands => {
                    1 + reference_length(&self.rest[length + 1..]).unwrap_or(rest.len())
                }
                _ if accepts(byte) => 1,
                _ => break,
            };
        }
        let text;
        (text, self.rest) = self.rest.split_at(length);
        match (self.is_live, self.expands) {
            (false, _) => Ok(String::new()),
            (true, true) => self.macros.expand(text),
            (true, false) => Ok(text.to_owned()),
        }
    }

    fn lua_call(&mut self) -> Result<Value> {
        let function;
        (function, self.rest) = self.rest.split_once('(').ok_or_else(|| self.error("`(` is missing"))?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.nested(true, Self::choice)?);
        }
        if !self.is_live {
            return Ok(Value::Text(String::new()));
        }
        let arguments = arguments.into_iter().map(|argument| match argument {
            Value::Number(number) => Ok(number),
            Value::Text(text) | Value::Version(text) => Err(text),
        });
        self.macros.lua()?.call_function(function, arguments).map(Value::Text)
    }
}
