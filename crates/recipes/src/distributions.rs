//! The distributions of `--for`, and the macro sets that they are made of.

use std::collections::BTreeMap;

use hoist_model::{Distribution, Result, bad_input, failed};

macro_rules! macro_sets {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../data/macros/", $name, ".macros")))),*] };
}

/// Loaded for every target.
pub const COMMON_SETS: &[(&str, &str)] = macro_sets!["base", "building", "dependencies", "python", "systemd"];
const OPTIONAL_SETS: &[(&str, &str)] =
    macro_sets!["distribution", "debian", "ldconfig", "mageia", "redhat", "suse", "sysusers"];

#[derive(Clone, Default)]
pub struct Distributions(BTreeMap<String, Distribution>);

impl Distributions {
    /// The built-in ones, with a site's own in place of those of the same name.
    pub fn with(overrides: BTreeMap<String, Distribution>) -> Result<Self> {
        let mut all: BTreeMap<String, Distribution> = toml::from_str(include_str!("../data/distributions.toml"))
            .map_err(|error| failed!("the built-in distributions are malformed: {error}"))?;
        all.extend(overrides);
        all.iter_mut().for_each(|(name, distribution)| distribution.name.clone_from(name));
        Ok(Self(all))
    }

    /// No distribution in particular: what rpm itself does.
    pub fn upstream() -> Distribution {
        Distribution { macro_sets: vec!["sysusers".into()], ..Distribution::default() }
    }

    /// The same for a deb.
    pub fn any_debian() -> Distribution {
        Distribution { macro_sets: vec!["ldconfig".into(), "debian".into()], ..Distribution::default() }
    }

    pub fn get(&self, name: &str) -> Result<Distribution> {
        self.0.values().find(|distribution| distribution.name.eq_ignore_ascii_case(name)).cloned().ok_or_else(|| {
            let names: Vec<_> = self.0.keys().map(String::as_str).collect();
            bad_input!("`{name}` is not a known distribution")
                .help(format!("choose from {}, or define it in the site file", names.join(", ")))
        })
    }

    /// The names of those that define a macro.
    pub fn defining(&self, macro_name: &str) -> Vec<&str> {
        let defines = |text: &str| {
            let mut rests = text.lines().filter_map(|line| line.strip_prefix('%')?.strip_prefix(macro_name));
            rests.any(|rest| rest.starts_with([' ', '\t', '(']))
        };
        let has_it = |distribution: &&Distribution| {
            macro_texts(distribution).is_ok_and(|texts| texts.iter().any(|text| defines(text.1)))
        };
        self.0.values().filter(has_it).map(|distribution| distribution.name.as_str()).collect()
    }
}

/// The name and the text of each macro file that a distribution adds to the common ones.
pub fn macro_texts(distribution: &Distribution) -> Result<Vec<(&str, &str)>> {
    let find = |name: &String| {
        OPTIONAL_SETS.iter().find(|set| set.0 == name).copied().ok_or_else(|| {
            let names: Vec<_> = OPTIONAL_SETS.iter().map(|set| set.0).collect();
            bad_input!("{} names the unknown macro set `{name}`", distribution.name)
                .help(format!("choose from {}", names.join(", ")))
        })
    };
    distribution
        .macro_sets
        .iter()
        .map(find)
        .chain([Ok((distribution.name.as_str(), distribution.macros.as_str()))])
        .collect()
}
