//! Finds the dependencies of a package's files, as the `%__NAME_provides` macros and their like configure.

mod desktop;
pub mod elf;
mod markers;
mod pattern;
mod pkgconfig;
mod python;

use std::collections::{BTreeMap, HashSet};

use hoist_model::{Dependency, Entry, FileFlags, Package, Relation, Result, Sense, check_interrupt, failed};
use hoist_spec::{Host, Macros, Subpackage, parse_dependencies, shell_quote};
use regex::bytes::Regex;

use super::Build;
use super::files::Share;

/// Gives a file's dependencies of one relation, as text.
type InProcess = fn(&str, &Entry, Relation) -> Result<Vec<String>>;

/// The generator in hoist that does what this command would.
fn in_process(command: &str) -> Option<InProcess> {
    let mut words = command.split_ascii_whitespace();
    let program = words.next()?.rsplit('/').next()?;
    let generator: InProcess = match program {
        "hoist:elf" | "elfdeps" => elf::dependencies,
        "hoist:script" | "script.req" => interpreters,
        "hoist:pkgconfig" | "pkgconfigdeps.sh" => pkgconfig::dependencies,
        "hoist:python-abi" => python::abi,
        "hoist:python-dist" => python::distribution,
        "hoist:desktop" => desktop::provisions,
        _ => return None,
    };
    words.all(|word| ["--provides", "--requires", "--multifile"].contains(&word)).then_some(generator)
}

/// A script needs its interpreter, and what `env` is given if that is a path.
fn interpreters(_: &str, entry: &Entry, _: Relation) -> Result<Vec<String>> {
    let mut words = entry.analysis.interpreter.iter().flat_map(|line| line.split_ascii_whitespace());
    let first = words.next().filter(|program| program.starts_with('/'));
    let second = words
        .next()
        .filter(|program| program.starts_with('/') && first.is_some_and(|first| first.ends_with("/bin/env")));
    Ok(first.into_iter().chain(second).map(String::from).collect())
}

/// Which files a generator is for, or is not for.
struct Selector {
    path: Option<Regex>,
    class: Option<Regex>,
    media_type: Option<Regex>,
    flags: String,
}

impl Selector {
    fn new(macros: &Macros, prefix: &str) -> Result<Self> {
        let pattern = |suffix| pattern::from_macro(macros, &format!("{prefix}_{suffix}"));
        Ok(Self {
            path: pattern("path")?,
            class: pattern("magic")?,
            media_type: pattern("mime")?,
            flags: macros.value(&format!("{prefix}_flags"))?,
        })
    }

    fn selects(&self, path: &str, entry: &Entry) -> bool {
        let analysis = &entry.analysis;
        let by_path = self.path.as_ref().map(|pattern| pattern.is_match(path.as_bytes()));
        let by_type = (self.media_type.as_ref().map(|pattern| pattern.is_match(analysis.media_type.as_bytes())))
            .or_else(|| self.class.as_ref().map(|pattern| pattern.is_match(analysis.class.as_bytes())));
        let is_selected = match (by_path, by_type) {
            (Some(by_path), Some(by_type)) if self.flags.contains("magic_and_path") => by_path && by_type,
            _ => by_path == Some(true) || by_type == Some(true),
        };
        is_selected && (analysis.is_executable || !self.flags.contains("exeonly"))
    }
}

pub struct Generators<'a> {
    build: &'a Build,
    macros: &'a Macros,
    /// Each generator's name, the files that it is for, and the exceptions.
    attributes: Vec<(String, Selector, Selector)>,
    /// For each relation, the dependencies to drop and the paths to ignore.
    filters: Vec<(Option<Regex>, Vec<Regex>)>,
}

/// A file by its path in the build root, with its place in the package's tree.
type File<'a> = (usize, &'a str, &'a Entry);

impl<'a> Generators<'a> {
    pub fn new(build: &'a Build) -> Result<Self> {
        let macros = &build.recipe.spec.macros;
        let names = macros.expand("%{?__hoist_file_attrs}:%{?_local_file_attrs}")?;
        let attribute = |name: &str| {
            Ok((
                name.to_owned(),
                Selector::new(macros, &format!("__{name}"))?,
                Selector::new(macros, &format!("__{name}_exclude"))?,
            ))
        };
        let attributes = names.split(':').filter(|name| !name.is_empty()).map(attribute).collect::<Result<_>>()?;
        let filter = |relation: Relation| {
            let pattern = |name: &str| pattern::from_macro(macros, &name.replace("RELATION", relation.name()));
            let paths = [pattern("__RELATION_exclude_from")?, pattern("__global_RELATION_exclude_from")?];
            Ok((pattern("__RELATION_exclude")?, paths.into_iter().flatten().collect()))
        };
        Ok(Self { build, macros, attributes, filters: Relation::ALL.into_iter().map(filter).collect::<Result<_>>()? })
    }

    pub fn apply(&self, package: &mut Package, declared: &Subpackage, share: &Share) -> Result<()> {
        let is_wanted = |relation: &Relation| {
            if *relation == Relation::Provides { declared.finds_provides } else { declared.finds_requires }
        };
        let relations: Vec<_> = Relation::ALL.into_iter().filter(is_wanted).collect();
        self.add_implied(package, &relations)?;

        // Generators may use these macros, which must be this package's.
        let own = [
            ("name", package.name.clone()),
            ("version", package.version.clone()),
            ("release", package.release.clone()),
        ];
        own.iter().for_each(|(name, value)| self.macros.set_literal(name, value));
        let paths = package.tree.iter().map(|(path, entry)| (share.origins.get(path).unwrap_or(path), entry));
        let files: Vec<File> = paths.enumerate().map(|(index, (path, entry))| (index, path.as_str(), entry)).collect();
        let found = self.find(&files, &relations);
        own.iter().for_each(|(name, _)| self.macros.undefine(name));

        let mut found = found?;
        let is_need =
            |item: &Dependency| matches!(item.relation, Relation::Requires | Relation::Recommends | Relation::Suggests);
        let versioned = found.values().flatten().filter(|item| is_need(item) && !item.version.is_empty());
        let versioned: HashSet<_> = versioned.map(|item| (item.relation, item.name.clone())).collect();
        for dependencies in found.values_mut() {
            dependencies
                .retain(|item| !item.version.is_empty() || !versioned.contains(&(item.relation, item.name.clone())));
            dependencies.sort_by_key(|item| item.version.is_empty());
            package.dependencies.extend(dependencies.iter().cloned());
        }
        for (index, entry) in package.tree.values_mut().enumerate() {
            entry.analysis.dependencies = found.remove(&index).unwrap_or_default();
        }
        Ok(())
    }

    /// What follows from the files' flags and owners, without reading them.
    fn add_implied(&self, package: &mut Package, relations: &[Relation]) -> Result<()> {
        if package.tree.values().any(|entry| entry.flags.contains(FileFlags::CONFIG)) {
            for &relation in
                relations.iter().filter(|relation| matches!(relation, Relation::Provides | Relation::Requires))
            {
                let config = Dependency::exactly(relation, format!("config({})", package.name), package.full_version());
                package.dependencies.insert(Dependency { sense: Sense::EQUAL | Sense::CONFIG, ..config });
            }
        }
        // Only an rpm that has this macro has packages that provide users.
        if relations.contains(&Relation::Requires) && self.macros.is_defined("add_sysuser") {
            let relation = if self.macros.is_true("_use_weak_usergroup_deps")? {
                Relation::Recommends
            } else {
                Relation::Requires
            };
            let owners = package.tree.values().flat_map(|entry| [("user", &entry.owner), ("group", &entry.group)]);
            let need = |(kind, name)| Dependency::new(relation, format!("{kind}({name})"), Sense::PRE | Sense::POSTUN);
            package.dependencies.extend(owners.filter(|owner| &**owner.1 != "root").map(need));
        }
        Ok(())
    }

    /// By each file's place. What no one file causes is under `usize::MAX`.
    fn find(&self, files: &[File], relations: &[Relation]) -> Result<BTreeMap<usize, Vec<Dependency>>> {
        let selected = |(_, selector, exceptions): &(String, Selector, Selector)| -> Vec<File> {
            files
                .iter()
                .copied()
                .filter(|(_, path, entry)| selector.selects(path, entry) && !exceptions.selects(path, entry))
                .collect()
        };
        let selections: Vec<_> = self.attributes.iter().map(selected).collect();
        let is_internal = self.macros.is_true("_use_internal_dependency_generator")?;
        let mut found = BTreeMap::<usize, Vec<Dependency>>::new();
        for &relation in relations {
            let sense = if relation == Relation::Provides { Sense::FOUND_PROVISION } else { Sense::FOUND_REQUIREMENT };
            let parse = |text: &str, by: &str| {
                parse_dependencies(text, relation, sense).map_err(|error| error.note(format!("%{by} printed it")))
            };
            let whole_package = format!("__find_{}", relation.name());
            if !is_internal && (self.macros.is_defined(&whole_package) || self.build.recipe.has_host_macros) {
                let output = self.run(&self.macros.value(&whole_package)?, files)?;
                found.entry(usize::MAX).or_default().extend(parse(&output, &whole_package)?);
                continue;
            }
            let (dropped, ignored) = &self.filters[relation as usize];
            for ((name, ..), selection) in self.attributes.iter().zip(&selections) {
                let generator = format!("__{name}_{}", relation.name());
                if !self.macros.is_defined(&generator) {
                    continue;
                }
                let is_kept = |file: &File| !ignored.iter().any(|pattern| pattern.is_match(file.1.as_bytes()));
                let selection: Vec<_> = selection.iter().copied().filter(is_kept).collect();
                let namespace = self.macros.value(&format!("__{name}_namespace"))?;
                for (index, text) in self.generate(name, &generator, relation, &selection)? {
                    for mut dependency in parse(&text, &generator)? {
                        if !namespace.is_empty() {
                            dependency.name = format!("{namespace}({})", dependency.name);
                        }
                        if !dropped.as_ref().is_some_and(|pattern| pattern.is_match(dependency.to_string().as_bytes()))
                        {
                            found.entry(index).or_default().push(dependency);
                        }
                    }
                }
            }
        }
        Ok(found)
    }

    /// Gives the text that one generator makes for each file.
    fn generate(
        &self,
        attribute: &str,
        generator: &str,
        relation: Relation,
        files: &[File],
    ) -> Result<Vec<(usize, String)>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let (root, options) = (self.macros.value("buildroot")?, self.macros.value(&format!("{generator}_opts"))?);
        let takes_many = self.macros.value(&format!("__{attribute}_protocol"))? == "multifile";
        let output = if self.macros.takes_arguments(generator) {
            let call = |files: &[File]| {
                check_interrupt()?;
                let paths = files.iter().map(|file| format!("{root}{}", file.1));
                self.macros.call(
                    generator,
                    &Some(options.clone()).filter(|text| !text.is_empty()).into_iter().chain(paths).collect::<Vec<_>>(),
                )
            };
            if !takes_many {
                return files.chunks(1).map(|one| Ok((one[0].0, call(one)?))).collect();
            }
            call(files)?
        } else {
            let command = format!("{} {options}", self.macros.value(generator)?);
            if let Some(generate) = in_process(&command) {
                return files
                    .iter()
                    .map(|&(index, path, entry)| Ok((index, generate(path, entry, relation)?.join("\n"))))
                    .collect();
            }
            // One sandbox serves all the files, and the loop marks each file's lines as a multifile generator does.
            let each = format!(
                r#"while IFS= read -r file; do printf '\n;%s\n' "$file"; printf '%s\n' "$file" | {command}; done"#
            );
            self.run(if takes_many || command.trim().is_empty() { &command } else { &each }, files)?
        };
        let places: BTreeMap<_, _> = files.iter().map(|file| (format!("{root}{}", file.1), file.0)).collect();
        let mut texts = Vec::<(usize, String)>::new();
        for line in output.lines().filter(|line| !line.trim().is_empty()) {
            match (line.strip_prefix(';').map(|path| places.get(path)), texts.last_mut()) {
                (Some(Some(&index)), _) => texts.push((index, String::new())),
                (None, Some((_, text))) => text.extend([line, "\n"]),
                _ => return Err(failed!("%{generator} printed `{line}`, which belongs to none of its files")),
            }
        }
        Ok(texts)
    }

    /// Runs a command with the files' paths on its input. As in rpm, its status does not matter.
    fn run(&self, command: &str, files: &[File]) -> Result<String> {
        if command.trim().is_empty() {
            return Ok(String::new());
        }
        let root = self.macros.value("buildroot")?;
        let paths: String = files.iter().map(|file| format!("{root}{}\n", file.1)).collect();
        let script = format!("export RPM_BUILD_ROOT={}\n{command}", shell_quote(&root));
        Ok(String::from_utf8_lossy(&self.build.recipe.host.shell(&script, paths.as_bytes())?.stdout).into_owned())
    }
}
