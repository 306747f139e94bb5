//! Decides which listed files to add, and which of the recipe's own each is modelled on.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;

use hoist_engine::fetch::{Algorithm, is_url};
use hoist_model::{Error, Location, Result, bad_input, paths};

use super::Options;
use super::listing::{Offer, Tag};
use super::names::{self, Pattern, Reading, is_prerelease, major_of, order, split_flavour};
use crate::spack::version::Version;

/// A release must have a file for these wherever its model has. Vendors drop the others as time goes by.
const MAIN_CPUS: [&str; 2] = ["x86_64", "aarch64"];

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
        let given = options.version.as_deref().map(|text| {
            text.strip_prefix('v').filter(|rest| rest.starts_with(|next: char| next.is_ascii_digit())).unwrap_or(text)
        });
        if let Some(text) = given.filter(|text| order(text).is_none()) {
            return Err(bad_input!("`{text}` is not a version").help("use letters, digits and . _ - + ~"));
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

    /// The listed release that the user means: 9.6.0 will do for 9.6.0.74.
    fn spelling(&self, wanted: &str, offers: &[Offer]) -> Result<String> {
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
            (Some(found), _) if found.offer.is_yanked => {
                Err(bad_input!("{wanted} is yanked").help("pass --yanked to take it all the same"))
            }
            (_, [only]) => Ok((*only).clone()),
            _ => Err(bad_input!("the listing has no release {wanted}")
                .help(format!("its newest are {}", listed[listed.len().saturating_sub(5)..].join(", ")))),
        }
    }

    /// Without `offers`, the wanted version's addresses are guessed.
    pub fn additions(&self, offers: Option<&[Offer]>, advice: &mut Vec<String>) -> Result<Vec<Addition>> {
        let releases = match (self.wanted, offers) {
            (Some(wanted), None) => vec![wanted.0.into()],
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

/// The work on one release.
struct Step<'a> {
    planner: &'a Planner<'a>,
    release: &'a str,
    order: Version,
    offers: Option<&'a [Offer]>,
}

impl Step<'_> {
    fn nearest(&self, fits: impl Fn(&Known) -> bool) -> Vec<&Known<'_>> {
        self.planner.nearest(Some(&self.order), fits)
    }

    fn matches(&self, model: &Known) -> Vec<Match<'_>> {
        let mut all = model.matches(self.offers.unwrap_or_default());
        all.retain(|found| {
            order(&found.reading.version).as_ref() == Some(&self.order) && self.planner.is_allowed(found)
        });
        all
    }

    /// In the recipe's order. `None` stands for a recipe without flavours.
    fn flavours(&self) -> Vec<Option<u32>> {
        let models = self.nearest(|_| true);
        if let Some(flavour) = self.planner.wanted.map(|wanted| wanted.1).filter(|flavour| !flavour.is_empty()) {
            return vec![major_of(flavour)];
        }
        let mut majors = Vec::from_iter(models.iter().map(|own| own.major()));
        let is_rising = majors.first() < majors.last();
        if majors[0].is_some() && (models[0].order != self.order || self.planner.wanted.is_some()) {
            majors.extend(self.matches(models[0]).iter().filter_map(|found| found.reading.shape.major()).map(Some));
        }
        let majors = BTreeSet::from_iter(majors).into_iter();
        if is_rising { majors.collect() } else { majors.rev().collect() }
    }

    fn lacks(&self, what: &str, model: &Known) -> Error {
        let names = self
            .offers
            .into_iter()
            .flatten()
            .map(|offer| names::file_name(&offer.url))
            .filter(|name| name.contains(self.release));
        let names = Vec::from_iter(names.take(12)).join("\n");
        let error = bad_input!("the listing has no file of {} for {what}", self.release).at(&model.source.location);
        let error = error.note(format!("it would be named like {}", names::file_name(&model.source.url)));
        let remedy = if model.source.cpu.is_empty() { "" } else { ", or name the CPUs to add with --arch" };
        if names.is_empty() { error } else { error.note(format!("the listing has:\n{names}")) }
            .help(format!("use a listing that has it{remedy}"))
    }

    fn of_flavour(&self, major: Option<u32>, advice: &mut Vec<String>) -> Result<Vec<Addition>> {
        let (options, release, cuda) =
            (self.planner.options, self.release, String::from_iter(major.map(|major| format!(" and CUDA {major}"))));
        let mut models = self.nearest(|own| own.major() == major);
        let current = self.nearest(|_| true);
        let is_listed = |own: &&Known| self.matches(own).iter().any(|found| found.reading.shape.major() == major);
        // A flavour that is new, or whose files were named otherwise when it was last seen, follows the newest one.
        if major.is_some() && (models.is_empty() || models[0].order < current[0].order && !models.iter().any(is_listed))
        {
            let newest = current.iter().map(|own| own.major()).max().flatten();
            models = current.iter().copied().filter(|own| own.major() == newest).collect();
        }
        let Some(&first) = models.first() else { return Ok(Vec::new()) };
        let (has_it, mut slots) = (
            first.order == self.order && first.major() == major,
            Vec::from_iter(models.iter().map(|&own| (own, own.source.cpu.as_str()))),
        );
        for cpu in ["x86_64", "aarch64", "ppc64le"]
            .into_iter()
            .filter(|cpu| !first.source.cpu.is_empty() && models.iter().all(|own| own.source.cpu != *cpu))
        {
            let own = self.nearest(|own| own.source.cpu == cpu && own.major() == major).first().copied();
            let is_asked_for = options.cpus.iter().any(|asked| asked == cpu) || has_it && self.planner.wanted.is_some();
            slots.extend(own.or(Some(first).filter(|_| is_asked_for)).map(|model| (model, cpu)));
        }
        let (mut additions, mut missing) = (Vec::new(), Vec::new());
        for (index, (model, cpu)) in slots.into_iter().enumerate() {
            let is_there = |own: &Known| {
                (&own.order, own.major(), own.source.cpu.as_str()) == (&self.order, major, cpu)
                    || own.order == self.order && cpu.is_empty() && own.major() == major
            };
            if self.planner.known.iter().any(is_there)
                || !cpu.is_empty() && !options.cpus.is_empty() && options.cpus.iter().all(|asked| asked != cpu)
            {
                continue;
            }
            let for_cpu =
                String::from_iter(model.pattern().iter().flat_map(|pattern| pattern.shape.cpus.iter().cloned()));
            let is_side_file = model.source.role > 0 && for_cpu.is_empty();
            match self.choose(model, cpu, major)? {
                Some(addition) => additions.push(addition),
                None if index >= models.len() || model.major() != major => {}
                None if self.offers.is_none() || is_side_file || model.pattern().is_none() => {
                    let url = model.pattern().map_or(model.source.url.clone(), |pattern| pattern.guess(release));
                    additions.push(Addition::guessed(model.source, &format!("{release}{}", model.flavour), url));
                }
                None => missing.push((model, if cpu.is_empty() { for_cpu } else { cpu.into() })),
            }
        }
        if additions.is_empty() && major.is_some() {
            let is_current = current[0].order == first.order;
            advice.extend(
                (is_current && !missing.is_empty()).then(|| {
                    format!("{release} is not listed for CUDA {}, as {} was", major.unwrap_or(0), first.release)
                }),
            );
            return Ok(additions);
        }
        if first.major() != major && first.flavour.contains("cu") {
            advice.push(format!("CUDA {} is new to the recipe; see what else goes with a flavour", major.unwrap_or(0)));
        }
        for (model, cpu) in missing {
            if model.source.cpu.is_empty() || MAIN_CPUS.contains(&cpu.as_str()) {
                return Err(self.lacks(&format!("{}{cuda}", if cpu.is_empty() { "this source" } else { &cpu }), model));
            }
            advice.push(format!("{release} is not listed for {cpu}{cuda}, as {} was", model.release));
        }
        Ok(additions)
    }

    fn choose(&self, model: &Known, cpu: &str, major: Option<u32>) -> Result<Option<Addition>> {
        let Some(pattern) = model.pattern() else { return Ok(None) };
        let cpus = if cpu == model.source.cpu { pattern.shape.cpus.clone() } else { [cpu.to_owned()].into() };
        let mut fitting = self.matches(model);
        fitting.retain(|found| {
            found.reading.shape.cpus == cpus
                && found.reading.shape.major()
                    == major.or(pattern.shape.major()).filter(|_| pattern.shape.cuda.is_some())
        });
        let nearness = |found: &Match| {
            (
                found.reading.is_namesake,
                found.offer.tag.is_none() != model.source.is_commit,
                found.reading.shape.nearness(&pattern.shape),
            )
        };
        let best = fitting.iter().map(nearness).max();
        fitting.retain(|found| Some(nearness(found)) == best);
        fitting.sort_by_key(|found| found.offer.sha256.is_none());
        let Some(chosen) = fitting.first() else { return Ok(None) };
        let file_name = names::file_name(&chosen.url);
        let differs = |other: &&Match| {
            names::file_name(&other.url) != file_name
                || other.offer.sha256.is_some() && other.offer.sha256 != chosen.offer.sha256
        };
        if let Some(other) = fitting.iter().find(differs) {
            let describe = |found: &Match| {
                format!("{} {}", names::file_name(&found.url), found.offer.sha256.as_deref().unwrap_or_default())
            };
            return Err(bad_input!(
                "the listing is ambiguous: more than one file of {} could follow {}",
                self.release,
                names::file_name(&model.source.url)
            )
            .at(&model.source.location)
            .note(format!("{}\n{}", describe(chosen), describe(other)))
            .help("give --from the URLs that you mean, or a file that lists them"));
        }
        let flavour = match &chosen.reading.shape.cuda {
            Some(digits) if major.is_some() && chosen.reading.shape.cuda != pattern.shape.cuda => {
                let word = model.flavour.trim_end_matches(|next: char| next.is_ascii_digit() || next == '.');
                // The recipe may write cuda120 for a file's cu12.
                let more = pattern.shape.cuda.as_ref().and_then(|its| model.flavour[word.len()..].strip_prefix(its));
                format!("{word}{digits}{}", more.filter(|more| *more == "0").unwrap_or_default())
            }
            _ => model.flavour.into(),
        };
        // Whatever a recipe's language makes of these marks, in a URL they mean the same when escaped.
        const MARKS: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS
            .add(b' ')
            .add(b'"')
            .add(b'\'')
            .add(b'\\')
            .add(b'{')
            .add(b'}')
            .add(b'$')
            .add(b'`');
        let url = percent_encoding::utf8_percent_encode(&chosen.url, MARKS).to_string();
        let addition = Addition::guessed(model.source, &format!("{}{flavour}", self.release), url);
        Ok(Some(Addition { cpu: cpu.into(), offer: chosen.offer.clone(), is_guess: false, ..addition }))
    }
}
