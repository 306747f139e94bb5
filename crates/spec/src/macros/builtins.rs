//! The macros that rpm itself implements in code.

use hoist_model::{Result, bad_input};

use super::define::Scope;
use super::{Macros, expression, join_arguments};
use crate::Access;
use crate::words::shell_quote;

pub struct Builtin {
    pub name: &'static str,
    pub form: Form,
}

type Function = fn(&Macros, &[String]) -> Result<String>;

pub enum Form {
    /// Takes no arguments.
    Constant(fn(&Macros) -> Result<String>),
    /// Uses its first argument, which it must have.
    Unary(fn(&Macros, &str) -> Result<String>),
    /// Takes any number of arguments.
    Variadic(Function),
    /// Expands to shell commands, unless it stands in a comment.
    Directive(Function),
    /// Takes unexpanded text: the rest of the input if the flag is set, else its argument. Gives how much it used.
    Raw(fn(&Macros, &str, bool, &mut String) -> Result<usize>),
    /// The function of Lua's string library with this name.
    LuaString(&'static str),
}

impl Builtin {
    pub fn takes_arguments(&self) -> bool {
        !matches!(self.form, Form::Constant(_))
    }

    pub fn run(&self, macros: &Macros, arguments: &[String], out: &mut String) -> Result<()> {
        let first = || arguments.first().ok_or_else(|| bad_input!("%{} needs an argument", self.name));
        let text = match self.form {
            Form::Constant(run) => run(macros)?,
            Form::Unary(run) => run(macros, first()?)?,
            Form::Variadic(run) | Form::Directive(run) => run(macros, arguments)?,
            Form::Raw(run) => return run(macros, &arguments.join(" "), false, out).map(drop),
            Form::LuaString(function) => first().and_then(|_| macros.lua()?.string_function(function, arguments))?,
        };
        out.push_str(&text);
        Ok(())
    }
}

pub const fn builtin(name: &'static str, form: Form) -> Builtin {
    Builtin { name, form }
}

pub static ALL: &[Builtin] = &[
    builtin("define", Form::Raw(|macros, text, is_bare, _| macros.read_definition(text, Scope::Local, is_bare))),
    builtin("global", Form::Raw(|macros, text, is_bare, _| macros.read_definition(text, Scope::Global, is_bare))),
    builtin("dnl", Form::Raw(|_, text, _, _| Ok(text.find('\n').map_or(text.len(), |end| end + 1)))),
    builtin("lua", Form::Raw(lua)),
    builtin("undefine", Form::Unary(undefine)),
    builtin("load", Form::Unary(load)),
    builtin("expand", Form::Unary(expand_again)),
    builtin("expr", Form::Unary(|macros, text| Ok(expression::evaluate(macros, text, false)?.to_string()))),
    builtin(
        "macrobody",
        Form::Unary(|macros, name| macros.body(name).ok_or_else(|| bad_input!("%{name} is not defined"))),
    ),
    builtin("quote", Form::Variadic(|_, arguments| Ok(join_arguments(arguments)))),
    builtin("shescape", Form::Variadic(|_, arguments| Ok(quote_all(arguments.iter())))),
    builtin("shrink", Form::Unary(|_, text| Ok(text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")))),
    builtin("basename", Form::Unary(|_, path| Ok(split_path(path).1.to_owned()))),
    builtin("dirname", Form::Unary(|_, path| Ok(split_path(path).0.to_owned()))),
    builtin("suffix", Form::Unary(|_, path| Ok(path.rsplit_once('.').map_or("", |parts| parts.1).to_owned()))),
    builtin("url2path", Form::Unary(url_path)),
    builtin("u2p", Form::Unary(url_path)),
    builtin(
        "exists",
        Form::Unary(|macros, path| Ok(bit(macros.resolve(path, Access::Read).is_ok_and(|path| path.exists())))),
    ),
    builtin("getenv", Form::Unary(|macros, name| Ok(macros.0.host.environment().remove(name).unwrap_or_default()))),
    builtin("getconfdir", Form::Constant(|_| Ok("/usr/lib/rpm".into()))),
    builtin("getncpus", Form::Variadic(|macros, _| Ok(macros.0.host.cpus().to_string()))),
    builtin("rpmversion", Form::Constant(|_| Ok("4.20.1".into()))),
    builtin("verbose", Form::Variadic(verbose)),
    builtin("echo", Form::Unary(|macros, text| silently(|| macros.0.host.reporter().echo(text)))),
    builtin("warn", Form::Unary(|macros, text| silently(|| macros.warn(bad_input!("{text}"))))),
    builtin("error", Form::Unary(|_, text| Err(bad_input!("{text}")))),
    builtin("trace", Form::Constant(|macros| silently(|| macros.warn(bad_input!("%trace has no effect in hoist"))))),
    builtin("dump", Form::Constant(dump)),
    builtin("uncompress", Form::Unary(|macros, path| Ok(format!("{} {path}", macros.value("__rpmuncompress")?)))),
    builtin("S", Form::Unary(|macros, number| macros.expand(&format!("%SOURCE{number}")))),
    builtin("P", Form::Unary(|macros, number| macros.expand(&format!("%PATCH{number}")))),
    builtin("gsub", Form::LuaString("gsub")),
    builtin("len", Form::LuaString("len")),
    builtin("lower", Form::LuaString("lower")),
    builtin("rep", Form::LuaString("rep")),
    builtin("reverse", Form::LuaString("reverse")),
    builtin("sub", Form::LuaString("sub")),
    builtin("upper", Form::LuaString("upper")),
    builtin("__file_name", Form::Constant(|macros| Ok(place(macros, |at| at.file.display().to_string())))),
    builtin("__file_lineno", Form::Constant(|macros| Ok(place(macros, |at| at.line.to_string())))),
];

/// For a macro that has an effect and no text.
pub fn silently(effect: impl FnOnce()) -> Result<String> {
    effect();
    Ok(String::new())
}

pub fn bit(truth: bool) -> String {
    u8::from(truth).to_string()
}

pub fn quote_all<'a>(words: impl Iterator<Item = &'a String>) -> String {
    words.map(|word| shell_quote(word)).collect::<Vec<_>>().join(" ")
}

fn place(macros: &Macros, describe: fn(&hoist_model::Location) -> String) -> String {
    macros.0.location.borrow().as_ref().map(describe).unwrap_or_default()
}

fn lua(macros: &Macros, code: &str, is_bare: bool, out: &mut String) -> Result<usize> {
    if is_bare {
        return Err(bad_input!("%lua needs its code in braces").help("write %{lua: ...}, or %%lua for the word"));
    }
    out.push_str(&macros.lua()?.run(macros, code)?);
    Ok(code.len())
}

fn undefine(macros: &Macros, name: &str) -> Result<String> {
    macros.check_name(name)?;
    silently(|| macros.undefine(name))
}

fn load(macros: &Macros, path: &str) -> Result<String> {
    macros.load_file(&macros.resolve(path, Access::Read)?).map(|()| String::new())
}

/// Keeps quote marks, unlike [`Macros::expand`].
fn expand_again(macros: &Macros, text: &str) -> Result<String> {
    let mut expanded = String::new();
    macros.expand_into(text, &mut expanded).map(|()| expanded)
}

fn verbose(macros: &Macros, arguments: &[String]) -> Result<String> {
    let is_verbose = macros.is_true("__hoist_verbose")?;
    Ok(arguments.first().map_or(bit(is_verbose), |text| if is_verbose { text.clone() } else { String::new() }))
}

fn dump(macros: &Macros) -> Result<String> {
    let line = |name: &String| format!("%{name}\t{}", macros.body(name).unwrap_or_default());
    silently(|| macros.0.host.reporter().note(&macros.names().iter().map(line).collect::<Vec<_>>().join("\n")))
}

/// As dirname(3) and basename(3).
fn split_path(path: &str) -> (&str, &str) {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some((directory, name)) => {
            (Some(directory.trim_end_matches('/')).filter(|rest| !rest.is_empty()).unwrap_or("/"), name)
        }
        None if path.is_empty() => (".", "."),
        None if path.starts_with('/') => ("/", "/"),
        None => (".", path.trim_end_matches('/')),
    }
}

fn url_path(_: &Macros, url: &str) -> Result<String> {
    let path = match url.split_once("://") {
        Some(("file" | "ftp" | "hkp" | "http" | "https", rest)) => rest.find('/').map_or("", |start| &rest[start..]),
        _ => url,
    };
    Ok(if path.is_empty() { "/" } else { path }.to_owned())
}
