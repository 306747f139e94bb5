//! Gets sources by URL, and holds each to its checksum.

mod http;
mod page;
mod proxy;
mod record;
mod request;

use std::path::{Path, PathBuf};

pub use hoist_formats::digest::Algorithm;
use hoist_model::{Error, Phase, Result, bad_input};
use url::Url;

pub use self::page::{Page, Token};
pub use self::proxy::variables_without_credentials;
use self::record::Record;
use crate::Engine;
use crate::cache::Bucket;

#[derive(Clone, Default)]
pub struct Policy {
    pub offline: bool,
    /// Where first downloads' checksums are kept. Without it, nothing is recorded or held to a record.
    pub record: Option<PathBuf>,
    /// Downloads again, and records what comes.
    pub accept_changed: bool,
    /// The checksums of a lock file, by URL without its secrets.
    pub pins: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Checksum {
    pub algorithm: Algorithm,
    /// In lower case.
    pub hex: String,
}

impl Checksum {
    /// The number of digits tells the algorithm.
    pub fn parse(hex: &str) -> Option<Self> {
        let algorithm = Algorithm::from_hex_length(hex.len())?;
        hex.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| Self { algorithm, hex: hex.to_ascii_lowercase() })
    }

    pub fn sha256(hex: &str) -> Option<Self> {
        Self::parse(hex).filter(|checksum| checksum.algorithm == Algorithm::Sha256)
    }

    fn cache_name(&self) -> String {
        format!("{}-{}", self.algorithm.name().to_ascii_lowercase(), self.hex)
    }

    fn mismatch(&self, what: &str, found: &str) -> Error {
        bad_input!("{what} does not match its {} checksum", self.algorithm.name())
            .note(format!("expected {}\n   found {found}", self.hex))
    }
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

/// A URL fit to print or store: without its user, password, query values or fragment.
pub fn redact(text: &str) -> String {
    let Some(mut url) = Url::parse(text).ok().filter(|_| is_url(text)) else {
        return text.rsplit('@').next().filter(|_| is_url(text)).unwrap_or(text).to_owned();
    };
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    let names: Vec<_> = url.query_pairs().map(|(name, _)| format!("{name}=***")).collect();
    url.set_query(Some(names.join("&").as_str()).filter(|query| !query.is_empty()));
    url.into()
}

/// Runs each at once, up to a number that servers put up with. These threads wait, so they are outside the budget.
pub fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    const AT_ONCE: usize = 6;
    let (next, done) =
        (std::sync::atomic::AtomicUsize::new(0), std::sync::Mutex::new(std::collections::BTreeMap::new()));
    let take_turns = || {
        while let index = next.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            let result = work(item);
            done.lock().expect("a panic ends the scope").insert(index, result);
        }
    };
    std::thread::scope(|scope| {
        (1..items.len().min(AT_ONCE)).for_each(|_| drop(scope.spawn(take_turns)));
        take_turns();
    });
    done.into_inner().expect("a panic ends the scope").into_values().collect()
}

const WRONG_FILE: &str = "get the file again, or correct the recipe's checksum if you trust this one";

impl Engine {
    /// Gives the path of a verified copy, which must not be changed.
    pub fn fetch(&self, url: &str, given: Option<&Checksum>) -> Result<PathBuf> {
        let shown = redact(url);
        let pinned = self.fetch.pins.get(&shown).and_then(|hex| Checksum::parse(hex)).filter(|_| given.is_none());
        let url = Url::parse(url).map_err(|error| bad_input!("{shown} is not a valid URL: {error}"))?;
        let record = self
            .fetch
            .record
            .as_deref()
            .filter(|_| given.is_none() && pinned.is_none())
            .map(|directory| Record::of(directory, &url));
        let recorded = record.as_ref().filter(|_| !self.fetch.accept_changed).map(Record::read).transpose()?.flatten();
        let expected = given.or(pinned.as_ref()).or(recorded.as_ref());
        if let Some(path) = expected.filter(|_| url.scheme() != "file").and_then(|checksum| self.cached(checksum)) {
            return Ok(path);
        }

        let mut download = None;
        let path = match url.scheme() {
            "file" => url.to_file_path().map_err(|()| bad_input!("{shown} is not a path on this machine"))?,
            "http" | "https" if !self.fetch.offline => {
                download.insert(http::download(self, &url, expected.is_some())?).path()
            }
            "http" | "https" => {
                return Err(bad_input!("{shown} is not in the cache, and --offline forbids downloading it"));
            }
            other => return Err(bad_input!("cannot download {shown}: hoist does not speak {other}")),
        };
        self.sandbox.refuse_secret(&path)?;
        let algorithm = expected.map_or(Algorithm::Sha256, |checksum| checksum.algorithm);
        let found = Checksum { algorithm, hex: self.digest(&path, algorithm).map_err(Error::in_input)? };
        if let Some(expected) = expected.filter(|expected| expected.hex != found.hex) {
            download.map_or(Ok(()), http::Download::discard)?;
            return Err(expected.mismatch(&shown, &found.hex).help(match given {
                Some(_) => WRONG_FILE,
                None => "it has changed since hoist first fetched it; if you trust the change, pass --accept-changed",
            }));
        }
        if let Some(record) = record.filter(|_| recorded.is_none()) {
            record.write(&found, &shown)?;
        }
        let Some(download) = download else { return Ok(path) };
        let entry = self.cache.directory(Bucket::Downloads).join(found.cache_name());
        download.move_to(&entry).map(|()| entry)
    }

    /// What a URL is held to where its recipe gives no checksum.
    pub fn known_checksum(&self, url: &str) -> Result<Option<String>> {
        let record = self.fetch.record.as_deref().zip(Url::parse(url).ok()).filter(|_| !self.fetch.accept_changed);
        let recorded = || record.map_or(Ok(None), |(directory, url)| Record::of(directory, &url).read());
        self.fetch
            .pins
            .get(&redact(url))
            .map_or_else(|| Ok(recorded()?.map(|checksum| checksum.hex)), |hex| Ok(Some(hex.clone())))
    }

    /// The entry is checked only when it is used.
    pub fn seems_cached(&self, checksum: &Checksum) -> bool {
        self.cache.open(Bucket::Downloads, &checksum.cache_name()).is_some()
    }

    pub fn verify(&self, path: &Path, checksum: &Checksum) -> Result<()> {
        match self.digest(path, checksum.algorithm)? {
            found if found == checksum.hex => Ok(()),
            found => Err(checksum.mismatch(&path.display().to_string(), &found).help(WRONG_FILE)),
        }
    }

    /// Hashes a file, and keeps it in the cache under that checksum.
    pub fn remember(&self, path: &Path, algorithm: Algorithm) -> Result<Checksum> {
        let checksum = Checksum { algorithm, hex: self.digest(path, algorithm)? };
        if !self.cache.directory(Bucket::Downloads).join(checksum.cache_name()).exists() {
            let mut copy = self.cache.stage()?;
            std::io::copy(&mut fs_err::File::open(path)?, &mut copy)?;
            self.cache.insert(Bucket::Downloads, &checksum.cache_name(), copy)?;
        }
        Ok(checksum)
    }

    pub fn cached(&self, checksum: &Checksum) -> Option<PathBuf> {
        let path = self.cache.open(Bucket::Downloads, &checksum.cache_name())?.path().to_owned();
        self.verify(&path, checksum).is_ok().then_some(path)
    }

    fn digest(&self, path: &Path, algorithm: Algorithm) -> Result<String> {
        let task = self.reporter.start(
            Phase::Fetch,
            &format!("{} checksum", algorithm.name()),
            Some(fs_err::metadata(path)?.len()),
        );
        algorithm.of_file(path, &task)
    }
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn secrets_leave_a_url() {
        assert_eq!(
            redact("https://me:secret@example.org/a.tar?token=secret#/b.tar"),
            "https://example.org/a.tar?token=***"
        );
        assert_eq!(redact("https://me:secret@exa mple.org/a.tar"), "exa mple.org/a.tar");
        assert_eq!(redact("unit@.service"), "unit@.service");
    }
}
