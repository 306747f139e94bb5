//! Turns specs into statements about the resolver's variables.

use hoist_model::Result;

use super::condition::{ABSENT, Condition, Subject, Test, Variable};
use super::host::{self, LANGUAGES};
use super::recipe::Declared;
use super::resolve::Resolver;
use super::spec::{FLAGS, Setting, Spec, Wish};

/// A spec that is required brings its packages into the graph. One that is tested does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Tested,
    Required,
}

impl Resolver<'_> {
    /// `spec` names a package.
    pub(super) fn needed(&self, spec: &Spec) -> Result<Condition> {
        let below = spec.below.iter().map(|wish| self.other(wish, Use::Required));
        Ok(Condition::all(
            [self.other(&spec.root, Use::Required)].into_iter().chain(below).collect::<Result<Vec<_>>>()?,
        ))
    }

    pub(super) fn spec(&self, subject: Subject, spec: &Spec, usage: Use) -> Result<Condition> {
        let is_own = spec.root.name.is_empty() || spec.root.name == subject.name;
        let mut all = vec![if is_own { self.own(subject, &spec.root, usage)? } else { self.other(&spec.root, usage)? }];
        for wish in &spec.below {
            // Recipes at other versions are not read for a rule that cannot apply.
            if !all.iter().any(|part| part.is(false)) {
                all.push(self.other(wish, usage)?);
            }
        }
        Ok(Condition::all(all))
    }

    pub(super) fn applies<T>(&self, subject: Subject, declared: &Declared<T>) -> Result<Condition> {
        self.holds(subject, declared, &declared.when)
    }

    pub(super) fn holds<T>(&self, subject: Subject, declared: &Declared<T>, texts: &[String]) -> Result<Condition> {
        let parts = texts.iter().map(|text| self.spec(subject, &declared.spec(text)?, Use::Tested));
        Ok(Condition::all(parts.collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn own(&self, subject: Subject, wish: &Wish, usage: Use) -> Result<Condition> {
        let mut all = vec![match subject.version {
            Some(version) if !wish.versions.contains(version) => return Ok(Condition::constant(false)),
            None if usage == Use::Required || !wish.versions.is_any() => {
                Condition::Is(Variable::Package(subject.name.into()), Test::Versions(wish.versions.clone()))
            }
            _ => Condition::constant(true),
        }];
        for setting in &wish.settings {
            all.push(self.setting(subject.name, setting, usage)?);
        }
        for direct in &wish.direct {
            let is_chosen = |language: &str| {
                let is_named = |name| direct.name == language || host::compiler_name(&direct.name) == Some(name);
                self.compilers.get(language).is_some_and(|own| {
                    is_named(&own.wish.name) && (direct.name == language || direct.versions.contains(&own.version))
                })
            };
            all.push(match host::compiler_name(&direct.name).is_some() || LANGUAGES.contains(&&*direct.name) {
                true if direct.virtuals.is_empty() => Condition::constant(LANGUAGES.into_iter().any(is_chosen)),
                true => Condition::constant(direct.virtuals.iter().all(|language| is_chosen(language))),
                false => self.other(direct, usage)?,
            });
        }
        Ok(Condition::all(all))
    }

    pub(super) fn setting(&self, package: &str, setting: &Setting, usage: Use) -> Result<Condition> {
        let (name, values) = (&setting.name, &setting.values);
        if let Some(holds) = host::platform_holds(setting, &self.repository.cpu, &self.os) {
            return Ok(Condition::constant(holds));
        }
        let (recipe, variable) = (self.repository.get(package)?, Variable::Variant(package.into(), name.clone()));
        if recipe.definitions(name).next().is_none() {
            return Ok(Condition::constant(
                usage == Use::Required && (setting.is_passed_down || FLAGS.contains(&&**name) || name == "patches"),
            ));
        }
        if usage == Use::Required && recipe.definitions(name).any(|own| own.what.values.is_none() || own.what.is_sticky)
        {
            self.note_values(package, name, values);
        }
        let words = self.words(package, &recipe, name);
        let member = |word: &String| {
            Condition::Is(
                Variable::Member(package.into(), name.clone(), word.clone()),
                Test::word(&values.contains(word).to_string()),
            )
        };
        Ok(match &values[..] {
            [any] if any == "*" => Condition::Is(variable, Test::word(ABSENT).not()),
            _ if !values.iter().all(|value| words.contains(value)) => Condition::constant(false),
            _ if recipe.is_multi(name) => {
                Condition::all(if setting.is_whole { &words } else { values }.iter().map(member))
            }
            _ => Condition::all(values.iter().map(|value| Condition::Is(variable.clone(), Test::word(value)))),
        })
    }

    /// A test looks at the whole graph, where Spack looks only below the package. So a rule may apply too often here,
    /// and the edges are decided afterwards, exactly.
    fn other(&self, wish: &Wish, usage: Use) -> Result<Condition> {
        let name = wish.name.as_str();
        let is_language = LANGUAGES.contains(&name).then(|| self.compilers.contains_key(name));
        if let Some(holds) = host::implied_holds(wish, host::glibc().as_ref()).or(is_language) {
            return Ok(Condition::constant(holds));
        }
        let is_tested = usage == Use::Tested;
        let mut all = Vec::from_iter(is_tested.then(|| Condition::present(name)));
        for virtual_name in wish.virtuals.iter().filter(|own| !LANGUAGES.contains(&own.as_str())) {
            all.extend(is_tested.then(|| Condition::present(virtual_name)));
            all.push(Condition::Is(Variable::Provider(virtual_name.clone()), Test::word(name)));
        }
        if self.repository.has(name) {
            all.push(self.own(Subject::of(wish), wish, usage)?);
        } else if !is_tested {
            let mut provisions = self.provisions.borrow_mut();
            let known =
                provisions.iter().position(|own| format!("{own:?}") == format!("{wish:?}")).unwrap_or(provisions.len());
            if known == provisions.len() {
                provisions.push(wish.clone());
            }
            all.push(Condition::Is(Variable::Provision(known), Test::any()));
        } else if !wish.versions.is_any() || !wish.settings.is_empty() {
            let chosen = |provider: &String| {
                Ok(Condition::Is(Variable::Provider(name.into()), Test::word(provider))
                    .and(self.provides(provider, wish, usage)?))
            };
            all.push(Condition::any(self.providers(name)?.iter().map(chosen).collect::<Result<Vec<_>>>()?));
        }
        Ok(Condition::all(all))
    }

    /// Whether the provider gives what is wished of a virtual package.
    pub(super) fn provides(&self, provider: &str, wish: &Wish, usage: Use) -> Result<Condition> {
        let (recipe, subject) = (self.repository.get(provider)?, Subject { name: provider, version: None });
        let (mut cases, mut by_version) = (Vec::new(), Vec::new());
        for (entry, _) in
            recipe.provisions(&wish.name)?.into_iter().filter(|(_, own)| own.root.versions.overlaps(&wish.versions))
        {
            match self.applies(subject, entry)? {
                Condition::Is(Variable::Package(_), Test::Versions(versions)) => by_version.push(versions),
                case => cases.push(case),
            }
        }
        // As one test, they leave the provider its newest version.
        let merged = by_version.into_iter().reduce(|one, other| one.or(other));
        let merged = merged.map(|versions| Condition::Is(Variable::Package(provider.into()), Test::Versions(versions)));
        Ok(self
            .own(subject, &Wish { versions: Default::default(), ..wish.clone() }, usage)?
            .and(Condition::any(merged.into_iter().chain(cases))))
    }
}
