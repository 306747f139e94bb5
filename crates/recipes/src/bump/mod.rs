//! Adds releases to a recipe.
//!
//! A listing's files are matched against the recipe's own, the text that names the nearest older release is cloned,
//! and the result is evaluated again before anything is written.

mod block;
mod discover;
mod document;
mod lines;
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
use hoist_engine::fetch::{Algorithm, Checksum, in_parallel, redact};
use hoist_model::{Content, Error, ErrorKind, Location, Result, bad_input};

pub use self::document::{Change, write_all};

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

#[derive(Default)]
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
        let (planner, mut outcome) = (self.planner()?, Outcome::default());
        let may_guess = self.options.from.is_empty() && self.options.version.is_some();
        let listed = discover::offers(self.engine, &planner, self.editor.listing());
        let offers = match listed.and_then(|offers| planner.check_listed(&offers).map(|()| offers)) {
            Err(error) if may_guess && error.kind != ErrorKind::Interrupted => {
                self.engine.reporter.note(&format!("{}; taking the addresses from the recipe alone", error.message));
                None
            }
            listed => Some(listed?),
        };
        let mut additions = planner.additions(offers.as_deref(), &mut outcome.advice)?;
        if additions.is_empty() {
            return Ok(outcome);
        }
        outcome.changes = self.editor.edit(&mut additions, &mut outcome.advice)?;
        for addition in additions.iter_mut().filter(|addition| addition.is_guess) {
            let listed = offers.iter().flatten().find(|offer| names::file_name(&offer.url) == addition.file_name);
            addition.offer = listed.cloned().unwrap_or_default();
        }
        let Self { engine, options, file, .. } = self;
        let settled = in_parallel(&additions, |addition| settle(engine, options, file, addition));
        for (addition, settled) in additions.iter().zip(settled) {
            let (checksum, files) = settled?;
            if let Some(hex) = &checksum {
                outcome.changes.iter_mut().for_each(|change| change.fill_in(&addition.placeholder(), hex));
            }
            let (version, like, arch) =
                (addition.version.clone(), addition.model.version.clone(), addition.cpu.clone());
            outcome.added.push(Added { version, like, arch, url: redact(&addition.url), checksum, files });
        }
        outcome.advice.extend(wheels::changes(self.engine, &additions, offers.as_deref().unwrap_or_default()));
        let mut seen = std::collections::HashSet::new();
        outcome.advice.retain(|line| seen.insert(line.clone()));
        Ok(outcome)
    }
}

/// Gives an addition's checksum, and its file with its model's if both are at hand.
fn settle(
    engine: &Engine,
    options: &Options,
    recipe: &Path,
    addition: &Addition,
) -> Result<(Option<String>, Option<[PathBuf; 2]>)> {
    let at_hand = |name: &str, hex: Option<&str>| {
        let directories = options.sources.iter().cloned().chain([recipe.with_file_name("")]);
        let local = directories
            .map(|directory| directory.join(name))
            .find(|path| path.is_file() && !engine.sandbox.is_secret(path));
        local.or_else(|| engine.cached(&Checksum::parse(hex?)?))
    };
    let stated = addition.offer.sha256.as_deref();
    let find = || addition.offer.local.clone().or_else(|| at_hand(&addition.file_name, stated));
    let (mut new, mut checksum) = (None, addition.known_checksum().map(String::from));
    if let (None, Some(algorithm)) = (&checksum, addition.algorithm) {
        let stated = stated.and_then(Checksum::sha256);
        let path = match find() {
            Some(path) => stated.map_or(Ok(()), |stated| engine.verify(&path, &stated)).map(|()| path),
            None => engine.fetch(addition.offer.download.as_deref().unwrap_or(&addition.url), stated.as_ref()),
        };
        let remedy = format!(
            "name a listing with --from, or put {} in a directory that you name with --sources",
            addition.file_name
        );
        let path = path.map_err(|error| error.help(remedy))?;
        refuse_web_page(&path, addition)?;
        let is_hashed = algorithm == Algorithm::Sha256 && path.starts_with(engine.cache.root());
        checksum = match path.file_name().and_then(|name| name.to_str()?.strip_prefix("sha256-")).filter(|_| is_hashed)
        {
            Some(hex) => Some(hex.into()),
            None => Some(engine.remember(&path, algorithm)?.hex),
        };
        new = Some(path);
    }
    let old = at_hand(&names::file_name(&addition.model.url), addition.model.checksum.as_deref());
    Ok((checksum, old.and_then(|old| Some([old, new.or_else(find)?]))))
}

/// A login page comes with status 200 too.
fn refuse_web_page(path: &Path, addition: &Addition) -> Result<()> {
    let head = Content::of_file(path)?.open()?.at(0, 64)?.trim_ascii_start().to_ascii_lowercase();
    if names::is_download(&addition.file_name)
        && [&b"<!doctype html"[..], b"<html"].iter().any(|start| head.starts_with(start))
    {
        return Err(bad_input!("{} is a web page, and not the release", redact(&addition.url))
            .help("it may need a login; download it yourself, and name its directory with --sources"));
    }
    Ok(())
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
