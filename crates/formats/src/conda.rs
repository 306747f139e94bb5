//! What a conda package says of itself, in its `info` directory.

use hoist_model::{Dependency, Field, Package, Relation, Result, Sense, Tree, bad_input};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A file that holds the prefix in which it was built, to be replaced by the one where it is installed.
#[derive(Clone, Debug)]
pub struct Placeholder {
    pub path: String,
    pub text: String,
    pub is_binary: bool,
}

/// `info/index.json`, or an environment's record of an installed package.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Index {
    pub name: String,
    pub version: String,
    pub files: Vec<String>,
    build_number: u64,
    subdir: String,
    license: Option<String>,
    depends: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct About {
    summary: Option<String>,
    home: Option<String>,
}

#[derive(Default, Deserialize)]
struct Paths {
    paths: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "_path")]
    path: String,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

fn read<T: DeserializeOwned + Default>(tree: &Tree, path: &str) -> Result<T> {
    let Some(content) = tree.get(path).and_then(|entry| entry.content()) else { return Ok(T::default()) };
    serde_json::from_str(&hoist_model::text::decode(content.open()?, content.size, path)?)
        .map_err(|error| bad_input!("the conda package's {path} is malformed: {error}"))
}

/// `None` if the tree is no conda package's. Requirements keep conda's spelling.
pub fn describe(tree: &Tree) -> Result<Option<(Package, Vec<Placeholder>)>> {
    if !tree.contains_key("info/index.json")
        || ["info/paths.json", "info/files"].iter().all(|path| !tree.contains_key(*path))
    {
        return Ok(None);
    }
    let (index, about): (Index, About) = (read(tree, "info/index.json")?, read(tree, "info/about.json")?);
    let fields = [(Field::Summary, about.summary), (Field::License, index.license), (Field::Url, about.home)];
    let package = Package {
        name: index.name,
        version: index.version,
        release: index.build_number.to_string(),
        arch: match index.subdir.as_str() {
            "linux-64" => "x86_64",
            other => other.trim_start_matches("linux-"),
        }
        .into(),
        fields: fields.into_iter().filter_map(|(field, text)| Some((field, text?))).collect(),
        dependencies: index
            .depends
            .iter()
            .map(|text| Dependency::new(Relation::Requires, text, Sense::empty()))
            .collect(),
        ..Package::default()
    };
    let placeholder = |listed: Listed| {
        let is_binary = listed.file_mode.as_deref() == Some("binary");
        Some(Placeholder {
            path: listed.path,
            text: listed.prefix_placeholder.filter(|text| !text.is_empty())?,
            is_binary,
        })
    };
    if !tree.contains_key("info/paths.json") && tree.contains_key("info/has_prefix") {
        return Err(bad_input!("the conda package lists its files as conda did before 4.3").help("use a newer build"));
    }
    Ok(Some((package, read::<Paths>(tree, "info/paths.json")?.paths.into_iter().filter_map(placeholder).collect())))
}
