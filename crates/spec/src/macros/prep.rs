//! `%setup`, `%patch` and their automatic forms, which expand to shell commands.

use std::fmt::Write;

use hoist_model::{Result, bad_input};

use super::Macros;
use super::builtins::{Builtin, Form, builtin, quote_all};
use crate::words::{Options, parse_options, shell_quote, split_words};
use crate::{Source, SourceKind};

pub static ALWAYS: &[Builtin] = &[
    builtin("sources", Form::Constant(|macros| Ok(all_paths(macros, SourceKind::Source)))),
    builtin("patches", Form::Constant(|macros| Ok(all_paths(macros, SourceKind::Patch)))),
    builtin("autosetup", Form::Directive(autosetup)),
    builtin("autopatch", Form::Directive(autopatch)),
];

static IN_PREP: &[Builtin] = &[builtin("setup", Form::Directive(setup)), builtin("patch", Form::Directive(patch))];

impl Macros {
    /// `%setup` and `%patch` exist only while `read` reads `%prep`. Elsewhere, specs use those names for their own macros.
    pub(crate) fn in_prep<T>(&self, read: impl FnOnce() -> T) -> T {
        self.add_builtins(IN_PREP);
        let outcome = read();
        IN_PREP.iter().for_each(|builtin| self.undefine(builtin.name));
        outcome
    }

    /// Expands a line that is `%patchN ...`, the older spelling of `%patch -P N ...`.
    pub(crate) fn numbered_patch(&self, line: &str) -> Option<Result<String>> {
        let rest = line.trim_start().strip_prefix("%patch")?;
        rest.starts_with(|first: char| first.is_ascii_digit()).then(|| patch(self, &[format!("-P {rest}")]))
    }

    fn patches<'a>(&self, numbers: impl IntoIterator<Item = &'a str>) -> Result<Vec<Source>> {
        numbers.into_iter().filter_map(|number| self.source(SourceKind::Patch, number).transpose()).collect()
    }

    /// `None` if it is missing and that is tolerated.
    fn source(&self, kind: SourceKind, number: &str) -> Result<Option<Source>> {
        let sources = self.0.sources.borrow();
        let found = sources.iter().find(|source| source.kind == kind && number.parse() == Ok(source.number));
        if found.is_none() {
            let name = format!("{}{number}", kind.tag());
            self.tolerate(bad_input!("there is no {name}").help(format!("add a {name}: line to the preamble")))?;
        }
        Ok(found.cloned())
    }
}

fn all_paths(macros: &Macros, kind: SourceKind) -> String {
    quote_all(macros.0.sources.borrow().iter().filter(|source| source.kind == kind).map(|source| &source.path))
}

fn read_options(name: &str, accepted: &str, arguments: &[String]) -> Result<Options> {
    parse_options(name, accepted, &split_words(&arguments.join(" "))?)
}

fn setup(macros: &Macros, arguments: &[String]) -> Result<String> {
    setup_script(macros, &read_options("setup", "a:b:cCDn:Tq", arguments)?)
}

fn setup_script(macros: &Macros, options: &Options) -> Result<String> {
    let name = options.value('n').map_or_else(|| macros.expand("%{NAME}-%{VERSION}"), |name| Ok(name.to_owned()))?;
    macros.set_literal("buildsubdir", &name);
    let directory = shell_quote(&name);
    let unpack = |number: &str, flags: &str| {
        let Some(Source { path, .. }) = macros.source(SourceKind::Source, number)? else { return Ok(String::new()) };
        let command = format!("{} -x {flags}{} || exit", macros.value("__rpmuncompress")?, shell_quote(&path));
        macros.0.archives.borrow_mut().push(path);
        Ok(command)
    };
    let mut lines = vec![format!("cd {}", shell_quote(&macros.value("_builddir")?))];
    if !options.has('D') {
        lines.push(format!("rm -rf {directory}"));
    }
    lines.extend(options.values('b').map(|number| unpack(number, "")).collect::<Result<Vec<_>>>()?);
    if options.has('c') {
        lines.push(format!("mkdir -p {directory}\ncd {directory}"));
    }
    if !options.has('T') {
        lines.push(unpack("0", &if options.has('C') { format!("-C {directory} ") } else { String::new() })?);
    }
    if !options.has('c') {
        lines.push(format!("cd {directory}"));
    }
    lines.extend(options.values('a').map(|number| unpack(number, "")).collect::<Result<Vec<_>>>()?);
    lines.push(macros.expand("%{?_fixperms:%{_fixperms} .}")?);
    Ok(lines.join("\n") + "\n")
}

/// A patch may be compressed. If it cannot be read, `patch` gets a line that it rejects, so the step fails.
fn feed(macros: &Macros, patch: &Source, consumer: &str) -> Result<String> {
    let (title, reader) = (format!("Patch #{} ({}):", patch.number, patch.file_name), macros.value("__rpmuncompress")?);
    Ok(format!(
        "echo {}\n{{ {reader} {} || echo unreadable; }} | {consumer}\n",
        shell_quote(&title),
        shell_quote(&patch.path)
    ))
}

fn patch(macros: &Macros, arguments: &[String]) -> Result<String> {
    let options = read_options("patch", "P:p:REb:z:F:d:o:Z", arguments)?;
    let mut command = macros.expand("%{__patch} %{?_default_patch_flags}")?;
    let fuzz = options.value('F').map_or_else(|| macros.value("_default_patch_fuzz"), |fuzz| Ok(fuzz.to_owned()))?;
    let _ = write!(command, " -p{}", options.value('p').unwrap_or("0"));
    if let Ok(fuzz) = fuzz.parse::<u32>() {
        let _ = write!(command, " --fuzz={fuzz}");
    }
    for (letter, value) in &options.flags {
        let _ = match (letter, value) {
            ('b' | 'z', Some(suffix)) => write!(command, " -b --suffix {suffix}"),
            ('d' | 'o', Some(path)) => write!(command, " -{letter} {path}"),
            ('R' | 'E' | 'Z', _) => write!(command, " -{letter}"),
            _ => Ok(()),
        };
    }
    let mut numbers: Vec<_> = options.values('P').chain(options.operands.iter().map(String::as_str)).collect();
    // Before rpm 4.20, a bare %patch meant the first.
    if numbers.is_empty() {
        numbers.push("0");
    }
    macros.patches(numbers)?.iter().map(|patch| feed(macros, patch, &command)).collect()
}

fn autosetup(macros: &Macros, arguments: &[String]) -> Result<String> {
    let options = read_options("autosetup", "a:b:cCDn:TvNS:p:", arguments)?;
    if let Some(method) = options.value('S') {
        macros.set_literal("__scm", method);
    }
    let mut script = setup_script(macros, &options)?;
    script += &macros.call(&format!("__scm_setup_{}", macros.value("__scm")?), &quiet_flag(&options))?;
    script.push('\n');
    if !options.has('N') {
        script += &apply_patches(macros, &Options { operands: Vec::new(), ..options })?;
    }
    Ok(script)
}

fn autopatch(macros: &Macros, arguments: &[String]) -> Result<String> {
    apply_patches(macros, &read_options("autopatch", "vqp:m:M:", arguments)?)
}

fn quiet_flag(options: &Options) -> Vec<String> {
    if options.has('v') { Vec::new() } else { vec!["-q".to_owned()] }
}

fn apply_patches(macros: &Macros, options: &Options) -> Result<String> {
    let bound = |letter, otherwise| match options.value(letter) {
        Some(number) => {
            number.parse().map_err(|_| bad_input!("-{letter} of %autopatch needs a number, not `{number}`"))
        }
        None => Ok(otherwise),
    };
    let range = bound('m', 0)?..=bound('M', u32::MAX)?;
    let patches: Vec<Source> = if options.operands.is_empty() {
        let is_chosen = |source: &&Source| source.kind == SourceKind::Patch && range.contains(&source.number);
        macros.0.sources.borrow().iter().filter(is_chosen).cloned().collect()
    } else {
        macros.patches(options.operands.iter().map(String::as_str))?
    };
    let method = format!("__scm_apply_{}", macros.value("__scm")?);
    let apply = |(patch, place): (&Source, u32)| {
        let mut arguments = quiet_flag(options);
        arguments.extend(options.value('p').map(|level| format!("-p{level}")));
        arguments.extend(["-m".into(), shell_quote(&patch.file_name), shell_quote(&patch.path), place.to_string()]);
        feed(macros, patch, macros.call(&method, &arguments)?.trim())
    };
    patches.iter().zip(1..).map(apply).collect()
}
