//! What a wheel says of itself.

use hoist_model::{Dependency, Field, Package, Relation, Result, Sense, Tree, paths};

use crate::stanza::Stanza;

/// What installing needs to know, beyond the package's own fields.
#[derive(Clone, Debug)]
pub struct Wheel {
    /// The name of its `.dist-info` directory.
    pub dist_info: String,
    /// Each is `python-abi-platform`.
    pub tags: Vec<String>,
}

/// `None` if the tree is no wheel's. Requirements keep pip's spelling.
pub fn describe(tree: &Tree) -> Result<Option<(Package, Wheel)>> {
    let is_marker = |path: &&String| path.ends_with(".dist-info/WHEEL") && path.matches('/').count() == 1;
    let mut markers = tree.keys().filter(is_marker);
    // An archive of installed packages has several.
    let (Some(marker), None) = (markers.next(), markers.next()) else { return Ok(None) };
    let dist_info = paths::parent(marker).to_owned();
    let read = |name: &str| {
        let path = format!("{dist_info}/{name}");
        let text = tree.get(&path).and_then(|entry| entry.content()).map(|content| content.text(&path));
        Ok::<_, hoist_model::Error>(Stanza::parse(&text.transpose()?.unwrap_or_default()))
    };
    let (metadata, tags) = (read("METADATA")?, Vec::from_iter(read("WHEEL")?.all("Tag").map(String::from)));
    let stated = |name| metadata.get(name).filter(|value| *value != "UNKNOWN");
    let classified =
        metadata.all("Classifier").filter_map(|line| line.strip_prefix("License :: ")?.rsplit(" :: ").next());
    // Some put the licence's whole text where its name belongs.
    let named = stated("License").filter(|text| !text.contains('\n'));
    let listed_url = || Some(stated("Project-URL")?.split_once(',')?.1.trim());
    let fields = [
        (Field::Summary, stated("Summary")),
        (Field::License, stated("License-Expression").or(named).or(classified.last())),
        (Field::Url, stated("Home-page").or_else(listed_url)),
    ];
    let python = stated("Requires-Python").map(|range| format!("python {range}"));
    let needs = metadata.all("Requires-Dist").map(String::from).chain(python);
    let relation = |text: &str| if text.contains("extra ==") { Relation::Suggests } else { Relation::Requires };
    let cpus = ["x86_64", "aarch64", "ppc64le", "s390x", "i686", "riscv64"];
    let cpu = cpus.into_iter().find(|cpu| tags.iter().any(|tag| tag.contains("linux") && tag.ends_with(cpu)));
    let package = Package {
        name: stated("Name").unwrap_or_default().into(),
        version: stated("Version").unwrap_or_default().into(),
        arch: cpu.or(tags.iter().any(|tag| tag.ends_with("-any")).then_some("noarch")).unwrap_or_default().into(),
        fields: fields.into_iter().filter_map(|(field, text)| Some((field, text?.to_owned()))).collect(),
        dependencies: needs.map(|text| Dependency::new(relation(&text), text, Sense::empty())).collect(),
        ..Package::default()
    };
    Ok(Some((package, Wheel { dist_info, tags })))
}

/// The paths in a `RECORD` file, which is CSV.
pub fn recorded_paths(record: &str) -> impl Iterator<Item = String> {
    let unquote = |path: &str| match path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => path.to_owned(),
    };
    record.lines().filter_map(|line| line.rsplitn(3, ',').nth(2)).map(unquote)
}
