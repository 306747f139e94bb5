//! Clones whatever names the model's version: a statement, a dictionary's item, an element of a list.

mod mentions;

use std::collections::{BTreeSet, HashMap, HashSet};

use hoist_engine::fetch::Checksum;
use hoist_model::{Result, paths};
use tree_sitter::Node;

use super::syntax::{Literal, Syntax, children, holds, is_statement, members};
use crate::bump::cannot_edit;
use crate::bump::document::Document;
use crate::bump::names::{self, is_prerelease, order, split_flavour};
use crate::bump::plan::{Addition, Source};
use crate::bump::text::{Edit, apply, line_number, replace_series, replace_whole, sorted_place, spellings};
use crate::spack::version::Version;

const CPU_WORDS: &str = "x86_64|amd64|aarch64|arm64|ppc64le";
const OTHER_PLATFORMS: &str = "^(x86|i[36]86|arm|powerpc|s390|riscv|darwin|mac|osx|win|linux|freebsd)";

/// Each spelling of a version that the recipe has or gets, with the release that it is of.
type Releases = HashMap<String, Version>;

fn releases(sources: &[Source], additions: &[Addition]) -> Releases {
    let all =
        sources.iter().map(|own| (&own.version, &own.url)).chain(additions.iter().map(|own| (&own.version, &own.url)));
    let spellings = all.flat_map(|(version, url)| {
        let release = split_flavour(version, url).0;
        [version.as_str(), release]
            .map(|spelling| Some((spelling.to_owned(), order(release).filter(|own| !own.is_branch())?)))
    });
    spellings.flatten().collect()
}

/// The version that a string such as `1.2`, `@1.2` or `@=1.2` names.
fn named(value: &str) -> &str {
    value.trim_start_matches(['@', '='])
}

/// `with_url` has the additions that need an address of their own.
pub fn add_all(
    document: &Document,
    sources: &[Source],
    additions: &[Addition],
    with_url: &BTreeSet<usize>,
) -> Result<String> {
    let (releases, mut text, mut done) = (releases(sources, additions), document.text.clone(), HashSet::new());
    for (index, addition) in additions.iter().enumerate() {
        // It shares an entry with an earlier one.
        if text.contains(&addition.placeholder()) {
            continue;
        }
        let syntax = Syntax::parse(&text)?;
        let cloner = Cloner::new(&syntax, &releases, additions, addition);
        let (unit, mut edits) = cloner.declare(with_url.contains(&index))?;
        if addition.is_new_version(sources) && done.insert(&addition.version) {
            edits.extend(cloner.tie_to_cuda().unwrap_or_else(|| cloner.mention(unit)));
        }
        text = apply(&text, edits);
    }
    Ok(text)
}

/// Points at the lines that are for a model alone and were not cloned, such as a patch's.
pub fn left_behind(document: &Document, sources: &[Source], additions: &[Addition]) -> Result<Vec<String>> {
    let (syntax, releases) = (Syntax::parse(&document.text)?, releases(sources, additions));
    let mut lines = Vec::new();
    for addition in additions.iter().filter(|addition| addition.is_new_version(sources)) {
        let cloner = Cloner::new(&syntax, &releases, additions, addition);
        let is_added = |literal: &Literal| cloner.has_file_like(literal);
        let is_known = |literal: &Literal| sources.iter().any(|own| own.checksum.as_ref() == Some(&literal.value));
        let unlisted = cloner.entry().into_iter().flat_map(|(_, unit)| cloner.unlisted(unit));
        let unknown = unlisted.filter(|&item| !cloner.inside(item).any(is_known)).filter_map(|item| cloner.key(item));
        lines.extend(unknown.map(|key| {
            format!("{} has no file for {}, as {} has", addition.version, key.value, addition.model.version)
        }));
        let left = cloner
            .conditions()
            .filter(|&statement| !cloner.goes_with_each_version(statement) && !cloner.inside(statement).any(is_added));
        lines.extend(left.map(|statement| {
            format!(
                "line {} of the old recipe is for {} alone, and not for {}",
                line_number(syntax.text, statement.start_byte()),
                addition.model.version,
                addition.version
            )
        }));
    }
    Ok(lines)
}

struct Cloner<'a> {
    syntax: &'a Syntax<'a>,
    literals: Vec<Literal<'a>>,
    releases: &'a Releases,
    addition: &'a Addition,
    /// The addition, then the other files of its version.
    files: Vec<&'a Addition>,
}

impl<'a> Cloner<'a> {
    fn new(syntax: &'a Syntax<'a>, releases: &'a Releases, all: &'a [Addition], addition: &'a Addition) -> Self {
        // A CPU that its model's entry lacks is added in its own turn.
        let others = all.iter().filter(|other| other.version == addition.version && other.cpu == other.model.cpu);
        let files = [addition].into_iter().chain(others);
        Self { literals: syntax.literals(syntax.root()), syntax, releases, addition, files: files.collect() }
    }

    fn inside(&self, node: Node<'a>) -> impl Iterator<Item = &Literal<'a>> {
        let first = self.literals.partition_point(|literal| literal.node.start_byte() < node.start_byte());
        self.literals[first..].iter().take_while(move |literal| holds(node, literal.node))
    }

    /// The model's release and the new one, without their flavours.
    fn plain(&self) -> (&str, &str) {
        let Addition { model, version, url, .. } = self.addition;
        (split_flavour(&model.version, &model.url).0, split_flavour(version, url).0)
    }

    fn names_model(&self, literal: &Literal) -> bool {
        [self.addition.model.version.as_str(), self.plain().0].contains(&named(&literal.value))
    }

    fn release_of(&self, member: Node<'a>) -> Option<&Version> {
        self.inside(member).find_map(|literal| self.releases.get(named(&literal.value)))
    }

    fn key(&self, member: Node<'a>) -> Option<&Literal<'a>> {
        self.inside(member.child_by_field_name("key")?).next()
    }

    fn cpu_key(&self, member: Node<'a>) -> Option<&Literal<'a>> {
        self.key(member).filter(|key| regex!(CPU_WORDS).is_match(&key.value))
    }

    /// The model's checksum, and the smallest piece that also names its version.
    fn entry(&self) -> Option<(&Literal<'a>, Node<'a>)> {
        let unit_of = |anchor: &Literal<'a>| {
            members(anchor.node).find(|&member| {
                self.inside(member).any(|literal| self.names_model(literal))
                    || self.condition(member) == Some(&self.addition.model.version)
            })
        };
        let is_simple = |unit: &Node| !is_statement(*unit) || self.syntax.callee(*unit).is_some();
        let anchors = self.literals.iter().filter(|literal| self.addition.follows(&literal.value));
        anchors.filter_map(|anchor| Some((anchor, unit_of(anchor).filter(is_simple)?))).next()
    }

    /// Adds the version with its checksum. Also gives the text that was cloned for it.
    fn declare(&self, with_url: bool) -> Result<(Node<'a>, Vec<Edit>)> {
        let Addition { model, version, cpu, .. } = self.addition;
        let refuse = |problem: &str| cannot_edit(problem.replace("MODEL", &model.version), &model.location);
        let (anchor, unit) = self.entry().ok_or_else(|| {
            refuse("MODEL and its checksum are not written out together in one call, item or element")
        })?;
        let for_cpu =
            members(anchor.node).take_while(|&member| member != unit).find(|&member| self.cpu_key(member).is_some());
        let mut edits = self.renamed(unit);
        edits.extend(self.syntax.remove_items(&self.unlisted(unit)));
        let Some(for_cpu) = for_cpu else {
            if *cpu != model.cpu {
                return Err(refuse(&format!("it has no place for {cpu} yet")));
            }
            edits.extend(self.arguments(unit, anchor, with_url));
            return Ok((unit, self.place(unit, edits, &refuse)?));
        };
        if let Some(key) = self.cpu_key(for_cpu).filter(|_| *cpu != model.cpu) {
            edits.push(key.change_to(&regex!(CPU_WORDS).replace(&key.value, cpu), self.syntax.text));
        }
        let siblings = unit.parent().map(children).unwrap_or_default();
        let is_new = |literal: &Literal| {
            named(&literal.value) == version
                || named(&literal.value) == self.plain().1 && self.inside(unit).all(|own| own.value != model.version)
        };
        if let Some(&own) = siblings.iter().find(|&&sibling| self.inside(sibling).any(is_new)) {
            let items = self
                .inside(own)
                .flat_map(|literal| members(literal.node).find(|&member| self.cpu_key(member).is_some()));
            let last = items
                .filter(|&item| holds(own, item))
                .last()
                .ok_or_else(|| refuse(&format!("{version} has no table of CPUs")))?;
            return Ok((unit, self.syntax.insert_after(last, &self.clone_of(for_cpu, edits, &refuse)?, "")));
        }
        Ok((unit, self.place(unit, edits, &refuse)?))
    }

    /// The outermost items that are for a platform which the new version has no file for.
    fn unlisted(&self, node: Node<'a>) -> Vec<Node<'a>> {
        let is_platform = |key: &Literal| regex!(format!("(?i){CPU_WORDS}|{OTHER_PLATFORMS}")).is_match(&key.value);
        let is_unlisted = self.key(node).is_some_and(is_platform)
            && self.inside(node).any(|literal| Checksum::parse(&literal.value).is_some())
            && !self.inside(node).any(|literal| self.has_file_like(literal));
        if is_unlisted { vec![node] } else { children(node).into_iter().flat_map(|own| self.unlisted(own)).collect() }
    }

    fn has_file_like(&self, checksum: &Literal) -> bool {
        self.files.iter().any(|file| file.follows(&checksum.value))
    }

    /// Puts the new version, checksums and addresses in the place of the models'.
    fn renamed(&self, unit: Node<'a>) -> Vec<Edit> {
        let of_file = |file: &Addition, value: &str| {
            let (Addition { model, url, .. }, old_name) = (file, names::file_name(&file.model.url));
            // The recipe may join the end of an address with a start of its own.
            let is_end = model.url.ends_with(value) && value.ends_with(&old_name) && !old_name.is_empty();
            let top = || (0..=value.matches('/').count()).fold(url.as_str(), |top, _| paths::parent(top));
            match value {
                _ if file.follows(value) => Some(file.placeholder()),
                _ if value == model.url => Some(url.clone()),
                _ => is_end.then(|| url.get(top().len() + 1..).unwrap_or_default().to_owned()),
            }
        };
        let change = |literal: &Literal| {
            let new = self.files.iter().find_map(|file| of_file(file, &literal.value));
            let new = new.unwrap_or_else(|| self.respelt(&literal.value));
            (new != literal.value).then(|| literal.change_to(&new, self.syntax.text))
        };
        self.inside(unit).filter_map(change).collect()
    }

    fn respelt(&self, value: &str) -> String {
        let (whole, (old, new)) =
            (replace_whole(value, &self.addition.model.version, &self.addition.version), self.plain());
        let marked = spellings(old, new).map(|(old, new)| replace_whole(value, &old, &new));
        [whole, replace_whole(value, old, new)]
            .into_iter()
            .chain(marked)
            .find(|made| made != value)
            .unwrap_or(value.into())
    }

    /// What a new `version(...)` must not take from its model, and what it must have besides.
    fn arguments(&self, unit: Node<'a>, anchor: &Literal, with_url: bool) -> Vec<Edit> {
        let (syntax, mut edits) =
            (self.syntax, Vec::from_iter(self.syntax.keyword(unit, "deprecated").map(|mark| self.syntax.remove(mark))));
        let Some(argument) = anchor.node.parent().filter(|_| syntax.callee(unit) == Some("version")) else {
            return edits;
        };
        let is_other_hash = anchor.value.len() != 64 && !self.addition.model.is_commit;
        match argument.child_by_field_name("name") {
            Some(name) if is_other_hash => edits.push((name.byte_range(), "sha256".into())),
            None if is_other_hash => edits.push((anchor.node.start_byte()..anchor.node.start_byte(), "sha256=".into())),
            _ => {}
        }
        if with_url && syntax.keyword(unit, "url").is_none() {
            let (own, quote) = (
                if argument.kind() == "keyword_argument" { argument } else { anchor.node },
                &syntax.of(anchor.node)[..1],
            );
            edits.extend(syntax.insert_after(own, &format!("url={quote}{}{quote}", self.addition.url), ""));
        }
        edits
    }

    fn clone_of(
        &self,
        member: Node<'a>,
        edits: Vec<Edit>,
        refuse: &dyn Fn(&str) -> hoist_model::Error,
    ) -> Result<String> {
        let start = member.start_byte();
        let within = edits.into_iter().filter(|edit| start <= edit.0.start && edit.0.end <= member.end_byte());
        let text = apply(
            self.syntax.of(member),
            within.map(|(range, new)| (range.start - start..range.end - start, new)).collect(),
        );
        if self.inside(member).any(|literal| Checksum::parse(&literal.value).is_some() && text.contains(&literal.value))
        {
            return Err(refuse("the entry of MODEL also holds the checksum of another file"));
        }
        Ok(text)
    }

    /// Clones a member into its place among those that name versions, and moves or drops `preferred`.
    fn place(
        &self,
        unit: Node<'a>,
        mut own_edits: Vec<Edit>,
        refuse: &dyn Fn(&str) -> hoist_model::Error,
    ) -> Result<Vec<Edit>> {
        let (syntax, (old, new)) = (self.syntax, self.plain());
        let is_alike = |other: &Node| {
            other.kind() == unit.kind() && (!is_statement(unit) || syntax.callee(*other) == syntax.callee(unit))
        };
        let siblings = unit.parent().map(children).unwrap_or_default().into_iter().filter(is_alike);
        let (siblings, versions): (Vec<_>, Vec<_>) = siblings
            .filter_map(|other| Some((other, if other == unit { order(old)? } else { self.release_in(other)? })))
            .unzip();
        let (Some(own), Some(model)) = (order(new), siblings.iter().position(|&other| other == unit)) else {
            return Err(refuse("MODEL is no numbered version"));
        };
        let (is_newest, is_final) = (versions.iter().all(|other| *other <= own), !is_prerelease(new));
        // Below a newer series that is not preferred, the mark goes on with the model's own.
        let takes_mark = is_final && !is_newest && versions[model] < own;
        let mark = |member| syntax.keyword(member, "preferred");
        own_edits.extend(mark(unit).filter(|_| !takes_mark).map(|mark| syntax.remove(mark)));
        let freed = siblings
            .iter()
            .zip(&versions)
            .filter(|(other, version)| is_final && **version < own && (is_newest || **other == unit));
        let mut edits = Vec::from_iter(freed.filter_map(|(&other, _)| mark(other)).map(|mark| syntax.remove(mark)));
        let (text, at) = (self.clone_of(unit, own_edits, refuse)?, sorted_place(&versions, model, &own));
        let gap = if syntax.stand_apart(&siblings) { "\n" } else { "" };
        // A heading that names the release stands above its first flavour.
        let first = versions.iter().position(|version| *version == versions[model]).unwrap_or(model);
        let heading =
            syntax.text[syntax.comments_above(siblings[first])].split_inclusive('\n').next_back().unwrap_or_default();
        let heading = Some(replace_series(heading, old, new))
            .filter(|made| !syntax.text.contains(made) && made.split_whitespace().count() <= 4)
            .unwrap_or_default();
        edits.extend(match siblings.get(at).filter(|_| at == 0 || versions[at - 1] != own && at <= model) {
            Some(&next) => {
                let is_its_own = at > 0
                    || regex!(r"\d\.\d").is_match(&syntax.text[syntax.comments_above(next)]) && !heading.is_empty();
                syntax.insert_before(
                    next,
                    &format!("{text}{gap}"),
                    &heading,
                    is_its_own && (!heading.is_empty() || versions[at] != versions[model]),
                )
            }
            None => syntax.insert_after(siblings[at - 1], &text, &format!("{gap}{heading}")),
        });
        Ok(edits)
    }

    fn release_in(&self, member: Node<'a>) -> Option<Version> {
        let in_condition = || self.releases.get(self.condition(member)?);
        self.release_of(member).or_else(in_condition).cloned()
    }

    /// The one version that a statement's `when` names.
    fn condition(&self, statement: Node<'a>) -> Option<&str> {
        let value = &self.inside(self.syntax.keyword(statement, "when")?).next()?.value;
        Some(regex!(r"^@=?([\w.-]+)(?:[ +~%^]|$)").captures(value)?.get(1)?.as_str())
    }
}
