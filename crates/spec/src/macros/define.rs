//! Reads definitions, from `%define`, `%global`, the command line and macro files.

use std::path::Path;

use hoist_model::{Location, Result, bad_input, text};

use super::builtins::Form;
use super::syntax::{Nesting, bracketed_length, name_length};
use super::{Body, Definition, Macros};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// `%define`: expanded at each use, and gone when the enclosing call ends.
    Local,
    /// `%global`: expanded at once.
    Global,
    /// From outside the spec: expanded at each use, and kept.
    Configured,
}

impl Macros {
    /// Takes `name body` or `name(options) body`, as `--define` does.
    pub fn define(&self, definition: &str) -> Result<()> {
        let definition = definition.trim_start();
        self.read_definition(definition.strip_prefix('%').unwrap_or(definition), Scope::Configured, true).map(drop)
    }

    pub fn load_file(&self, path: &Path) -> Result<()> {
        self.load(&text::read(path)?, path);
        Ok(())
    }

    /// Loads the text of a macro file. As in rpm, a bad definition is reported and does not stop the others.
    pub fn load(&self, mut text: &str, origin: &Path) {
        let (mut uncounted, mut line) = (text, 1);
        while !text.is_empty() {
            let definition = text.trim_start_matches([' ', '\t']).strip_prefix('%');
            let length = match definition {
                Some(_) => Nesting::line_length(text),
                None => memchr::memchr(b'\n', text.as_bytes()).map(|end| end + 1),
            };
            let rest = &text[length.unwrap_or(text.len())..];
            if let Some(definition) = definition
                && let Err(error) =
                    self.read_definition(&definition[..definition.len() - rest.len()], Scope::Configured, true)
            {
                line += uncounted[..uncounted.len() - text.len()].matches('\n').count();
                uncounted = text;
                self.0.host.reporter().warn(&error.at(&Location { file: origin.into(), line }));
            }
            text = rest;
        }
    }

    /// Defines the macro at the start of `text`, and gives how much of the text that took.
    /// With `ends_at_line`, the body ends with its logical line and backslashes escape; else it is all the rest.
    pub(super) fn read_definition(&self, text: &str, scope: Scope, ends_at_line: bool) -> Result<usize> {
        let start = text.trim_start_matches([' ', '\t']);
        let (name, mut rest) = start.split_at(name_length(start));
        self.check_name(name)?;
        let mut options = None;
        if let Some(inside) = rest.strip_prefix('(') {
            let parts = inside.split_once(')').ok_or_else(|| bad_input!("the options of %{name} lack their `)`"))?;
            (options, rest) = (Some(parts.0.to_owned()), parts.1);
        }
        rest = rest.trim_start_matches([' ', '\t']);
        let (mut body, length) = if !ends_at_line {
            Some((rest.to_owned(), rest.len()))
        } else if rest.starts_with('{') {
            bracketed_length(rest).map(|length| (rest[1..length - 1].to_owned(), length))
        } else {
            Nesting::line_length(rest).map(|length| (unescape(&rest[..length]), length))
        }
        .ok_or_else(|| bad_input!("the body of %{name} is never closed"))?;
        if body.is_empty() {
            return Err(bad_input!("%{name} has an empty body").help("write %{nil} for an empty macro"));
        }
        if scope == Scope::Global {
            let mut expanded = String::new();
            self.expand_into(&body, &mut expanded)?;
            body = expanded;
        }
        self.keep(&body)?;
        let mut frames = self.0.frames.borrow_mut();
        let level = if scope == Scope::Local { frames.len() } else { 0 };
        if let Some(frame) = frames.last_mut().filter(|_| level > 0) {
            frame.locals.push(name.to_owned());
        }
        self.push(name, Definition { body: Body::Text(body), options, level });
        Ok(text.len() - rest[length..].trim_start_matches(['\n', '\r']).len())
    }

    /// Most built-ins may be redefined, since specs older than them use their names.
    pub(super) fn check_name(&self, name: &str) -> Result<()> {
        if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') || name == "_" {
            return Err(bad_input!("`{name}` cannot name a macro")
                .help("start it with a letter or _, and write the name without its %"));
        }
        match self.find(name).as_deref() {
            Some(Definition { body: Body::Builtin(builtin), .. }) if matches!(builtin.form, Form::Raw(_)) => {
                Err(bad_input!("%{name} is built in and cannot be changed").help("choose another name"))
            }
            _ => Ok(()),
        }
    }
}

/// Drops each backslash but keeps what it escapes, then trims the end.
fn unescape(body: &str) -> String {
    let mut text = if body.contains('\\') { crate::glob::unescape(body) } else { body.to_owned() };
    text.truncate(text.trim_end_matches([' ', '\t', '\n', '\r']).len());
    text
}
