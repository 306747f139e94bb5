//! Chooses a version, variants and providers for a spec and all below it: what each variable may be, and in what order.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use hoist_engine::modules::ModuleTree;
use hoist_model::{Result, bad_input};

use super::condition::{ABSENT, Condition, Value, Variable};
use super::host::{self, LANGUAGES};
use super::preferences::External;
use super::problem::{self, Reason, Rule};
use super::recipe::{Recipe, Variant};
use super::spec::{FLAGS, Spec, Wish};
use super::{Graph, Node, Preferences, Repository, build};
use crate::yaml::suggest;

const MOST_CYCLES: usize = 50;

pub(super) struct Resolver<'a> {
    pub repository: &'a Repository,
    pub preferences: &'a Preferences,
    pub spec: &'a Spec,
    pub os: String,
    /// For each language that has one.
    pub compilers: BTreeMap<&'static str, External>,
    installed: Vec<Node>,
    allows_deprecated: Cell<bool>,
    pub provisions: RefCell<Vec<Wish>>,
    providers: RefCell<HashMap<String, Vec<String>>>,
    /// The values that specs give to variants which take any, or are sticky. One that turns up late makes the search start again.
    open_values: RefCell<HashMap<(String, String), BTreeSet<String>>>,
    has_new_values: Cell<bool>,
}

/// What `tree` holds is preferred.
pub fn resolve(
    repository: &Repository,
    preferences: &Preferences,
    tree: Option<&ModuleTree>,
    text: &str,
) -> Result<Graph> {
    let spec = Spec::new(text)?;
    if spec.root.name.is_empty() {
        return Err(
            bad_input!("the spec `{text}` names no package").help("start it with a name, as in spack:libfabric+cuda")
        );
    }
    let libraries =
        preferences.entries.iter().filter(|pair| pair.1.externals.iter().any(|own| own.compilers.is_empty()));
    libraries.map(|pair| pair.0).try_for_each(|name| repository.assume(name))?;
    let (allows_deprecated, provisions, providers, open_values, has_new_values) = Default::default();
    let resolver = Resolver {
        compilers: choose_compilers(preferences, &spec)?,
        installed: tree.map(|tree| build::installed(tree, &repository.cpu)).transpose()?.unwrap_or_default(),
        spec: &spec,
        os: host::os(),
        repository,
        preferences,
        allows_deprecated,
        provisions,
        providers,
        open_values,
        has_new_values,
    };
    resolver.wishes().try_for_each(|wish| resolver.check_wish(wish))?;
    resolver.search(text)
}

fn choose_compilers(preferences: &Preferences, spec: &Spec) -> Result<BTreeMap<&'static str, External>> {
    let stated = preferences
        .entries
        .values()
        .flat_map(|entry| &entry.externals)
        .filter(|external| !external.compilers.is_empty());
    let known = Vec::from_iter(stated.cloned().chain(host::compilers()));
    let is_compiler = |wish: &&Wish| host::compiler_name(&wish.name).is_some();
    let is_it = |own: &External, wish: &Wish| {
        host::compiler_name(&wish.name) == Some(&own.wish.name) && wish.versions.contains(&own.version)
    };
    let asked =
        Vec::from_iter([&spec.root].into_iter().chain(&spec.below).flat_map(|wish| &wish.direct).filter(is_compiler));
    if let Some(wish) = asked.iter().find(|wish| !known.iter().any(|own| is_it(own, wish))) {
        let listed = Vec::from_iter(known.iter().map(|own| format!("{}@{}", own.wish.name, own.version))).join(", ");
        return Err(bad_input!("there is no such {} among the compilers: {listed}", wish.name)
            .help("list it in --externals, with its programs under extra_attributes: compilers:"));
    }
    let choose = |language: &'static str| {
        let entries = Vec::from_iter(preferences.of(language));
        let required = entries
            .iter()
            .flat_map(|entry| &entry.required)
            .filter(|one| !one.is_conflict)
            .flat_map(|one| &one.choices);
        let liked = required
            .chain(entries.iter().flat_map(|entry| &entry.liked))
            .chain(preferences.providers.get(language).into_iter().flatten());
        let wishes = asked.iter().copied().chain(liked.flat_map(|spec| spec.root.direct.iter().chain([&spec.root])));
        let mut wishes =
            wishes.filter(|wish| wish.virtuals.is_empty() || wish.virtuals.iter().any(|name| name == language));
        let able = || known.iter().filter(|own| own.compilers.contains_key(language));
        let usual = || able().min_by_key(|own| (own.location.is_none(), own.wish.name != "gcc", Reverse(&own.version)));
        Some((language, wishes.find_map(|wish| able().find(|own| is_it(own, wish))).or_else(usual)?.clone()))
    };
    Ok(LANGUAGES.into_iter().filter_map(choose).collect())
}

impl Resolver<'_> {
    /// What the user's spec asks of each package.
    pub(super) fn wishes(&self) -> impl Iterator<Item = &Wish> {
        let named = [&self.spec.root].into_iter().chain(&self.spec.below);
        named.flat_map(|wish| {
            [wish].into_iter().chain(wish.direct.iter().filter(|own| host::compiler_name(&own.name).is_none()))
        })
    }

    /// A slip of the pen deserves better than "nothing fits".
    fn check_wish(&self, wish: &Wish) -> Result<()> {
        let name = &wish.name;
        if !self.repository.has(name) && !self.providers(name)?.is_empty() {
            return Ok(());
        }
        let recipe = self.repository.get(name)?;
        let known = self
            .externals(name)
            .into_iter()
            .map(|own| &own.version)
            .chain(recipe.version.iter().map(|own| &own.what.name));
        if !known.clone().any(|version| wish.versions.contains(version)) {
            let listed = Vec::from_iter(known.take(12).map(ToString::to_string)).join(", ");
            return Err(bad_input!("{name} has no such version for {}", self.repository.cpu)
                .help(format!("its first are: {listed}")));
        }
        for setting in
            wish.settings.iter().filter(|setting| !FLAGS.contains(&&*setting.name) && !setting.is_passed_down)
        {
            let (key, cpu) = (&setting.name, &self.repository.cpu);
            match host::platform_holds(setting, cpu, &self.os) {
                Some(true) => continue,
                Some(false) => {
                    return Err(bad_input!("hoist builds for linux-{}-{cpu} here, not this {key}", self.os)
                        .help("leave it out, or use --arch"));
                }
                None if recipe.definitions(key).next().is_none() => {
                    return Err(bad_input!("{name} has no variant {key}").help(suggest(key, recipe.variant_names())));
                }
                None => self.note_values(name, key, &setting.values),
            }
            let allowed = self.words(name, &recipe, key);
            if let Some(value) = setting.values.iter().find(|value| *value != "*" && !allowed.contains(value)) {
                return Err(bad_input!("{key} of {name} cannot be {value}")
                    .help(suggest(value, allowed.iter().map(String::as_str))));
            }
        }
        Ok(())
    }

    fn search(&self, text: &str) -> Result<Graph> {
        let (mut cycles, reason) =
            (Vec::<(Condition, Reason)>::new(), Reason { text: format!("you ask for {text}"), location: None });
        while cycles.len() < MOST_CYCLES {
            self.has_new_values.set(false);
            let mut rules = vec![Rule::new(Condition::constant(true), self.needed(self.spec)?, Some(&reason))];
            rules.extend(
                cycles.iter().map(|(when, reason)| Rule::new(when.clone(), Condition::constant(false), Some(reason))),
            );
            let chosen = match problem::solve(self, &rules, None)? {
                _ if self.has_new_values.get() => continue,
                Err(_) if !self.allows_deprecated.replace(true) => continue,
                Err(reasons) => return Err(problem::explain(self, &rules, reasons)?),
                Ok(chosen) => chosen,
            };
            match self.extract(&chosen)? {
                Ok(graph) => return Ok(graph),
                Err(cycle) => cycles.push(cycle),
            }
        }
        Err(bad_input!("each choice of versions has a cycle")
            .note(cycles.swap_remove(0).1.text)
            .help("make one of those an external"))
    }

    pub(super) fn externals(&self, name: &str) -> Vec<&External> {
        let stated = Vec::from_iter(self.preferences.entries.get(name).into_iter().flat_map(|entry| &entry.externals));
        if stated.is_empty() {
            Vec::from_iter(self.compilers.values().find(|own| own.wish.name == name && name == "gcc"))
        } else {
            stated
        }
    }

    /// The most liked first.
    pub(super) fn providers(&self, name: &str) -> Result<Vec<String>> {
        if let Some(known) = self.providers.borrow().get(name) {
            return Ok(known.clone());
        }
        let entry = self.preferences.entries.get(name);
        let stated =
            entry.into_iter().flat_map(|entry| entry.required.iter().flat_map(|one| &one.choices).chain(&entry.liked));
        let usual = self.preferences.providers.get(name).into_iter().flatten();
        let first = Vec::from_iter(self.wishes().map(|wish| &wish.name).chain(stated.map(|spec| &spec.root.name)));
        let usual = Vec::from_iter(usual.map(|spec| &spec.root.name));
        let mut all = self.repository.providers(name)?;
        all.retain(|own| !host::IMPLIED.contains(&own.as_str()));
        all.sort_by_cached_key(|own| {
            let rank = |list: &[&String]| list.iter().position(|name| *name == own).unwrap_or(usize::MAX);
            let is_there = self.preferences.entries.get(own).is_some_and(|entry| !entry.externals.is_empty());
            (rank(&first), !is_there, !self.installed.iter().any(|node| node.name == *own), rank(&usual))
        });
        Ok(self.providers.borrow_mut().entry(name.into()).or_insert(all).clone())
    }

    pub(super) fn note_values(&self, package: &str, variant: &str, values: &[String]) {
        let mut all = self.open_values.borrow_mut();
        let known = all.entry((package.into(), variant.into())).or_default();
        values
            .iter()
            .for_each(|value| self.has_new_values.set(known.insert(value.clone()) | self.has_new_values.get()));
    }

    pub(super) fn is_noted(&self, package: &str, variant: &str, value: &str) -> bool {
        self.open_values.borrow().get(&(package.into(), variant.into())).is_some_and(|known| known.contains(value))
    }

    /// All that a variant may be, under any of its definitions.
    pub(super) fn words(&self, package: &str, recipe: &Recipe, name: &str) -> Vec<String> {
        let mut words = Vec::new();
        for variant in recipe.definitions(name).rev().map(|own| &own.what) {
            words.extend(variant.default.iter().cloned());
            match &variant.values {
                Some(values) => words.extend(values.iter().map(|value| value.0.clone())),
                None => {
                    words.extend(self.liked(package, variant));
                    words.extend(
                        self.open_values.borrow().get(&(package.into(), name.into())).into_iter().flatten().cloned(),
                    );
                }
            }
        }
        let mut seen = BTreeSet::from([ABSENT.to_owned(), "*".into()]);
        words.retain(|word| seen.insert(word.clone()));
        words
    }

    /// What the variant is unless something forbids it.
    pub(super) fn liked(&self, package: &str, variant: &Variant) -> Vec<String> {
        let is_valid = |words: &Vec<String>| {
            variant.values.iter().all(|all| words.iter().all(|word| all.iter().any(|own| own.0 == *word)))
        };
        let own_words = |wish: &Wish| {
            wish.settings.iter().find(|setting| setting.name == variant.name).map(|setting| setting.values.clone())
        };
        let asked = self
            .wishes()
            .filter(|wish| wish.name == package)
            .chain(self.externals(package).into_iter().map(|own| &own.wish));
        let installed = self
            .installed
            .iter()
            .filter(|node| node.name == package)
            .filter_map(|node| Some(node.variants.get(&variant.name)?.words()));
        let as_provider = self.preferences.providers.values().flatten().filter(|spec| spec.root.name == package);
        let stated =
            self.preferences.of(package).flat_map(|entry| &entry.liked).filter_map(|spec| own_words(&spec.root));
        let all = asked
            .filter_map(own_words)
            .chain(stated)
            .chain(installed)
            .chain(as_provider.filter_map(|spec| own_words(&spec.root)));
        all.into_iter().find(is_valid).unwrap_or(variant.default.clone())
    }

    pub(super) fn values(&self, variable: &Variable) -> Result<Vec<Value>> {
        let words = match variable {
            Variable::Package(name) => return self.releases(name),
            Variable::Present(_) => vec!["true".into()],
            Variable::Member(..) => vec!["false".into(), "true".into()],
            Variable::Variant(package, name) => match &*self.repository.get(package)? {
                recipe if recipe.is_multi(name) => vec!["true".into(), ABSENT.into()],
                recipe => [self.words(package, recipe, name), vec![ABSENT.into()]].concat(),
            },
            Variable::Provider(name) => self.providers(name)?,
            Variable::Provision(index) => self.providers(&self.provisions.borrow()[*index].name)?,
            Variable::Choice(_) | Variable::Never => Vec::new(),
        };
        Ok(words.into_iter().map(Value::Word).collect())
    }

    fn releases(&self, name: &str) -> Result<Vec<Value>> {
        let (recipe, entries) = (self.repository.get(name)?, Vec::from_iter(self.preferences.of(name)));
        let is_asked = |version| self.wishes().any(|wish| wish.name == name && wish.versions.single() == Some(version));
        let mut releases = Vec::from_iter(recipe.version.iter().rev().map(|own| &own.what));
        releases.retain(|own| !own.deprecated || self.allows_deprecated.get() || is_asked(&own.name));
        let stated = entries
            .iter()
            .flat_map(|entry| entry.versions.iter().chain(entry.liked.iter().map(|spec| &spec.root.versions)));
        let stated = Vec::from_iter(stated.filter(|versions| !versions.is_any()));
        releases.sort_by_key(|own| {
            let rank = stated.iter().position(|versions| versions.contains(&own.name)).unwrap_or(usize::MAX);
            let is_installed = self.installed.iter().any(|node| node.name == name && node.version == own.name);
            (
                rank,
                !is_installed,
                own.deprecated,
                !own.preferred,
                own.name.is_branch(),
                own.name.is_prerelease(),
                Reverse(&own.name),
            )
        });
        let mut values = Vec::from_iter(
            self.externals(name).iter().enumerate().map(|(index, own)| Value::External(own.version.clone(), index)),
        );
        values.sort_by_cached_key(|value| {
            if let Value::External(version, _) = value { Some(Reverse(version.clone())) } else { None }
        });
        let mut seen = BTreeSet::new();
        values.extend(
            releases.into_iter().filter(|own| seen.insert(&own.name)).map(|own| Value::Release(own.name.clone())),
        );
        Ok(values)
    }
}
