//! The macro table, and the ways in to the expander.

mod builtins;
mod conditions;
mod define;
mod expand;
mod expression;
mod prep;
mod syntax;
mod unread;

use std::cell::{Cell, OnceCell, RefCell};
use std::path::Path;
use std::rc::{Rc, Weak};

use hoist_model::{Error, Location, Result};
use rustc_hash::FxHashMap;

use self::builtins::Builtin;
pub(crate) use self::syntax::Nesting;
pub use self::syntax::undefined_names;
use crate::lua::Interpreter;
use crate::words::Options;
use crate::{Access, Host, Source};

/// Marks the ends of a `%{quote:...}`, so that splitting arguments keeps it whole.
pub(crate) const QUOTE: char = '\x1f';

enum Body {
    Text(String),
    /// Never expanded further.
    Literal(String),
    Builtin(&'static Builtin),
}

struct Definition {
    body: Body,
    /// The getopt string of a macro that takes arguments.
    options: Option<String>,
    /// How many calls deep it was defined. It goes when that call ends.
    level: usize,
}

/// A call in progress of a macro with arguments.
pub(crate) struct Frame {
    pub name: String,
    pub arguments: Vec<String>,
    pub options: Options,
    locals: Vec<String>,
}

pub(crate) struct Context {
    pub host: Rc<dyn Host>,
    /// A name's newest definition hides its older ones until it is undefined.
    table: RefCell<FxHashMap<String, Vec<Rc<Definition>>>>,
    pub frames: RefCell<Vec<Frame>>,
    depth: Cell<usize>,
    /// Counted across macros, since the stack that it bounds is shared.
    expression_depth: Cell<usize>,
    /// Work done since the outermost expansion began.
    work: Cell<usize>,
    yielded: Cell<usize>,
    pub location: RefCell<Option<Location>>,
    /// Whether a fault that only stops a build is let through.
    pub is_lenient: Cell<bool>,
    /// Identifies the text of the line in hand, if nothing will read it. It is only ever compared.
    unread: Cell<*const String>,
    pub lua: OnceCell<Interpreter>,
    pub sources: RefCell<Vec<Source>>,
    /// The sources that `%setup` unpacks, by path.
    pub archives: RefCell<Vec<String>>,
}

/// A handle to one macro table. Lua calls back into the table while it is expanding, so handles share it.
#[derive(Clone)]
pub struct Macros(pub(crate) Rc<Context>);

impl Macros {
    /// A table that holds only the built-in functions.
    pub fn new(host: Rc<dyn Host>) -> Self {
        let macros = Self(Rc::new(Context {
            host,
            table: RefCell::new(FxHashMap::with_capacity_and_hasher(800, Default::default())),
            frames: RefCell::default(),
            depth: Cell::new(0),
            expression_depth: Cell::new(0),
            work: Cell::new(0),
            yielded: Cell::new(0),
            location: RefCell::default(),
            is_lenient: Cell::new(false),
            unread: Cell::new(std::ptr::null()),
            lua: OnceCell::new(),
            sources: RefCell::default(),
            archives: RefCell::default(),
        }));
        for table in [builtins::ALL, conditions::ALL, prep::ALWAYS] {
            macros.add_builtins(table);
        }
        macros
    }

    pub fn expand(&self, text: &str) -> Result<String> {
        self.collect(|out| self.expand_into(text, out))
    }

    /// A macro's expansion, or nothing if it is undefined.
    pub fn value(&self, name: &str) -> Result<String> {
        self.collect(|out| self.find(name).map_or(Ok(()), |definition| self.expand_plain(name, &definition, out)))
    }

    /// Whether a macro is a number other than 0, or starts with `y`.
    pub fn is_true(&self, name: &str) -> Result<bool> {
        let value = self.value(name)?;
        Ok(value.starts_with(['y', 'Y']) || value.parse::<i64>().is_ok_and(|number| number != 0))
    }

    /// Calls a macro with arguments that are used as they are.
    pub fn call(&self, name: &str, arguments: &[String]) -> Result<String> {
        let definition = self.find(name).ok_or_else(|| hoist_model::bad_input!("%{name} is not defined"))?;
        self.collect(|out| self.invoke(name, &definition, arguments.to_vec(), out))
    }

    /// Judges the expanded text of a `%if`.
    pub(crate) fn holds(&self, condition: &str) -> Result<bool> {
        Ok(expression::evaluate(self, condition, false)?.is_true())
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.0.table.borrow().contains_key(name)
    }

    pub fn takes_arguments(&self, name: &str) -> bool {
        self.find(name).is_some_and(|definition| definition.options.is_some())
    }

    /// A macro's text, unexpanded.
    pub fn body(&self, name: &str) -> Option<String> {
        self.find(name).map(|definition| match &definition.body {
            Body::Text(text) | Body::Literal(text) => text.clone(),
            Body::Builtin(_) => "<builtin>".to_owned(),
        })
    }

    /// Defines a macro whose body is expanded at each use.
    pub fn set(&self, name: &str, body: &str) {
        self.push(name, Definition { body: Body::Text(body.into()), options: None, level: 0 });
    }

    /// Defines a macro whose value stays text, whatever it holds.
    pub fn set_literal(&self, name: &str, value: &str) {
        self.push(name, Definition { body: Body::Literal(value.into()), options: None, level: 0 });
    }

    /// Removes the newest definition.
    pub fn undefine(&self, name: &str) {
        let mut table = self.0.table.borrow_mut();
        if table.get_mut(name).is_some_and(|stack| stack.pop().is_some() && stack.is_empty()) {
            table.remove(name);
        }
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.table.borrow().keys().cloned().collect();
        names.sort();
        names
    }

    pub fn resolve(&self, path: &str, access: Access) -> Result<std::path::PathBuf> {
        self.0.host.resolve(Path::new(path), access)
    }

    /// As `resolve` for reading, but by the name under which the user knows the file, if it has one.
    pub fn original(&self, path: &str) -> Result<std::path::PathBuf> {
        let resolved = self.resolve(path, Access::Read)?;
        Ok(self.0.host.original(Path::new(path)).unwrap_or(resolved))
    }

    /// Warns about the line that is being read.
    pub(crate) fn warn(&self, warning: Error) {
        self.0.host.reporter().warn(&self.locate(warning));
    }

    /// For a fault that stops a build but leaves the answer to a query whole.
    pub(crate) fn tolerate(&self, error: Error) -> Result<()> {
        if !self.0.is_lenient.get() {
            return Err(error);
        }
        self.warn(error);
        Ok(())
    }

    pub(crate) fn locate(&self, error: Error) -> Error {
        match &*self.0.location.borrow() {
            Some(location) => error.at(location),
            None => error,
        }
    }

    pub(crate) fn downgrade(&self) -> Weak<Context> {
        Rc::downgrade(&self.0)
    }

    fn find(&self, name: &str) -> Option<Rc<Definition>> {
        self.0.table.borrow().get(name)?.last().cloned()
    }

    fn push(&self, name: &str, definition: Definition) {
        self.0.table.borrow_mut().entry(name.to_owned()).or_default().push(Rc::new(definition));
    }

    fn add_builtins(&self, table: &'static [Builtin]) {
        for builtin in table {
            let options = builtin.takes_arguments().then(String::new);
            self.push(builtin.name, Definition { body: Body::Builtin(builtin), options, level: 0 });
        }
    }

    /// Runs an expansion into a text of its own, without quote marks.
    fn collect(&self, expand: impl FnOnce(&mut String) -> Result<()>) -> Result<String> {
        let mut text = String::new();
        expand(&mut text)?;
        if text.contains(QUOTE) {
            text.retain(|next| next != QUOTE);
        }
        Ok(text)
    }
}

/// Splits at blanks outside quote marks, and drops the marks.
pub(crate) fn split_arguments(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let is_separator = |next: char| {
        is_quoted ^= next == QUOTE;
        !is_quoted && (next == ' ' || next == '\t')
    };
    text.split(is_separator).filter(|word| !word.is_empty()).map(|word| word.replace(QUOTE, "")).collect()
}

/// The reverse of [`split_arguments`].
pub(crate) fn join_arguments(arguments: &[String]) -> String {
    arguments.iter().map(|argument| format!("{QUOTE}{argument}{QUOTE}")).collect::<Vec<_>>().join(" ")
}
