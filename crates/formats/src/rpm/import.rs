//! Turns a finished package's header back into a [`Package`].

use std::collections::HashMap;
use std::path::PathBuf;

use hoist_model::{
    ChangelogEntry, Codec, Compression, Content, Dependency, Entry, Field, FileFlags, Hook, Kind, Package, Relation,
    Result, Script, Sense, SourceListing, Translation, Tree, Trigger, TriggerScope, bad_input,
};

use super::describe::{FIELD_TAGS, dependency_tags, script_tags, trigger_tags};
use super::describe_files::RELATION_LETTERS;
use super::header::Header;
use super::query_values::file_paths;
use super::tag::{self, Tag};

/// `place` says where the bytes of the file of some index are, or will be.
pub fn import(header: &Header, place: impl Fn(usize) -> PathBuf) -> Result<Package> {
    let text = |tag| header.text(tag).unwrap_or_default().to_owned();
    let numbers = |tag| (0..).map_while(move |index| header.number(tag, index));
    let mut package = Package {
        name: text(tag::NAME),
        epoch: header.number(tag::EPOCH, 0).map(|epoch| epoch as u32),
        version: text(tag::VERSION),
        release: text(tag::RELEASE),
        arch: text(tag::ARCH),
        build_time: header.number(tag::BUILDTIME, 0),
        dependencies: Relation::ALL.into_iter().flat_map(|relation| related(header, relation)).collect(),
        prefixes: header.texts(tag::PREFIXES).to_vec(),
        tree: tree(header, place)?,
        ..Package::default()
    };
    // These make the file's name.
    let parts = [&package.name, &package.version, &package.release, &package.arch];
    if parts.iter().any(|part| part.is_empty() || part.contains('/') || part.contains(char::is_control)) {
        return Err(bad_input!("it lacks a proper name, version, release or architecture"));
    }
    for (field, tag) in FIELD_TAGS {
        package.fields.extend(header.text(tag).map(|text| (field, text.to_owned())));
        let translated = header.texts(tag::HEADERI18NTABLE).iter().zip(header.texts(tag)).skip(1);
        package.translations.extend(translated.filter(|pair| !pair.1.is_empty()).map(|(language, text)| Translation {
            field,
            language: language.clone(),
            text: text.clone(),
        }));
    }
    for hook in Hook::ALL {
        let [body, interpreter, flags] = script_tags(hook);
        if header.get(body).or(header.get(interpreter)).is_some() {
            package.scripts.insert(hook, script(header.texts(interpreter), text(body), header.number(flags, 0)));
        }
    }
    package.triggers = TriggerScope::ALL.into_iter().flat_map(|scope| triggers(header, scope)).collect();
    let entries =
        numbers(tag::CHANGELOGTIME).zip(header.texts(tag::CHANGELOGNAME)).zip(header.texts(tag::CHANGELOGTEXT));
    package.changelog = entries
        .map(|((time, author), text)| ChangelogEntry { time, author: author.clone(), text: text.clone() })
        .collect();
    package.source = (!package.fields.contains_key(&Field::SourcePackage)).then(|| SourceListing {
        omitted_sources: numbers(tag::NOSOURCE).map(|number| number as u32).collect(),
        omitted_patches: numbers(tag::NOPATCH).map(|number| number as u32).collect(),
        ..SourceListing::default()
    });
    Ok(package)
}

/// The payload's codec, at a level that is quick to write.
pub fn compression(header: &Header) -> Compression {
    let codec = header.text(tag::PAYLOADCOMPRESSOR).and_then(Codec::from_name).unwrap_or(Codec::Gzip);
    Compression { codec, level: codec.usual_level() }
}

/// In the header's order.
pub fn related(header: &Header, relation: Relation) -> Vec<Dependency> {
    dependencies(header, dependency_tags(relation), relation).collect()
}

pub(super) fn dependencies(
    header: &Header,
    [names, versions, senses]: [Tag; 3],
    relation: Relation,
) -> impl Iterator<Item = Dependency> {
    header.texts(names).iter().enumerate().map(move |(index, name)| Dependency {
        relation,
        name: name.clone(),
        version: header.texts(versions).get(index).cloned().unwrap_or_default(),
        sense: Sense::from_bits_retain(header.number(senses, index).unwrap_or(0) as u32),
    })
}

fn script(interpreter: &[String], body: String, flags: Option<u64>) -> Script {
    let flags = flags.unwrap_or(0);
    let interpreter = if interpreter.is_empty() { vec!["/bin/sh".into()] } else { interpreter.to_vec() };
    Script { interpreter, body, expand_macros: flags & 1 != 0, expand_tags: flags & 2 != 0 }
}

pub(super) fn triggers(header: &Header, scope: TriggerScope) -> Vec<Trigger> {
    let tags = trigger_tags(scope);
    let trigger = |(index, body): (usize, &String)| {
        let interpreter = header.texts(tags.interpreters).get(index..=index).unwrap_or_default();
        let priority = tags.priorities.and_then(|priorities| header.number(priorities, index));
        Trigger {
            scope,
            conditions: Vec::new(),
            priority: priority.map_or(Trigger::USUAL_PRIORITY, |priority| priority as u32),
            script: script(interpreter, body.clone(), header.number(tags.flags, index)),
        }
    };
    let mut triggers: Vec<_> = header.texts(tags.bodies).iter().enumerate().map(trigger).collect();
    for (index, condition) in dependencies(header, tags.conditions, Relation::OrderWithRequires).enumerate() {
        if let Some(trigger) = header.number(tags.indexes, index).and_then(|script| triggers.get_mut(script as usize)) {
            trigger.conditions.push(condition);
        }
    }
    triggers
}

/// For each file, the dependencies that it causes.
pub(super) fn file_dependencies(header: &Header) -> Result<Vec<Vec<Dependency>>> {
    let lists = Relation::ALL.map(|relation| related(header, relation));
    let look_up = |place: u64| {
        let code = header.number(tag::DEPENDSDICT, place as usize)?;
        let relation = RELATION_LETTERS.iter().position(|&letter| u64::from(letter) == code >> 24)?;
        lists[relation].get(code as usize & 0xff_ffff).cloned()
    };
    let mut unclaimed = header.get(tag::DEPENDSDICT).map_or(0, |codes| codes.count() as u64);
    let of_file = |index| {
        let [start, count] = [tag::FILEDEPENDSX, tag::FILEDEPENDSN].map(|tag| header.number(tag, index).unwrap_or(0));
        unclaimed = unclaimed.checked_sub(count).ok_or_else(|| bad_input!("its files' dependencies overlap"))?;
        Ok((start..start.saturating_add(count)).filter_map(look_up).collect())
    };
    (0..header.texts(tag::BASENAMES).len()).map(of_file).collect()
}

pub(super) fn file_size(header: &Header, index: usize) -> u64 {
    header.number(tag::LONGFILESIZES, index).or(header.number(tag::FILESIZES, index)).unwrap_or(0)
}

/// For each regular file in the payload, the first of its hard links and how many there are.
pub fn link_sets(header: &Header) -> Vec<Option<(usize, usize)>> {
    let identity = |index| {
        let number = |tag| header.number(tag, index);
        let is_ghost = number(tag::FILEFLAGS).is_some_and(|flags| flags as u32 & FileFlags::GHOST.bits() != 0);
        let shared = number(tag::FILEDEVICES).zip(number(tag::FILEINODES).filter(|&inode| inode != 0));
        (number(tag::FILEMODES)? >> 12 == 0o10 && !is_ghost).then(|| shared.ok_or(index))
    };
    let identities: Vec<_> = (0..header.texts(tag::BASENAMES).len()).map(identity).collect();
    let mut sets = HashMap::new();
    for (index, identity) in identities.iter().enumerate() {
        sets.entry(identity).or_insert((index, 0)).1 += 1;
    }
    identities.iter().map(|identity| identity.map(|_| sets[identity])).collect()
}

fn tree(header: &Header, place: impl Fn(usize) -> PathBuf) -> Result<Tree> {
    let (links, mut tree) = (link_sets(header), Tree::new());
    for (index, (path, dependencies)) in file_paths(header).into_iter().zip(file_dependencies(header)?).enumerate() {
        let number = |tag| header.number(tag, index).unwrap_or(0);
        let text = |tag| header.texts(tag).get(index).map_or("", String::as_str);
        let [major, minor] = (number(tag::FILERDEVS) as u16).to_be_bytes();
        let kind = match number(tag::FILEMODES) >> 12 {
            0o04 => Kind::Directory,
            0o12 => Kind::Symlink(text(tag::FILELINKTOS).to_owned()),
            0o01 => Kind::Fifo,
            device @ (0o02 | 0o06) => Kind::Device { block: device == 0o06, major, minor },
            _ => Kind::File(Content {
                path: links[index].map(|(first, _)| place(first)).unwrap_or_default(),
                offset: 0,
                size: file_size(header, index),
                link_group: links[index].filter(|set| set.1 > 1).map(|(first, _)| (0, first as u64)),
            }),
        };
        let mut entry = Entry::new(kind, number(tag::FILEMODES) as u16 & 0o7777, number(tag::FILEMTIMES));
        (entry.owner, entry.group) = (text(tag::FILEUSERNAME).into(), text(tag::FILEGROUPNAME).into());
        entry.flags = FileFlags::from_bits_retain(number(tag::FILEFLAGS) as u32);
        entry.verify = header.number(tag::FILEVERIFYFLAGS, index).map_or(u32::MAX, |bits| bits as u32);
        entry.languages = text(tag::FILELANGS).split('|').filter(|name| !name.is_empty()).map(String::from).collect();
        entry.capabilities = Some(text(tag::FILECAPS)).filter(|text| !text.is_empty()).map(String::from);
        let class = header.texts(tag::CLASSDICT).get(number(tag::FILECLASS) as usize);
        entry.analysis.class = class.cloned().unwrap_or_default();
        entry.analysis.stated_colour = Some(number(tag::FILECOLORS) as u32);
        entry.analysis.dependencies = dependencies;
        if path.split('/').any(|part| part == "..") || tree.contains_key(&path) {
            return Err(bad_input!("it lists {path:?}, which is a repeat or leads out of its root"));
        }
        tree.insert(path, entry);
    }
    Ok(tree)
}
