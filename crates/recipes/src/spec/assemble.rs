//! Turns a finished build into its binary packages.

use std::path::Path;

use hoist_engine::sandbox::Wanted;
use hoist_model::{Field, Kind, Location, Package, PolicyModule, Result, bad_input, failed, text};
use hoist_spec::{Access, FileList, Line, Subpackage, parse_options, split_words};
use rayon::prelude::*;

use super::build_root::BuildRoot;
use super::files::{Share, Splitter};
use super::generators::Generators;
use super::{Build, build_ids, debug_packages};

const SHOWN_UNPACKAGED_FILES: usize = 50;

/// A package whose files are chosen.
pub struct Filled {
    pub declared: Subpackage,
    pub share: Share,
}

impl Build {
    /// The packages point at the build's files, so they must be written before the build is dropped.
    pub fn packages(&self) -> Result<Vec<Package>> {
        let Self { recipe, .. } = self;
        let mut filled = self.split().map_err(|error| recipe.explain(error))?;
        let mut packages: Vec<_> =
            filled.iter_mut().map(|filled| std::mem::take(&mut filled.declared.package)).collect();
        recipe.engine.scan(&mut packages)?;
        let (prebuilt, mut entries) = (&self.prebuilt, Vec::new());
        entries.extend(packages.iter_mut().flat_map(|package| package.tree.values_mut()));
        entries.par_iter_mut().try_for_each(|entry| {
            if let (Kind::File(content), Some(binary)) = (&entry.kind, &entry.analysis.binary) {
                entry.analysis.is_prebuilt = prebuilt.includes(&content.path, binary)?;
            }
            Ok::<_, hoist_model::Error>(())
        })?;
        build_ids::add_links(self, &mut packages)?;

        let generators = Generators::new(self)?;
        for (package, Filled { declared, share }) in packages.iter_mut().zip(&filled) {
            let location = declared.files.as_ref().map_or(&declared.location, |files| &files.location);
            generators
                .apply(package, declared, share)
                .and_then(|()| self.check_noarch(package))
                .map_err(|error| error.at(location))?;
            self.add_generated_scripts(package, declared)?;
            package.policies = declared
                .policy_lines
                .iter()
                .map(|line| self.policy_module(line).map_err(|error| error.at(&line.location)))
                .collect::<Result<_>>()?;
            self.stamp(package)?;
        }
        Ok(packages)
    }

    /// Says when and where a package was built, in a way that is the same for every build.
    pub(super) fn stamp(&self, package: &mut Package) -> Result<()> {
        let macros = &self.recipe.spec.macros;
        package.build_time =
            Some(macros.value("_buildtime")?.parse().or_else(|_| self.clock().map(|clock| clock.time))?);
        let host = Some(macros.value("_buildhost")?).filter(|host| !host.is_empty());
        package.fields.insert(Field::BuildHost, host.unwrap_or_else(|| "localhost".into()));
        Ok(())
    }

    fn split(&self) -> Result<Vec<Filled>> {
        let spec = &self.recipe.spec;
        let root_view = spec.macros.value("buildroot")?;
        let root = BuildRoot::new(self.host_path(&root_view, Wanted::Read)?, self.clock()?);
        let mut splitter = Splitter { build: self, root, listed: Default::default() };
        let mut declared = spec.packages()?;
        declared.retain(|declared| declared.files.is_some());
        let debuginfo = debug_packages::take_debuginfo(self, &mut declared)?;
        let mut filled =
            declared.into_iter().map(|declared| fill(&mut splitter, declared)).collect::<Result<Vec<_>>>()?;
        for declared in
            debuginfo.map_or(Ok(Vec::new()), |debuginfo| debug_packages::divide(&mut splitter, debuginfo, &filled))?
        {
            filled.push(fill(&mut splitter, declared)?);
        }
        if !spec.macros.value("__check_files")?.is_empty()
            && (self.recipe.request.is_native() || !self.recipe.is_system_root(root_view.as_ref())?)
        {
            self.check_unpackaged(&mut splitter)?;
        }
        Ok(filled)
    }

    fn check_unpackaged(&self, splitter: &mut Splitter) -> Result<()> {
        let is_left =
            |(path, entry): &(String, hoist_model::Entry)| !entry.is_directory() && !splitter.listed.contains(path);
        let mut left: Vec<_> =
            splitter.root.descendants("")?.into_iter().filter(is_left).map(|found| found.0).collect();
        let (count, spec) = (left.len(), &self.recipe.spec);
        if count == 0 {
            return Ok(());
        }
        left.sort();
        if count > SHOWN_UNPACKAGED_FILES {
            left.splice(SHOWN_UNPACKAGED_FILES.., [format!("and {} more", count - SHOWN_UNPACKAGED_FILES)]);
        }
        let files = spec.packages_as_declared().iter().find_map(|declared| declared.files.as_ref());
        let error = failed!("{count} installed file{} unpackaged", if count == 1 { " is" } else { "s are" })
            .at(files.map_or(&spec.main().location, |files| &files.location))
            .note(left.join("\n"))
            .help("list each in a %files section, or remove it in %install");
        if spec.macros.is_true("_unpackaged_files_terminate_build")? {
            return Err(error);
        }
        self.recipe.engine.reporter.warn(&error);
        Ok(())
    }

    /// Reads a file that the build wrote, expanding its macros.
    pub(super) fn generated_lines(&self, name: &str, keeps_comments: bool) -> Result<Vec<Line>> {
        let (macros, view) = (&self.recipe.spec.macros, self.build_path(name)?);
        let text = text::read(&macros.resolve(&view.to_string_lossy(), Access::Read)?)
            .map_err(|_| failed!("the build wrote no {}", view.display()).help("write it in %install"))?;
        let file: std::sync::Arc<Path> = view.into();
        let lines = text
            .split_inclusive('\n')
            .zip(1..)
            .filter(|(line, _)| keeps_comments || !line.trim_start().starts_with('#'));
        let expand = |(text, line)| {
            let location = Location { file: file.clone(), line };
            Ok(Line { text: macros.expand(text).map_err(|error| error.at(&location))?, location })
        };
        lines.map(expand).collect()
    }

    /// A section's own lines, then those of its `-f` files.
    pub(super) fn file_lines(&self, files: &FileList) -> Result<Vec<Line>> {
        let macros = &self.recipe.spec.macros;
        let mut lines = files.lines.clone();
        for name in &files.manifests {
            macros.set_literal("license", "%license");
            let listed = self.generated_lines(name, false);
            macros.undefine("license");
            let listed = listed.map_err(|error| error.at(&files.location))?;
            if listed.is_empty() && macros.is_true("_empty_manifest_terminate_build")? {
                return Err(failed!("the file list {name} is empty").at(&files.location).help(
                    match name.starts_with("debug") {
                        true => "nothing was compiled with -g; if that is right, add `%global debug_package %{nil}`",
                        false => "check the step that writes it",
                    },
                ));
            }
            lines.extend(listed);
        }
        Ok(lines)
    }

    fn add_generated_scripts(&self, package: &mut Package, declared: &Subpackage) -> Result<()> {
        let append = |body: &mut String, file: &Line| {
            if !body.is_empty() {
                body.push('\n');
            }
            body.extend(
                self.generated_lines(&file.text, true)
                    .map_err(|error| error.at(&file.location))?
                    .into_iter()
                    .map(|line| line.text),
            );
            Ok::<_, hoist_model::Error>(())
        };
        for (hook, file) in &declared.script_files {
            append(&mut package.scripts.entry(*hook).or_default().body, file)?;
        }
        declared
            .trigger_files
            .iter()
            .try_for_each(|(index, file)| append(&mut package.triggers[*index].script.body, file))
    }

    fn policy_module(&self, line: &Line) -> Result<PolicyModule> {
        let short = |word: String| {
            [("--name", "-n"), ("--types", "-t"), ("--base", "-b")]
                .iter()
                .find(|pair| pair.0 == word)
                .map_or(word, |pair| pair.1.into())
        };
        let words: Vec<_> = split_words(&line.text)?.into_iter().map(short).collect();
        let options = parse_options("module", "n:t:b", &words)?;
        let [directive, path] = options.operands.as_slice() else {
            return Err(bad_input!("write `%semodule [-n NAME] [-t TYPES] [-b] FILE`"));
        };
        if directive != "%semodule" {
            return Err(bad_input!("only %semodule can stand in %sepolicy"));
        }
        let stem = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
        let mut types: Vec<_> = options
            .value('t')
            .unwrap_or("default")
            .split(',')
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect();
        types.sort();
        let data = fs_err::read(self.host_path(self.build_path(path)?, Wanted::Read)?)?;
        Ok(PolicyModule {
            name: options.value('n').unwrap_or(&stem).to_owned(),
            types,
            is_base: options.has('b'),
            data,
        })
    }

    /// hoist's own check of the CPU covers this, so only a drop-in needs rpm's.
    fn check_noarch(&self, package: &Package) -> Result<()> {
        let is_program = |entry: &hoist_model::Entry| {
            entry.mode & 0o111 != 0 && entry.analysis.binary.as_ref().is_some_and(|binary| binary.cpu.is_some())
        };
        let found = package.tree.iter().find(|(_, entry)| package.arch == "noarch" && is_program(entry));
        let Some((path, _)) = found.filter(|_| !self.recipe.request.is_native()) else { return Ok(()) };
        let error =
            failed!("the noarch package {} holds the binary {path}", package.name).help("drop `BuildArch: noarch`");
        if self.recipe.spec.macros.is_true("_binaries_in_noarch_packages_terminate_build")? {
            return Err(error);
        }
        self.recipe.engine.reporter.warn(&error);
        Ok(())
    }
}

fn fill(splitter: &mut Splitter, mut declared: Subpackage) -> Result<Filled> {
    let lines = declared.files.as_ref().map_or(Ok(Vec::new()), |files| splitter.build.file_lines(files))?;
    let share = splitter.split(&mut declared, &lines)?;
    Ok(Filled { declared, share })
}
