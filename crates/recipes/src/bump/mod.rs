//! Adds releases to a recipe.
//!
//! A listing's files are matched against the recipe's own, the text that names the nearest older release is cloned,
//! and the result is evaluated again before anything is written.

mod block;
mod checksums;
mod discover;
mod document;
mod listing;
mod names;
mod plan;
mod spack;
mod spec;
mod text;
mod wheels;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hoist_engine::Engine;
use hoist_engine::fetch::{in_parallel, is_url, redact};
use hoist_model::{Error, ErrorKind, Location, Result, bad_input};

pub use self::document::{Change, write_all};

use self::listing::Offer;
use self::plan::{Addition, Planner, Source};
use crate::spec::Request;

pub struct Options {
    pub version: Option<String>,
    /// Listings, each a URL or a path. Without any, those that the recipe's URLs point at.
    pub from: Vec<String>,
    pub like: Option<String>,
    /// All that the recipe has, if empty.
    pub cpus: Vec<String>,
    pub takes_prereleases: bool,
    pub takes_yanked: bool,
    /// Looked in before any download.
    pub sources: Vec<PathBuf>,
    /// Who signs a changelog entry.
    pub packager: Option<String>,
    /// How a spec is read.
    pub request: Request,
}

/// What differs between the kinds of recipe.
trait Editor {
    fn sources(&self) -> &[Source];

    /// Where the recipe itself says that its releases are listed.
    fn listing(&self) -> Option<&str> {
        None
    }

    /// Whether a new version takes the old one's place, so that only the newest counts.
    fn holds_one_version(&self) -> bool {
        false
    }

    /// Further files that go with the new versions. A bump goes on without them if they cannot be had.
    fn side_files(&self, _additions: &[Addition]) -> Vec<Addition> {
        Vec::new()
    }

    /// Makes the edit and checks it by evaluation. Where a checksum is not known yet, its placeholder is written.
    /// The additions come back with the addresses that the edited recipe gives.
    fn edit(&self, additions: &mut Vec<Addition>, advice: &mut Vec<String>) -> Result<Vec<Change>>;
}

pub struct Bump<'a> {
    engine: &'a Engine,
    options: &'a Options,
    file: PathBuf,
    editor: Box<dyn Editor + 'a>,
}

/// An edit that still lacks its checksums.
struct Draft {
    additions: Vec<Addition>,
    changes: Vec<Change>,
    advice: Vec<String>,
}

impl Draft {
    fn is_listed(&self) -> bool {
        self.additions.iter().all(|own| own.model.role > 0 || !own.offer.url.is_empty())
    }
}

pub struct Outcome {
    pub added: Vec<Added>,
    pub changes: Vec<Change>,
    /// What else a maintainer must look at.
    pub advice: Vec<String>,
}

#[derive(serde::Serialize)]
pub struct Added {
    pub version: String,
    pub like: String,
    /// Empty if the file serves all.
    pub arch: String,
    pub url: String,
    pub checksum: Option<String>,
    /// The model's file and the new one, if both are at hand.
    #[serde(skip)]
    pub files: Option<[PathBuf; 2]>,
}

/// The file to edit, if this path is a recipe's or its directory's.
pub fn recipe_file(path: &Path) -> Option<PathBuf> {
    let inside = [crate::block::CONFIG, "package.py"].map(|name| path.join(name));
    inside.into_iter().chain([path.to_owned()]).find(|file| file.is_file())
}

impl<'a> Bump<'a> {
    pub fn open(engine: &'a Arc<Engine>, path: &Path, options: &'a Options) -> Result<Self> {
        let unknown = |problem| {
            bad_input!("{} {problem}", path.display())
                .help("give a spec, a package.py, or a block's directory or config.yaml")
        };
        let file = recipe_file(path)
            .ok_or_else(|| unknown(if path.exists() { "holds no recipe" } else { "does not exist" }))?;
        let document = document::Document::read(&file)?;
        let editor: Box<dyn Editor> = match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("py") => Box::new(spack::Package::open(engine, document)?),
            Some("yaml" | "yml") => Box::new(block::Configuration::open(engine, document)?),
            Some("spec") => Box::new(spec::SpecFile::open(engine, document, options)?),
            _ => return Err(unknown("is no recipe that hoist can bump")),
        };
        Ok(Self { engine, options, file, editor })
    }

    fn planner(&self) -> Result<Planner<'_>> {
        Planner::new(self.editor.sources(), self.options, &self.file, self.editor.holds_one_version())
    }

    /// The recipe's newest version, and the newer ones that are listed, the oldest first.
    pub fn check(&self) -> Result<(String, Vec<String>)> {
        let planner = self.planner()?;
        let offers = discover::offers(self.engine, &planner, self.editor.listing())?;
        Ok((planner.newest().to_owned(), planner.newer(&offers)?))
    }

    /// Works out the edit, and writes nothing but the cache.
    pub fn prepare(&self) -> Result<Outcome> {
        let (planner, mut advice) = (self.planner()?, Vec::new());
        let may_guess = self.options.from.is_empty() && self.options.version.is_some();
        let (offers, unlisted) = match discover::offers(self.engine, &planner, self.editor.listing()) {
            Ok(offers) => {
                let unlisted = planner.check_listed(&offers).err();
                (offers, unlisted)
            }
            Err(error) if may_guess && error.kind != ErrorKind::Interrupted => (Vec::new(), Some(error)),
            Err(error) => return Err(error),
        };
        if let Some(error) = unlisted.as_ref().filter(|_| may_guess) {
            self.engine.reporter.note(&format!("{}; taking the addresses from the recipe alone", error.message));
        }
        let mut additions = planner.additions(unlisted.is_none().then_some(&offers), &mut advice)?;
        if let ([own], [offer]) = (&mut additions[..], &offers[..])
            && own.is_guess
            && own.cpu.is_empty()
            && is_url(&offer.url)
            && names::may_be_renamed(&own.model.url, &offer.url, &own.version)
        {
            own.adopt(offer);
        }
        // The listing may yet have the release, under the name that the recipe gives it.
        let draft = |additions| match (self.draft(additions, &offers, advice.clone()), &unlisted) {
            (Ok(draft), _) if may_guess || draft.is_listed() => Ok(draft),
            (_, Some(error)) if !may_guess => Err(error.clone()),
            (draft, _) => draft,
        };
        let attempt = |additions| self.complete(draft(additions)?, &offers);
        let sides = self.editor.side_files(&additions);
        let Some(name) = sides.first().map(|own| own.file_name.clone()) else { return attempt(additions) };
        attempt([additions.clone(), sides].concat()).or_else(|error| {
            hoist_model::check_interrupt()?;
            let mut outcome = attempt(additions)?;
            outcome.advice.push(format!("{name} must be added by hand: {}", error.message));
            Ok(outcome)
        })
    }

    /// Makes the edit with placeholders, and finds in the listing the files whose addresses only the recipe knew.
    fn draft(&self, mut additions: Vec<Addition>, offers: &[Offer], mut advice: Vec<String>) -> Result<Draft> {
        let changes = if additions.is_empty() { Vec::new() } else { self.editor.edit(&mut additions, &mut advice)? };
        for own in additions.iter_mut().filter(|own| own.is_guess) {
            // A script serves all its files under one name.
            let is_named = names::is_download(&own.file_name);
            let is_it =
                |offer: &&Offer| offer.url == own.url || is_named && names::file_name(&offer.url) == own.file_name;
            own.offer = offers.iter().find(is_it).cloned().unwrap_or_default();
        }
        if let Some(own) = additions.iter().find(|own| own.offer.is_yanked && !self.options.takes_yanked) {
            return Err(plan::yanked(&own.version));
        }
        Ok(Draft { additions, changes, advice })
    }

    /// Puts the checksums in.
    fn complete(&self, Draft { additions, changes, advice }: Draft, offers: &[Offer]) -> Result<Outcome> {
        let mut outcome = Outcome { added: Vec::new(), changes, advice };
        let Self { engine, options, file, .. } = self;
        let settled = in_parallel(&additions, |addition| checksums::settle(engine, options, file, addition));
        for (addition, settled) in additions.iter().zip(settled) {
            let (checksum, files) = settled?;
            for change in outcome.changes.iter_mut().filter(|change| change.holds(&addition.placeholder())) {
                let unknown =
                    || cannot_edit(format!("{} has no known file", addition.version), &addition.model.location);
                change.fill_in(&addition.placeholder(), checksum.as_ref().ok_or_else(unknown)?);
            }
            let (version, like, arch) =
                (addition.version.clone(), addition.model.version.clone(), addition.cpu.clone());
            outcome.added.push(Added { version, like, arch, url: redact(&addition.url), checksum, files });
        }
        outcome.advice.extend(wheels::changes(self.engine, &additions, offers));
        let mut seen = std::collections::HashSet::new();
        outcome.advice.retain(|line| seen.insert(line.clone()));
        Ok(outcome)
    }
}

/// Reads a listing by the example of the version and the address on its first two lines. For the fuzzer.
pub fn exercise(text: &str) -> Result<()> {
    let [version, url, rest] = Vec::from_iter(text.splitn(3, '\n')).try_into().unwrap_or_default();
    let (offers, release) = (listing::parse(rest, "listing".as_ref())?, names::split_flavour(version, url).0);
    // A recipe's versions have been through this.
    if let Some(pattern) = names::order(version).and_then(|_| names::Pattern::new(release, url)) {
        let addresses =
            offers.iter().flat_map(|offer| [pattern.address_of_tag(&offer.url), Some(offer.url.clone())]).flatten();
        for reading in addresses.filter_map(|address| pattern.read(&address)) {
            std::hint::black_box((
                pattern.guess(&reading.version),
                pattern.directory(),
                reading.shape.is_like(&pattern.shape),
            ));
        }
    }
    Ok(())
}

fn cannot_edit(problem: impl std::fmt::Display, location: &Location) -> Error {
    bad_input!("hoist cannot edit this recipe: {problem}")
        .at(location)
        .help("nothing was written; add the release by hand, or choose another model with --like")
}
