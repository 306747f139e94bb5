//! A site's `packages.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hoist_model::{Location, Result};

use super::host::LANGUAGES;
use super::spec::{Spec, Wish};
use super::version::{Version, Versions};
use crate::yaml::Node;

/// Spack's choices, where a site states none.
const USUAL_PROVIDERS: &str = include_str!("../../data/spack/providers.toml");

#[derive(Clone)]
pub struct External {
    pub wish: Wish,
    pub version: Version,
    pub prefix: PathBuf,
    /// The program for each language.
    pub compilers: BTreeMap<String, PathBuf>,
    pub location: Option<Location>,
}

pub struct Requirement {
    pub choices: Vec<Spec>,
    pub is_exclusive: bool,
    pub is_conflict: bool,
    pub when: Spec,
    pub location: Location,
}

#[derive(Default)]
pub struct Entry {
    pub externals: Vec<External>,
    pub buildable: Option<(bool, Location)>,
    pub versions: Vec<Versions>,
    /// Its `variants` and `prefer`.
    pub liked: Vec<Spec>,
    pub required: Vec<Requirement>,
}

#[derive(Default)]
pub struct Preferences {
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) providers: BTreeMap<String, Vec<Spec>>,
}

fn spec(node: &Node) -> Result<Spec> {
    Spec::new(node.text()?).map_err(|error| error.at(&node.location))
}

fn one_or_more(node: &Node) -> &[Node] {
    node.list().unwrap_or(std::slice::from_ref(node))
}

impl Preferences {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let mut all = Self::default();
        if let Some(document) = path.map(Node::read).transpose()? {
            let top = document.get("spack").unwrap_or(&document);
            let packages = top.get("packages").or(top.get("packages:"));
            let packages = packages
                .ok_or_else(|| document.error("there is no `packages`").help("start the file with `packages:`"))?;
            for (name, entry) in packages.map()? {
                all.add(name.text()?.trim_end_matches(':'), entry)?;
            }
        }
        for (name, listed) in toml::from_str::<BTreeMap<String, Vec<String>>>(USUAL_PROVIDERS).expect("a test reads it")
        {
            all.providers.entry(name).or_default().extend(listed.iter().flat_map(|text| Spec::new(text)));
        }
        Ok(all)
    }

    /// Offers a module of the same stack for a package, ahead of the site's other externals.
    pub fn add_external(&mut self, text: &str, version: &str, prefix: &Path) -> Result<()> {
        let wish = Spec::new(text)?.root;
        // A compiler is more than a prefix, and only packages.yaml can say the rest.
        if super::host::compiler_name(&wish.name).is_some() {
            return Ok(());
        }
        let version = wish.versions.single().cloned().map_or_else(|| Version::new(version), Ok)?;
        let external = External { wish, version, prefix: prefix.into(), compilers: BTreeMap::new(), location: None };
        self.entries.entry(external.wish.name.clone()).or_default().externals.insert(0, external);
        Ok(())
    }

    /// Makes a version the first choice for its package.
    pub fn prefer(&mut self, name: &str, version: &str) {
        self.entries.entry(name.into()).or_default().versions.splice(..0, Versions::new(&format!("={version}")));
    }

    fn add(&mut self, name: &str, node: &Node) -> Result<()> {
        const KEYS: [&str; 11] = [
            "externals",
            "buildable",
            "version",
            "variants",
            "prefer",
            "require",
            "conflict",
            "providers",
            "compiler",
            "target",
            "permissions",
        ];
        let entry = self.entries.entry(name.into()).or_default();
        for (key, value) in node.map()? {
            let word = KEYS.into_iter().find(|word| key.text().is_ok_and(|text| text.trim_end_matches(':') == *word));
            match word.map_or_else(|| key.word("a key of a package", &KEYS), Ok)? {
                "externals" => {
                    entry.externals = value.list()?.iter().map(|node| external(name, node)).collect::<Result<_>>()?
                }
                "buildable" => {
                    entry.buildable =
                        Some((value.word("true or false", &["true", "false"])? == "true", key.location.clone()))
                }
                "version" => {
                    let read = |node: &Node| Versions::new(node.text()?).map_err(|error| error.at(&node.location));
                    entry.versions = one_or_more(value).iter().map(read).collect::<Result<_>>()?;
                }
                "variants" | "prefer" => {
                    for item in one_or_more(value) {
                        entry.liked.push(spec(item.get("spec").unwrap_or(item))?);
                    }
                }
                "compiler" => entry.liked.extend(value.texts()?.iter().flat_map(|text| Spec::new(&format!("%{text}")))),
                kind @ ("require" | "conflict") => {
                    for item in one_or_more(value) {
                        let listed = ["one_of", "any_of", "spec"].iter().find_map(|key| item.get(key)).unwrap_or(item);
                        entry.required.push(Requirement {
                            choices: one_or_more(listed).iter().map(spec).collect::<Result<_>>()?,
                            is_exclusive: item.get("one_of").is_some(),
                            is_conflict: kind == "conflict",
                            when: item.get("when").map(spec).transpose()?.unwrap_or_default(),
                            location: item.location.clone(),
                        });
                    }
                }
                "providers" => {
                    for (name, listed) in value.map()? {
                        self.providers
                            .insert(name.text()?.into(), listed.list()?.iter().map(spec).collect::<Result<_>>()?);
                    }
                }
                // A preferred target gives way to the CPU's family, and a tree is readable by all.
                _ => {}
            }
        }
        Ok(())
    }

    /// The package's own entry, then that for all.
    pub(super) fn of(&self, name: &str) -> impl Iterator<Item = &Entry> {
        [name, "all"].into_iter().filter_map(|name| self.entries.get(name))
    }
}

fn external(name: &str, node: &Node) -> Result<External> {
    let field = |key: &str, remedy: &str| {
        node.get(key).ok_or_else(|| node.error(format!("this external {name} has no `{key}`")).help(remedy))
    };
    let stated = field("spec", "give it as NAME@VERSION")?;
    let wish = Wish { name: name.into(), ..spec(stated)?.root };
    let version = wish.versions.single().cloned();
    let version = version
        .ok_or_else(|| stated.error(format!("this external {name} has no version")).help("give it as NAME@VERSION"))?;
    let prefix = field("prefix", "hoist loads no module for an external, so give the directory that it is in")?;
    let programs = node.get("extra_attributes").and_then(|more| more.get("compilers"));
    let program = |language: &str| {
        Some((language.to_owned(), programs?.get(language).filter(|path| !path.is_null())?.text().ok()?.into()))
    };
    let compilers = LANGUAGES.into_iter().filter_map(program).collect();
    Ok(External { wish, version, prefix: prefix.text()?.into(), compilers, location: Some(prefix.location.clone()) })
}
