//! Turns an RPM's dependencies into a deb's.

use std::collections::BTreeMap;
use std::path::Path;

use hoist_model::{Dependency, Package, Relation, Sense, compare_versions, paths};
use serde::Deserialize;

/// Knows which package of the target holds a library, a path or an RPM's namesake.
#[derive(Deserialize)]
pub struct Libraries {
    names: BTreeMap<String, String>,
    glibcxx: BTreeMap<String, String>,
}

impl Libraries {
    /// `database` is dpkg's, on a system like the target.
    pub fn new(site: &BTreeMap<String, String>, database: Option<&Path>) -> Self {
        let mut known: Self =
            toml::from_str(include_str!("../../data/debian.toml")).expect("every test of a deb reads it");
        let files =
            database.into_iter().flat_map(|database| fs_err::read_dir(database.join("info"))).flatten().flatten();
        let mut lists: Vec<_> = files
            .map(|file| file.path())
            .filter(|path| path.extension().is_some_and(|ending| ending == "shlibs"))
            .collect();
        lists.sort();
        for text in lists.iter().flat_map(fs_err::read_to_string) {
            // A line is a library's name, its version, and the dependency.
            for [library, version, package] in
                text.lines().filter_map(|line| Vec::from_iter(line.split_ascii_whitespace()).first_chunk().copied())
            {
                for soname in [format!("{library}.so.{version}"), format!("{library}-{version}.so")] {
                    known.names.entry(soname).or_insert_with(|| package.trim_end_matches(',').into());
                }
            }
        }
        known.names.extend(site.clone());
        known
    }
}

pub fn name(rpm_name: &str) -> String {
    let name =
        rpm_name.to_ascii_lowercase().replace(|next: char| !next.is_ascii_alphanumeric() && !"+.".contains(next), "-");
    let endings = [("-devel", "-dev"), ("-debuginfo", "-dbg")];
    endings.iter().find_map(|(theirs, ours)| Some(format!("{}{ours}", name.strip_suffix(theirs)?))).unwrap_or(name)
}

/// Both tools order the result as they did the original.
pub fn version(rpm_version: &str) -> String {
    let version = rpm_version
        .replace('^', "+")
        .replace(|next: char| !next.is_ascii_alphanumeric() && !"+.~:-".contains(next), ".");
    let (epoch, rest) =
        version.split_once(':').map_or((String::new(), version.as_str()), |(epoch, rest)| (format!("{epoch}:"), rest));
    format!("{epoch}{}{rest}", if rest.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "0~" })
}

/// `libz.so.1(ZLIB_1.2)(64bit)` is `libz.so.1` and `ZLIB_1.2`. A third part tells apart builds of one soname.
fn as_library(capability: &str) -> Option<(&str, &str, Option<&str>)> {
    let mut parts = capability.split('(').map(|part| part.trim_end_matches(')'));
    let soname = parts.next().filter(|name| !name.contains('/') && paths::library_stem(name).is_some())?;
    Some((soname, parts.next().unwrap_or_default(), parts.find(|&part| part != "64bit")))
}

pub struct Translator<'a> {
    pub libraries: &'a Libraries,
    /// Each capability and path of this build's packages, with the first that has it.
    pub providers: BTreeMap<&'a str, &'a Package>,
}

impl Translator<'_> {
    /// `None` if the target has no name for it.
    pub fn translate(&self, item: &Dependency, own: &Package) -> Option<Vec<Dependency>> {
        let is_need = matches!(item.relation, Relation::Requires | Relation::Recommends | Relation::Suggests);
        let is_rpms_own =
            ["rpmlib(", "rtld(", "config(", "debuginfo("].iter().any(|start| item.name.starts_with(start));
        if is_rpms_own || item.relation == Relation::OrderWithRequires {
            return Some(Vec::new());
        }
        if item.is_rich() {
            return self.alternatives(item, own).filter(|_| is_need);
        }
        let plain = |name: String| Dependency::new(item.relation, name, item.sense & Sense::PRE);
        // An architecture in brackets means nothing to dpkg, which has one at a time.
        let bare = item
            .name
            .split_once('(')
            .filter(|(_, rest)| ["x86-", "aarch-", "ppc-", "s390-", "riscv-"].iter().any(|cpu| rest.starts_with(cpu)));
        let bare = bare.map_or(item.name.as_str(), |parts| parts.0);
        let library = as_library(&item.name);
        if let Some(provider) =
            self.providers.get(item.name.as_str()).filter(|provider| is_need && provider.name != bare)
        {
            let exact = Dependency::exactly(item.relation, name(&provider.name), version(&provider.full_version()));
            return Some(Vec::from_iter((provider.name != own.name).then_some(exact)));
        }
        if let Some((soname, _, Some(flavour))) = library {
            return Some(vec![plain(name(&format!("{soname}-{flavour}")))]);
        }
        let is_plain = !bare.contains(['(', '/']) && library.is_none();
        if bare == own.name || item.relation == Relation::Provides && !is_plain {
            return Some(Vec::new());
        }
        let known = self
            .libraries
            .names
            .get(library.map_or(bare, |parts| parts.0))
            .filter(|_| !self.providers.contains_key(bare));
        match (known, library) {
            _ if item.relation == Relation::Supplements => None,
            (Some(known), _) if known.is_empty() => Some(Vec::new()),
            (Some(known), Some((_, symbols, _))) => {
                let by_gcc = || self.libraries.glibcxx.get(symbols.strip_prefix("GLIBCXX_3.4.")?).map(String::as_str);
                let by_glibc =
                    symbols.strip_prefix("GLIBC_").filter(|number| known == "libc6" && number.starts_with('2'));
                let oldest =
                    by_glibc.or_else(by_gcc).or((symbols == "GLIBC_ABI_DT_RELR").then_some("2.36")).unwrap_or_default();
                Some(vec![Dependency {
                    version: oldest.into(),
                    sense: Sense::GREATER | Sense::EQUAL,
                    ..plain(known.clone())
                }])
            }
            (Some(known), None) => Some(ranged(plain(known.clone()), item)),
            (None, _) => is_plain.then(|| ranged(plain(name(bare)), item)),
        }
    }

    /// A deb has `a | b`, and none of rpm's other operators.
    fn alternatives(&self, item: &Dependency, own: &Package) -> Option<Vec<Dependency>> {
        let (mut choices, mut relation) = (Vec::new(), item.relation);
        for choice in item.name.strip_prefix('(')?.strip_suffix(')')?.split(" or ") {
            let (name, sense, version) = match Vec::from_iter(choice.split_ascii_whitespace())[..] {
                [name] if !name.starts_with('(') => (name, Sense::empty(), ""),
                [name, operator, version] => (name, Sense::from_operator(operator)?, version),
                _ => return None,
            };
            match self
                .translate(
                    &Dependency { relation: item.relation, name: name.into(), version: version.into(), sense },
                    own,
                )
                .as_deref()
            {
                Some([]) => return Some(Vec::new()),
                Some([first, ..]) => choices.push(super::writer::written(first)),
                // Something that dpkg cannot name would do as well, so the rest is not a must.
                None => relation = relation.max(Relation::Recommends),
            }
        }
        (!choices.is_empty()).then(|| vec![Dependency::new(relation, choices.join(" | "), Sense::empty())])
    }
}

/// To rpm, a version without a release stands for all its releases. To dpkg, it comes before them.
fn ranged(named: Dependency, item: &Dependency) -> Vec<Dependency> {
    let bound = |comparison, version: String| Dependency { version, sense: named.sense | comparison, ..named.clone() };
    let (low, at_least) = (version(&item.version), Sense::GREATER | Sense::EQUAL);
    let above_all_releases = format!("{low}+~");
    match item.sense.operator() {
        _ if item.version.is_empty() => vec![named],
        _ if low.contains('-') || item.relation == Relation::Provides => {
            vec![bound(item.sense & Sense::COMPARISON, low)]
        }
        "=" if matches!(item.relation, Relation::Conflicts | Relation::Obsoletes) => vec![bound(Sense::EQUAL, low)],
        "=" => vec![bound(at_least, low), bound(Sense::LESS, above_all_releases)],
        "<=" => vec![bound(Sense::LESS, above_all_releases)],
        ">" => vec![bound(at_least, above_all_releases)],
        _ => vec![bound(item.sense & Sense::COMPARISON, low)],
    }
}

/// Keeps the strictest lower bound of each name, and no weak need beside a stronger one.
pub fn simplify(all: Vec<Dependency>) -> Vec<Dependency> {
    let is_lower_bound = |item: &Dependency| item.version.is_empty() || item.sense.operator() == ">=";
    let needs = [Relation::Requires, Relation::Recommends, Relation::Suggests];
    let implies = |other: &Dependency, item: &Dependency| {
        let is_stricter = match other.sense.operator() {
            _ if item.version.is_empty() => !other.version.is_empty(),
            ">=" | "=" => compare_versions(&other.version, &item.version).is_gt() || other.sense.operator() == "=",
            _ => false,
        };
        other.name == item.name
            && needs.contains(&item.relation)
            && needs.contains(&other.relation)
            && !item.sense.contains(Sense::PRE)
            && (other.relation < item.relation
                || other.relation == item.relation && is_lower_bound(item) && is_stricter)
    };
    let distinct = std::collections::BTreeSet::from_iter(all);
    distinct.iter().filter(|item| !distinct.iter().any(|other| implies(other, item))).cloned().collect()
}
