//! Bumps a `package.py`.

mod edit;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::sandbox::{Messages, Sandbox};
use hoist_model::{Error, Result};
use serde::Deserialize;
use serde_json::json;

use super::document::{Change, Document};
use super::names::{Pattern, cuda_major, major_of, order, split_flavour};
use super::plan::{Addition, Source};
use super::{Editor, cannot_edit};
use crate::spack::Graph;
use crate::spack::python::Call;

#[derive(Deserialize)]
struct Release {
    name: String,
    url: String,
    line: usize,
    #[serde(default)]
    preferred: bool,
    #[serde(default)]
    deprecated: bool,
    source: Fetching,
}

#[derive(Deserialize)]
struct Fetching {
    checksum: Option<String>,
    commit: Option<String>,
}

impl Release {
    fn checksum(&self) -> Option<&String> {
        self.source.commit.as_ref().or(self.source.checksum.as_ref())
    }

    fn as_source(&self, document: &Document) -> Source {
        Source {
            version: self.name.clone(),
            cpu: String::new(),
            role: 0,
            url: self.url.clone(),
            checksum: self.checksum().cloned(),
            is_commit: self.source.commit.is_some(),
            flaw: None,
            location: document.line(self.line),
        }
    }
}

/// The recipe as one machine sees it.
#[derive(Deserialize)]
struct View {
    /// A CPU, or `darwin-` and a CPU. Empty if the recipe does not ask.
    machine: String,
    releases: Vec<Release>,
    /// Those that are for one version alone, each under that version's name.
    resources: Vec<Release>,
    /// Each other directive, as text.
    others: BTreeSet<String>,
    listing: String,
}

impl View {
    fn files(&self) -> impl Iterator<Item = &Release> {
        self.releases.iter().chain(&self.resources)
    }
}

struct Reader {
    sandbox: Sandbox,
    document: Document,
}

impl Reader {
    fn evaluate(&self, text: &str) -> Result<Vec<View>> {
        let file = fs_err::canonicalize(&self.document.path)?;
        // In a checkout, the real build systems say where some sources are.
        let root = file.ancestors().nth(4).filter(|root| root.ends_with("spack_repo")).map(PathBuf::from);
        let parts =
            file.iter().rev().skip(1).take(if root.is_some() { 4 } else { 1 }).map(|part| part.to_string_lossy());
        let module = parts.fold("package".to_owned(), |inner, outer| format!("{outer}.{inner}"));
        let asks = |words: &[&str]| words.iter().any(|word| self.document.text.contains(word));
        let machines: &[&str] =
            match (asks(&["machine(", "platform.system(", "sys.platform"]), asks(&["Darwin", "\"darwin"])) {
                (false, _) => &[""],
                (true, false) => &["x86_64", "aarch64", "ppc64le"],
                (true, true) => &["x86_64", "aarch64", "ppc64le", "darwin-arm64", "darwin-x86_64"],
            };
        let request = json!({"task": "releases", "text": text, "file": self.document.path, "module": module, "machines": machines});
        let call = Call {
            sandbox: &self.sandbox,
            graph: &Graph::empty("x86_64"),
            building: None,
            messages: Messages::Keep(None),
        };
        call.run(root.as_slice(), request).map_err(Error::in_input)
    }
}

pub struct Package {
    reader: Reader,
    views: Vec<View>,
    sources: Vec<Source>,
}

impl Package {
    pub fn open(engine: &Arc<Engine>, document: Document) -> Result<Self> {
        let reader = Reader { sandbox: Sandbox::started(engine)?, document };
        let views = reader.evaluate(&reader.document.text)?;
        let mut by_file = BTreeMap::<_, usize>::new();
        let all = || views.iter().flat_map(|view| view.releases.iter().map(move |release| (view, release)));
        all().for_each(|(_, release)| *by_file.entry((&release.name, release.checksum())).or_default() += 1);
        let has_live = all().any(|(_, release)| !release.deprecated && release.checksum().is_some());
        let (mut sources, mut seen) = (Vec::new(), BTreeSet::new());
        for (view, release) in all() {
            let is_for_all = by_file[&(&release.name, release.checksum())] >= views.len().min(3);
            let flaw =
                [(release.checksum().is_none(), "has no checksum"), (release.deprecated && has_live, "is deprecated")];
            // A file that an `else` gives to several CPUs counts as the first one's.
            sources.extend(seen.insert((&release.name, release.checksum())).then(|| Source {
                cpu: if is_for_all { String::new() } else { view.machine.clone() },
                flaw: flaw.into_iter().find(|flaw| flaw.0).map(|flaw| flaw.1),
                ..release.as_source(&reader.document)
            }));
        }
        // Additions are made in the order in which their models are written.
        sources.sort_by_cached_key(|source| source.checksum.as_ref().and_then(|hex| reader.document.text.find(hex)));
        Ok(Self { reader, views, sources })
    }

    /// Gives the additions whose address the recipe gets wrong.
    fn verify(&self, after: &[View], additions: &mut [Addition]) -> Result<BTreeSet<usize>> {
        let mut misplaced = BTreeSet::new();
        for (before, after) in self.views.iter().zip(after) {
            let refuse = |problem: String| cannot_edit(problem, &additions[0].model.location);
            let key = |release: &Release| (release.name.clone(), release.checksum().cloned(), release.deprecated);
            let is_here = |addition: &Addition| {
                let has_model = || before.files().filter_map(Release::checksum).any(|own| addition.follows(own));
                if addition.cpu == addition.model.cpu { has_model() } else { addition.cpu == before.machine }
            };
            let added = additions
                .iter()
                .filter(|own| is_here(own))
                .map(|own| (own.version.clone(), Some(own.placeholder()), false));
            let expected = BTreeSet::from_iter(before.files().map(key).chain(added));
            let found = BTreeSet::from_iter(after.files().map(key));
            if let Some(odd) = expected.symmetric_difference(&found).next() {
                let how = if found.contains(odd) { "comes out wrong" } else { "does not appear as it should" };
                return Err(refuse(format!(
                    "after the edit, {} {how}{}",
                    odd.0,
                    String::from_iter((!before.machine.is_empty()).then(|| format!(" on {}", before.machine)))
                )));
            }
            let names_new =
                |text: &str| additions.iter().any(|own| text.contains(split_flavour(&own.version, &own.url).0));
            let lost = before.others.difference(&after.others).filter(|text| !text.starts_with("variant"));
            let stray =
                after.others.difference(&before.others).filter(|text| !text.starts_with("variant") && !names_new(text));
            let is_other_cuda = |text: &&String| {
                let needed = regex!(r"^depends_on\('cuda@(\d+)").captures(text).map(|found| cuda_major(&found[1]));
                let own = additions.iter().filter(|own| text.contains(&format!("@{}'", own.version)));
                own.filter_map(|own| major_of(split_flavour(&own.version, &own.url).1))
                    .any(|its| needed.is_some_and(|major| major != its))
            };
            if let Some(text) =
                lost.chain(stray).chain(after.others.difference(&before.others).filter(is_other_cuda)).next()
            {
                return Err(refuse(format!("the edit would also change {text}")));
            }
            for (index, addition) in additions.iter_mut().enumerate() {
                let own = after.files().find(|release| release.checksum() == Some(&addition.placeholder()));
                let own = own.filter(|release| !release.url.is_empty());
                misplaced.extend(own.is_some_and(|release| !addition.accept(&release.url)).then_some(index));
            }
        }
        Ok(misplaced)
    }
}

impl Editor for Package {
    fn sources(&self) -> &[Source] {
        &self.sources
    }

    fn listing(&self) -> Option<&str> {
        Some(self.views[0].listing.as_str()).filter(|url| !url.is_empty())
    }

    fn side_files(&self, additions: &[Addition]) -> Vec<Addition> {
        let new = additions.iter().filter(|own| own.is_new_version(&self.sources));
        let models = BTreeMap::from_iter(new.map(|own| (&own.version, &own.model.version)));
        let of_version = |(version, model): (&String, &String)| {
            let resources = self.views[0].resources.iter().zip(1..).filter(|(own, _)| own.name == *model);
            Vec::from_iter(resources.filter_map(|(own, role)| {
                let source = Source { role, ..own.as_source(&self.reader.document) };
                Some(Addition::guessed(&source, version, Pattern::new(model, &own.url)?.guess(version)))
            }))
        };
        let sides = Vec::from_iter(models.into_iter().flat_map(of_version));
        // Tags' archives are named alike in every repository, and files are found by name.
        let is_unique = |own: &&Addition| {
            additions.iter().chain(&sides).filter(|other| other.file_name == own.file_name).count() == 1
        };
        sides.iter().filter(is_unique).cloned().collect()
    }

    fn edit(&self, additions: &mut Vec<Addition>, advice: &mut Vec<String>) -> Result<Vec<Change>> {
        let (document, first) = (&self.reader.document, additions[0].model.location.clone());
        if let Some(addition) =
            additions.iter().find(|addition| addition.model.is_commit && addition.known_checksum().is_none())
        {
            return Err(cannot_edit(
                format!(
                    "{} is pinned to a commit, and no listing gives that of {}",
                    addition.model.version, addition.version
                ),
                &first,
            )
            .better_help("name the repository's tags on GitHub with --from"));
        }
        let attempt = |additions: &[Addition], with_url: &BTreeSet<usize>| {
            let text = edit::add_all(document, &self.sources, additions, with_url)?;
            let views = self
                .reader
                .evaluate(&text)
                .map_err(|error| cannot_edit(format!("after the edit: {}", error.message), &first))?;
            Ok::<_, Error>((text, views))
        };
        let (mut text, mut after) = attempt(additions, &BTreeSet::new())?;
        let misplaced = self.verify(&after, additions)?;
        if !misplaced.is_empty() {
            (text, after) = attempt(additions, &misplaced)?;
            if let Some(&index) = self.verify(&after, additions)?.first() {
                let Addition { version, file_name, model, .. } = &additions[index];
                return Err(cannot_edit(
                    format!("the address that it gives {version} is not that of {file_name}"),
                    &model.location,
                ));
            }
            advice.extend(misplaced.iter().map(|&index| {
                format!(
                    "{} has a url of its own, since the recipe's usual address does not fit it",
                    additions[index].version
                )
            }));
        }
        let is_unplaced = |own: &&Addition| own.is_guess && (own.url.is_empty() || own.url == own.model.url);
        if let Some(own) = additions.iter().filter(|own| !own.model.is_commit).find(is_unplaced) {
            return Err(cannot_edit(format!("it gives {} no address of its own", own.version), &own.model.location)
                .better_help("give the release's own URL with --from"));
        }
        let newest = additions.iter().filter_map(|addition| order(&addition.version)).max();
        let held = after
            .iter()
            .flat_map(|view| &view.releases)
            .filter(|release| release.preferred && order(&release.name) < newest);
        advice.extend(held.map(|release| format!("{} is still preferred", release.name)));
        advice.extend(edit::left_behind(document, &self.sources, additions)?);
        Ok(vec![document.change_to(text)])
    }
}
