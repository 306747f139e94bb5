//! Installs a wheel that holds a Python package, as pip would into a prefix.

use hoist_engine::import::Wheel;
use hoist_engine::scratch::MadeFiles;
use hoist_model::{Entry, Result, Tree, bad_input, paths};

use super::arrange::in_library_wheel;
use super::licence::is_licence_file;
use crate::prefix::relocate;

/// It names no version, since one wheel may serve several.
pub const SITE_PACKAGES: &str = "lib/python3/site-packages";
const INTERPRETER: &str = "#!/usr/bin/python3";

/// False for a wheel that only carries libraries, headers or programs.
pub fn is_package(tree: &Tree, wheel: &Wheel) -> bool {
    let mut files =
        tree.iter().filter(|(path, entry)| !entry.is_directory() && paths::below(path, &wheel.dist_info).is_none());
    let is_carried = |(path, entry): (&String, &Entry)| match paths::file_name(path) {
        "__init__.py" => entry.size() < 1024,
        name => {
            in_library_wheel(path).is_some()
                && !name.contains(".cpython-")
                && !name.contains(".abi3.")
                && (!name.ends_with(".py") || path.contains("/include/"))
        }
    };
    !(files.clone().any(|(path, _)| in_library_wheel(path).is_some_and(|inner| inner.contains('/')))
        && files.all(is_carried))
}

pub fn install(tree: Tree, wheel: &Wheel, name: &str, made: &MadeFiles) -> Result<Tree> {
    let data = wheel.dist_info.replace(".dist-info", ".data");
    let destination = |path: &str| match paths::below(path, &data).map(|inside| inside.split_once('/')) {
        None => (path != data).then(|| format!("{SITE_PACKAGES}/{path}")),
        Some(Some(("scripts", rest))) => Some(format!("bin/{rest}")),
        Some(Some(("headers", rest))) => Some(format!("include/{name}/{rest}")),
        Some(Some(("data", rest))) => Some(rest.to_owned()),
        Some(inside) => inside.map(|(_, rest)| format!("{SITE_PACKAGES}/{rest}")),
    };
    let mut installed = relocate(&tree, destination)?;
    let script = |body: &str| {
        let mut entry = made.add(format!("{INTERPRETER}\n{body}").as_bytes())?;
        entry.analysis.interpreter = Some(INTERPRETER[2..].into());
        Ok::<_, hoist_model::Error>(entry)
    };
    for (path, entry) in installed.iter_mut().filter(|(path, _)| path.starts_with("bin/")) {
        if let Some(content) = entry
            .content()
            .filter(|_| entry.analysis.interpreter.as_deref().is_some_and(|line| line.starts_with("python")))
        {
            *entry = script(content.text(path)?.split_once('\n').map_or("", |parts| parts.1))?;
        }
    }
    let listing = format!("{}/entry_points.txt", wheel.dist_info);
    let text = tree
        .get(&listing)
        .and_then(Entry::content)
        .map(|content| content.text(&listing))
        .transpose()?
        .unwrap_or_default();
    let mut section = "";
    for line in text.lines().map(str::trim) {
        section = if line.starts_with('[') { line } else { section };
        if let Some((command, target)) =
            line.split_once('=').filter(|_| ["[console_scripts]", "[gui_scripts]"].contains(&section))
        {
            let is_dotted = |text: &str| {
                text.split('.')
                    .all(|word| !word.is_empty() && word.chars().all(|next| next.is_alphanumeric() || next == '_'))
            };
            let (command, target) = (command.trim(), target.split('[').next().unwrap_or_default());
            let parts = target.split_once(':').map(|(module, function)| (module.trim(), function.trim()));
            let parts = parts.filter(|parts| {
                is_dotted(parts.0)
                    && is_dotted(parts.1)
                    && !command.contains('/')
                    && !command.trim_matches('.').is_empty()
            });
            let (module, function) = parts.ok_or_else(|| bad_input!("{listing} has the malformed line `{line}`"))?;
            let first = function.split('.').next().unwrap_or(function);
            let body = format!(
                "import sys\n\nfrom {module} import {first}\n\nif __name__ == \"__main__\":\n    sys.exit({function}())\n"
            );
            installed.insert(format!("bin/{command}"), script(&body)?);
        }
    }
    let licence = tree
        .iter()
        .filter(|(path, entry)| is_licence_file(path) && entry.content().is_some())
        .min_by_key(|(path, _)| path.matches('/').count());
    installed
        .extend(licence.map(|(path, entry)| (format!("share/doc/{name}/{}", paths::file_name(path)), entry.clone())));
    Ok(installed)
}

/// A module's commands run under whichever Python is loaded with it.
pub fn with_any_interpreter(tree: &mut Tree, made: &MadeFiles) -> Result<()> {
    for (path, entry) in tree.iter_mut().filter(|(path, entry)| {
        path.starts_with("bin/") && entry.analysis.interpreter.as_deref() == Some(&INTERPRETER[2..])
    }) {
        let text = entry.content().map(|content| content.text(path)).transpose()?.unwrap_or_default();
        entry.kind = made.add(text.replacen(INTERPRETER, "#!/usr/bin/env python3", 1).as_bytes())?.kind.clone();
    }
    Ok(())
}
