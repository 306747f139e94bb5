//! `%find_lang`: lists a program's translations for `%files -f`.

use std::path::Path;

use hoist_model::{Result, bad_input, failed};

use super::walk;

const OPTIONS: [&str; 8] = [
    "--all-name",
    "--without-mo",
    "--with-man",
    "--with-qt",
    "--with-gnome",
    "--with-mate",
    "--with-kde",
    "--with-html",
];

pub fn list(root: &Path, arguments: &[String]) -> Result<()> {
    let (options, operands): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|word| word.starts_with("--"));
    if let Some(unknown) = options.iter().find(|option| !OPTIONS.contains(option)) {
        return Err(
            bad_input!("%find_lang has no option {unknown}").help(format!("its options are {}", OPTIONS.join(" ")))
        );
    }
    let (names, output) = match operands.split_last() {
        Some((last, others)) if last.ends_with(".lang") && !others.is_empty() => (others, (*last).to_owned()),
        Some(_) => (&operands[..], format!("{}.lang", operands[0])),
        None => return Err(bad_input!("%find_lang needs the name of a program")),
    };
    let has = |option: &str| options.contains(&option);
    let is_named = |name: &str| has("--all-name") || names.contains(&name);
    let mut lines = String::new();
    for entry in walk(root) {
        let path = format!("/{}", entry.path().strip_prefix(root).unwrap_or(entry.path()).display());
        let parts: Vec<_> = path.split('/').collect();
        let is_help = has("--with-gnome") || has("--with-mate");
        let found = match (parts.as_slice(), entry.file_type().is_dir()) {
            ([.., "locale", language, _, file], false)
                if !has("--without-mo") && file.strip_suffix(".mo").is_some_and(is_named) =>
            {
                Some((*language, "", ""))
            }
            // Pages are compressed after this, which changes their names.
            ([.., "man", language, section, file], false) if has("--with-man") && section.starts_with("man") => {
                file.split('.').next().is_some_and(is_named).then_some((*language, "", "*"))
            }
            ([.., file], false) if has("--with-qt") => qt_language(file, &is_named).map(|language| (language, "", "")),
            ([.., "share", "help", language, name] | [.., "gnome" | "mate", "help", name, language], true)
                if is_help && is_named(name) =>
            {
                Some((*language, "%doc ", ""))
            }
            ([.., "gnome" | "mate", "help", name], true) if is_help && is_named(name) => Some(("C", "%dir ", "")),
            ([.., "doc", "HTML", language, name], true)
                if (has("--with-kde") || has("--with-html")) && is_named(name) =>
            {
                Some((*language, "", ""))
            }
            _ => None,
        };
        if let Some((locale, directive, ending)) = found {
            let language = locale.split('_').next().filter(|language| *language != "C");
            let path = hoist_spec::glob::escape(&path).replace(' ', "\\ ").replace('%', "%%");
            lines += &format!(
                "{}{directive}{path}{ending}\n",
                language.map(|language| format!("%lang({language}) ")).unwrap_or_default()
            );
        }
    }
    fs_err::write(&output, &lines)?;
    if lines.is_empty() {
        return Err(failed!("no translations of {} were installed", names.join(" or "))
            .help("check the name that %find_lang is given"));
    }
    Ok(())
}

/// Qt names a translation `NAME_LANGUAGE.qm`, where both parts may hold underscores.
fn qt_language<'a>(file: &'a str, is_named: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    let stem = file.strip_suffix(".qm")?;
    let is_language = |text: &str| {
        text.split(['_', '@'])
            .next()
            .is_some_and(|code| (2..=3).contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_lowercase()))
    };
    let splits = stem.rmatch_indices('_').map(|(at, _)| (&stem[..at], &stem[at + 1..]));
    splits.filter(|(name, language)| is_named(name) && is_language(language)).map(|split| split.1).next()
}
