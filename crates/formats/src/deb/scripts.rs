//! Wraps one package manager's scripts for the other. rpm passes a count of installed copies, and dpkg an action.

use std::collections::BTreeMap;

use hoist_model::paths::shell_quote as quote;
use hoist_model::{Hook, Package, Result, Script, bad_input, paths};

fn shell(body: String) -> Script {
    Script { interpreter: vec!["/bin/sh".into()], body, ..Script::default() }
}

/// A command that runs `script`, to which its arguments can be added.
fn call(script: &Script) -> String {
    let interpreter = Vec::from_iter(script.interpreter.iter().map(|word| quote(word))).join(" ");
    let is_shell = script.interpreter.iter().any(|word| ["sh", "bash", "dash"].contains(&paths::file_name(word)));
    match script.body.trim() {
        "" => interpreter,
        _ if is_shell => format!("{interpreter} -c {} \"$0\"", quote(&script.body)),
        _ => format!("printf '%s\\n' {} | {interpreter} /dev/stdin", quote(&script.body)),
    }
}

/// dpkg does this with a trigger.
pub fn only_runs_ldconfig(script: &Script) -> bool {
    let program =
        if script.body.trim().is_empty() { script.interpreter.join(" ") } else { script.body.trim().to_owned() };
    ["ldconfig", "/sbin/ldconfig", "/usr/sbin/ldconfig"].contains(&program.as_str())
        || *script == Script::ldconfig_if_present()
}

/// `losses` gets what has no place in a deb.
pub fn for_dpkg(package: &Package, losses: &mut Vec<String>) -> Result<BTreeMap<Hook, Script>> {
    const REMOVAL: &str = "remove) count=0 ;;\nupgrade) count=1 ;;";
    let places = [
        (Hook::PreInstall, "install) count=1 ;;\nupgrade) count=2 ;;", [Hook::PreTransaction, Hook::PreInstall]),
        (
            Hook::PostInstall,
            "configure) if [ -z \"$2\" ]; then count=1; else count=2; fi ;;",
            [Hook::PostInstall, Hook::PostTransaction],
        ),
        (Hook::PreRemove, REMOVAL, [Hook::PreRemoveTransaction, Hook::PreRemove]),
        (Hook::PostRemove, REMOVAL, [Hook::PostRemove, Hook::PostRemoveTransaction]),
    ];
    losses.extend(package.scripts.get(&Hook::Verify).map(|_| "%verifyscript".into()));
    losses.extend(package.triggers.first().map(|_| "its triggers".into()));
    let mut scripts = BTreeMap::new();
    for (place, cases, hooks) in places {
        let mut calls = String::new();
        let own = hooks.iter().filter_map(|hook| Some((hook, package.scripts.get(hook)?)));
        for (hook, script) in own.filter(|(_, script)| !only_runs_ldconfig(script)) {
            if script.interpreter.first().is_some_and(|program| program == "<lua>")
                || script.expand_macros
                || script.expand_tags
            {
                return Err(bad_input!(
                    "%{} of {} needs rpm's own Lua or macros, which a deb cannot run",
                    hook.name(),
                    package.name
                )
                .help("write it in plain shell, or leave it out with %if 0%{?debian}%{?ubuntu} and build with --for"));
            }
            // rpm goes on after a script that fails once the files are in place, or gone.
            let is_fatal = matches!(place, Hook::PreInstall | Hook::PreRemove);
            let otherwise =
                if is_fatal { String::new() } else { format!(" || echo 'warning: %{} failed' >&2", hook.name()) };
            calls += &format!("{} \"$count\"{otherwise}\n", call(script));
        }
        let body = format!("set -e\ncase $1 in\n{cases}\n*) exit 0 ;;\nesac\n{calls}");
        scripts.extend((!calls.is_empty()).then(|| (place, shell(body))));
    }
    Ok(scripts)
}

/// rpm does not tell a script the other version, so this one's stands for it.
pub fn for_rpm(package: &Package) -> BTreeMap<Hook, Script> {
    let version = quote(package.full_version().trim_end_matches('-'));
    let wrap = |(&hook, script): (&Hook, &Script)| {
        let (first, alone, upgrading) = match hook {
            Hook::PreInstall => (1, "install", "upgrade"),
            Hook::PostInstall => (1, "configure", "configure"),
            _ => (0, "remove", "upgrade"),
        };
        let choose = format!("if [ \"$1\" = {first} ]; then set -- {alone}; else set -- {upgrading} {version}; fi");
        (hook, shell(format!("{choose}\n{} \"$@\"", call(script))))
    };
    package.scripts.iter().map(wrap).collect()
}
