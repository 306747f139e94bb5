//! Decides which versions and variants of a block are built, and says why the others are not.

use std::sync::OnceLock;

use hoist_engine::host;
use hoist_gpu::cpu;
use hoist_model::{Error, Location, Reporter, Result};
use serde::Serialize;

use super::config::{Config, Stage, path_part};
use super::versions::{self, Wanted, extended_regex};
use super::{Block, warn_of_unknown};
use crate::yaml::{Node, suggest};

const MOST_BUILDS: usize = 100_000;

#[derive(Clone)]
pub struct Selection {
    /// The names that `systems` is matched against. This machine's are added unless `is_elsewhere`.
    pub system: Option<String>,
    pub is_elsewhere: bool,
    pub cpu: String,
    pub variant: Option<String>,
    /// Only the builds whose hierarchy has all of these.
    pub with: Vec<String>,
}

impl Selection {
    fn names(&self) -> Vec<&str> {
        static OWN: OnceLock<[String; 2]> = OnceLock::new();
        let own = || {
            OWN.get_or_init(|| {
                let [id, version] = host::release("/".as_ref());
                let family = match id.as_str() {
                    "rhel" | "centos" | "rocky" | "almalinux" | "springdale" => "rhel",
                    "ubuntu" => "Ubuntu",
                    "sles" => "sles",
                    _ => "",
                };
                let system = if family.is_empty() {
                    "Unknown".into()
                } else {
                    format!("{family}{}", version.split('.').next().unwrap_or_default())
                };
                let node = rustix::system::uname().nodename().to_string_lossy().into_owned();
                [system, if node.contains('.') { node } else { host::output("hostname", &["-f"]).unwrap_or(node) }]
            })
        };
        match &self.system {
            Some(system) if self.is_elsewhere => vec![system],
            system => vec![system.as_deref().unwrap_or(&own()[0]), &own()[1]],
        }
    }

    /// `None` if the variant is for here.
    fn objection(&self, config: &Config) -> Option<String> {
        let wanted = self.variant.as_ref().unwrap_or(&config.default_variant);
        if !config.variant.is_empty() && !config.variant.contains(wanted) {
            return Some(format!("it is built only with --variant {}", config.variant.join(" or ")));
        }
        if !config.kernels.is_empty() && config.kernels.iter().all(|&kernel| kernel == "darwin") {
            return Some("it is for Darwin".into());
        }
        if !config.target_cpus.is_empty()
            && !config.target_cpus.iter().any(|&its| its == "any" || cpu::usual_name(its) == self.cpu)
        {
            return Some(format!("it is for {}, not {}", config.target_cpus.join(" or "), self.cpu));
        }
        let matches = |pattern: &String| {
            extended_regex(pattern).is_ok_and(|regex| self.names().iter().any(|name| regex.is_match(name)))
        };
        (!config.systems.is_empty() && !config.systems.iter().any(matches)).then(|| {
            format!("it is for the systems {}, and this is {}", config.systems.join(" or "), self.names().join(" or "))
        })
    }
}

#[derive(Clone)]
pub struct Build {
    pub name: String,
    /// Without the suffix.
    pub version: String,
    pub config: Config,
    /// The compiler, then any MPI and HDF5, each as `NAME/VERSION`.
    pub hierarchy: Vec<String>,
    pub location: Location,
}

impl Build {
    pub fn full_version(&self) -> String {
        format!("{}{}", self.version, self.config.suffix)
    }

    pub fn module(&self) -> String {
        format!("{}/{}", self.name, self.full_version())
    }

    /// Under its group's `modulefiles`.
    pub fn modulefile_path(&self) -> String {
        Vec::from_iter(self.hierarchy.iter().cloned().chain([self.module()])).join("/")
    }

    /// Under its overlay.
    pub fn prefix_path(&self) -> String {
        Vec::from_iter(
            [self.config.group.clone(), self.module()].into_iter().chain(self.hierarchy.iter().rev().cloned()),
        )
        .join("/")
    }

    /// The modules that it loads, in order, each with whether its users need it too.
    pub fn dependencies(&self) -> Vec<(&str, bool)> {
        let runtime = self.config.runtime_deps.iter().filter(|name| !name.starts_with("R:"));
        let runtime = runtime
            .map(|name| (name.strip_prefix("b:").or(name.strip_prefix("r:")).unwrap_or(name), !name.starts_with("b:")));
        let for_build = self.config.build_requires.iter().map(|name| (name.strip_prefix("b:").unwrap_or(name), false));
        self.hierarchy.iter().map(|name| (name.as_str(), true)).chain(runtime).chain(for_build).collect()
    }

    pub fn runtime_dependencies(&self) -> Vec<String> {
        self.dependencies().into_iter().filter(|pair| pair.1).map(|pair| pair.0.into()).collect()
    }

    pub fn title(&self) -> String {
        if self.hierarchy.is_empty() {
            self.module()
        } else {
            format!("{} with {}", self.module(), self.hierarchy.join(" "))
        }
    }

    pub fn at(&self, key: &str) -> &Location {
        self.config.locations.get(key).unwrap_or(&self.location)
    }
}

#[derive(Serialize)]
pub struct Skipped {
    pub version: String,
    pub line: usize,
    pub reason: String,
}

#[derive(Default)]
pub struct Plan {
    pub builds: Vec<Build>,
    pub skipped: Vec<Skipped>,
    /// Each with the versions that it blocks.
    pub errors: Vec<(String, Error)>,
}

impl Block {
    pub fn plan(&self, wanted: &Wanted, selection: &Selection, reporter: &Reporter) -> Result<Plan> {
        let defaults = Config::usual().with(self.module.get("defaults")).map_err(|error| error.tool_status(3))?;
        let (mut plan, mut known, mut is_found) = (Plan::default(), Vec::new(), false);
        for (key, entry) in self.module.get("versions").map_or(Ok(&[][..]), Node::map)? {
            let listed = key.text().and_then(versions::expand).map_err(|error| error.at(&key.location).tool_status(3));
            let Ok(listed) = listed.map_err(|error| {
                plan.errors
                    .extend(matches!(wanted, Wanted::All).then(|| (key.text().unwrap_or_default().into(), error)))
            }) else {
                continue;
            };
            for version in &listed {
                let is_named = match wanted {
                    Wanted::All => true,
                    Wanted::Exactly(exact) => exact == version,
                    Wanted::Matching(pattern) => pattern.is_match(version),
                };
                let suffix = if let Wanted::Exactly(exact) = wanted {
                    exact.strip_prefix(version.as_str()).filter(|_| !is_named)
                } else {
                    None
                };
                if !is_named && suffix.is_none() {
                    continue;
                }
                match self.plan_version(key, version, entry, &defaults, suffix, selection, reporter) {
                    Ok(own) => {
                        is_found |= is_named || !own.builds.is_empty() || !own.skipped.is_empty();
                        plan.builds.extend(own.builds);
                        plan.skipped.extend(own.skipped);
                    }
                    // What follows this version's digits may be another version, and not a suffix.
                    Err(_) if suffix.is_some_and(|rest| !rest.starts_with(['-', '_', '+'])) => {}
                    Err(error) => plan.errors.push((version.clone(), error.tool_status(3))),
                }
                if plan.builds.len() + plan.skipped.len() > MOST_BUILDS {
                    return Err(key.error(format!("the block has over {MOST_BUILDS} builds, which is the limit")));
                }
            }
            known.extend(listed);
        }
        let asked = match wanted {
            _ if is_found || !plan.errors.is_empty() => return Ok(plan),
            Wanted::All => "",
            Wanted::Exactly(text) => text,
            Wanted::Matching(pattern) => pattern.as_str(),
        };
        Err(self
            .module
            .error(format!("{} has no version {asked}", self.name))
            .help(suggest(asked, known.iter().map(String::as_str)))
            .tool_status(3))
    }

    /// With a `suffix`, only the variants that have it count.
    #[expect(clippy::too_many_arguments)]
    fn plan_version(
        &self,
        key: &Node,
        version: &str,
        entry: &Node,
        defaults: &Config,
        suffix: Option<&str>,
        selection: &Selection,
        reporter: &Reporter,
    ) -> Result<Plan> {
        path_part(key, version.into())?;
        warn_of_unknown(entry, &["config", "variants"], reporter)?;
        let base = defaults.clone().with(entry.get("config"))?;
        let variants = base.variants(key, entry)?;
        let (mut plan, mut has_accepted) = (Plan::default(), false);
        for (config, location) in
            variants.into_iter().filter(|variant| suffix.is_none_or(|suffix| suffix == variant.0.suffix))
        {
            let mut skip = |reason: String| {
                plan.skipped.push(Skipped {
                    version: format!("{version}{}", config.suffix),
                    line: location.line,
                    reason,
                })
            };
            let after_first = || {
                (has_accepted && base.stops_at_first)
                    .then(|| "an earlier variant matched, and build_variants is first_match".into())
            };
            if let Some(reason) = selection.objection(&config).or_else(after_first) {
                skip(reason);
                continue;
            }
            has_accepted = true;
            let mut all = hierarchies(&config, location)?;
            all.retain(|hierarchy| {
                hierarchy.is_empty() || selection.with.iter().all(|module| hierarchy.contains(module))
            });
            if all.is_empty() {
                skip(format!("it is not built with {}", selection.with.join(" and ")));
            }
            let build = |hierarchy| Build {
                name: self.name.clone(),
                version: version.into(),
                config: config.clone(),
                hierarchy,
                location: location.clone(),
            };
            plan.builds.extend(all.into_iter().map(build));
        }
        Ok(plan)
    }
}

/// Each combination of the modules at the levels that the group needs.
fn hierarchies(config: &Config, location: &Location) -> Result<Vec<Vec<String>>> {
    let levels: &[&str] = match config.group.as_str() {
        "Compiler" => &["compiler"],
        "MPI" => &["compiler", "mpi"],
        "HDF5" => &["compiler", "mpi", "hdf5"],
        "HDF5_serial" => &["compiler", "hdf5_serial"],
        _ => &[],
    };
    levels.iter().try_fold(vec![Vec::new()], |above, level| {
        let modules = config
            .group_deps
            .get(level)
            .filter(|modules| !modules.is_empty() && modules.len() * above.len() <= MOST_BUILDS);
        let modules = modules.ok_or_else(|| {
            let stage = if config.relstage == Stage::Removed { ", even to be removed" } else { "" };
            hoist_model::bad_input!("a module of the group {} needs a {level} in group_deps{stage}", config.group)
                .at(config.locations.get("group_deps").unwrap_or(location))
                .help(format!("add `{level}: {{NAME: [VERSION]}}` there"))
        })?;
        Ok(above
            .iter()
            .flat_map(|start| modules.iter().map(move |module| [&start[..], std::slice::from_ref(module)].concat()))
            .collect())
    })
}
