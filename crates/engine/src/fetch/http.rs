//! Downloads over HTTP, with retries that go on from where the last attempt, or the last run, stopped.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hoist_model::{Error, Phase, Result, bad_input, check_interrupt, failed};
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use super::{proxy, record, redact};
use crate::cache::Bucket;
use crate::{Engine, scratch};

/// The pauses before the attempts that follow one without progress.
const PAUSES_MS: [u64; 4] = [200, 500, 1500, 4000];
const MOST_REDIRECTS: usize = 20;
const TIMEOUT: Duration = Duration::from_secs(60);

/// A directory that holds the bytes so far. It stays after a failure, for the next run to take over.
pub struct Download(PathBuf);

impl Download {
    fn claim(engine: &Engine, url: &Url) -> Result<Self> {
        let (directory, key) = (engine.cache.directory(Bucket::PartialDownloads), record::key(url));
        let own = scratch::unique_path(&directory, &key);
        let mut earlier =
            scratch::abandoned(&directory).into_iter().filter(|path| path.extension() == Some(key.as_ref()));
        if !earlier.any(|path| fs_err::rename(path, &own).is_ok()) {
            engine.cache.create()?;
            fs_err::create_dir_all(&own)?;
        }
        Ok(Self(own))
    }

    pub fn path(&self) -> PathBuf {
        self.0.join("data")
    }

    /// Holds the ETag or the date of the version that is being downloaded.
    fn validator_path(&self) -> PathBuf {
        self.0.join("validator")
    }

    fn length(&self) -> u64 {
        fs_err::metadata(self.path()).map_or(0, |file| file.len())
    }

    pub fn move_to(self, path: &Path) -> Result<()> {
        scratch::remove_all(path)?;
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        fs_err::rename(self.path(), path)?;
        self.discard()
    }

    pub fn discard(self) -> Result<()> {
        Ok(scratch::remove_all(&self.0)?)
    }
}

enum Failure {
    Passing(String),
    Final(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

struct Transfer<'a> {
    engine: &'a Engine,
    url: &'a Url,
    download: Download,
    /// A checksum will judge the result, so the way it comes matters less.
    is_checked: bool,
    /// The whole length, once this run has been told it.
    total: Option<u64>,
}

pub fn download(engine: &Engine, url: &Url, is_checked: bool) -> Result<Download> {
    let mut transfer = Transfer { engine, url, download: Download::claim(engine, url)?, is_checked, total: None };
    let (mut pauses, mut furthest) = (PAUSES_MS.iter(), transfer.download.length());
    loop {
        let problem = match transfer.attempt() {
            Ok(()) => return Ok(transfer.download),
            Err(Failure::Passing(problem)) => problem,
            Err(Failure::Final(error)) => return Err(error),
        };
        if transfer.download.length() > furthest {
            (pauses, furthest) = (PAUSES_MS.iter(), transfer.download.length());
        }
        let shown = redact(url.as_str());
        let pause = pauses.next().ok_or_else(|| failed!("cannot download {shown}: {problem}"))?;
        engine.reporter.note(&format!("trying {shown} again: {problem}"));
        std::thread::sleep(Duration::from_millis(*pause));
        check_interrupt()?;
    }
}

impl Transfer<'_> {
    fn attempt(&mut self) -> Result<(), Failure> {
        let validator = fs_err::read_to_string(self.download.validator_path()).unwrap_or_default();
        // Bytes from an earlier run may be of another version, unless the server can say that they are not.
        let mut start = if validator.is_empty() && self.total.is_none() { 0 } else { self.download.length() };
        let mut response = self.request(start, &validator)?;
        let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
        let range = header("content-range").and_then(|range| {
            let (span, total) = range.strip_prefix("bytes ")?.split_once('/')?;
            Some((span.split_once('-')?.0.parse::<u64>().ok()?, total.parse::<u64>().ok()?))
        });
        match (response.status(), range) {
            (StatusCode::PARTIAL_CONTENT, Some((first, total)))
                if first == start && self.total.unwrap_or(total) == total =>
            {
                self.total = Some(total);
            }
            (StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE, _) => {
                fs_err::write(self.download.path(), "")?;
                return Err(Failure::Passing("the server cannot go on from where it stopped".into()));
            }
            (StatusCode::OK, _) => {
                (start, self.total) = (0, response.body().content_length());
                let strong_tag = header("etag").filter(|tag| !tag.starts_with("W/"));
                fs_err::write(self.download.path(), "")?;
                fs_err::write(
                    self.download.validator_path(),
                    strong_tag.or(header("last-modified")).unwrap_or_default(),
                )?;
            }
            (status, _) if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                return Err(Failure::Passing(format!("the server says {status}")));
            }
            (status, _) => {
                return Err(
                    bad_input!("cannot download {}: the server says {status}", redact(self.url.as_str())).into()
                );
            }
        }

        let name = self.url.path().rsplit('/').next().unwrap_or_default();
        let task = self.engine.reporter.start(Phase::Fetch, name, self.total.map(|total| total.saturating_sub(start)));
        let mut file = fs_err::OpenOptions::new().append(true).create(true).open(self.download.path())?;
        let (mut body, mut buffer) = (response.body_mut().as_reader(), vec![0; 256 << 10]);
        loop {
            let length = body.read(&mut buffer).map_err(|error| Failure::Passing(error.to_string()))?;
            file.write_all(&buffer[..length])?;
            task.advance(length as u64)?;
            if length == 0 {
                break;
            }
        }
        if self.total.is_some_and(|total| total != self.download.length()) {
            return Err(Failure::Passing("the server sent only a part".into()));
        }
        Ok(())
    }

    /// Follows redirects here, since each may need another proxy, and must not carry credentials to another host.
    fn request(&self, start: u64, validator: &str) -> Result<Response<ureq::Body>, Failure> {
        let mut url = self.url.clone();
        for _ in 0..MOST_REDIRECTS {
            url.set_fragment(None);
            let config = ureq::Agent::config_builder()
                .user_agent(concat!("hoist/", env!("CARGO_PKG_VERSION")))
                .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
                .proxy(proxy::for_url(&url)?)
                .http_status_as_error(false)
                .max_redirects(0)
                .timeout_connect(Some(TIMEOUT))
                .timeout_per_read(Some(TIMEOUT));
            let mut request = config.build().new_agent().get(url.as_str());
            if start > 0 {
                request = request.header("range", format!("bytes={start}-"));
                if !validator.is_empty() {
                    request = request.header("if-range", validator);
                }
            }
            let response = request.call().map_err(|error| classify(&url, error))?;
            let location = response.headers().get("location").and_then(|location| location.to_str().ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else { return Ok(response) };
            let next =
                url.join(location).map_err(|error| failed!("{} redirects badly: {error}", redact(url.as_str())))?;
            if url.scheme() == "https" && next.scheme() != "https" && !self.is_checked {
                let error =
                    failed!("{} redirects to {}, which is not secure", redact(url.as_str()), redact(next.as_str()));
                return Err(error.help("give the recipe a checksum for this source").into());
            }
            url = next;
        }
        Err(failed!("{} redirects more than {MOST_REDIRECTS} times", redact(self.url.as_str())).into())
    }
}

fn classify(url: &Url, error: ureq::Error) -> Failure {
    let give_up = |problem: &dyn std::fmt::Display| failed!("cannot download {}: {problem}", redact(url.as_str()));
    match error {
        // This is how rustls reports a certificate that it does not trust.
        ureq::Error::Io(error) if error.kind() == io::ErrorKind::InvalidData => {
            give_up(&error).help("if your site has its own certificate authority, name it in SSL_CERT_FILE").into()
        }
        // The standard library gives a failed name look-up no kind of its own.
        ureq::Error::Io(error) if error.to_string().contains("lookup address") => give_up(&error).into(),
        ureq::Error::Io(_) | ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed | ureq::Error::Protocol(_) => {
            Failure::Passing(error.to_string())
        }
        // This message would quote the URL whole.
        ureq::Error::BadUri(_) => give_up(&"the address is not valid").into(),
        other => give_up(&other).into(),
    }
}
