//! A block's builds as a stack sees them.

use std::path::PathBuf;

use hoist_engine::Engine;
use hoist_engine::modules::ModuleTree;
use hoist_model::{Module, Result};

use super::sources::Finder;
use super::{Block, Build, Destination, Selection, Stage};
use crate::outline::{ModuleOutline, Outline, SourceFile};

impl Block {
    /// Each of its files but `config.yaml`, logs, notes and what builds wrote.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let is_output = |entry: &walkdir::DirEntry| {
            let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
            let holds_tree = || ["modulefiles", "software"].iter().any(|name| entry.path().join(name).exists());
            is_hidden
                || entry.depth() == 1 && entry.file_type().is_dir() && (entry.file_name() == "dist" || holds_tree())
        };
        let is_input = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.path().is_file()
                && !["config.yaml", "pbuild.log", "site.toml", "site.lock"].contains(&&*name)
                && !name.starts_with("README")
        };
        let all = walkdir::WalkDir::new(&self.directory).sort_by_file_name().into_iter();
        all.filter_entry(move |entry| !is_output(entry)).flatten().filter(is_input).map(walkdir::DirEntry::into_path)
    }

    /// The builds of the sub-packages that a build names.
    pub(super) fn parts_of(&self, build: &Build, selection: &Selection) -> Vec<(Self, Build)> {
        let subs = &build.config.sub_packages;
        let blocks = subs.iter().filter_map(|sub| self.sub_package(&sub.name, &Default::default()).ok());
        let plans = blocks.filter_map(|block| {
            Some((block.plan(&super::versions::Wanted::All, selection, &Default::default()).ok()?, block))
        });
        let parts = plans.flat_map(|(plan, block)| plan.builds.into_iter().map(move |part| (block.clone(), part)));
        parts.filter(|(_, part)| subs.iter().any(|sub| sub.version == part.version)).collect()
    }

    pub fn outline(
        &self,
        engine: &Engine,
        builds: &[Build],
        selection: &Selection,
        tree: &ModuleTree,
        sources: &[PathBuf],
        outline: &mut Outline,
    ) -> Result<()> {
        let variable =
            |name: &str| engine.sandbox.environment.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone());
        outline.reads.extend(self.files());
        for build in builds {
            outline.meaning +=
                &serde_json::json!([build.title(), build.config.relstage, build.config.modulefile]).to_string();
            if !matches!(build.config.relstage, Stage::Stable | Stage::Unstable) {
                continue;
            }
            let id = Destination::Tree(tree.clone()).places(build, &selection.cpu)?.id;
            let module = Module { id, cpu: selection.cpu.clone(), ..Module::default() };
            outline.modules.push(ModuleOutline {
                called: build.module(),
                hierarchy: build.hierarchy.clone(),
                ..ModuleOutline::of(module)
            });
            outline.versions.insert(format!("{} {}", build.name, build.full_version()));
            for (block, part) in [(self.clone(), build.clone())].into_iter().chain(self.parts_of(build, selection)) {
                outline.meaning += &serde_json::json!(part.config).to_string();
                let loads = part.dependencies().into_iter().filter(|pair| pair.0 != build.module());
                outline.loads.extend(loads.map(|pair| (pair.0.to_owned(), build.hierarchy.clone())));
                let finder = Finder { engine, block: &block, directories: sources.to_vec(), distfiles: None };
                for file in part.config.urls.iter().filter_map(|source| part.file_of(source, &variable)) {
                    outline.sources.push(SourceFile {
                        checksum: block
                            .checksums
                            .get(&file.name)
                            .and_then(|node| node.text().ok())
                            .filter(|hex| !hex.is_empty())
                            .map(str::to_ascii_lowercase),
                        local: finder.local(&file.name),
                        urls: Vec::from_iter(Some(file.url).filter(|url| !url.is_empty())),
                        name: file.name,
                        // A script may have a prep of its own.
                        is_optional: hoist_model::text::read(&block.script)
                            .is_ok_and(|script| script.contains("pbuild::prep")),
                        ..SourceFile::default()
                    });
                }
                let patches = part
                    .config
                    .urls
                    .iter()
                    .map(|source| part.substitute(&source.patch_file, &variable))
                    .chain(part.config.patch_files.clone());
                outline.reads.extend(patches.filter_map(|entry| finder.local(entry.split(':').next()?)));
            }
        }
        Ok(())
    }
}
