//! The syntax of dependencies, boolean ones included.

use std::fmt;

use hoist_model::{Dependency, Relation, Result, Sense, bad_input};

const NESTING_LIMIT: usize = 64;

/// Reads a list such as `a, b >= 1 (c or d)`. Each dependency gets `relation` and `sense`.
pub fn parse_dependencies(text: &str, relation: Relation, sense: Sense) -> Result<Vec<Dependency>> {
    let mut parser = Parser { rest: text };
    let mut dependencies = Vec::new();
    while let Some(first) = parser.peek() {
        let mut dependency = if first == '(' {
            if matches!(relation, Relation::Provides | Relation::Obsoletes | Relation::OrderWithRequires) {
                return Err(bad_input!("`{}` cannot be a boolean dependency", relation.name()));
            }
            Dependency::new(relation, parser.boolean(0)?.to_string(), Sense::empty())
        } else {
            Dependency { relation, ..parser.simple(false)? }
        };
        dependency.sense |= sense;
        if relation == Relation::Requires && dependency.name.starts_with("rpmlib(") {
            dependency.sense |= Sense::RPMLIB;
        }
        dependencies.push(dependency);
    }
    Ok(dependencies)
}

/// A dependency as a tree, to be judged against what is installed.
pub struct Requirement(Node);

enum Node {
    Simple(Dependency),
    /// The first operand, then each operator with the operand after it.
    Boolean(Box<Node>, Vec<(&'static str, Node)>),
}

impl Requirement {
    pub fn of(dependency: &Dependency) -> Result<Self> {
        if dependency.is_rich() {
            return Parser { rest: &dependency.name }.boolean(0).map(Self);
        }
        Ok(Self(Node::Simple(dependency.clone())))
    }

    pub fn names(&self) -> Vec<&str> {
        let (mut names, mut pending) = (Vec::new(), vec![&self.0]);
        while let Some(node) = pending.pop() {
            match node {
                Node::Simple(dependency) => names.push(dependency.name.as_str()),
                Node::Boolean(first, rest) => pending.extend(rest.iter().map(|pair| &pair.1).chain([&**first])),
            }
        }
        names
    }

    /// `installed` holds what each package provides.
    pub fn is_met(&self, installed: &[Vec<Dependency>]) -> bool {
        self.0.is_met(installed)
    }
}

impl Node {
    fn is_met(&self, installed: &[Vec<Dependency>]) -> bool {
        let (first, rest) = match self {
            Self::Simple(wanted) => return installed.iter().flatten().any(|provided| provided.overlaps(wanted)),
            Self::Boolean(first, rest) => (&**first, rest),
        };
        let operands = || std::iter::once(first).chain(rest.iter().map(|pair| &pair.1));
        let is_met = |node: &Self| node.is_met(installed);
        match rest.first() {
            None | Some(("and", _)) => operands().all(is_met),
            Some(("or", _)) => operands().any(is_met),
            // These two ask about one package at a time.
            Some(("with", _)) => installed.chunks(1).any(|one| operands().all(|node| node.is_met(one))),
            Some(("without", other)) => installed.chunks(1).any(|one| first.is_met(one) && !other.is_met(one)),
            Some((operator, condition)) if is_met(condition) == (*operator == "if") => is_met(first),
            Some((operator, _)) => rest.get(1).map_or(*operator == "if", |(_, otherwise)| is_met(otherwise)),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Simple(dependency) => dependency.fmt(f),
            Self::Boolean(first, rest) => {
                write!(f, "({first}")?;
                rest.iter().try_for_each(|(operator, operand)| write!(f, " {operator} {operand}"))?;
                f.write_str(")")
            }
        }
    }
}

fn is_separator(next: char) -> bool {
    next.is_ascii_whitespace() || next == ','
}

#[derive(Clone)]
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches(is_separator);
        self.rest.chars().next()
    }

    /// Inside a boolean, a `)` that the word did not open ends it.
    fn word(&mut self, in_boolean: bool) -> &'a str {
        self.peek();
        let mut depth = 0;
        let is_end = |next: char| {
            depth += i32::from(next == '(') - i32::from(next == ')');
            is_separator(next) || in_boolean && depth < 0
        };
        let word;
        (word, self.rest) = self.rest.split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        word
    }

    fn simple(&mut self, in_boolean: bool) -> Result<Dependency> {
        let name = self.word(in_boolean);
        if !name.starts_with(|first: char| !first.is_ascii() || first.is_ascii_alphanumeric() || "_/".contains(first)) {
            return Err(bad_input!("`{name}` cannot name a dependency")
                .help("start it with a letter, a digit, _ or /, and put spaces around a comparison"));
        }
        let mut ahead = self.clone();
        let Some(sense) = Sense::from_operator(ahead.word(in_boolean)) else {
            return Ok(Dependency::new(Relation::Requires, name, Sense::empty()));
        };
        let version = ahead.word(in_boolean);
        *self = ahead;
        check_version(name, version)?;
        Ok(Dependency { sense, ..Dependency::exactly(Relation::Requires, name, version) })
    }

    fn operand(&mut self, depth: usize) -> Result<Node> {
        match self.peek() {
            Some('(') => self.boolean(depth + 1),
            None | Some(')') => Err(bad_input!("a boolean dependency lacks an operand")),
            Some(_) => self.simple(true).map(Node::Simple),
        }
    }

    fn boolean(&mut self, depth: usize) -> Result<Node> {
        if depth > NESTING_LIMIT {
            return Err(bad_input!("a boolean dependency nests more than {NESTING_LIMIT} deep"));
        }
        self.rest = &self.rest[1..];
        let (first, mut rest) = (self.operand(depth)?, Vec::<(&str, Node)>::new());
        while self.peek().ok_or_else(|| bad_input!("a boolean dependency lacks its `)`"))? != ')' {
            let word = self.word(true);
            let previous = rest.last().map(|pair| pair.0);
            let allowed: &[&str] = match previous {
                None => &["and", "or", "if", "unless", "with", "without"],
                Some("if" | "unless") => &["else"],
                Some("and") => &["and"],
                Some("or") => &["or"],
                Some("with") => &["with"],
                Some(_) => &[],
            };
            let operator = allowed.iter().find(|&&operator| operator == word).ok_or_else(|| {
                bad_input!("`{word}` cannot come here in a boolean dependency").help(
                    "join operands with and, or, if, unless, with or without, and put mixed operators in parentheses",
                )
            })?;
            rest.push((operator, self.operand(depth)?));
        }
        self.rest = &self.rest[1..];
        Ok(Node::Boolean(Box::new(first), rest))
    }
}

fn check_version(name: &str, version: &str) -> Result<()> {
    let epoch = version.split_once(':').map_or("", |parts| parts.0);
    let problem = if version.is_empty() {
        "is missing"
    } else if name.starts_with('/') {
        "is not allowed on a path"
    } else if version.matches('-').count() > 1 || version.matches(':').count() > 1 {
        "has more than one `-` or `:`"
    } else if !epoch.bytes().all(|byte| byte.is_ascii_digit()) {
        "has an epoch that is not a number"
    } else {
        return check_characters(version, "._+%{}~^-:");
    };
    Err(bad_input!("the version of `{name}` {problem}").help("write NAME, or NAME >= [EPOCH:]VERSION[-RELEASE]"))
}

/// Names and versions hold letters, digits and `allowed` alone.
pub fn check_characters(text: &str, allowed: &str) -> Result<()> {
    let illegal = text.chars().find(|&next| !next.is_ascii_alphanumeric() && !allowed.contains(next));
    let Some(illegal) = illegal.map(String::from).or_else(|| text.contains("..").then(|| "..".into())) else {
        return Ok(());
    };
    Err(bad_input!("`{text}` may not hold `{}`", illegal.escape_debug())
        .help(format!("use letters, digits and {}", allowed.replace("%{}", ""))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<Dependency>> {
        parse_dependencies(text, Relation::Requires, Sense::empty())
    }

    #[test]
    fn booleans_are_judged_against_what_is_installed() {
        let installed = [parse("gcc = 12 cc").unwrap(), parse("clang = 16").unwrap()];
        for (text, expected) in [
            ("(gcc > 12 or clang)", true),
            ("(gcc and (icc or nvcc))", false),
            ("(icc if clang)", false),
            ("(icc if nvcc)", true),
            ("(icc if nvcc else nvhpc)", false),
            ("(gcc unless icc)", true),
            ("(gcc with cc)", true),
            ("(clang with cc)", false),
            ("(cc without gcc)", false),
        ] {
            assert_eq!(Requirement::of(&parse(text).unwrap()[0]).unwrap().is_met(&installed), expected, "{text}");
        }
    }

    #[test]
    fn malformed_dependencies_are_refused() {
        for text in ["a >=", "/bin/sh = 1", "a = 1-2-3", "(a or)", "(a or b and c)", "(a", "= 1", &"(".repeat(9999)] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
