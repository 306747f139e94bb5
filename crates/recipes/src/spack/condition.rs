//! The resolver's variables, and statements about them.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::spec::Wish;
use super::version::{Version, Versions};

/// The value of a variant that the package does not have at this version, or with these other variants.
pub const ABSENT: &str = "";

/// resolvo chooses one value for each that is required.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    /// Which release or external.
    Package(String),
    /// Has one value, and is chosen with the package or the virtual package.
    Present(String),
    Variant(String, String),
    /// Whether a variant of several values has this one.
    Member(String, String, String),
    Provider(String),
    /// Which provider meets this wish of the resolver's list.
    Provision(usize),
    /// Which holds of this list's alternatives.
    Choice(usize),
    /// Has no value.
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Release(Version),
    /// Which of the package's.
    External(Version, usize),
    Word(String),
}

#[derive(Clone, Debug)]
pub enum Test {
    Versions(Versions),
    Words(BTreeSet<String>),
    Not(Rc<Test>),
}

impl Test {
    pub fn any() -> Self {
        Self::Versions(Versions::default())
    }

    pub fn word(word: &str) -> Self {
        Self::Words([word.into()].into())
    }

    pub fn not(self) -> Self {
        Self::Not(self.into())
    }

    pub fn passes(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Not(test), _) => !test.passes(value),
            (Self::Versions(versions), Value::Release(own) | Value::External(own, _)) => versions.contains(own),
            (Self::Versions(versions), _) => versions.is_any(),
            (Self::Words(words), _) => matches!(value, Value::Word(word) if words.contains(word)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Condition {
    Is(Variable, Test),
    /// True if it is empty.
    All(Vec<Condition>),
    /// False if it is empty.
    Any(Vec<Condition>),
}

impl Condition {
    pub fn constant(holds: bool) -> Self {
        if holds { Self::All(Vec::new()) } else { Self::Any(Vec::new()) }
    }

    pub fn present(name: &str) -> Self {
        Self::Is(Variable::Present(name.into()), Test::any())
    }

    pub fn is(&self, holds: bool) -> bool {
        matches!((self, holds), (Self::All(parts), true) | (Self::Any(parts), false) if parts.is_empty())
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true, Self::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false, Self::Any)
    }

    fn join(parts: impl IntoIterator<Item = Self>, neutral: bool, make: fn(Vec<Self>) -> Self) -> Self {
        let mut parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is(neutral)));
        match parts.len() {
            _ if parts.iter().any(|part| part.is(!neutral)) => Self::constant(!neutral),
            1 => parts.remove(0),
            _ => make(parts),
        }
    }

    pub fn and(&self, other: Self) -> Self {
        Self::all([self.clone(), other])
    }

    /// A variable that nothing requires has no value, so neither a test of it nor that test's opposite holds.
    pub fn not(&self) -> Self {
        match self {
            Self::Is(Variable::Present(_), _) => Self::constant(false),
            Self::Is(variable, test) => Self::Is(variable.clone(), test.clone().not()),
            Self::All(parts) => Self::any(parts.iter().map(Self::not)),
            Self::Any(parts) => Self::all(parts.iter().map(Self::not)),
        }
    }
}

/// The package that a spec without a name is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    /// Where it is known, a test of it is a constant.
    pub version: Option<&'a Version>,
}

impl Subject<'_> {
    pub fn of(wish: &Wish) -> Subject<'_> {
        Subject { name: &wish.name, version: None }
    }
}
