//! Chooses one release's file for each CPU and CUDA flavour.

use std::collections::BTreeSet;

use hoist_model::{Error, Result, bad_input};

use super::{Addition, Known, Match, Planner};
use crate::bump::listing::Offer;
use crate::bump::names::{self, major_of, order};
use crate::spack::version::Version;

/// A release must have a file for these wherever its model has. Vendors drop the others as time goes by.
const MAIN_CPUS: [&str; 2] = ["x86_64", "aarch64"];

/// The work on one release.
pub(super) struct Step<'a> {
    pub planner: &'a Planner<'a>,
    pub release: &'a str,
    pub order: Version,
    pub offers: Option<&'a [Offer]>,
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
    pub fn flavours(&self) -> Vec<Option<u32>> {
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

    pub fn lacks(&self, what: &str, model: &Known) -> Error {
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

    pub fn of_flavour(&self, major: Option<u32>, advice: &mut Vec<String>) -> Result<Vec<Addition>> {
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
                    let url = model
                        .pattern()
                        .map_or_else(|| model.source.url.replace(model.release, release), |own| own.guess(release));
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
        let url = names::escape(&chosen.url);
        let addition = Addition::guessed(model.source, &format!("{}{flavour}", self.release), url);
        Ok(Some(Addition { cpu: cpu.into(), offer: chosen.offer.clone(), is_guess: false, ..addition }))
    }
}
