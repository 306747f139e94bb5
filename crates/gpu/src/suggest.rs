//! Declares the GPU libraries that a package loads with dlopen, which no dependency generator sees.

use std::collections::BTreeMap;

use hoist_model::{Dependency, Package, Relation, Result, Sense, Tree, paths};

use crate::facts::{Depth, Facts};
use crate::knowledge::Knowledge;

#[derive(Clone, serde::Serialize)]
pub struct Suggestion {
    pub package: String,
    pub library: String,
    /// The first file that loads it.
    pub loaded_by: String,
    pub reason: String,
}

/// A file for which the recipe turned found requirements off gets none of these either.
pub fn add(package: &mut Package, knowledge: &Knowledge) -> Result<Vec<Suggestion>> {
    let has_found_needs = |entry: &hoist_model::Entry| {
        let mut dependencies = entry.analysis.dependencies.iter();
        entry.analysis.binary.is_some() && dependencies.any(|item| item.sense.contains(Sense::FOUND_REQUIREMENT))
    };
    let binaries = package.tree.iter().filter(|(_, entry)| has_found_needs(entry));
    let binaries: Tree = binaries.map(|(path, entry)| (path.clone(), entry.clone())).collect();
    let files = Facts::of_tree(&binaries, Depth::Headers, knowledge)?;
    let cuda = files.iter().filter_map(|(_, facts)| facts.cuda).max().map(|release| release.major);
    let mut found = BTreeMap::new();
    for (path, facts) in &files {
        for opened in knowledge.opened_by(path, facts, cuda) {
            let Some(library) = opened.soname else { continue };
            let capability = if facts.binary.is_64_bit { format!("{library}()(64bit)") } else { library.clone() };
            let (loaded_by, reason) = (paths::file_name(path).to_owned(), opened.reason.to_owned());
            found.entry(capability).or_insert(Suggestion { package: package.name.clone(), library, loaded_by, reason });
        }
    }
    package.dependencies.iter().for_each(|declared| drop(found.remove(&declared.name)));
    found.retain(|_, suggestion| package.tree.keys().all(|path| paths::file_name(path) != suggestion.library));
    let suggests = |name: &String| Dependency::new(Relation::Suggests, name, Sense::FOUND_REQUIREMENT);
    package.dependencies.extend(found.keys().map(suggests));
    Ok(found.into_values().collect())
}
