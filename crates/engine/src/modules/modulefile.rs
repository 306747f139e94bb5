//! Writes Tcl that both Lmod and Environment Modules load.

use std::fmt::Write;

use hoist_model::Module;

/// Tells hoist's modulefiles from a site's own.
pub const MARK: &str = "# Written by hoist, which replaces this file.";

/// Lmod copies a search path's entry between double quotes of Lua as it is, though it escapes other values.
const ESCAPE_FOR_LMOD: &str = r#"if {[info exists ModuleTool] && $ModuleTool eq "Lmod"} {
    proc for-lmod {name args} {
        lmod-$name {*}[lrange $args 0 end-1] [string map {\\ \\\\ \" \\\"} [lindex $args end]]
    }
    foreach name {prepend-path append-path remove-path} {
        rename $name lmod-$name
        interp alias {} $name {} for-lmod $name
    }
}
"#;

/// Lmod's built-in Tcl reads Latin-1 and writes UTF-8. Outside a UTF-8 locale, Environment Modules does the reverse.
const RECODE_PREFIX: &str = r#"if {[string length "é"] == 2 && [string match *.tcl [info nameofexecutable]]} {
            set PREFIX [encoding convertfrom utf-8 $PREFIX]
        } elseif {[string length "é"] == 1 && [encoding system] eq "iso8859-1"} {
            set PREFIX [encoding convertto utf-8 $PREFIX]
        }"#;

/// One word of Tcl. Lmod copies some texts between `[===[` and `]===]` of Lua, which they must not close.
pub fn quote(text: &str) -> String {
    let plain = text.replace(char::is_control, " ").replace("]=", "] =");
    let escaped = plain.chars().flat_map(|next| "\\\"$[]{}".contains(next).then_some('\\').into_iter().chain([next]));
    format!("\"{}\"", String::from_iter(escaped))
}

/// The prefixes that one of hoist's modulefiles names.
pub fn prefixes(text: &str) -> Vec<std::path::PathBuf> {
    let unquote =
        |quoted: &str| Vec::from_iter(quoted.split("\\\\").map(|part| part.replace('\\', ""))).join("\\").into();
    text.lines().filter_map(|line| line.strip_prefix("        set PREFIX \"")?.strip_suffix('"')).map(unquote).collect()
}

/// `builds` has the prefix of each CPU's build of one module.
pub fn text(builds: &[(String, &Module)]) -> String {
    let Some((_, first)) = builds.first() else { return format!("#%Module1.0\n{MARK}\n") };
    let mut text = format!("#%Module1.0\n{MARK}\n\n");
    let has_marks = |(prefix, module): &(String, &Module)| {
        let mut changes = module.script.lines().filter(|line| line.contains("-path "));
        module.variables.iter().map(|variable| &variable.path).chain([prefix]).any(|path| path.contains(['"', '\\']))
            || changes.any(|line| line.contains("\\\"") || line.contains("\\\\"))
    };
    text.extend(builds.iter().any(has_marks).then_some(ESCAPE_FOR_LMOD));
    let about = [("", &first.summary), ("URL: ", &first.url), ("License: ", &first.license)];
    for (label, value) in about.into_iter().filter(|row| !row.1.is_empty() && first.script.is_empty()) {
        let _ = writeln!(text, "module-whatis {}", quote(&format!("{label}{value}")));
    }
    let _ = writeln!(text, "conflict {}\n\nswitch -- [uname machine] {{", quote(&first.id.name));
    let for_any = builds.iter().find(|(_, module)| module.cpu == "noarch");
    for (prefix, module) in builds.iter().filter(|(_, module)| module.cpu != "noarch").chain(for_any) {
        let case = if module.cpu == "noarch" { "default".into() } else { quote(&module.cpu) };
        let _ = writeln!(text, "    {case} {{\n{}    }}", body(prefix, module));
    }
    if for_any.is_none() {
        let cpus = Vec::from_iter(builds.iter().map(|(_, module)| module.cpu.as_str())).join(" and ");
        let refusal = quote(&format!("{} is installed only for {cpus}", first.id));
        let _ = writeln!(text, "    default {{\n        if {{[module-info mode load]}} {{ error {refusal} }}\n    }}");
    }
    text + "}\n"
}

fn body(prefix: &str, module: &Module) -> String {
    let mut lines = vec![format!("set PREFIX {}", quote(prefix))];
    lines.extend((!prefix.is_ascii()).then(|| RECODE_PREFIX.into()));
    // Environment Modules has had depends-on only since 5.1.
    let needs = module.requires.iter().map(|name| quote(name));
    lines.extend(needs.map(|name| {
        format!("if {{[info commands depends-on] ne \"\"}} {{ depends-on {name} }} else {{ module load {name} }}")
    }));
    for variable in &module.variables {
        let value = if variable.path.is_empty() {
            "$PREFIX".into()
        } else {
            quote(&variable.path).replacen('"', "\"$PREFIX/", 1)
        };
        // An empty entry keeps the system's own manuals on the path.
        lines.extend((variable.name == "MANPATH").then(|| "append-path MANPATH \"\"".into()));
        lines.push(format!("{} {} {value}", if variable.is_list { "prepend-path" } else { "setenv" }, variable.name));
    }
    lines.iter().map(|line| format!("        {line}\n")).chain([module.script.clone()]).collect()
}
