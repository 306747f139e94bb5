//! Finds a package's source, resources and patches, and lays them out as Spack does.

use std::path::Path;

use hoist_engine::fetch;
use hoist_engine::sandbox::{self, Messages, Sandbox};
use hoist_model::{Result, bad_input};
use serde_json::json;

use super::{Installer, branch_key};
use crate::spack::python::Call;
use crate::spack::recipe::{Patch, Source};
use crate::spack::sources::{Addresses, Fetched, Wanted};

impl Installer<'_> {
    pub(in crate::spack) fn all_wanted(&self, indexes: &[usize]) -> Result<Vec<Vec<Option<Wanted>>>> {
        if indexes.is_empty() {
            return Ok(Vec::new());
        }
        let sandbox = Sandbox::started(&self.repository.engine)?;
        let call = Call { sandbox: &sandbox, graph: &self.graph, building: None, messages: Messages::Keep(None) };
        let addresses: Vec<Addresses> =
            call.run(&self.repository.roots, json!({"task": "addresses", "indexes": indexes}))?;
        indexes.iter().zip(addresses).map(|(&index, addresses)| self.wanted(index, addresses)).collect()
    }

    /// Its source, then each resource, then each patch. `None` stands for one that needs no fetching.
    fn wanted(&self, index: usize, addresses: Addresses) -> Result<Vec<Option<Wanted>>> {
        let (node, mut all) = (&self.graph.nodes[index], Vec::new());
        let (recipe, name) = (self.repository.get(&node.name)?, &node.name);
        let release = recipe.release(&node.version).ok_or_else(|| {
            bad_input!("the recipe of {name} has no version {}", node.version)
                .help("use the recipes that it was resolved with")
        })?;
        let source = Source { git: release.what.source.git.clone().or(addresses.git), ..release.what.source.clone() };
        let in_mirror = format!("{name}/{name}-{}", node.version);
        all.push(addresses.has_code.then(|| Wanted {
            source,
            urls: addresses.urls,
            in_mirror: in_mirror.clone(),
            commit: None,
            location: release.location(),
        }));
        let other = |source: Source, location| Wanted {
            urls: Vec::from_iter(source.url.clone()),
            source,
            in_mirror: format!("{in_mirror}-part"),
            commit: None,
            location,
        };
        for resource in &recipe.resource {
            all.push(
                self.graph.applies(index, resource)?.then(|| other(resource.what.source.clone(), resource.location())),
            );
        }
        for patch in &self.patches[&index] {
            let Patch { path, sha256, archive_sha256, .. } = patch.what.clone();
            let source = Source {
                expand: archive_sha256.is_some(),
                checksum: archive_sha256.or(sha256),
                url: Some(path.clone()),
                ..Source::default()
            };
            if !fetch::is_url(&path) && !Path::new(&path).is_file() {
                return Err(bad_input!("the patch {path} is missing")
                    .at(&patch.location())
                    .help("put it beside the recipe"));
            }
            all.push(fetch::is_url(&path).then(|| other(source, patch.location())));
        }
        for wanted in all.iter_mut().flatten() {
            wanted.commit =
                wanted.branch().and_then(|(url, branch)| node.commits.get(&branch_key(url, branch))).cloned();
        }
        Ok(all)
    }

    /// Gives the request's description of it.
    pub(super) fn stage(
        &self,
        index: usize,
        sandbox: &Sandbox,
        fetched: &[Option<Fetched>],
    ) -> Result<serde_json::Value> {
        let (engine, node) = (&self.repository.engine, &self.graph.nodes[index]);
        let (stage, recipe) = (sandbox.build_directory().join("stage"), self.repository.get(&node.name)?);
        sandbox.create_directory(&stage)?;
        let host = sandbox.resolve(&stage, sandbox::Wanted::Write)?;
        let (source, main) = (host.join("spack-src"), fetched[0].as_ref());
        main.map_or_else(|| Ok(fs_err::create_dir(&source)?), |main| main.lay_out(engine, &source).map(drop))?;
        for (resource, file) in recipe.resource.iter().zip(&fetched[1..]) {
            file.iter().try_for_each(|file| {
                file.place(engine, &source, &resource.what.destination, &resource.what.placement)
            })?;
        }
        let mut patches = Vec::new();
        for (patch, file) in self.patches[&index].iter().zip(&fetched[1 + recipe.resource.len()..]) {
            let (mut patch, directory) = (patch.what.clone(), format!("patch-{}", patches.len()));
            if let Some(file) = file {
                file.lay_out(engine, &host.join(&directory))?;
                let inside = fs_err::read_dir(host.join(&directory))?.flatten().next().map(|entry| entry.file_name());
                patch.path = stage.join(directory).join(inside.unwrap_or_default()).display().to_string();
            }
            patches.push(patch);
        }
        let archive = main
            .map(|main| stage.join("spack-src").join(&main.origin.file))
            .filter(|_| main.is_some_and(|main| source.join(&main.origin.file).is_file()));
        let described = json!({"path": stage, "source_path": stage.join("spack-src"), "archive_file": archive});
        Ok(json!({"task": "build", "index": index, "jobs": engine.threads, "stage": described, "patches": patches}))
    }
}
