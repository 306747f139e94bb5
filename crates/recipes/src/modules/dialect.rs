//! Translates a Pmodules modulefile into Tcl that Lmod and Environment Modules load, with what Pmodules implies.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use hoist_engine::modules::modulefile::quote;
use hoist_model::{Module, ModuleName, Variable};

use crate::block::versions;

const COMMANDS: [&str; 6] =
    ["module-url", "module-license", "module-maintainer", "module-help", "module-addgroup", "set-family"];

/// Each directory, the lists that it goes in front of, and the ending of the variable that names it.
const IMPLIED: [(&str, &[&str], &str); 11] = [
    ("bin", &["PATH"], ""),
    ("sbin", &["PATH"], ""),
    ("share/man", &["MANPATH"], ""),
    ("include", &["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"], "INCLUDE_DIR"),
    ("lib", &["LIBRARY_PATH", "LD_LIBRARY_PATH"], "LIBRARY_DIR"),
    ("lib64", &["LIBRARY_PATH", "LD_LIBRARY_PATH"], "LIBRARY_DIR"),
    ("lib/pkgconfig", &["PKG_CONFIG_PATH"], ""),
    ("share/pkgconfig", &["PKG_CONFIG_PATH"], ""),
    ("lib/cmake", &["CMAKE_MODULE_PATH"], ""),
    ("share/cmake", &["CMAKE_MODULE_PATH"], ""),
    ("share/NAME/cmake", &["CMAKE_MODULE_PATH"], ""),
];

const PROCEDURES: &str = r#"set hoist_help {}
proc ModulesHelp {} { puts stderr $::hoist_help }
proc module-help {args} { append ::hoist_help "[join $args]\n" }
proc module-url {args} { module-whatis "URL: [join $args]" }
proc module-license {args} { module-whatis "License: [join $args]" }
proc module-maintainer {args} { module-whatis "Maintainer: [join $args]" }
proc module-addgroup {group} {
    set variable [string map {- _} [string toupper $group]]
    setenv $variable $::P
    setenv ${variable}_VERSION $::V
    set ::$group $::P
    set ::${group}_version $::V
    foreach root $::hoist_roots { prepend-path MODULEPATH $root/$group/modulefiles/$::hoist_path }
}
proc set-family {group} { module-addgroup $group }
"#;

pub struct Context<'a> {
    pub name: &'a str,
    /// With its suffix.
    pub version: &'a str,
    pub group: &'a str,
    /// The modulefile's, under its group's `modulefiles`.
    pub path: &'a str,
    /// The directories that hold groups, the one that wins last.
    pub roots: &'a [PathBuf],
    /// Where the prefix's files are.
    pub files: &'a Path,
}

pub fn is_pmodules(text: &str) -> bool {
    text.starts_with("#%Pmodule")
        || text.lines().filter_map(|line| line.split_whitespace().next()).any(|word| COMMANDS.contains(&word))
}

/// The words after a command that starts a line.
fn argument<'a>(text: &'a str, command: &str) -> Option<&'a str> {
    let rest = text
        .match_indices(command)
        .find(|(at, _)| text[..*at].rsplit('\n').next().is_some_and(|before| before.trim().is_empty()));
    let rest = text[rest?.0 + command.len()..].trim_start();
    let end = [('"', '"'), ('{', '}')].into_iter().find(|pair| rest.starts_with(pair.0));
    end.map_or(rest.lines().next(), |pair| rest[1..].split(pair.1).next())
}

/// Gives the module's description, variables and script.
pub fn translate(text: &str, context: &Context) -> Module {
    let stem = ModuleName { name: context.name.into(), version: String::new() }.variable_stem();
    let unwanted = ["set dont-setenv", "set ::dont-setenv"]
        .iter()
        .find_map(|command| argument(&text.replace('\t', " "), command).map(String::from))
        .unwrap_or_default();
    let is_wanted = |name: &str| !unwanted.split_whitespace().any(|word| word == name);
    let single =
        |ending: &str, path: &str| Variable { name: format!("{stem}_{ending}"), path: path.into(), is_list: false };
    let mut variables = Vec::from(["PREFIX", "DIR", "HOME"].map(|ending| single(ending, "")));
    for (directory, lists, ending) in IMPLIED {
        let directory = directory.replace("NAME", context.name);
        if context.files.join(&directory).is_dir() {
            variables.extend(lists.iter().map(|&name| Variable {
                name: name.into(),
                path: directory.clone(),
                is_list: true,
            }));
            variables.extend((!ending.is_empty()).then(|| single(ending, &directory)));
        }
    }
    variables.retain(|variable| is_wanted(&variable.name));

    let mut script = String::new();
    let own = [
        ("P", context.name),
        ("name", context.name),
        ("version", context.version),
        ("GROUP", context.group),
        ("group", context.group),
        ("hoist_path", context.path),
    ];
    for (name, value) in
        own.map(|(name, value)| (name, value.to_owned())).into_iter().chain(versions::parts(context.version))
    {
        let _ = writeln!(script, "set {name} {}", quote(&value));
    }
    let _ = writeln!(
        script,
        "set hoist_roots [list {}]",
        Vec::from_iter(context.roots.iter().map(|root| quote(&root.to_string_lossy()))).join(" ")
    );
    script.extend(is_wanted(&format!("{stem}_VERSION")).then(|| format!("setenv {stem}_VERSION $V\n")));
    let list =
        ModuleName { name: format!("PMODULES_LOADED_{}", context.group), version: String::new() }.variable_stem();
    let _ = write!(script, "append-path {list} $P/$V\n{PROCEDURES}{}\n", nested(text));
    let about = |command| {
        Vec::from_iter(argument(text, command).unwrap_or_default().split_whitespace()).join(" ").replace('\\', "")
    };
    Module {
        summary: about("module-whatis"),
        url: about("module-url"),
        license: about("module-license"),
        variables,
        script,
        ..Module::default()
    }
}

/// The text will stand between braces, which a lone one in a comment or a string would end.
fn nested(text: &str) -> String {
    let (mut depth, mut is_escaped, mut is_balanced) = (0, false, true);
    for next in text.chars() {
        depth += i32::from(next == '{' && !is_escaped) - i32::from(next == '}' && !is_escaped);
        (is_balanced, is_escaped) = (is_balanced && depth >= 0, next == '\\' && !is_escaped);
    }
    if is_balanced && depth == 0 {
        return text.into();
    }
    let escaped = text.chars().flat_map(|next| "\\\"$[]{}".contains(next).then_some('\\').into_iter().chain([next]));
    format!("eval \"{}\"", String::from_iter(escaped))
}
