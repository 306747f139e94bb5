//! Reads a listing. It changes with time, so it is neither cached nor held to a checksum.

use std::io::Read;
use std::time::Instant;

use hoist_model::{Result, bad_input, check_interrupt, text};
use url::Url;

use super::redact;
use super::request::{Failure, Retries, patience, refusal, request};
use crate::Engine;

const PATIENCE: u64 = 10;
/// A server that drips its answer gets this many times the patience for all of it.
const WHOLE_PAGE: u32 = 6;
const SIZE_LIMIT: usize = 64 << 20;
const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.github+json, text/html;q=0.9, */*;q=0.8";

/// It goes to one origin only.
pub struct Token {
    pub origin: url::Origin,
    pub secret: String,
}

pub struct Page {
    /// After redirects.
    pub url: Url,
    pub text: String,
    pub next: Option<Url>,
}

impl Engine {
    pub fn read_page(&self, url: &Url, token: Option<&Token>) -> Result<Page> {
        if self.fetch.offline {
            return Err(bad_input!("--offline forbids reading {}", redact(url.as_str()))
                .help("give a saved listing with --from"));
        }
        let mut retries = Retries::default();
        loop {
            match attempt(url, token) {
                Ok(page) => return Ok(page),
                Err(failure) => retries.wait(failure, url, &self.reporter)?,
            }
        }
    }
}

fn attempt(url: &Url, token: Option<&Token>) -> Result<Page, Failure> {
    let headers = |url: &Url| {
        let own = token.filter(|token| token.origin == url.origin());
        Vec::from_iter(
            own.map(|token| ("authorization", format!("Bearer {}", token.secret)))
                .into_iter()
                .chain([("accept", ACCEPT.into())]),
        )
    };
    let (started, patience) = (Instant::now(), patience(PATIENCE)?);
    let (url, mut response) = request(url, &headers, false, patience)?;
    if response.status() != 200 {
        return Err(refusal(&url, &response));
    }
    let links = response.headers().get("link").and_then(|links| links.to_str().ok()).unwrap_or_default();
    let next = links.split('<').filter_map(|link| link.split_once('>')).find(|link| link.1.contains("\"next\""));
    let next = next.and_then(|link| url.join(link.0).ok());
    let (mut body, mut bytes, mut buffer) = (response.body_mut().as_reader(), Vec::new(), [0; 64 << 10]);
    while let length @ 1.. = body.read(&mut buffer).map_err(Failure::of_reading)? {
        bytes.extend(&buffer[..length]);
        check_interrupt()?;
        if bytes.len() > SIZE_LIMIT {
            return Err(bad_input!("{} is over 64 MiB, the limit for a listing", redact(url.as_str())).into());
        } else if started.elapsed() > patience * WHOLE_PAGE {
            return Err(Failure::Stalled);
        }
    }
    Ok(Page { text: text::decode(&bytes[..], bytes.len() as u64, "the listing")?, url, next })
}
