//! Downloads over HTTP, with retries that go on from where the last attempt, or the last run, stopped.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use hoist_model::{Phase, Result};
use ureq::http::StatusCode;
use url::Url;

use super::record;
use super::request::{Failure, Retries, patience, refusal, request};
use crate::cache::Bucket;
use crate::{Engine, scratch};

/// In seconds. A caching proxy may fetch a whole file before it sends a byte.
const PATIENCE: u64 = 60;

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
    let (mut retries, mut furthest) = (Retries::default(), transfer.download.length());
    while let Err(failure) = transfer.attempt() {
        if transfer.download.length() > furthest {
            (retries, furthest) = (Retries::default(), transfer.download.length());
        }
        retries.wait(failure, url, &engine.reporter)?;
    }
    Ok(transfer.download)
}

impl Transfer<'_> {
    fn attempt(&mut self) -> Result<(), Failure> {
        let validator = fs_err::read_to_string(self.download.validator_path()).unwrap_or_default();
        // Bytes from an earlier run may be of another version, unless the server can say that they are not.
        let mut start = if validator.is_empty() && self.total.is_none() { 0 } else { self.download.length() };
        let asked = [("range", format!("bytes={start}-")), ("if-range", validator)];
        let headers =
            |_: &Url| Vec::from_iter(asked.iter().filter(|header| start > 0 && !header.1.is_empty()).cloned());
        let mut response = request(self.url, &headers, self.is_checked, patience(PATIENCE)?)?.1;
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
            _ => return Err(refusal(self.url, &response)),
        }

        let name = self.url.path().rsplit('/').next().unwrap_or_default();
        let task = self.engine.reporter.start(Phase::Fetch, name, self.total.map(|total| total.saturating_sub(start)));
        let mut file = fs_err::OpenOptions::new().append(true).create(true).open(self.download.path())?;
        let (mut body, mut buffer) = (response.body_mut().as_reader(), vec![0; 256 << 10]);
        loop {
            let length = body.read(&mut buffer).map_err(Failure::of_reading)?;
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
}
