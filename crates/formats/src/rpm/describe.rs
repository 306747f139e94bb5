//! Turns a package's metadata into header tags.

use base64::Engine;
use hoist_model::{Dependency, Field, Hook, Package, Relation, Script, SourceListing, Trigger, TriggerScope};

use super::header::{Header, Value};
use super::tag::{self, Tag};

pub fn file_name(package: &Package) -> String {
    let suffix = match &package.source {
        None => &package.arch,
        Some(source) if source.omitted_sources.is_empty() && source.omitted_patches.is_empty() => "src",
        Some(_) => "nosrc",
    };
    format!("{}-{}-{}.{suffix}.rpm", package.name, package.version, package.release)
}

/// All but the files and the payload.
pub fn describe(package: &Package) -> Header {
    let mut header = Header::default();
    header.set_text(tag::NAME, &package.name);
    header.set_text(tag::VERSION, &package.version);
    header.set_text(tag::RELEASE, &package.release);
    header.set_text(tag::ARCH, &package.arch);
    header.set_numbers(tag::EPOCH, package.epoch);
    header.set_numbers(tag::BUILDTIME, package.build_time.map(time));
    header.set_texts(tag::PREFIXES, &package.prefixes);
    header.set_texts(tag::PUBKEYS, &package.public_keys);
    header.set_numbers(tag::CHANGELOGTIME, package.changelog.iter().map(|entry| time(entry.time)));
    header.set_texts(tag::CHANGELOGNAME, package.changelog.iter().map(|entry| &entry.author));
    header.set_texts(tag::CHANGELOGTEXT, package.changelog.iter().map(|entry| &entry.text));
    if let Some(icon) = &package.icon {
        header.set(if icon.starts_with(b"GIF") { tag::GIF } else { tag::XPM }, Value::Binary(icon.clone()));
    }
    set_fields(&mut header, package);
    for relation in Relation::ALL {
        set_dependencies(&mut header, dependency_tags(relation), package.related(relation));
    }
    for (&hook, script) in &package.scripts {
        set_script(&mut header, hook, script);
    }
    for scope in TriggerScope::ALL {
        let triggers: Vec<_> = package.triggers.iter().filter(|trigger| trigger.scope == scope).collect();
        set_triggers(&mut header, scope, &triggers);
    }
    set_policies(&mut header, package);
    if let Some(source) = &package.source {
        set_source_listing(&mut header, source);
    }
    header
}

pub(super) fn time(seconds: u64) -> u32 {
    u32::try_from(seconds).unwrap_or(u32::MAX)
}

/// The tags for names, versions and senses.
pub(super) fn dependency_tags(relation: Relation) -> [Tag; 3] {
    match relation {
        Relation::Provides => [tag::PROVIDENAME, tag::PROVIDEVERSION, tag::PROVIDEFLAGS],
        Relation::Requires => [tag::REQUIRENAME, tag::REQUIREVERSION, tag::REQUIREFLAGS],
        Relation::Recommends => [tag::RECOMMENDNAME, tag::RECOMMENDVERSION, tag::RECOMMENDFLAGS],
        Relation::Suggests => [tag::SUGGESTNAME, tag::SUGGESTVERSION, tag::SUGGESTFLAGS],
        Relation::Supplements => [tag::SUPPLEMENTNAME, tag::SUPPLEMENTVERSION, tag::SUPPLEMENTFLAGS],
        Relation::Enhances => [tag::ENHANCENAME, tag::ENHANCEVERSION, tag::ENHANCEFLAGS],
        Relation::Conflicts => [tag::CONFLICTNAME, tag::CONFLICTVERSION, tag::CONFLICTFLAGS],
        Relation::Obsoletes => [tag::OBSOLETENAME, tag::OBSOLETEVERSION, tag::OBSOLETEFLAGS],
        Relation::OrderWithRequires => [tag::ORDERNAME, tag::ORDERVERSION, tag::ORDERFLAGS],
    }
}

pub(super) fn set_dependencies<'a>(
    header: &mut Header,
    [names, versions, senses]: [Tag; 3],
    dependencies: impl Iterator<Item = &'a Dependency> + Clone,
) {
    header.set_texts(names, dependencies.clone().map(|dependency| &dependency.name));
    header.set_texts(versions, dependencies.clone().map(|dependency| &dependency.version));
    header.set_numbers(senses, dependencies.map(|dependency| dependency.sense.bits()));
}

/// In the order of `Field`.
pub(super) const FIELD_TAGS: [(Field, Tag); 21] = [
    (Field::Summary, tag::SUMMARY),
    (Field::Description, tag::DESCRIPTION),
    (Field::License, tag::LICENSE),
    (Field::Group, tag::GROUP),
    (Field::Url, tag::URL),
    (Field::BugUrl, tag::BUGURL),
    (Field::TranslationUrl, tag::TRANSLATIONURL),
    (Field::UpstreamReleases, tag::UPSTREAMRELEASES),
    (Field::Vcs, tag::VCS),
    (Field::Vendor, tag::VENDOR),
    (Field::Packager, tag::PACKAGER),
    (Field::Distribution, tag::DISTRIBUTION),
    (Field::DistTag, tag::DISTTAG),
    (Field::DistUrl, tag::DISTURL),
    (Field::ModularityLabel, tag::MODULARITYLABEL),
    (Field::Os, tag::OS),
    (Field::Platform, tag::PLATFORM),
    (Field::CompilerFlags, tag::OPTFLAGS),
    (Field::BuildHost, tag::BUILDHOST),
    (Field::SourcePackage, tag::SOURCERPM),
    (Field::Cookie, tag::COOKIE),
];

fn field_tag(field: Field) -> Tag {
    FIELD_TAGS[field as usize].1
}

fn set_fields(header: &mut Header, package: &Package) {
    let mut languages = vec!["C"];
    for translation in &package.translations {
        if !languages.contains(&translation.language.as_str()) {
            languages.push(&translation.language);
        }
    }
    for (&field, text) in &package.fields {
        if !matches!(field, Field::Summary | Field::Description | Field::Group) {
            header.set_text(field_tag(field), text);
            continue;
        }
        let mut texts = vec![text.clone()];
        for translation in package.translations.iter().filter(|translation| translation.field == field) {
            let place = languages.iter().position(|&language| language == translation.language).unwrap_or(0);
            texts.resize(texts.len().max(place + 1), String::new());
            texts[place].clone_from(&translation.text);
        }
        header.set(field_tag(field), Value::Translated(texts));
    }
    header.set_texts(tag::HEADERI18NTABLE, languages);
}

fn script_flags(script: &Script) -> u32 {
    u32::from(script.expand_macros) | u32::from(script.expand_tags) << 1
}

/// The tags for the body, the interpreter and the flags.
pub(super) fn script_tags(hook: Hook) -> [Tag; 3] {
    match hook {
        Hook::PreTransaction => [tag::PRETRANS, tag::PRETRANSPROG, tag::PRETRANSFLAGS],
        Hook::PreInstall => [tag::PREIN, tag::PREINPROG, tag::PREINFLAGS],
        Hook::PostInstall => [tag::POSTIN, tag::POSTINPROG, tag::POSTINFLAGS],
        Hook::PostTransaction => [tag::POSTTRANS, tag::POSTTRANSPROG, tag::POSTTRANSFLAGS],
        Hook::PreRemoveTransaction => [tag::PREUNTRANS, tag::PREUNTRANSPROG, tag::PREUNTRANSFLAGS],
        Hook::PreRemove => [tag::PREUN, tag::PREUNPROG, tag::PREUNFLAGS],
        Hook::PostRemove => [tag::POSTUN, tag::POSTUNPROG, tag::POSTUNFLAGS],
        Hook::PostRemoveTransaction => [tag::POSTUNTRANS, tag::POSTUNTRANSPROG, tag::POSTUNTRANSFLAGS],
        Hook::Verify => [tag::VERIFYSCRIPT, tag::VERIFYSCRIPTPROG, tag::VERIFYSCRIPTFLAGS],
    }
}

fn set_script(header: &mut Header, hook: Hook, script: &Script) {
    let [body, interpreter, flags] = script_tags(hook);
    match script.interpreter.as_slice() {
        [program] => header.set_text(interpreter, program),
        command => header.set_texts(interpreter, command),
    }
    if !script.body.is_empty() {
        header.set_text(body, &script.body);
    }
    header.set_numbers(flags, Some(script_flags(script)).filter(|&bits| bits != 0));
}

pub(super) struct TriggerTags {
    pub conditions: [Tag; 3],
    /// For each condition, which script it fires.
    pub indexes: Tag,
    pub bodies: Tag,
    pub interpreters: Tag,
    pub flags: Tag,
    pub priorities: Option<Tag>,
}

pub(super) fn trigger_tags(scope: TriggerScope) -> TriggerTags {
    match scope {
        TriggerScope::Package => TriggerTags {
            conditions: [tag::TRIGGERNAME, tag::TRIGGERVERSION, tag::TRIGGERFLAGS],
            indexes: tag::TRIGGERINDEX,
            bodies: tag::TRIGGERSCRIPTS,
            interpreters: tag::TRIGGERSCRIPTPROG,
            flags: tag::TRIGGERSCRIPTFLAGS,
            priorities: None,
        },
        TriggerScope::File => TriggerTags {
            conditions: [tag::FILETRIGGERNAME, tag::FILETRIGGERVERSION, tag::FILETRIGGERFLAGS],
            indexes: tag::FILETRIGGERINDEX,
            bodies: tag::FILETRIGGERSCRIPTS,
            interpreters: tag::FILETRIGGERSCRIPTPROG,
            flags: tag::FILETRIGGERSCRIPTFLAGS,
            priorities: Some(tag::FILETRIGGERPRIORITIES),
        },
        TriggerScope::Transaction => TriggerTags {
            conditions: [tag::TRANSFILETRIGGERNAME, tag::TRANSFILETRIGGERVERSION, tag::TRANSFILETRIGGERFLAGS],
            indexes: tag::TRANSFILETRIGGERINDEX,
            bodies: tag::TRANSFILETRIGGERSCRIPTS,
            interpreters: tag::TRANSFILETRIGGERSCRIPTPROG,
            flags: tag::TRANSFILETRIGGERSCRIPTFLAGS,
            priorities: Some(tag::TRANSFILETRIGGERPRIORITIES),
        },
    }
}

fn set_triggers(header: &mut Header, scope: TriggerScope, triggers: &[&Trigger]) {
    let tags = trigger_tags(scope);
    let mut conditions: Vec<(&Dependency, u32)> = (triggers.iter().zip(0..))
        .flat_map(|(trigger, index)| trigger.conditions.iter().map(move |condition| (condition, index)))
        .collect();
    conditions.sort();
    conditions.dedup();
    set_dependencies(header, tags.conditions, conditions.iter().map(|pair| pair.0));
    header.set_numbers(tags.indexes, conditions.iter().map(|pair| pair.1));
    header.set_texts(tags.bodies, triggers.iter().map(|trigger| &trigger.script.body));
    header.set_texts(tags.interpreters, triggers.iter().map(|trigger| trigger.script.interpreter.join(" ")));
    if triggers.iter().any(|trigger| script_flags(&trigger.script) != 0) {
        header.set_numbers(tags.flags, triggers.iter().map(|trigger| script_flags(&trigger.script)));
    }
    if let Some(priorities) = tags.priorities {
        header.set_numbers(priorities, triggers.iter().map(|trigger| trigger.priority));
    }
}

fn set_policies(header: &mut Header, package: &Package) {
    let modules = package.policies.iter();
    let encode = |data: &[u8]| -> String {
        data.chunks(48).map(|line| base64::engine::general_purpose::STANDARD.encode(line) + "\n").collect()
    };
    header.set_texts(tag::POLICIES, modules.clone().map(|module| encode(&module.data)));
    header.set_texts(tag::POLICYNAMES, modules.clone().map(|module| &module.name));
    header.set_numbers(tag::POLICYFLAGS, modules.clone().map(|module| module.is_base.into()));
    header.set_texts(tag::POLICYTYPES, modules.clone().flat_map(|module| &module.types));
    let owners = modules.zip(0..).flat_map(|(module, index)| module.types.iter().map(move |_| index));
    header.set_numbers(tag::POLICYTYPESINDEXES, owners);
}

fn set_source_listing(header: &mut Header, source: &SourceListing) {
    header.set_numbers(tag::SOURCEPACKAGE, [1]);
    if !source.builds.is_empty() {
        set_dependencies(header, dependency_tags(Relation::Provides), source.builds.iter());
    }
    // rpm lists these last first, and tools that index the lists expect that.
    header.set_texts(tag::SOURCE, source.sources.iter().rev());
    header.set_texts(tag::PATCH, source.patches.iter().rev());
    header.set_numbers(tag::NOSOURCE, source.omitted_sources.iter().rev().copied());
    header.set_numbers(tag::NOPATCH, source.omitted_patches.iter().rev().copied());
    header.set_texts(tag::BUILDARCHS, &source.build_arches);
    header.set_texts(tag::EXCLUSIVEARCH, &source.only_arches);
    header.set_texts(tag::EXCLUDEARCH, &source.excluded_arches);
    header.set_texts(tag::EXCLUSIVEOS, &source.only_systems);
    header.set_texts(tag::EXCLUDEOS, &source.excluded_systems);
    if let Some(recipe) = &source.recipe {
        header.set_text(tag::SPEC, recipe);
    }
}
