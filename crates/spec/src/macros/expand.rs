//! The expander.

use hoist_model::{Result, bad_input};

use super::builtins::Form;
use super::syntax::reference_length;
use super::{Body, Definition, Frame, Macros, expression, join_arguments, split_arguments};
use crate::words::parse_options;

/// rpm's own limit.
const DEPTH_LIMIT: usize = 64;
/// Bounds the bytes that one line may read and write, which stops a macro that doubles itself.
const WORK_LIMIT: usize = 256 << 20;
/// What a reference costs besides its text, so that empty macros count too.
const WORK_PER_REFERENCE: usize = 32;
/// The memory that an argument or a line takes besides its text.
const WORK_PER_ITEM: usize = 128;
/// Bounds what all lines and definitions give together, since a spec keeps that.
const YIELD_LIMIT: usize = 256 << 20;

/// What follows a macro's name.
#[derive(Clone, Copy)]
enum Arguments<'a> {
    None,
    /// `%{name:text}`
    One(&'a str),
    /// `%{name a b}`, or `%name a b` to the end of the line.
    Words(&'a str),
}

impl Macros {
    pub(super) fn expand_into(&self, text: &str, out: &mut String) -> Result<()> {
        let depth = self.0.depth.get();
        if depth == 0 {
            self.0.work.set(0);
        } else if depth >= DEPTH_LIMIT {
            return Err(
                bad_input!("macros nest more than {DEPTH_LIMIT} deep").help("look for a macro that uses itself")
            );
        }
        self.spend(text.len())?;
        self.0.depth.set(depth + 1);
        let (before, outcome) = (out.len(), self.expand_references(text, out));
        self.0.depth.set(depth);
        outcome.and_then(|()| if depth == 0 { self.keep(out.get(before..).unwrap_or_default()) } else { Ok(()) })
    }

    pub(super) fn keep(&self, text: &str) -> Result<()> {
        let bytes = text.len() + WORK_PER_ITEM * memchr::memchr_iter(b'\n', text.as_bytes()).count();
        self.0.yielded.set(self.0.yielded.get() + bytes);
        if self.0.yielded.get() > YIELD_LIMIT {
            return Err(bad_input!("this file expands to more than {} MiB or two million lines", YIELD_LIMIT >> 20)
                .help("look for a macro that doubles itself"));
        }
        Ok(())
    }

    pub(super) fn spend(&self, bytes: usize) -> Result<()> {
        self.0.work.set(self.0.work.get() + bytes + WORK_PER_REFERENCE);
        if self.0.work.get() > WORK_LIMIT && self.0.depth.get() > 0 {
            return Err(bad_input!("expanding this line takes more than {} MiB of text", WORK_LIMIT >> 20)
                .help("look for a macro that doubles itself"));
        }
        Ok(())
    }

    fn expand_references(&self, mut text: &str, out: &mut String) -> Result<()> {
        while let Some(percent) = memchr::memchr(b'%', text.as_bytes()) {
            out.push_str(&text[..percent]);
            text = &text[percent + 1..];
            if text.is_empty() || text.starts_with('%') {
                out.push('%');
                text = text.get(1..).unwrap_or_default();
                continue;
            }
            let length = reference_length(text).ok_or_else(|| {
                bad_input!("`%{}` is never closed", text.lines().next().unwrap_or_default())
                    .help("close it, or write %% for a percent sign")
            })?;
            // An undefined macro's text is scanned again, so its length counts each time.
            self.spend(length)?;
            text = self.expand_reference(text, length, out)?;
        }
        out.push_str(text);
        Ok(())
    }

    /// Expands the reference in the first `length` bytes of `text`, and gives the text to go on with.
    fn expand_reference<'a>(&self, text: &'a str, length: usize, out: &mut String) -> Result<&'a str> {
        let (reference, rest) = text.split_at(length);
        let inside = match text.as_bytes()[0] {
            b'(' => return self.run_shell(&reference[1..length - 1], out).map(|()| rest),
            b'[' => {
                out.push_str(&expression::evaluate(self, &reference[1..length - 1], true)?.to_string());
                return Ok(rest);
            }
            b'{' => Some(&reference[1..length - 1]),
            _ => None,
        };
        let flagged = inside.unwrap_or(reference);
        let unflagged = flagged.trim_start_matches(['?', '!']);
        let flags = &flagged[..flagged.len() - unflagged.len()];
        let (name, arguments) = match unflagged.find([' ', ':', '}']).map(|end| unflagged.split_at(end)) {
            Some((name, after)) if after.starts_with('}') => (name, Arguments::None),
            Some((name, after)) => (name, after.strip_prefix(':').map_or(Arguments::Words(after), Arguments::One)),
            None => (unflagged, Arguments::None),
        };

        let automatic = self.automatic(name);
        automatic.as_ref().map_or(Ok(()), |text| self.spend(text.len()))?;
        let definition = if automatic.is_none() { self.find(name) } else { None };
        if !name.is_empty() && (flags.contains('?') || name.starts_with('-')) {
            let is_negated = flags.matches('!').count() % 2 == 1;
            if (automatic.is_some() || definition.is_some()) != is_negated {
                match (arguments, definition) {
                    (Arguments::One(text), _) if !text.is_empty() => self.expand_into(text, out)?,
                    (_, Some(definition)) => self.expand_plain(name, &definition, out)?,
                    _ => out.extend(automatic),
                }
            }
            return Ok(rest);
        }
        let Some(definition) = definition else {
            // An undefined macro stays as text, with the macros inside it expanded.
            out.push_str(automatic.as_deref().unwrap_or("%"));
            return Ok(if automatic.is_some() {
                rest
            } else {
                &text[if inside.is_some() { 0 } else { flags.len() }..]
            });
        };
        if definition.options.is_none() {
            return self.expand_plain(name, &definition, out).map(|()| rest);
        }
        if inside.is_some() {
            return self.expand_call(name, &definition, arguments, out).map(|()| rest);
        }
        if let Body::Builtin(builtin) = definition.body {
            match builtin.form {
                Form::Raw(run) => return run(self, rest, true, out).map(|used| &rest[used..]),
                Form::Directive(_) if is_in_comment(out) => {
                    out.push('%');
                    return Ok(text);
                }
                _ => {}
            }
        }
        if !rest.starts_with([' ', '\t']) {
            return self.expand_call(name, &definition, Arguments::None, out).map(|()| rest);
        }
        let (words, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
        self.expand_call(name, &definition, Arguments::Words(words), out)?;
        Ok(if words.ends_with('\\') { after.get(1..).unwrap_or_default() } else { after })
    }

    fn run_shell(&self, command: &str, out: &mut String) -> Result<()> {
        let command = self.expand(command)?;
        if self.goes_unread(out) {
            return Ok(());
        }
        let output = self.0.host.shell(&command, b"")?;
        out.push_str(String::from_utf8_lossy(&output.stdout).trim_end_matches(['\n', '\r']));
        Ok(())
    }

    /// `%1`, `%*`, `%-f` and their like, which only the innermost call defines.
    pub(crate) fn automatic(&self, name: &str) -> Option<String> {
        if !name.starts_with(|first: char| first.is_ascii_digit() || "-*#".contains(first)) {
            return None;
        }
        let frames = self.0.frames.borrow();
        let Frame { name: macro_name, arguments, options, .. } = frames.last()?;
        match *name.as_bytes() {
            [b'0'] => Some(macro_name.clone()),
            [b'#'] => Some(options.operands.len().to_string()),
            [b'*'] => Some(options.operands.join(" ")),
            [b'*', b'*'] => Some(join_arguments(arguments)),
            [b'-', letter, b'*'] => options.value(letter.into()).map(String::from),
            [b'-', letter] => options.has(letter.into()).then(|| match options.value(letter.into()) {
                Some(value) => format!("{name} {value}"),
                None => name.to_owned(),
            }),
            [b'1'..=b'9', ..] => options.operands.get(name.parse::<usize>().ok()? - 1).cloned(),
            _ => None,
        }
    }

    /// Expands a macro without starting a call.
    pub(super) fn expand_plain(&self, name: &str, definition: &Definition, out: &mut String) -> Result<()> {
        match &definition.body {
            Body::Text(text) => self.expand_into(text, out),
            Body::Literal(text) => {
                out.push_str(text);
                self.spend(text.len())
            }
            Body::Builtin(_) => self.invoke(name, definition, Vec::new(), out),
        }
    }

    fn expand_call(&self, name: &str, definition: &Definition, arguments: Arguments, out: &mut String) -> Result<()> {
        let is_raw = matches!(definition.body, Body::Builtin(builtin) if matches!(builtin.form, Form::Raw(_)));
        let arguments = match arguments {
            Arguments::None => Vec::new(),
            Arguments::One(text) | Arguments::Words(text) if is_raw => vec![text.to_owned()],
            Arguments::One(text) => vec![self.expand(text)?],
            Arguments::Words(text) => {
                let mut expanded = String::new();
                self.expand_into(text, &mut expanded)?;
                self.spend(WORK_PER_ITEM * expanded.split_ascii_whitespace().count())?;
                split_arguments(&expanded)
            }
        };
        self.invoke(name, definition, arguments, out)
    }

    pub(super) fn invoke(
        &self,
        name: &str,
        definition: &Definition,
        arguments: Vec<String>,
        out: &mut String,
    ) -> Result<()> {
        let (text, accepted) = match (&definition.body, &definition.options) {
            (Body::Builtin(builtin), _) => {
                let before = out.len();
                builtin.run(self, &arguments, out)?;
                return self.spend(out.len() - before);
            }
            (Body::Text(text), Some(accepted)) => (text, accepted),
            _ => return self.expand_plain(name, definition, out),
        };
        let options = parse_options(name, accepted, &arguments)?;
        self.0.frames.borrow_mut().push(Frame { name: name.to_owned(), arguments, options, locals: Vec::new() });
        let outcome = self.expand_into(text, out);
        let level = self.0.frames.borrow().len();
        let locals = self.0.frames.borrow_mut().pop().map(|frame| frame.locals);
        for local in locals.unwrap_or_default() {
            if self.find(&local).is_some_and(|definition| definition.level >= level) {
                self.undefine(&local);
            }
        }
        outcome
    }
}

/// rpm 4.20 expands `#%patch` to several lines and comments out only the first. Older specs rely on it staying dead.
fn is_in_comment(out: &str) -> bool {
    out.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with('#'))
}
