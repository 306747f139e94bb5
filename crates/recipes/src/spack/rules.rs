//! What follows from each choice of the resolver's, by the recipes and `packages.yaml`.

use std::collections::BTreeSet;

use hoist_model::{Location, Result};

use super::condition::{ABSENT, Condition, Subject, Test, Value, Variable};
use super::host::{self, IMPLIED, LANGUAGES};
use super::problem::{Reason, Rule};
use super::recipe::{Declared, Recipe, Variant};
use super::resolve::Resolver;
use super::spec::{Setting, Spec, Wish};
use super::translate::Use;
use super::version::Version;

/// Recipes that only describe what a vendor installs.
const NOT_BUILDABLE: [&str; 15] = [
    "cce",
    "cray-fftw",
    "cray-libsci",
    "cray-mpich",
    "cray-mvapich2",
    "cray-pmi",
    "egl",
    "essl",
    "fj",
    "fujitsu-mpi",
    "fujitsu-ssl2",
    "hpcx-mpi",
    "mpt",
    "musl",
    "spectrum-mpi",
];

fn always(then: Condition, reason: Option<&Reason>) -> Rule {
    Rule::new(Condition::constant(true), then, reason)
}

fn never(when: Condition, reason: &Reason) -> Rule {
    Rule::new(when, Condition::constant(false), Some(reason))
}

fn because<T>(declared: &Declared<T>, text: String) -> Reason {
    let when = if declared.when.is_empty() { String::new() } else { format!(" when {}", declared.when.join(" ")) };
    Reason { text: text + &when, location: Some(declared.location()) }
}

fn stated(location: &Location, text: String) -> Reason {
    Reason { text, location: Some(location.clone()) }
}

impl Resolver<'_> {
    pub(super) fn rules(&self, variable: &Variable, value: &Value) -> Result<Vec<Rule>> {
        match (variable, value) {
            (Variable::Package(name), Value::Release(version)) => self.release_rules(name, version),
            (Variable::Package(name), Value::External(version, index)) => {
                let (external, subject) = (self.externals(name)[*index], Subject { name, version: Some(version) });
                let reason = Reason {
                    text: format!("the external {name}@{version} is as it is"),
                    location: external.location.clone(),
                };
                let wish = Wish {
                    settings: external
                        .wish
                        .settings
                        .iter()
                        .filter(|own| host::platform_holds(own, "", "").is_none())
                        .cloned()
                        .collect(),
                    ..Wish::default()
                };
                let mut rules = self.common_rules(subject, &*self.repository.get(name)?)?;
                rules.push(always(self.own(subject, &wish, Use::Required)?, Some(&reason)));
                Ok(rules)
            }
            (Variable::Provision(index), Value::Word(provider)) => {
                let wish = self.provisions.borrow()[*index].clone();
                let chosen = Condition::Is(Variable::Provider(wish.name.clone()), Test::word(provider));
                let reason = self
                    .repository
                    .get(provider)?
                    .provisions(&wish.name)?
                    .first()
                    .map(|(entry, _)| because(entry, format!("{provider} provides {}", wish.name)));
                Ok(vec![always(chosen, None), always(self.provides(provider, &wish, Use::Required)?, reason.as_ref())])
            }
            (Variable::Provider(name), Value::Word(provider)) => {
                let (mut rules, subject) =
                    (vec![always(Condition::present(name), None)], Subject { name: provider, version: None });
                for one in self.preferences.entries.get(name).into_iter().flat_map(|entry| &entry.required) {
                    let own =
                        one.choices.iter().filter(|spec| spec.root.name.is_empty() || spec.root.name == *provider);
                    let holds = Condition::any(
                        own.map(|spec| self.spec(subject, spec, Use::Required)).collect::<Result<Vec<_>>>()?,
                    );
                    let reason = stated(&one.location, format!("the provider of {name} is limited"));
                    rules.push(if one.is_conflict { never(holds, &reason) } else { always(holds, Some(&reason)) });
                }
                Ok(rules)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn one_of(
        &self,
        subject: Subject,
        when: &Condition,
        choices: &[Spec],
        is_exclusive: bool,
        reason: &Reason,
    ) -> Result<Vec<Rule>> {
        if when.is(false) {
            return Ok(Vec::new());
        }
        let each = |usage| choices.iter().map(|spec| self.spec(subject, spec, usage)).collect::<Result<Vec<_>>>();
        let (mut rules, tests) =
            (vec![Rule::new(when.clone(), Condition::any(each(Use::Required)?), Some(reason))], each(Use::Tested)?);
        // With two compilers in use, two tests of `%` may hold where Spack would have one.
        let tests = Vec::from_iter(tests.into_iter().filter(|test| is_exclusive && !test.is(true)));
        for (index, one) in tests.iter().enumerate() {
            rules.extend(tests[..index].iter().map(|other| never(when.and(one.and(other.clone())), reason)));
        }
        Ok(rules)
    }

    /// For an external too.
    fn common_rules(&self, subject: Subject, recipe: &Recipe) -> Result<Vec<Rule>> {
        let name = subject.name;
        let mut rules = vec![always(Condition::present(name), None)];
        for variant in recipe.variant_names() {
            // The last definition that applies wins.
            let mut unclaimed = Condition::constant(true);
            for definition in recipe.definitions(variant).rev() {
                let applies = self.applies(subject, definition)?;
                rules.extend(self.variant_rules(subject, recipe, definition, &unclaimed.and(applies.clone()))?);
                unclaimed = unclaimed.and(applies.not());
            }
            let reason = recipe
                .definitions(variant)
                .last()
                .map(|own| because(own, format!("{name} has the variant {variant} only")));
            let mut absent = vec![Condition::Is(Variable::Variant(name.into(), variant.into()), Test::word(ABSENT))];
            let members = self
                .words(name, recipe, variant)
                .into_iter()
                .filter(|_| recipe.is_multi(variant) && !unclaimed.is(false));
            absent.extend(
                members.map(|word| {
                    Condition::Is(Variable::Member(name.into(), variant.into(), word), Test::word("false"))
                }),
            );
            rules.push(Rule::new(unclaimed, Condition::all(absent), reason.as_ref()));
        }
        for entry in &recipe.provides {
            let names =
                entry.what.specs.iter().map(|text| Ok(entry.spec(text)?.root.name)).collect::<Result<Vec<_>>>()?;
            for own in names.iter().filter(|own| !LANGUAGES.contains(&own.as_str()) && !IMPLIED.contains(&own.as_str()))
            {
                let (reason, chosen) = (
                    because(entry, format!("{name} provides {own}")),
                    Condition::Is(Variable::Provider(own.clone()), Test::word(name)),
                );
                rules.push(Rule::new(
                    self.applies(subject, entry)?.and(Condition::present(own)),
                    chosen,
                    Some(&reason),
                ));
            }
        }
        for (key, entry) in [name, "all"].into_iter().filter_map(|key| Some((key, self.preferences.entries.get(key)?)))
        {
            for one in &entry.required {
                let (when, reason) = (
                    self.spec(subject, &one.when, Use::Tested)?,
                    stated(&one.location, format!("this is asked of {name}")),
                );
                let is_known = |own: &Setting| key != "all" || recipe.definitions(&own.name).next().is_some();
                let known = |spec: &Spec| Spec {
                    root: Wish {
                        settings: spec.root.settings.iter().filter(|own| is_known(own)).cloned().collect(),
                        ..spec.root.clone()
                    },
                    ..spec.clone()
                };
                match one.is_conflict {
                    true => rules.push(never(
                        when.and(self.spec(subject, &one.choices.first().cloned().unwrap_or_default(), Use::Tested)?),
                        &reason,
                    )),
                    false => rules.extend(self.one_of(
                        subject,
                        &when,
                        &Vec::from_iter(one.choices.iter().map(known)),
                        one.is_exclusive,
                        &reason,
                    )?),
                }
            }
        }
        Ok(rules)
    }

    fn variant_rules(
        &self,
        subject: Subject,
        recipe: &Recipe,
        definition: &Declared<Variant>,
        when: &Condition,
    ) -> Result<Vec<Rule>> {
        if when.is(false) {
            return Ok(Vec::new());
        }
        let (package, variant, name) = (subject.name, &definition.what, &definition.what.name);
        let (reason, liked) =
            (because(definition, format!("{package} limits the values of {name}")), self.liked(package, variant));
        let choose = |variable, allowed: BTreeSet<String>, liked: &[String]| Rule {
            liked: Some(Test::Words(liked.iter().cloned().collect())),
            ..Rule::new(when.clone(), Condition::Is(variable, Test::Words(allowed)), Some(&reason))
        };
        let (whole, is_multi) = (Variable::Variant(package.into(), name.clone()), recipe.is_multi(name));
        let member = |word: &str| Variable::Member(package.into(), name.clone(), word.into());
        let has = |word: &str| {
            if is_multi {
                Condition::Is(member(word), Test::word("true"))
            } else {
                Condition::Is(whole.clone(), Test::word(word))
            }
        };
        let (words, mut allowed, mut rules) = (self.words(package, recipe, name), BTreeSet::new(), Vec::new());
        for word in &words {
            let cases = variant
                .values
                .iter()
                .flatten()
                .filter(|value| value.0 == *word)
                .map(|value| self.holds(subject, definition, &value.1));
            let is_free = variant.values.is_none()
                || variant.default.contains(word) && variant.values.iter().flatten().all(|value| value.0 != *word);
            let is_valid = Condition::any(cases.chain([Ok(Condition::constant(is_free))]).collect::<Result<Vec<_>>>()?);
            allowed.extend((!is_valid.is(false)).then(|| word.clone()));
            rules.push(never(when.and(has(word)).and(is_valid.not()), &reason));
        }
        if variant.is_sticky {
            // Whoever requires another value has noted it, and the search has started again.
            allowed.retain(|word| liked.contains(word) || self.is_noted(package, name, word));
        }
        if !is_multi {
            rules.push(choose(whole.clone(), allowed, &liked));
            return Ok(rules);
        }
        rules.push(choose(whole.clone(), ["true".into()].into(), &[]));
        let states = |word| ["false".into()].into_iter().chain(allowed.contains(word).then(|| "true".into())).collect();
        rules.extend(words.iter().map(|word| choose(member(word), states(word), &[liked.contains(word).to_string()])));
        rules.extend(
            (!liked.iter().all(String::is_empty))
                .then(|| never(when.and(Condition::all(words.iter().map(|word| has(word).not()))), &reason)),
        );
        let sets = Vec::from_iter(
            variant
                .sets
                .iter()
                .map(|set| Condition::any(set.iter().filter(|word| words.contains(word)).map(|word| has(word)))),
        );
        for (index, one) in sets.iter().enumerate() {
            rules.extend(sets[..index].iter().map(|other| never(when.and(one.and(other.clone())), &reason)));
        }
        Ok(rules)
    }

    fn release_rules(&self, name: &str, version: &Version) -> Result<Vec<Rule>> {
        let (recipe, subject) = (self.repository.get(name)?, Subject { name, version: Some(version) });
        let virtuals =
            Vec::from_iter(recipe.provides.iter().flat_map(|entry| &entry.what.specs).flat_map(|text| Spec::new(text)));
        let entries = self
            .preferences
            .entries
            .get(name)
            .into_iter()
            .chain(virtuals.iter().filter_map(|spec| self.preferences.entries.get(&spec.root.name)));
        let buildable = entries.chain(self.preferences.entries.get("all")).find_map(|entry| entry.buildable.as_ref());
        if !buildable.map_or(!NOT_BUILDABLE.contains(&name), |own| own.0) {
            let reason = Reason {
                text: format!("{name} is not buildable, so it must be an external"),
                location: buildable.map(|own| own.1.clone()),
            };
            return Ok(vec![never(Condition::constant(true), &reason)]);
        }
        let mut rules = self.common_rules(subject, &recipe)?;
        for setting in self.spec.root.settings.iter().filter(|setting| setting.is_passed_down) {
            let exists = Condition::Is(Variable::Variant(name.into(), setting.name.clone()), Test::word(ABSENT).not());
            let reason = Reason { text: format!("you ask for {} of {name} too", setting.name), location: None };
            rules.extend(
                recipe
                    .definitions(&setting.name)
                    .next()
                    .map(|_| self.setting(name, setting, Use::Required))
                    .transpose()?
                    .map(|then| Rule::new(exists, then, Some(&reason))),
            );
        }
        for entry in recipe.depends_on.iter().filter(|entry| !entry.what.is_for_tests()) {
            let when = self.applies(subject, entry)?;
            if !when.is(false) {
                let spec = entry.spec(&entry.what.spec)?;
                let lack = if LANGUAGES.contains(&&*spec.root.name) { "a compiler for " } else { "" };
                rules.push(Rule::new(
                    when,
                    self.needed(&spec)?,
                    Some(&because(entry, format!("{name} needs {lack}{}", entry.what.spec))),
                ));
            }
        }
        for (entry, is_conflict) in
            recipe.conflicts.iter().map(|entry| (entry, true)).chain(recipe.requires.iter().map(|entry| (entry, false)))
        {
            let (when, specs) = (self.applies(subject, entry)?, &entry.what.specs);
            if when.is(false) {
                continue;
            }
            let mut reason = because(
                entry,
                format!("{name} {} {}", if is_conflict { "conflicts with" } else { "requires" }, specs.join(" or ")),
            );
            reason.text.extend(entry.what.message.iter().map(|message| format!(": {message}")));
            match is_conflict {
                true => rules.push(never(when.and(self.holds(subject, entry, specs)?), &reason)),
                false => {
                    let choices = specs.iter().map(|text| entry.spec(text)).collect::<Result<Vec<_>>>()?;
                    rules.extend(self.one_of(subject, &when, &choices, entry.what.is_exclusive, &reason)?);
                }
            }
        }
        Ok(rules)
    }
}
