//! Turns a spec's text into expanded lines, following `%if` and `%include`.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use hoist_model::{Error, Location, Result, bad_input, text};

use crate::macros::Nesting;
use crate::{Line, Macros};

const INCLUDE_LIMIT: usize = 64;
/// Starts the note in which [`blame`] shows a line.
pub const EXPANDED_NOTE: &str = "it expands to: ";

struct File {
    path: Arc<Path>,
    text: String,
    offset: usize,
    next_line: usize,
}

/// An open `%if`.
struct Conditional {
    location: Location,
    is_active: bool,
    /// No branch has been taken yet, and the `%if` itself is in an active part.
    may_activate: bool,
    has_else: bool,
}

#[derive(Clone, Copy)]
enum Test {
    Expression,
    /// Whether the line lists this macro's value, or with `false`, whether it does not.
    Lists(&'static str, bool),
}

#[derive(Clone, Copy)]
enum Directive {
    If(Test),
    ElseIf(Test),
    Else,
    EndIf,
    Include,
}

/// Gives the directive that a line holds, and the text after it.
fn directive(line: &str) -> Option<(Directive, &str)> {
    let line = line.trim_ascii_start().strip_prefix('%')?;
    let (word, rest) = line.split_at(line.find(|next: char| !next.is_ascii_alphabetic()).unwrap_or(line.len()));
    let directive = match word {
        "else" => return Some((Directive::Else, rest)),
        "endif" => return Some((Directive::EndIf, rest)),
        "if" => Directive::If(Test::Expression),
        "ifarch" => Directive::If(Test::Lists("_target_cpu", true)),
        "ifnarch" => Directive::If(Test::Lists("_target_cpu", false)),
        "ifos" => Directive::If(Test::Lists("_target_os", true)),
        "ifnos" => Directive::If(Test::Lists("_target_os", false)),
        "elif" => Directive::ElseIf(Test::Expression),
        "elifarch" => Directive::ElseIf(Test::Lists("_target_cpu", true)),
        "elifos" => Directive::ElseIf(Test::Lists("_target_os", true)),
        "include" => Directive::Include,
        _ => return None,
    };
    (rest.is_empty() || rest.starts_with([' ', '\t'])).then_some((directive, rest))
}

/// Whether a line that starts like this is a section's header, a conditional or an `%include`.
pub fn is_structure(start: &str) -> bool {
    directive(start).is_some() || super::Section::starting(start).is_some()
}

pub struct Reader {
    macros: Macros,
    files: Vec<File>,
    /// The rest of the lines that the last logical line expanded to.
    pending: VecDeque<Line>,
    conditionals: Vec<Conditional>,
    /// Whether the caller has no use for the lines of this section.
    pub is_unread: bool,
}

impl Reader {
    pub fn new(macros: &Macros, path: &Path, text: String) -> Self {
        let file = File { path: path.into(), text, offset: 0, next_line: 1 };
        Self {
            macros: macros.clone(),
            files: vec![file],
            pending: VecDeque::new(),
            conditionals: Vec::new(),
            is_unread: false,
        }
    }

    /// The next line, with its newline. A conditional, and a line that one hides, give an empty text.
    pub fn next_line(&mut self) -> Result<Option<Line>> {
        loop {
            let Some(mut line) = self.pending.pop_front() else {
                if self.expand_next().map_err(|error| self.macros.locate(error))? {
                    continue;
                }
                return match self.conditionals.pop() {
                    Some(open) => Err(bad_input!("this %if is never closed").at(&open.location).help("add %endif")),
                    None => Ok(None),
                };
            };
            self.macros.0.location.replace(Some(line.location.clone()));
            match directive(&line.text) {
                None if self.is_active() => {
                    return check_encoding(&line).or_else(|error| self.macros.tolerate(error)).map(|()| Some(line));
                }
                None => {}
                Some((directive, rest)) => {
                    self.follow(directive, rest, &line.location).map_err(|error| blame(error, &line))?;
                    if matches!(directive, Directive::Include) && self.is_active() {
                        continue;
                    }
                }
            }
            line.text.clear();
            return Ok(Some(line));
        }
    }

    fn is_active(&self) -> bool {
        self.conditionals.last().is_none_or(|open| open.is_active)
    }

    /// Reads one logical line into `pending`. False at the end of the input.
    fn expand_next(&mut self) -> Result<bool> {
        while self.files.pop_if(|file| file.offset == file.text.len()).is_some() {}
        let (is_active, may_activate) =
            (self.is_active(), self.conditionals.last().is_some_and(|open| open.may_activate));
        let Some(file) = self.files.last_mut() else { return Ok(false) };
        let location = Location { file: file.path.clone(), line: file.next_line };
        self.macros.0.location.replace(Some(location.clone()));
        let rest = &file.text[file.offset..];
        let length = Nesting::line_length(rest).ok_or_else(|| {
            bad_input!("a macro that starts here is never closed").help("close it, or write %% for a percent sign")
        })?;
        let raw = &rest[..length];
        let physical_lines = memchr::memchr_iter(b'\n', raw.as_bytes()).count();
        (file.offset, file.next_line) = (file.offset + length, file.next_line + physical_lines);

        let is_wanted = if let Some((Directive::ElseIf(_), _)) = directive(raw) { may_activate } else { is_active };
        let text = match is_wanted && raw.contains('%') {
            true if self.is_unread => self.macros.expand_unread(raw)?,
            true => self.macros.expand(raw)?,
            false => raw.to_owned(),
        };
        if memchr::memchr(b'\n', text.as_bytes()).is_none_or(|end| end + 1 == text.len()) {
            self.pending.push_back(Line { text, location });
            return Ok(true);
        }
        // Lines that a macro adds belong to the line that calls it.
        let keeps_its_lines = text.matches('\n').count() == physical_lines;
        let mut pieces = text.split_inclusive('\n').enumerate();
        while let Some((index, piece)) = pieces.next() {
            let mut text = piece.to_owned();
            while text.ends_with("\\\n") && directive(piece).is_some() {
                text.replace_range(text.len() - 2.., "  ");
                text.extend(pieces.next().map(|(_, piece)| piece));
            }
            let line = location.line + if keeps_its_lines { index } else { 0 };
            self.pending.push_back(Line { text, location: Location { line, ..location.clone() } });
        }
        Ok(true)
    }

    fn follow(&mut self, directive: Directive, rest: &str, location: &Location) -> Result<()> {
        let (rest, was_active) = (rest.trim(), self.is_active());
        let test = match directive {
            Directive::Include => return if was_active { self.include(rest) } else { Ok(()) },
            Directive::If(test) => {
                let location = location.clone();
                self.conditionals.push(Conditional {
                    location,
                    is_active: false,
                    may_activate: was_active,
                    has_else: false,
                });
                Some(test)
            }
            Directive::ElseIf(test) => Some(test),
            Directive::Else | Directive::EndIf => None,
        };
        if test.is_none() && !rest.is_empty() && !rest.starts_with('#') {
            self.macros.warn(bad_input!("`{rest}` is ignored").help("make it a comment, or use %elif for a condition"));
        }
        let mut open =
            self.conditionals.pop().ok_or_else(|| bad_input!("there is no %if open here").help("remove this line"))?;
        if matches!(directive, Directive::EndIf) {
            return Ok(());
        }
        if open.has_else {
            return Err(
                bad_input!("the %if on line {} already had its %else", open.location.line).help("add an %endif")
            );
        }
        open.is_active = open.may_activate && test.map_or(Ok(true), |test| self.passes(test, rest))?;
        open.may_activate &= !open.is_active;
        open.has_else = test.is_none();
        self.conditionals.push(open);
        Ok(())
    }

    fn passes(&self, test: Test, text: &str) -> Result<bool> {
        let Test::Lists(name, wanted) = test else { return self.macros.holds(text) };
        if text.is_empty() {
            return Err(bad_input!("this conditional lists nothing").help("name an architecture or a system"));
        }
        let value = self.macros.value(name)?;
        Ok(text.split_ascii_whitespace().any(|word| word.eq_ignore_ascii_case(&value)) == wanted)
    }

    fn include(&mut self, path: &str) -> Result<()> {
        if self.files.len() > INCLUDE_LIMIT {
            return Err(bad_input!("%include nests more than {INCLUDE_LIMIT} deep")
                .help("look for a file that includes itself"));
        }
        let path = self.macros.original(path)?;
        let text =
            text::read(&path).map_err(|error| error.help("put the file beside the spec or among its sources"))?;
        self.files.push(File { path: path.into(), text, offset: 0, next_line: 1 });
        Ok(())
    }
}

fn check_encoding(line: &Line) -> Result<()> {
    if !line.text.contains([char::REPLACEMENT_CHARACTER, '\0']) || line.text.trim_start().starts_with('#') {
        return Ok(());
    }
    Err(bad_input!("this line is not UTF-8 text").at(&line.location).help("give hoist a spec that is saved as UTF-8"))
}

/// Points an error at its line, and shows the line as expanded if a macro in it is undefined.
pub fn blame(error: Error, line: &Line) -> Error {
    if error.location.is_some() {
        return error;
    }
    let text = line.text.trim();
    let has_undefined =
        crate::undefined_names(text.strip_prefix('%').filter(|_| directive(text).is_some()).unwrap_or(text))
            .next()
            .is_some();
    if has_undefined { error.note(format!("{EXPANDED_NOTE}{text}")) } else { error }.at(&line.location)
}
