//! Turns a finished deb's two trees into a [`Package`].

use hoist_model::{Dependency, Dialect, Field, FileFlags, Package, Relation, Result, Script, Sense, Tree, bad_input};

use super::{ARCHITECTURES, RELATIONS, SCRIPTS};
use crate::stanza::Stanza;

pub fn import(control: &Tree, data: Tree) -> Result<Package> {
    let read = |name: &str| control.get(name).and_then(|entry| entry.content()).map(|file| file.text(name)).transpose();
    let stanza = Stanza::parse(&read("control")?.unwrap_or_default());
    let needed = |name| stanza.get(name).ok_or_else(|| bad_input!("the deb's control file has no {name}"));
    let (version, arch) = (needed("Version")?, needed("Architecture")?);
    let (epoch, version) = version.split_once(':').map_or((None, version), |(epoch, rest)| (epoch.parse().ok(), rest));
    let (version, release) = version.rsplit_once('-').unwrap_or((version, ""));
    let whole = stanza.get("Description").unwrap_or_default();
    let (summary, description) = whole.split_once('\n').unwrap_or((whole, ""));
    let description = Vec::from_iter(description.lines().map(|line| if line == "." { "" } else { line })).join("\n");
    let fields = [
        (Field::Summary, Some(summary)),
        (Field::Description, Some(description.as_str())),
        (Field::Url, stanza.get("Homepage")),
        (Field::Packager, stanza.get("Maintainer")),
        (Field::Group, stanza.get("Section")),
        (Field::License, stanza.get("License")),
    ];
    let mut package = Package {
        dialect: Dialect::Deb,
        name: needed("Package")?.into(),
        epoch,
        version: version.into(),
        release: release.into(),
        arch: ARCHITECTURES.iter().find(|row| row.1 == arch).map_or(arch, |row| row.0).into(),
        build_time: control.values().map(|entry| entry.mtime).max(),
        fields: fields.into_iter().filter_map(|(field, text)| Some((field, text?.to_owned()))).collect(),
        tree: data.into_iter().map(|(path, entry)| (format!("/{path}"), entry)).collect(),
        ..Package::default()
    };
    let plain = RELATIONS.map(|(name, relation)| (name, relation, Sense::empty()));
    let early = [("Pre-Depends", Relation::Requires, Sense::PRE), ("Breaks", Relation::Conflicts, Sense::empty())];
    for (name, relation, sense) in plain.into_iter().chain(early) {
        let items = stanza.all(name).flat_map(|list| list.split(',')).filter(|item| !item.trim().is_empty());
        package.dependencies.extend(items.map(|item| dependency(item, relation, sense)));
    }
    for (name, hook) in SCRIPTS {
        let Some(text) = read(name)? else { continue };
        let (first, body) =
            text.strip_prefix("#!").and_then(|rest| rest.split_once('\n')).unwrap_or(("/bin/sh", &text));
        let interpreter = first.split_ascii_whitespace().map(String::from).collect();
        package.scripts.insert(hook, Script { interpreter, body: body.into(), ..Script::default() });
    }
    for path in read("conffiles")?.unwrap_or_default().lines() {
        package
            .tree
            .get_mut(path.trim())
            .into_iter()
            .for_each(|entry| entry.flags |= FileFlags::CONFIG | FileFlags::NO_REPLACE);
    }
    let is_held =
        |name: &str| ["control", "md5sums", "conffiles"].contains(&name) || SCRIPTS.iter().any(|row| row.0 == name);
    package.deb.files =
        control.iter().filter(|(name, _)| !is_held(name)).map(|(name, entry)| (name.clone(), entry.clone())).collect();
    package.deb.fields = stanza.0.iter().filter(|field| field.0 != "Installed-Size").cloned().collect();
    Ok(package)
}

/// Alternatives become one of rpm's boolean expressions.
fn dependency(text: &str, relation: Relation, sense: Sense) -> Dependency {
    let one = |text: &str| {
        let (name, range) = text
            .split_once('(')
            .map_or((text, ""), |(name, rest)| (name, rest.trim_end().trim_end_matches(')').trim()));
        let version = range.trim_start_matches(['<', '=', '>']);
        let operator = range[..range.len() - version.len()].replace("<<", "<").replace(">>", ">");
        let sense = sense | Sense::from_operator(&operator).unwrap_or_default();
        Dependency { relation, name: name.trim().into(), version: version.trim().into(), sense }
    };
    if !text.contains('|') {
        return one(text);
    }
    let choices: Vec<_> = text.split('|').map(|choice| one(choice).to_string()).collect();
    Dependency::new(relation, format!("({})", choices.join(" or ")), sense)
}
