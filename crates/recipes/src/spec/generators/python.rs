//! What Python modules and their distributions provide and require, named as Fedora and its relatives name it.

use hoist_model::{Entry, Relation, Result, failed, text};

use super::markers;

/// The `3.12` of `/usr/lib/python3.12/...`.
fn python_version(path: &str) -> &str {
    path.split('/').find_map(|part| part.strip_prefix("python")).unwrap_or_default()
}

pub fn abi(path: &str, _: &Entry, _: Relation) -> Result<Vec<String>> {
    Ok(vec![format!("python(abi) = {}", python_version(path))])
}

pub fn distribution(path: &str, entry: &Entry, relation: Relation) -> Result<Vec<String>> {
    let Some(content) = entry.content() else { return Ok(Vec::new()) };
    let (python, metadata) = (python_version(path), text::read(&content.path)?);
    let headers = metadata.split("\n\n").next().unwrap_or_default();
    let values = |key: &'static str| {
        let pairs = headers.lines().filter_map(|line| line.split_once(':'));
        pairs.filter(move |pair| pair.0.eq_ignore_ascii_case(key)).map(|pair| pair.1.trim().to_owned())
    };
    if relation == Relation::Provides {
        let (Some(name), Some(version)) = (values("Name").next(), values("Version").next()) else {
            return Ok(Vec::new());
        };
        let major = python.split('.').next().unwrap_or_default();
        return Ok([python, major]
            .map(|python| format!("python{python}dist({}) = {}", normalise(&name), rpm_version(&version)))
            .into());
    }
    let mut needs: Vec<_> = values("Requires-Dist").collect();
    let egg_needs = content.path.with_file_name("requires.txt");
    if needs.is_empty() && path.ends_with("/PKG-INFO") && egg_needs.symlink_metadata().is_ok_and(|file| file.is_file())
    {
        needs = egg_requirements(&text::read(&egg_needs)?);
    }
    let mut found = vec![format!("python(abi) = {python}")];
    for need in needs {
        let (requirement, marker) = need.split_once(';').unwrap_or((&need, ""));
        if markers::holds(marker, python)
            .ok_or_else(|| failed!("{path} has a marker that hoist cannot read: {need}"))?
        {
            found.extend(convert(requirement, python));
        }
    }
    Ok(found)
}

/// In `requires.txt`, a heading `[extra:marker]` applies to the lines below it.
fn egg_requirements(text: &str) -> Vec<String> {
    let (mut marker, mut needs) = (Some(""), Vec::new());
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match line.strip_prefix('[').and_then(|heading| heading.strip_suffix(']')) {
            Some(heading) => marker = heading.strip_prefix(':'),
            None => needs.extend(marker.map(|marker| format!("{line};{marker}"))),
        }
    }
    needs
}

fn normalise(name: &str) -> String {
    name.to_ascii_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

/// Turns `name[extra] >=1,<2` into rpm's syntax, once for the name and once for each extra.
fn convert(requirement: &str, python: &str) -> Vec<String> {
    let requirement = requirement.split('@').next().unwrap_or_default().replace([' ', '(', ')'], "");
    let (name, rest) =
        requirement.split_at(requirement.find(['[', '<', '>', '=', '!', '~']).unwrap_or(requirement.len()));
    let (extras, bounds) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).unwrap_or(("", rest));
    let describe = |extra: &str| {
        let extra = if extra.is_empty() { String::new() } else { format!("[{}]", extra.to_ascii_lowercase()) };
        let name = format!("python{python}dist({}{extra})", normalise(name));
        let mut terms: Vec<_> =
            bounds.split(',').filter(|bound| !bound.is_empty()).map(|bound| convert_bound(&name, bound)).collect();
        terms.sort();
        match terms.len() {
            0 => name,
            1 => terms.remove(0),
            _ => format!("({})", terms.join(" with ")),
        }
    };
    extras.split(',').map(describe).collect()
}

fn convert_bound(name: &str, bound: &str) -> String {
    let version = bound.trim_start_matches(['<', '>', '=', '!', '~']);
    let operator = &bound[..bound.len() - version.len()];
    let (is_prefix, version) = version.strip_suffix(".*").map_or((false, version), |prefix| (true, prefix));
    let (low, mut numbers) = (rpm_version(version), release_numbers(version));
    if operator == "~=" && numbers.len() > 1 {
        numbers.pop();
    }
    numbers.last_mut().into_iter().for_each(|last| *last = last.saturating_add(1));
    let above = rpm_version(&numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join("."));
    // `~~` sorts before all of a version's pre-releases.
    match (operator, is_prefix) {
        ("~=", _) => format!("({name} >= {low} with {name} < {above})"),
        ("==", true) => format!("({name} >= {low}~~ with {name} < {above}~~)"),
        ("!=", true) => format!("({name} < {low}~~ or {name} >= {above}~~)"),
        ("!=", false) => format!("({name} < {low} or {name} > {low})"),
        ("<", _) if !low.contains('~') => format!("{name} < {low}~~"),
        (">", false) if !low.contains(['~', '^']) => format!("{name} > {low}.0"),
        ("==" | "===", _) => format!("{name} = {low}"),
        _ => format!("{name} {operator} {low}"),
    }
}

fn release_numbers(version: &str) -> Vec<u64> {
    let release = version.rsplit('!').next().unwrap_or_default().trim_start_matches('v');
    let end = release.find(|next: char| !next.is_ascii_digit() && next != '.').unwrap_or(release.len());
    release[..end].split('.').map_while(|number| number.parse().ok()).collect()
}

/// A PEP 440 version as one that rpm orders the same way.
fn rpm_version(version: &str) -> String {
    let version = version.split('+').next().unwrap_or_default().to_ascii_lowercase();
    let (epoch, rest) =
        version.split_once('!').map_or((String::new(), version.as_str()), |(epoch, rest)| (format!("{epoch}:"), rest));
    let mut numbers = release_numbers(rest);
    while numbers.len() > 1 && numbers.last() == Some(&0) {
        numbers.pop();
    }
    let release = numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(".");
    let stage =
        rest.trim_start_matches(|next: char| next.is_ascii_digit() || "v.".contains(next)).replace(['.', '-', '_'], "");
    let mark = match stage.as_str() {
        "" => "",
        _ if stage.starts_with("dev") => "~~",
        _ if stage.starts_with("post") => "^",
        _ => "~",
    };
    format!("{epoch}{}{mark}{stage}", if release.is_empty() { "0" } else { &release })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_become_rpms() {
        for (requirement, expected) in [
            ("Zope.Interface", "P(zope-interface)"),
            ("numpy (>=1.20.0)", "P(numpy) >= 1.20"),
            ("numpy>=1.0rc1,<3", "(P(numpy) < 3~~ with P(numpy) >= 1~rc1)"),
            ("a~=1.4.2", "(P(a) >= 1.4.2 with P(a) < 1.5)"),
            ("a==2.*", "(P(a) >= 2~~ with P(a) < 3~~)"),
            ("a[Fast]==1!2.post1", "P(a[fast]) = 1:2^post1"),
        ] {
            assert_eq!(convert(requirement, "3.12"), [expected.replace('P', "python3.12dist")]);
        }
    }
}
