//! The site file's packages, or the command line's inputs, as units that are built one by one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hoist_engine::fetch::{is_url, redact};
use hoist_model::{Compression, Location, Result, bad_input};
use hoist_recipes::block::{self, Block, versions::Wanted};
use hoist_recipes::spec::canonical_arch;
use serde::Deserialize;

use super::super::{Arguments, Format};
use super::Stack;
use crate::commands::input::{Input, Kind};

/// One value, or a list of them.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a string or a list of strings belongs here")]
enum Words {
    One(String),
    Many(Vec<String>),
}

fn words<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Words::deserialize(from).map(|words| match words {
        Words::One(word) => vec![word],
        Words::Many(words) => words,
    })
}

/// A `[packages.NAME]` of the site file. Most keys are the options of the same names.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Entry {
    #[serde(deserialize_with = "words")]
    input: Vec<String>,
    versions: Vec<String>,
    to: Vec<Format>,
    #[serde(rename = "for")]
    distributions: Vec<String>,
    arch: Vec<String>,
    needs: Vec<String>,
    /// What Spack's recipes call it.
    spack: Option<String>,
    compress: Option<Compression>,
    define: Vec<String>,
    with: Vec<String>,
    without: Vec<String>,
    nodeps: bool,
    nocheck: bool,
    env: Vec<String>,
    root: Option<PathBuf>,
    merge: Option<String>,
    requires: Vec<String>,
    name: Option<String>,
    version: Option<String>,
    license: Option<String>,
    release: Option<String>,
    prefix: Option<String>,
    cuda: Vec<String>,
    component: Vec<String>,
    base_url: Option<String>,
    system: Option<String>,
    variant: Option<String>,
}

/// What one job builds.
pub struct Unit {
    pub title: String,
    /// The name of its entry in the site file.
    pub package: String,
    /// Those of the entries that it needs, whatever its recipe says.
    pub needs: Vec<String>,
    pub spack_name: Option<String>,
    pub kinds: BTreeSet<Kind>,
    pub arguments: Arguments,
    pub location: Option<Location>,
}

impl Unit {
    pub fn is_any_of(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.kinds.contains(kind))
    }

    pub fn runs_code(&self) -> bool {
        self.is_any_of(&[Kind::Spec, Kind::Block, Kind::Spack])
    }

    pub fn cpu(&self) -> &str {
        self.arguments.arch.first().filter(|_| self.runs_code()).map_or(std::env::consts::ARCH, String::as_str)
    }

    /// Names its record. The same package of another site goes to another place, and so has another.
    pub fn id(&self) -> blake3::Hash {
        let places = [
            Some(self.arguments.output.as_path()),
            self.arguments.writing.tree.as_deref(),
            Some(Path::new(&self.title)).filter(|_| self.location.is_none()),
        ];
        blake3::hash(format!("{:?}", (places.map(|place| std::path::absolute(place?).ok()), &self.title)).as_bytes())
    }
}

fn or_usual<T: Clone>(own: &[T], usual: &mut Vec<T>) {
    if !own.is_empty() {
        *usual = own.to_vec();
    }
}

impl Entry {
    /// One for each version, and for each CPU where the input names that.
    fn expand(&self, name: &str, location: &Location, usual: &Arguments) -> Result<Vec<Unit>> {
        if self.input.is_empty() || self.input.iter().any(|given| given.trim().is_empty()) {
            return Err(bad_input!("{name} has no input").help("add one, as in input = \"specs/a.spec\""));
        }
        let mut arches =
            self.arch.iter().map(|arch| canonical_arch(arch).map(String::from)).collect::<Result<Vec<_>>>()?;
        arches.retain(|arch| usual.arch.is_empty() || usual.arch.contains(arch));
        if arches.is_empty() && !self.arch.is_empty() {
            return Ok(Vec::new());
        }
        or_usual(&usual.arch[..if arches.is_empty() { usual.arch.len() } else { 0 }], &mut arches);
        let names =
            |mark: &str| self.input.iter().chain(&self.define).chain(&self.merge).any(|text| text.contains(mark));
        let groups = if names("{arch}") && arches.len() > 1 {
            arches.iter().map(|arch| vec![arch.clone()]).collect()
        } else {
            vec![arches]
        };
        let mut units = Vec::new();
        for (version, arch) in self
            .versions
            .iter()
            .map(Some)
            .chain(self.versions.is_empty().then_some(None))
            .flat_map(|version| groups.iter().map(move |arch| (version, arch)))
        {
            let fill = |text: &String| {
                text.replace("{version}", version.map_or("{version}", String::as_str))
                    .replace("{arch}", arch.first().map_or(std::env::consts::ARCH, String::as_str))
            };
            let place = |text: &String| {
                let (given, version) = (fill(text), version.filter(|_| !names("{version}")));
                let path = if is_url(&given) || given.starts_with("spack:") {
                    given
                } else {
                    let (beside, name) =
                        (location.file.with_file_name("").join(&given), hoist_model::paths::file_name(&given));
                    let mut among_sources =
                        usual.reading.sources.iter().map(|directory| directory.join(name)).filter(|_| !beside.exists());
                    among_sources.find(|path| path.is_file()).unwrap_or(beside.clone()).display().to_string()
                };
                match (version, path.strip_prefix("spack:")) {
                    (None, _) => Ok(path),
                    (Some(version), Some(spec)) => {
                        let (package, rest) = spec.split_at(
                            spec.find(|next: char| !next.is_ascii_alphanumeric() && !"-_".contains(next))
                                .unwrap_or(spec.len()),
                        );
                        Ok(format!("spack:{package}@={version} {rest}"))
                    }
                    (Some(version), None) if block::is_block(path.as_ref()) => Ok(format!("{path}@{version}")),
                    _ => Err(bad_input!("{name} has versions, and its input has only one")
                        .help("write {version} in its input or in a define")),
                }
            };
            let mut own = Arguments {
                inputs: self.input.iter().map(place).collect::<Result<_>>()?,
                arch: arch.clone(),
                ..usual.clone()
            };
            self.apply(&mut own, &fill, location);
            let title = Vec::from_iter(
                [name]
                    .into_iter()
                    .chain(version.map(String::as_str))
                    .chain(arch.first().filter(|_| names("{arch}")).map(String::as_str)),
            )
            .join(" ");
            let (needs, spack_name, location) =
                (self.needs.clone(), self.spack.as_ref().map(fill), Some(location.clone()));
            units.push(Unit {
                title,
                package: name.into(),
                needs,
                spack_name,
                kinds: BTreeSet::new(),
                arguments: own,
                location,
            });
        }
        Ok(units)
    }

    fn apply(&self, own: &mut Arguments, fill: &dyn Fn(&String) -> String, location: &Location) {
        or_usual(&self.to, &mut own.to);
        or_usual(&self.distributions, &mut own.distributions);
        or_usual(&self.cuda, &mut own.naming.cuda);
        (own.compress, own.nodeps, own.nocheck) =
            (self.compress.or(own.compress), self.nodeps || own.nodeps, self.nocheck || own.nocheck);
        let (reading, naming) = (&mut own.reading, &mut own.naming);
        reading.confining.root = self
            .root
            .as_ref()
            .map(|root| location.file.with_file_name("").join(root))
            .or(reading.confining.root.take());
        for (stated, list) in [
            (&self.define, &mut reading.define),
            (&self.with, &mut reading.with),
            (&self.without, &mut reading.without),
            (&self.env, &mut reading.confining.env),
            (&self.requires, &mut own.writing.requires),
            (&self.component, &mut naming.component),
        ] {
            list.splice(..0, stated.iter().map(fill));
        }
        for (stated, option) in [
            (&self.merge, &mut own.writing.merge),
            (&self.name, &mut naming.name),
            (&self.version, &mut naming.version),
            (&self.license, &mut naming.license),
            (&self.release, &mut naming.release),
            (&self.prefix, &mut naming.prefix),
            (&self.base_url, &mut naming.base_url),
            (&self.system, &mut own.blocks.system),
            (&self.variant, &mut own.blocks.variant),
        ] {
            *option = stated.as_ref().map(fill).or(option.take());
        }
    }
}

impl Stack<'_> {
    pub(super) fn units(&self) -> Result<Vec<Unit>> {
        let (arguments, mut listed) = (self.arguments, Vec::new());
        for (name, entry, location) in self.site.packages().filter(|_| arguments.inputs.is_empty()) {
            if let Some(unknown) = entry.needs.iter().find(|&need| !self.site.has_package(need)) {
                return Err(bad_input!("{name} needs {unknown}, which is no package of the site file")
                    .at(&location)
                    .help("name one of its [packages.NAME]"));
            }
            listed.extend(entry.expand(name, &location, arguments).map_err(|error| error.at(&location))?);
        }
        let kinds = arguments
            .inputs
            .iter()
            .map(|given| Input::kind(self.engine, given, &arguments.reading.sources))
            .collect::<Result<Vec<_>>>()?;
        let is_one_product = arguments.writing.merge.is_some()
            || arguments.naming.name.is_some()
            || [Format::Oci, Format::Squashfs].iter().any(|image| arguments.to.contains(image));
        // Finished packages are converted together, so that their needs for each other stay.
        let (together, apart): (Vec<_>, Vec<_>) =
            arguments.inputs.iter().cloned().zip(kinds).partition(|pair| is_one_product || pair.1 == Kind::Finished);
        for inputs in apart
            .into_iter()
            .map(|pair| vec![pair.0])
            .chain([together.into_iter().map(|pair| pair.0).collect::<Vec<_>>()])
            .filter(|inputs| !inputs.is_empty())
        {
            let title = format!(
                "{}{}",
                redact(&inputs[0]),
                if inputs.len() > 1 { format!(" and {} more", inputs.len() - 1) } else { String::new() }
            );
            let (package, arguments) = (title.clone(), Arguments { inputs, ..arguments.clone() });
            listed.push(Unit {
                title,
                package,
                needs: Vec::new(),
                spack_name: None,
                kinds: BTreeSet::new(),
                arguments,
                location: None,
            });
        }
        let mut seen = BTreeSet::new();
        listed.retain(|unit| seen.insert(unit.title.clone()));
        let split = listed.into_iter().map(|unit| {
            let location = unit.location.clone();
            self.split(unit).map_err(|error| location.iter().fold(error, |error, location| error.at(location)))
        });
        Ok(split.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// A recipe is a unit for each CPU, and a block for each version too.
    fn split(&self, mut unit: Unit) -> Result<Vec<Unit>> {
        let arguments = &unit.arguments;
        unit.kinds = arguments
            .inputs
            .iter()
            .map(|given| Input::kind(self.engine, given, &arguments.reading.sources))
            .collect::<Result<_>>()?;
        let ([given], true) = (&arguments.inputs[..], unit.runs_code()) else { return Ok(vec![unit]) };
        let mut units = Vec::new();
        for arch in arguments.arch.chunks(1).chain(arguments.arch.is_empty().then_some(&[][..])) {
            let for_cpu = String::from_iter(
                arch.iter()
                    .filter(|&cpu| cpu != std::env::consts::ARCH && !unit.title.ends_with(cpu.as_str()))
                    .map(|cpu| format!(" {cpu}")),
            );
            let versions = if unit.kinds.contains(&Kind::Block) {
                self.versions_of_block(given, arch, arguments)
            } else {
                Vec::new()
            };
            let inputs = versions
                .iter()
                .map(|(input, version)| (input.clone(), format!(" {version}")))
                .chain(versions.is_empty().then(|| (given.clone(), String::new())));
            units.extend(inputs.map(|(input, version)| Unit {
                title: format!("{}{version}{for_cpu}", unit.title),
                package: unit.package.clone(),
                needs: unit.needs.clone(),
                spack_name: unit.spack_name.clone(),
                kinds: unit.kinds.clone(),
                arguments: Arguments { inputs: vec![input], arch: arch.to_vec(), ..arguments.clone() },
                location: unit.location.clone(),
            }));
        }
        Ok(units)
    }

    /// Each as an input. There are none if the block names one already, or cannot be read, which its job then reports.
    fn versions_of_block(&self, given: &str, arch: &[String], arguments: &Arguments) -> Vec<(String, String)> {
        let list = || {
            let input = Input::open(self.engine, given, &[])
                .ok()
                .filter(|input| !matches!(input.versions, Wanted::Exactly(_)))?;
            let (block, selection) = (
                Block::read(&input.path, None, None, &Default::default()).ok()?,
                arguments.blocks.selection(arch, &arguments.reading).ok()?,
            );
            let plan = block.plan(&input.versions, &selection, &Default::default()).ok()?;
            for skipped in plan.skipped.iter().filter(|_| !plan.builds.is_empty()) {
                self.engine.reporter.note(&format!(
                    "{}/{} (line {}) is skipped: {}",
                    block.name, skipped.version, skipped.line, skipped.reason
                ));
            }
            let versions = BTreeSet::from_iter(
                plan.builds.into_iter().map(|build| build.version).chain(plan.errors.into_iter().map(|error| error.0)),
            );
            Some(versions.into_iter().map(|version| (format!("{}@{version}", input.path.display()), version)).collect())
        };
        list().unwrap_or_default()
    }
}
