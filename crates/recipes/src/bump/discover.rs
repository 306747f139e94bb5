//! Finds a recipe's listings, and follows them to its releases.

use std::collections::HashSet;
use std::path::Path;

use hoist_engine::fetch::{Token, in_parallel, is_url, redact};
use hoist_engine::{Engine, host};
use hoist_model::{Error, Result, bad_input, paths, text};
use url::Url;

use super::listing::{self, Offer};
use super::names::{self, order};
use super::plan::Planner;
use super::text::first_parts;

const MOST_PAGES: usize = 500;
const DEEPEST: usize = 4;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn github_api() -> String {
    variable("GITHUB_API_URL").unwrap_or("https://api.github.com".into()).trim_end_matches('/').into()
}

/// The API's list for a page or a file of a repository on GitHub.
fn on_github(url: &str) -> Option<String> {
    let found = regex!(
        r"^https?://(?:www\.)?github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?(?:/(releases|tags|archive|tarball)(?:/.*)?)?/?$"
    )
    .captures(url)?;
    let list = if found.get(2).is_none_or(|part| part.as_str() == "releases") { "releases" } else { "tags" };
    Some(format!("{}/repos/{}/{list}?per_page=100", github_api(), &found[1]))
}

/// The index that pip would use.
fn pip_index() -> Option<String> {
    let pip = |arguments: &[&str]| host::output("python3", &[&["-m", "pip"], arguments].concat()).ok();
    let usual = || {
        let help = String::from_iter(pip(&["download", "--help"])?.split_whitespace());
        Some(regex!(r"PackageIndex\(default(https?://[^)]+)\)").captures(&help)?[1].to_owned())
    };
    variable("PIP_INDEX_URL").or_else(|| pip(&["config", "get", "global.index-url"])).or_else(usual)
}

fn usual_listings(planner: &Planner, stated: Option<&str>) -> Vec<String> {
    let of = |(url, directory): (&str, &str)| {
        if url.starts_with("pypi:")
            || regex!(r"/packages/([0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}|(source|py[23.py]+)/./[^/]+)/[^/]+$")
                .is_match(url)
        {
            let project =
                regex!(r"^(.+?)-\d").captures(paths::file_name(url))?[1].to_ascii_lowercase().replace(['_', '.'], "-");
            return Some(format!("{}/{project}/", pip_index()?.trim_end_matches('/')));
        }
        let manifests =
            regex!(r"^(.*/redist/)[^/]+/[^/]+/[^/]+-archive\.").captures(url).map(|found| found[1].to_owned());
        manifests
            .or_else(|| on_github(url))
            .or(stated.map(String::from))
            .or(Some(directory.into()).filter(|_| is_url(url)))
    };
    let mut listings = Vec::from_iter(
        planner.examples().map(|(source, pattern)| (source.url.as_str(), pattern.directory())).filter_map(of),
    );
    listings.sort();
    listings.dedup();
    listings
}

pub fn offers(engine: &Engine, planner: &Planner, stated: Option<&str>) -> Result<Vec<Offer>> {
    let listings =
        if planner.options.from.is_empty() { usual_listings(planner, stated) } else { planner.options.from.clone() };
    if listings.is_empty() {
        return Err(bad_input!("the recipe's URLs do not show where its releases are listed")
            .help("name a listing with --from"));
    }
    let (mut offers, mut pending) = (Vec::new(), Vec::new());
    for given in &listings {
        let url = Url::parse(given).ok().filter(|_| is_url(given));
        match url
            .as_ref()
            .map_or(Ok(given.into()), |url| url.to_file_path().ok().filter(|_| url.scheme() == "file").ok_or(url))
        {
            Ok(path) => offers.extend(from_disk(&path, planner)?),
            Err(url) if names::is_download(&names::file_name(given)) => offers.push(placed(Offer::at(given), url)),
            Err(url) => {
                pending.push((on_github(given).and_then(|api| Url::parse(&api).ok()).unwrap_or(url.clone()), 0))
            }
        }
    }
    let secret = variable("GITHUB_TOKEN").or(variable("GH_TOKEN"));
    let token = secret.zip(Url::parse(&github_api()).ok()).map(|(secret, api)| Token { origin: api.origin(), secret });
    let mut seen = HashSet::<_>::from_iter(pending.iter().map(|page| page.0.clone()));
    while !pending.is_empty() {
        let now = std::mem::take(&mut pending);
        for (page, (_, depth)) in
            in_parallel(&now, |(url, _)| engine.read_page(url, token.as_ref())).into_iter().zip(&now)
        {
            let page = page.map_err(|error| error.help("name another listing with --from"))?;
            let found = listing::parse(&page.text, redact(page.url.as_str()).as_ref())?;
            let found = Vec::from_iter(found.into_iter().map(|offer| placed(offer, &page.url)));
            let below = worth_following(&found, planner).into_iter().filter(|_| *depth < DEEPEST);
            let below = below.filter_map(|offer| Url::parse(offer.download.as_ref()?).ok());
            let below = below.filter(|url| {
                url.origin() == page.url.origin() && url.path().starts_with(paths::parent(page.url.path()))
            });
            let next = below.map(|url| (url, depth + 1)).chain(page.next.clone().map(|url| (url, *depth)));
            pending.extend(next.filter(|next| seen.insert(next.0.clone())));
            offers.extend(found);
        }
        if seen.len() > MOST_PAGES {
            return Err(bad_input!("the listing has over {MOST_PAGES} pages, which is the limit")
                .help("name a narrower one with --from"));
        }
    }
    Ok(offers)
}

/// Gives an offer its whole address. Credentials serve for the download, and stay out of the recipe.
fn placed(offer: Offer, page: &Url) -> Offer {
    let Some(mut url) = page.join(&offer.url).ok().filter(|_| offer.tag.is_none()) else { return offer };
    if !["http", "https"].contains(&url.scheme()) {
        return Offer::default();
    }
    let download = Some(url.to_string());
    let _ = (url.set_username(""), url.set_password(None));
    Offer { url: url.into(), download, ..offer }
}

/// The manifests that may be of a wanted release. Without manifests, the directories that may lead to one.
fn worth_following<'a>(offers: &'a [Offer], planner: &Planner) -> Vec<&'a Offer> {
    let is_recent = |name: &str| {
        let number = regex!(r"\d+(\.\d+)+").find(name)?.as_str();
        Some(order(number) >= order(first_parts(planner.floor(), number.split('.').count())))
    };
    let name = |offer: &Offer| paths::file_name(offer.url.trim_end_matches('/')).to_owned();
    let manifests =
        Vec::from_iter(offers.iter().filter(|offer| regex!(r"^redistrib_[\d.]+\.json$").is_match(&name(offer))));
    if !manifests.is_empty() {
        return manifests.into_iter().filter(|offer| is_recent(&name(offer)) == Some(true)).collect();
    }
    let is_on_the_way = |name: &str| planner.examples().any(|(source, _)| source.url.contains(&format!("/{name}/")));
    let directories = offers.iter().filter(|offer| offer.url.ends_with('/'));
    directories.filter(|offer| is_recent(&name(offer)).unwrap_or_else(|| is_on_the_way(&name(offer)))).collect()
}

/// A saved listing, a release's own file, or a directory of either manifests or releases.
fn from_disk(path: &Path, planner: &Planner) -> Result<Vec<Offer>> {
    let own = |file: &Path| Offer {
        url: file.file_name().unwrap_or_default().to_string_lossy().into(),
        local: Some(file.into()),
        ..Offer::default()
    };
    if fs_err::metadata(path).map_err(|error| Error::from(error).in_input())?.is_dir() {
        let all = walkdir::WalkDir::new(path).max_depth(DEEPEST).sort_by_file_name().into_iter().flatten();
        let files = Vec::from_iter(all.filter(|entry| entry.path().is_file()).map(|entry| own(entry.path())));
        let manifests = worth_following(&files, planner).into_iter().flat_map(|offer| &offer.local);
        let listed = manifests.map(|manifest| from_disk(manifest, planner)).collect::<Result<Vec<_>>>()?;
        return Ok([listed.concat(), files].concat());
    } else if names::is_download(&path.to_string_lossy()) {
        return Ok(vec![own(path)]);
    }
    let beside = |offer: Offer| match Url::parse(&offer.url) {
        Ok(url) if url.scheme() == "file" => {
            Offer { url: paths::file_name(&offer.url).into(), local: url.to_file_path().ok(), ..offer }
        }
        Ok(url) => placed(offer, &url),
        Err(_) => {
            Offer { local: Some(path.with_file_name("").join(&offer.url)).filter(|file| file.is_file()), ..offer }
        }
    };
    Ok(listing::parse(&text::read(path)?, path)?.into_iter().map(beside).collect())
}
