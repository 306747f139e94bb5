//! Bumps a block's `config.yaml`.

mod cloning;
mod lines;

use std::collections::BTreeSet;
use std::path::PathBuf;

use hoist_engine::Engine;
use hoist_model::{Location, Reporter, Result};

use self::lines::Lines;
use super::document::{Change, Document};
use super::names::order;
use super::plan::{Addition, Source};
use super::text::{Edit, apply, find_whole, replace_whole, sorted_place};
use super::{Editor, cannot_edit};
use crate::block::{Block, Build, Config, Stage, versions};
use crate::yaml::Node;

/// One version, which may share its key with others.
struct Entry {
    version: String,
    key: Node,
    /// `None` if the entry is invalid.
    variants: Option<Vec<Build>>,
}

fn is_live(build: &Build) -> bool {
    matches!(build.config.relstage, Stage::Stable | Stage::Unstable)
}

impl Entry {
    fn live(&self) -> impl Iterator<Item = &Build> {
        self.variants.iter().flatten().filter(|build| is_live(build))
    }

    /// Each file's name and address, once.
    fn files(&self) -> Vec<(String, String)> {
        let all = self
            .live()
            .flat_map(|build| build.config.urls.iter().filter_map(|source| build.file_of(source, &|_| None)));
        let mut seen = BTreeSet::new();
        all.filter(|file| seen.insert(file.name.clone())).map(|file| (file.name, file.url)).collect()
    }

    /// All that it says, but for where its sources are.
    fn settings(&self) -> Vec<serde_json::Value> {
        let describe = |Build { config, .. }: &Build| {
            let plain = Config { urls: Vec::new(), ..config.clone() };
            serde_json::json!([
                plain,
                config.relstage,
                config.systems,
                config.overlay,
                config.target_cpus,
                config.group_deps,
                config.variant
            ])
        };
        self.live().map(describe).collect()
    }
}

fn entries(block: &Block) -> Result<Vec<Entry>> {
    let (defaults, mut entries) = (Config::usual().with(block.module.get("defaults"))?, Vec::new());
    for (key, entry) in block.module.get("versions").map_or(Ok(&[][..]), Node::map)? {
        let variants = entry.map().and_then(|_| defaults.clone().with(entry.get("config"))?.variants(key, entry)).ok();
        for version in key.text().and_then(versions::expand).unwrap_or_default() {
            let build = |(config, location): &(Config, &Location)| Build {
                name: block.name.clone(),
                version: version.clone(),
                config: config.clone(),
                hierarchy: Vec::new(),
                location: (*location).clone(),
            };
            let variants = variants.as_ref().map(|variants| variants.iter().map(build).collect());
            entries.push(Entry { version, key: key.clone(), variants });
        }
    }
    Ok(entries)
}

pub struct Configuration<'a> {
    engine: &'a Engine,
    document: Document,
    directory: PathBuf,
    block: Block,
    sources: Vec<Source>,
}

impl<'a> Configuration<'a> {
    pub fn open(engine: &'a Engine, document: Document) -> Result<Self> {
        let beside = std::path::absolute(&document.path)?.with_file_name("");
        let directory = if beside.ends_with("files") { beside.join("..") } else { beside };
        let block = Block::read(&directory, None, Some(&document.path), &engine.reporter)?;
        let (entries, mut sources) = (entries(&block)?, Vec::new());
        for entry in &entries {
            let flaw = match &entry.variants {
                None => Some("is invalid"),
                Some(_) if entry.live().next().is_some() => None,
                Some(all) => {
                    Some(if all[0].config.relstage == Stage::Removed { "is removed" } else { "is deprecated" })
                }
            };
            let mut files = entry.files();
            files.extend(files.is_empty().then(Default::default));
            sources.extend(files.into_iter().enumerate().map(|(role, (name, url))| Source {
                version: entry.version.clone(),
                cpu: String::new(),
                role,
                checksum: block.checksums.get(&name).and_then(|node| node.text().ok()).map(String::from),
                url: if url.is_empty() { name } else { url },
                is_commit: false,
                flaw,
                location: entry.key.location.clone(),
            }));
        }
        Ok(Self { engine, document, directory, block, sources })
    }

    fn evaluate(&self, text: &str) -> Result<(Block, Vec<Entry>)> {
        let made = self.engine.cache.made_files();
        let file = made.add_file(text.as_bytes())?;
        let block = Block::read(&self.directory, Some(&self.block.name), Some(&file), &Reporter::default())?;
        entries(&block).map(|entries| (block, entries))
    }

    /// Gives the text with an entry for the version of these additions, which are one release's.
    fn add_version(&self, text: &str, additions: &mut [Addition], advice: &mut Vec<String>) -> Result<String> {
        let (old, new, location) =
            (additions[0].model.version.clone(), additions[0].version.clone(), additions[0].model.location.clone());
        let (lines, (_, before)) = (Lines::of(text), self.evaluate(text)?);
        let numbered = Vec::from_iter(before.iter().filter_map(|entry| Some((entry, order(&entry.version)?))));
        let (entries, versions): (Vec<_>, Vec<_>) = numbered.into_iter().unzip();
        let index = entries.iter().position(|entry| entry.version == old && entry.live().next().is_some());
        let (Some(index), Some(own)) = (index, order(&new)) else {
            return Err(cannot_edit("its model is lost", &location));
        };
        let (model, clone) = (entries[index], lines.clone_entry(entries[index], additions));
        let (clone, anchored) = clone
            .ok_or_else(|| cannot_edit(format!("the entry of {old} does not start a line of its own"), &location))?;
        let sorted = match entries.get(sorted_place(&versions, index, &own)) {
            Some(next) => lines.start_with_comments(next.key.location.line),
            None => lines.extent(entries[entries.len() - 1].key.location.line).end,
        };
        // An alias must come after its anchor, which it does for certain just below the model.
        for at in [sorted, lines.extent(model.key.location.line).end] {
            let is_spaced =
                [lines.start_with_comments(model.key.location.line), lines.extent(model.key.location.line).end + 1]
                    .iter()
                    .any(|&at| before.len() > 1 && at < text.len() && text.as_bytes()[..at].ends_with(b"\n\n"));
            let spaced = match is_spaced {
                true if text[..at].ends_with("\n\n") || text[at..].starts_with(' ') => format!("{clone}\n"),
                true => format!("\n{clone}"),
                false => clone.clone(),
            };
            let edited = apply(text, [anchored.clone(), vec![(at..at, spaced)]].concat());
            let Ok((_, mut after)) = self.evaluate(&edited) else { continue };
            let Some(added) = after.iter().position(|entry| entry.version == new).map(|index| after.remove(index))
            else {
                continue;
            };
            let describe = |entry: &Entry| (entry.version.clone(), entry.settings(), entry.files());
            if added.settings() != model.settings() || !after.iter().map(describe).eq(before.iter().map(describe)) {
                continue;
            }
            for (addition, (name, url)) in additions.iter_mut().zip(added.files()) {
                let is_unchanged =
                    self.block.checksums.contains_key(&name) || model.files().iter().any(|file| file.0 == name);
                if !addition.accept(if url.is_empty() { &name } else { &url }) {
                    return Err(cannot_edit(
                        format!("its urls give {new} the file {name}, and the listing has {}", addition.file_name),
                        &location,
                    ));
                } else if is_unchanged && addition.model.role == 0 {
                    // 1.0-2 is another build of 1.0's source.
                    let is_rebuild = new.strip_prefix(&old).is_some_and(|rest| rest.starts_with(['-', '_']));
                    if !is_rebuild && find_whole(&name, &old).next().is_some() {
                        return Err(cannot_edit(format!("{new} would still use {name}"), &location));
                    }
                    advice.push(format!("{new} uses {name}, which the block already has"));
                }
                (addition.algorithm, addition.file_name) = (addition.algorithm.filter(|_| !is_unchanged), name);
            }
            let named = clone.lines().skip(1).filter(|line| replace_whole(line, &old, "") != *line);
            advice.extend(named.map(|line| format!("the entry of {new} still names {old}: {}", line.trim())));
            return Ok(edited);
        }
        Err(cannot_edit(format!("a copy of the entry of {old} does not come out as {new} alone"), &location))
    }

    fn add_checksum(&self, text: &str, addition: &Addition) -> Result<String> {
        let (lines, (block, entries)) = (Lines::of(text), self.evaluate(text)?);
        let key = |name: &str| {
            block.module.map().ok()?.iter().find(|pair| pair.0.text().is_ok_and(|own| own.eq_ignore_ascii_case(name)))
        };
        let listed = key("shasums").map_or(Ok(&[][..]), |pair| pair.1.map())?;
        let is_plain = regex!(r"^\w[\w.+~-]*$").is_match(&addition.file_name);
        let name =
            if is_plain { addition.file_name.clone() } else { serde_json::json!(addition.file_name).to_string() };
        let line = |indent: &str, quote: &str| format!("{indent}{name}: {quote}{}{quote}\n", addition.placeholder());
        let edit: Edit = if listed.is_empty() {
            let at = key("shasums").or(key("versions")).map_or(1, |pair| pair.0.location.line);
            let (indent, inner) = (lines.indent(at), lines.indent(entries[0].key.location.line));
            let inner = if inner.len() > indent.len() { inner.to_owned() } else { indent.repeat(2) };
            let place = if key("shasums").is_some() {
                lines.line(at)
            } else {
                lines.start_with_comments(at)..lines.start_with_comments(at)
            };
            let comment = text[place.clone()].find(" #").map_or("\n", |at| &text[place.start + at..place.end]);
            (place, format!("{indent}shasums:{comment}{}", line(&inner, "")))
        } else {
            let names = Vec::from_iter(listed.iter().map(|pair| {
                order(&pair.0.text().unwrap_or_default().replace(|next: char| !next.is_ascii_alphanumeric(), "."))
            }));
            let own = order(&addition.file_name.replace(|next: char| !next.is_ascii_alphanumeric(), "."));
            let model =
                listed.iter().position(|pair| pair.1.text().ok() == addition.model.checksum.as_deref()).unwrap_or(0);
            let at = match listed.get(sorted_place(&names, model, &own)) {
                Some(next) => lines.start_with_comments(next.0.location.line),
                None => lines.extent(listed[listed.len() - 1].0.location.line).end,
            };
            let model = listed[model].0.location.line;
            let quote = regex!(r#":\s+(["'])"#).captures(&text[lines.line(model)]).and_then(|found| found.get(1));
            (at..at, line(lines.indent(model), quote.map_or("", |quote| quote.as_str())))
        };
        let edited = apply(text, vec![edit]);
        let is_right = |(after, _): (Block, _)| {
            after.checksums.len() == block.checksums.len() + 1
                && after
                    .checksums
                    .get(&addition.file_name)
                    .is_some_and(|node| node.text().is_ok_and(|hex| hex == addition.placeholder()))
        };
        let location = self.block.module.get("shasums").map_or(self.block.location(), |node| node.location.clone());
        if self.evaluate(&edited).is_ok_and(is_right) {
            Ok(edited)
        } else {
            Err(cannot_edit("its shasums are not one on each line", &location))
        }
    }
}

impl Editor for Configuration<'_> {
    fn sources(&self) -> &[Source] {
        &self.sources
    }

    fn edit(&self, additions: &mut Vec<Addition>, advice: &mut Vec<String>) -> Result<Vec<Change>> {
        let mut text = self.document.text.clone();
        for release in additions.chunk_by_mut(|one, next| one.version == next.version) {
            text = self.add_version(&text, release, advice)?;
            for addition in release.iter().filter(|addition| addition.algorithm.is_some()) {
                text = self.add_checksum(&text, addition)?;
            }
        }
        Ok(vec![self.document.change_to(text)])
    }
}
