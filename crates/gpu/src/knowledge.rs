//! What is known of CUDA's releases and libraries: the data file, and a site's additions.

use std::collections::BTreeMap;

use hoist_model::paths;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::driver::DriverLibraries;
use crate::facts::Facts;
use crate::release::{Dotted, Release};

/// A name with `*` and `?`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern(WildMatch);

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self(WildMatch::new(&text))
    }
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }
}

fn lists(patterns: &[Pattern], soname: &str) -> bool {
    paths::library_stem(soname).is_some_and(|stem| patterns.iter().any(|pattern| pattern.matches(stem)))
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Dlopen {
    libraries: Vec<Pattern>,
    version: Option<String>,
    reason: String,
    #[serde(default)]
    required_by: Vec<Pattern>,
}

/// The data file, or the `[gpu]` table of a site file.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tables {
    jetson_sms: Vec<u32>,
    jetson_libraries: Vec<Pattern>,
    toolkit_libraries: Vec<Pattern>,
    system_libraries: Vec<Pattern>,
    drivers: BTreeMap<Release, Dotted>,
    ptx: BTreeMap<Release, Release>,
    dlopen: Vec<Dlopen>,
}

/// A known library that a file loads with dlopen.
pub struct Opened<'a> {
    /// The names that the file tries, the most exact first.
    pub names: Vec<String>,
    /// What a package that holds it provides, if that can be told.
    pub soname: Option<String>,
    pub reason: &'a str,
    pub is_required: bool,
}

/// The oldest driver that supports a release.
pub enum OldestDriver<'a> {
    Known(&'a str),
    /// The release is not listed. This is the driver of the last one before it.
    Beyond(&'a str),
}

pub struct Knowledge {
    pub driver: DriverLibraries,
    tables: Tables,
}

impl Default for Knowledge {
    fn default() -> Self {
        Self::with(Tables::default(), &[])
    }
}

impl Knowledge {
    /// Where both have a word on something, the site's counts.
    pub fn with(site: Tables, driver_libraries: &[String]) -> Self {
        let mut tables: Tables = toml::from_str(include_str!("../data/knowledge.toml")).expect("a test reads it");
        tables.jetson_sms.extend(site.jetson_sms);
        tables.jetson_libraries.extend(site.jetson_libraries);
        tables.toolkit_libraries.extend(site.toolkit_libraries);
        tables.system_libraries.extend(site.system_libraries);
        tables.drivers.extend(site.drivers);
        tables.ptx.extend(site.ptx);
        tables.dlopen.splice(..0, site.dlopen);
        Self { driver: DriverLibraries::with(driver_libraries), tables }
    }

    pub fn is_jetson_sm(&self, sm: u32) -> bool {
        self.tables.jetson_sms.contains(&sm)
    }

    pub fn is_jetson_library(&self, soname: &str) -> bool {
        lists(&self.tables.jetson_libraries, soname)
    }

    pub fn is_system_library(&self, soname: &str) -> bool {
        lists(&self.tables.system_libraries, soname)
    }

    pub fn release_of_library(&self, soname: &str) -> Option<Release> {
        let version = soname.split_once(".so.").filter(|_| lists(&self.tables.toolkit_libraries, soname))?.1;
        // From 11 on, a soname stays for a whole major release.
        Release::leading(version.as_bytes())
            .map(|release| if release.major >= 11 { release.any_minor() } else { release })
    }

    pub fn release_of_ptx(&self, isa: Release) -> Release {
        let usual = Release { major: if isa.major >= 7 { isa.major + 4 } else { isa.major }, ..isa };
        self.tables.ptx.get(&isa).copied().unwrap_or(usual)
    }

    /// For machine code and the runtime.
    pub fn driver_to_run(&self, cuda: Release) -> Option<OldestDriver<'_>> {
        let of_major = self.tables.drivers.get(&cuda.any_minor()).map(|driver| OldestDriver::Known(&driver.0));
        of_major.or_else(|| self.driver_to_compile(Release { minor: cuda.minor.or(Some(0)), ..cuda }))
    }

    /// For the PTX of that release. `None` for one that is older than any listed.
    pub fn driver_to_compile(&self, cuda: Release) -> Option<OldestDriver<'_>> {
        let (listed, driver) = self.tables.drivers.range(..=cuda).next_back()?;
        Some(if *listed == cuda { OldestDriver::Known(&driver.0) } else { OldestDriver::Beyond(&driver.0) })
    }

    /// `cuda` is the major release of the file's package.
    pub fn opened_by(&self, path: &str, facts: &Facts, cuda: Option<u32>) -> Vec<Opened<'_>> {
        let own_name = facts.binary.soname.as_deref().unwrap_or(paths::file_name(path));
        let is_linked = |stem| facts.binary.needed.iter().any(|name| paths::library_stem(name) == Some(stem));
        let mut by_stem = BTreeMap::<&str, Vec<&String>>::new();
        for name in &facts.opens {
            by_stem.entry(paths::library_stem(name).unwrap_or(name)).or_default().push(name);
        }
        by_stem.retain(|&stem, _| !is_linked(stem) && paths::library_stem(own_name) != Some(stem));
        let cuda = facts.tied_major.or(cuda);
        let describe = |(stem, found): (&str, Vec<&String>)| {
            let rule = self.tables.dlopen.iter().find(|rule| lists(&rule.libraries, found[0]))?;
            let version = match rule.version.as_deref() {
                // cuDNN adds its own version to its parts' names.
                _ if stem.starts_with("libcudnn_") => own_name.split_once(".so.").map(|parts| parts.1.to_owned()),
                Some("CUDA") if cuda == Some(11) && stem == "libnvrtc" => Some("11.2".into()),
                Some("CUDA") => cuda.map(|major| major.to_string()),
                other => other.map(String::from),
            };
            let usual = version.map(|version| format!("{stem}.so.{version}"));
            // The toolkit's libraries are installed with a version, which a file that has none adds at run time.
            let is_bare = found.iter().all(|name| name.ends_with(".so")) && !self.driver.includes(found[0]);
            let is_completed = is_bare || found.iter().any(|name| name.ends_with('d'));
            let literal = found.iter().rev().filter(|name| !name.ends_with('d')).map(|&name| name.clone());
            let mut names = Vec::from_iter(usual.clone().filter(|_| is_completed).into_iter().chain(literal));
            names.dedup();
            let shortest = names.iter().filter(|name| name.contains(".so.")).min_by_key(|name| name.len());
            let soname = usual.clone().filter(|usual| names.contains(usual)).or(shortest.cloned()).or(usual);
            let is_required = lists(&rule.required_by, own_name);
            (!names.is_empty()).then_some(Opened { names, soname, reason: &rule.reason, is_required })
        };
        by_stem.into_iter().filter_map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_needs_the_driver_of_its_own_release() {
        let knowledge = Knowledge::default();
        let driver = |isa: &str| match knowledge.driver_to_compile(knowledge.release_of_ptx(isa.parse().unwrap())) {
            Some(OldestDriver::Known(driver)) => driver.to_owned(),
            Some(OldestDriver::Beyond(driver)) => format!("beyond {driver}"),
            None => "any".into(),
        };
        let expected = ["any", "410.48", "520.61.05", "555.42.02", "575.51.03", "580.65.06", "beyond 595.45.04"];
        assert_eq!(["1.4", "6.3", "7.8", "8.5", "8.8", "9.0", "9.5"].map(driver), expected);
    }
}
