//! A spec as a stack sees it.

use hoist_engine::fetch::is_url;
use hoist_model::{Relation, Result, paths};
use hoist_spec::FileRule;

use super::{Need, Recipe};
use crate::outline::{Outline, PackageOutline, SourceFile};

/// What rpm's generators will find in a file of this name. Where that is a pattern, the package's name is a fair guess.
fn generated(path: &str, package: &str) -> Vec<String> {
    let (name, own) = (paths::file_name(path.trim_end_matches('/')), package.trim_end_matches("-devel"));
    let kind = match paths::file_name(paths::parent(path.trim_end_matches('/'))) {
        "pkgconfig" => "pkgconfig",
        "cmake" => "cmake",
        _ => return Vec::new(),
    };
    let stem = name.trim_end_matches(".pc");
    let guesses = [own.into(), own.trim_start_matches("lib").into(), format!("lib{own}")];
    let names = if stem.contains(['*', '?']) { guesses.to_vec() } else { vec![stem.into(), stem.to_lowercase()] };
    names.iter().map(|name| format!("{kind}({name})")).collect()
}

impl Recipe {
    /// Adds this target's view. `wants_all_sources` is for a source package.
    pub fn outline(&self, distribution: &str, wants_all_sources: bool, outline: &mut Outline) -> Result<()> {
        let (spec, sources) = (&self.spec, &self.host.sources);
        for declared in spec.packages().unwrap_or_default().iter().filter(|declared| declared.files.is_some()) {
            let rules =
                declared.files.iter().flat_map(|files| &files.lines).flat_map(|line| FileRule::parse(&line.text));
            let patterns = rules.filter(|rule| !rule.exclude && !rule.directory_only).flat_map(|rule| rule.patterns);
            let mut package = PackageOutline {
                paths: patterns.filter(|path| path.starts_with('/')).collect(),
                ..PackageOutline::of(&declared.package, distribution)
            };
            package.provides.extend(package.paths.iter().flat_map(|path| generated(path, &package.name)));
            outline.packages.push(package);
        }
        let main = &spec.main().package;
        outline.versions.insert(format!("{} {}", main.name, main.version));
        let needed = spec.build_dependencies.iter().filter(|item| item.relation == Relation::Requires);
        outline.build_requires.extend(needed.map(ToString::to_string));
        // Each reading has a directory of its own.
        outline.meaning += &spec.text.replace(&*self.sandbox_directory().to_string_lossy(), "");

        let needs = self.source_needs()?;
        for (source, need) in needs.declared {
            let local = sources.find(&source.file_name);
            if need != Need::No || wants_all_sources && !source.is_omitted {
                outline.sources.push(SourceFile {
                    checksum: sources.checksum(&source.file_name)?.map(|checksum| checksum.hex.clone()),
                    urls: Vec::from_iter(is_url(&source.origin).then_some(source.origin)),
                    name: source.file_name,
                    local,
                    is_optional: need == Need::Perhaps && !wants_all_sources,
                    ..SourceFile::default()
                });
            }
        }
        for pattern in &needs.others {
            outline.reads.extend(sources.matching(pattern)?.iter().filter_map(|name| sources.find(name)));
        }
        Ok(())
    }
}
