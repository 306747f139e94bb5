//! Decides which listed files to add, and which of the recipe's own each is modelled on.

mod step;

use std::cell::OnceCell;
use std::path::Path;

use hoist_engine::fetch::{Algorithm, is_url};
use hoist_model::{Error, Location, Result, bad_input, paths};

use self::step::Step;
use super::Options;
use super::listing::{Offer, Tag};
use super::names::{self, Pattern, Reading, is_prerelease, major_of, order, split_flavour};
use crate::spack::version::Version;

/// One file of one version of a recipe.
#[derive(Clone, Debug)]
pub struct Source {
    pub version: String,
    /// Empty where the recipe does not tell CPUs apart.
    pub cpu: String,
    /// Tells apart the files of one version and CPU.
    pub role: usize,
    pub url: String,
    /// For a source from git, its commit.
    pub checksum: Option<String>,
    pub is_commit: bool,
    /// Why it cannot be a model.
    pub flaw: Option<&'static str>,
    pub location: Location,
}

#[derive(Clone)]
pub struct Addition {
    pub model: Source,
    /// As the recipe spells it.
    pub version: String,
    pub cpu: String,
    pub url: String,
    pub file_name: String,
    pub offer: Offer,
    /// The address is a guess, which that of the edited recipe replaces.
    pub is_guess: bool,
    /// That of the checksum which the recipe keeps, if it keeps one.
    pub algorithm: Option<Algorithm>,
}

impl Addition {
    pub fn guessed(model: &Source, version: &str, url: String) -> Self {
        let (file_name, algorithm) = (names::file_name(&url), Some(Algorithm::Sha256).filter(|_| !url.is_empty()));
        Self {
            model: model.clone(),
            version: version.into(),
            cpu: model.cpu.clone(),
            url,
            file_name,
            offer: Offer::default(),
            is_guess: true,
            algorithm,
        }
    }

    /// If not, it adds a CPU to a version that the recipe has.
    pub fn is_new_version(&self, sources: &[Source]) -> bool {
        sources.iter().all(|source| source.version != self.version)
    }

    /// Whether this is its model's checksum.
    pub fn follows(&self, checksum: &str) -> bool {
        self.model.checksum.as_deref() == Some(checksum)
    }

    /// Takes a listed file for its own, though that is not named as its model is.
    pub fn adopt(&mut self, offer: &Offer) {
        let url = names::escape(&offer.url);
        *self = Self { offer: offer.clone(), is_guess: false, ..Self::guessed(&self.model, &self.version, url) };
    }

    pub fn known_checksum(&self) -> Option<&str> {
        match &self.offer.tag {
            Some(Tag::Plain(commit)) if self.model.is_commit => commit.as_deref(),
            _ => self.offer.sha256.as_deref().filter(|_| self.algorithm == Some(Algorithm::Sha256)),
        }
    }

    /// Stands for the checksum until the edit is proven, so that a wrong edit costs no download.
    pub fn placeholder(&self) -> String {
        Algorithm::Sha256
            .of_bytes(format!("{} {} {} {}", self.version, self.cpu, self.model.role, self.model.url).as_bytes())
    }

    /// Takes the address that the edited recipe gives. False if that is of another file than the listed one.
    pub fn accept(&mut self, derived: &str) -> bool {
        if self.is_guess || self.offer.tag.is_some() {
            (self.url, self.file_name) = (derived.into(), names::file_name(derived));
            self.algorithm = self.algorithm.or(Some(Algorithm::Sha256));
        }
        // A mirror has its own directories, and a pip index has two paths to a file. Any other server has one.
        let [listed, own] = [&self.url, derived]
            .map(|url| Vec::from_iter(url.split(['#', '?']).take(1).flat_map(|url| url.split('/'))));
        let is_beside = listed.len() == own.len() && listed.get(2) == own.get(2) && !own.contains(&"packages");
        names::file_name(derived) == self.file_name
            && (!is_beside || listed[..listed.len() - 1] == own[..own.len() - 1])
    }
}

struct Known<'a> {
    source: &'a Source,
    release: &'a str,
    flavour: &'a str,
    order: Version,
    pattern: OnceCell<Option<Pattern>>,
}

struct Match<'a> {
    offer: &'a Offer,
    url: String,
    reading: Reading,
}

impl Known<'_> {
    fn pattern(&self) -> Option<&Pattern> {
        self.pattern.get_or_init(|| Pattern::new(self.release, &self.source.url)).as_ref()
    }

    fn major(&self) -> Option<u32> {
        major_of(self.flavour)
    }

    /// The listed files that are named as this one is, for any version, CPU and CUDA.
    fn matches<'a>(&self, offers: &'a [Offer]) -> Vec<Match<'a>> {
        let Some(pattern) = self.pattern() else { return Vec::new() };
        let is_archive = ["/archive/", "/tarball/"].iter().any(|part| self.source.url.contains(part));
        let read = |offer: &'a Offer| {
            let url = match &offer.tag {
                Some(Tag::OfRelease) if !is_archive => None,
                Some(_) => pattern.address_of_tag(&offer.url),
                None if is_url(&offer.url) => Some(offer.url.clone()),
                // A saved listing's files lie where the recipe's own do.
                None => {
                    let parts = Vec::from_iter(offer.url.split('/').filter(|part| !part.trim_matches('.').is_empty()));
                    let own = pattern.address(&pattern.read(&offer.url)?.in_file);
                    let top = parts.iter().fold(own.as_str(), |top, _| paths::parent(top));
                    Some(if is_url(top) {
                        format!("{top}/{}", parts.join("/"))
                    } else {
                        format!("{}/{}", paths::parent(&own), parts.last()?)
                    })
                }
            }?;
            let reading = pattern.read(&url).filter(|reading| reading.shape.is_like(&pattern.shape))?;
            Some(Match { offer, url, reading })
        };
        offers.iter().filter_map(read).collect()
    }
}

pub fn yanked(version: &str) -> Error {
    bad_input!("{version} is yanked").help("pass --yanked to take it all the same")
}

fn without_v(version: &str) -> &str {
    version.strip_prefix('v').filter(|rest| rest.starts_with(|next: char| next.is_ascii_digit())).unwrap_or(version)
}

pub struct Planner<'a> {
    pub options: &'a Options,
    /// The newest first.
    known: Vec<Known<'a>>,
    /// The version that the user asked for, and its flavour if they gave one.
    wanted: Option<(&'a str, &'a str)>,
    holds_one_version: bool,
}

impl<'a> Planner<'a> {
    pub fn new(sources: &'a [Source], options: &'a Options, file: &Path, holds_one_version: bool) -> Result<Self> {
        let describe = |source: &'a Source| {
            let (release, flavour) = split_flavour(&source.version, &source.url);
            let order = order(release)
                .filter(|order| !order.is_branch() && release.contains(|next: char| next.is_ascii_digit()))?;
            Some(Known { source, release, flavour, order, pattern: OnceCell::new() })
        };
        let mut known = Vec::from_iter(sources.iter().filter_map(describe));
        known.sort_by(|one, other| other.order.cmp(&one.order));
        let given = options.version.as_deref().map(without_v);
        if let Some(text) = given.filter(|text| order(text).is_none()) {
            return Err(bad_input!("`{text}` is not a version").help("use letters, digits and . _ - + ~"));
        }
        // An edition such as 2.0-rocm is no model for a plain release.
        let edition =
            |text| regex!(r"(-[a-z]{2,})+$").find(text).filter(|_| !is_prerelease(text)).map(|own| own.as_str());
        let wanted = given.and_then(edition);
        if options.like.is_none() && known.iter().any(|own| edition(own.release) == wanted) {
            known.retain(|own| edition(own.release) == wanted);
        }
        let flavoured = |text: &'a str| {
            let bare = known.iter().find(|own| {
                own.flavour.starts_with('-') && own.flavour[1..].starts_with(|next: char| next.is_ascii_digit())
            });
            bare.and(text.rfind('-')).map_or(split_flavour(text, ""), |dash| text.split_at(dash))
        };
        let planner = Self { options, wanted: given.map(flavoured), known, holds_one_version };
        if planner.models().next().is_none() {
            let named = planner.known.iter().find(|own| planner.is_named(own));
            let error = match (named, &options.like) {
                (Some(own), _) => bad_input!(
                    "{} cannot be the model, since it {}",
                    own.source.version,
                    own.source.flaw.unwrap_or_default()
                )
                .at(&own.source.location),
                (None, Some(like)) => bad_input!("{} has no version {like}", file.display()),
                (None, None) => bad_input!("{} has no numbered version to take as a model", file.display()),
            };
            return Err(error.help("name a live version with --like, or add the first one by hand"));
        }
        Ok(planner)
    }

    fn is_named(&self, own: &Known) -> bool {
        self.options.like.as_ref().is_none_or(|like| like == own.release || *like == own.source.version)
    }

    fn models(&self) -> impl Iterator<Item = &Known<'a>> + Clone {
        self.known.iter().filter(|own| own.source.flaw.is_none() && self.is_named(own))
    }

    /// The files of the nearest version that is not newer, or else of the oldest.
    fn nearest(&self, to: Option<&Version>, fits: impl Fn(&Known) -> bool) -> Vec<&Known<'a>> {
        let fitting = Vec::from_iter(self.models().filter(|own| fits(own)));
        let found = fitting.iter().find(|own| to.is_none_or(|to| own.order <= *to)).or(fitting.last());
        fitting.iter().copied().filter(|own| found.is_some_and(|found| found.order == own.order)).collect()
    }

    fn first_models(&self) -> Vec<&Known<'a>> {
        self.nearest(self.wanted.and_then(|wanted| order(wanted.0)).as_ref(), |_| true)
    }

    /// The files by whose example listings are found and read.
    pub fn examples(&self) -> impl Iterator<Item = (&Source, &Pattern)> {
        let main = self
            .first_models()
            .into_iter()
            .filter(|own| own.source.role == 0 || own.pattern().is_some_and(|its| !its.shape.cpus.is_empty()));
        main.filter_map(|own| Some((own.source, own.pattern()?)))
    }

    pub fn newest(&self) -> &str {
        self.known[0].release
    }

    /// No older release is of interest.
    pub fn floor(&self) -> &str {
        let model = self.first_models()[0];
        self.wanted
            .map(|wanted| wanted.0)
            .filter(|&wanted| order(wanted).is_some_and(|its| its < model.order))
            .unwrap_or(model.release)
    }

    fn is_allowed(&self, found: &Match) -> bool {
        let is_early = found.offer.is_prerelease || is_prerelease(&found.reading.version);
        (self.options.takes_yanked || !found.offer.is_yanked)
            && (self.options.takes_prereleases || !is_early || self.wanted.is_some())
    }

    /// All listed releases, the oldest first.
    fn listed(&self, offers: &[Offer]) -> Result<Vec<(Version, String)>> {
        let models = self.first_models();
        let main = models.iter().filter(|own| own.source.role == 0);
        let all = Vec::from_iter(main.flat_map(|own| own.matches(offers)));
        if all.is_empty() {
            let source = models[0].source;
            let error = match models[0].pattern() {
                Some(_) => bad_input!("the listing has no file that is named like {}", names::file_name(&source.url)),
                None => bad_input!("the recipe gives {} no address that shows the version", source.version),
            };
            return Err(error
                .at(&source.location)
                .help("name a listing of this recipe's releases with --from, or give a version without one"));
        }
        let allowed = all.into_iter().filter(|found| self.is_allowed(found));
        let mut versions =
            Vec::from_iter(allowed.filter_map(|found| Some((order(&found.reading.version)?, found.reading.version))));
        versions.sort();
        versions.dedup_by(|one, other| one.0 == other.0);
        Ok(versions)
    }

    pub fn newer(&self, offers: &[Offer]) -> Result<Vec<String>> {
        Ok(self
            .listed(offers)?
            .into_iter()
            .filter(|listed| listed.0 > self.known[0].order)
            .map(|listed| listed.1)
            .collect())
    }

    pub fn check_listed(&self, offers: &[Offer]) -> Result<()> {
        self.wanted.map_or(Ok(()), |wanted| self.spelling(wanted.0, offers).map(drop))
    }

    /// A few recipes write a `v` before each version.
    fn as_in_recipe(&self, wanted: &str) -> String {
        let is_marked = without_v(self.newest()) != self.newest() && wanted.starts_with(char::is_numeric);
        format!("{}{wanted}", if is_marked { "v" } else { "" })
    }

    /// The listed release that the user means: 9.6.0 will do for 9.6.0.74.
    fn spelling(&self, wanted: &str, offers: &[Offer]) -> Result<String> {
        let wanted = self.as_in_recipe(wanted);
        let wanted = wanted.as_str();
        if let Some(own) = self.known.iter().find(|own| Some(&own.order) == order(wanted).as_ref()) {
            return Ok(own.release.into());
        }
        if self.examples().next().is_none() {
            return Ok(wanted.into());
        }
        let listed = Vec::from_iter(self.listed(offers)?.into_iter().map(|listed| listed.1));
        let all = Vec::from_iter(self.first_models().into_iter().flat_map(|own| own.matches(offers)));
        let exact = all.iter().find(|found| {
            [&found.reading.version, &found.reading.in_file].iter().any(|its| order(its) == order(wanted))
        });
        let longer = Vec::from_iter(listed.iter().filter(|its| {
            !is_prerelease(its) && its.strip_prefix(wanted).is_some_and(|rest| rest.starts_with(['.', '-']))
        }));
        match (exact, &longer[..]) {
            (Some(found), _) if listed.contains(&found.reading.version) => Ok(found.reading.version.clone()),
            (Some(found), _) if found.offer.is_yanked => Err(yanked(wanted)),
            (_, [only]) => Ok((*only).clone()),
            _ => Err(bad_input!("the listing has no release {wanted}")
                .help(format!("its newest are {}", listed[listed.len().saturating_sub(5)..].join(", ")))),
        }
    }

    /// Without `offers`, the wanted version's addresses are guessed.
    pub fn additions(&self, offers: Option<&[Offer]>, advice: &mut Vec<String>) -> Result<Vec<Addition>> {
        let releases = match (self.wanted, offers) {
            (Some(wanted), None) => vec![self.as_in_recipe(wanted.0)],
            (Some(wanted), Some(offers)) => vec![self.spelling(wanted.0, offers)?],
            (None, _) => {
                let is_wanted = |its: &Version| {
                    *its > self.known[0].order
                        || self.models().any(|own| own.order == *its && !own.source.cpu.is_empty())
                };
                let all = Vec::from_iter(
                    self.listed(offers.unwrap_or_default())?
                        .into_iter()
                        .filter(|its| is_wanted(&its.0))
                        .map(|its| its.1),
                );
                all[if self.holds_one_version { all.len().saturating_sub(1) } else { 0 }..].to_vec()
            }
        };
        let mut additions = Vec::new();
        for release in &releases {
            let Some(order) = order(release) else { continue };
            let (step, before) = (Step { planner: self, release, order, offers }, additions.len());
            for major in step.flavours() {
                additions.extend(step.of_flavour(major, advice)?);
            }
            if additions.len() == before
                && self.known.iter().all(|own| own.order != step.order)
                && self.wanted.is_some()
            {
                return Err(step.lacks("any of the recipe's CPUs and CUDA versions", step.planner.first_models()[0]));
            }
        }
        Ok(additions)
    }
}
