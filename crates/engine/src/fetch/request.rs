//! One HTTP request, and what to do when it fails.

use std::io;
use std::time::Duration;

use hoist_model::{Error, Reporter, Result, bad_input, check_interrupt, failed};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use super::{proxy, redact};

/// The pauses before the attempts that follow one without progress.
const PAUSES_MS: [u64; 4] = [200, 500, 1500, 4000];
/// A server that asks for a longer pause is not waited for.
const LONGEST_PAUSE: u64 = 10;
const MOST_REDIRECTS: usize = 20;

pub enum Failure {
    Passing(String),
    Stalled,
    /// With the seconds that the server asks to wait.
    Limited(Option<u64>),
    Final(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

impl Failure {
    pub fn of_reading(error: io::Error) -> Self {
        match ureq::Error::from(error) {
            ureq::Error::Timeout(_) => Self::Stalled,
            other => Self::Passing(other.to_string()),
        }
    }
}

#[derive(Default)]
pub struct Retries {
    attempts: usize,
    has_stalled: bool,
}

impl Retries {
    /// Returns when it is time to try again, or gives up.
    pub fn wait(&mut self, failure: Failure, url: &Url, reporter: &Reporter) -> Result<()> {
        let (usual, shown) = (PAUSES_MS.get(self.attempts).copied(), redact(url.as_str()));
        let (problem, pause, remedy) = match failure {
            Failure::Final(error) => return Err(error),
            Failure::Passing(problem) => (problem, usual, None),
            Failure::Stalled => (
                "the server has stalled, and the request timed out".into(),
                usual.filter(|_| !std::mem::replace(&mut self.has_stalled, true)),
                Some("try again later, or allow more seconds with HOIST_HTTP_TIMEOUT"),
            ),
            Failure::Limited(seconds) => (
                format!(
                    "the server's rate limit is reached{}",
                    String::from_iter(seconds.map(|left| format!(" for {left} s more")))
                ),
                usual.filter(|_| seconds <= Some(LONGEST_PAUSE)).map(|usual| usual.max(seconds.unwrap_or(0) * 1000)),
                Some("try again later; GitHub allows more requests with a token in GITHUB_TOKEN"),
            ),
        };
        let give_up = || remedy.into_iter().fold(failed!("cannot download {shown}: {problem}"), Error::help);
        let pause = Duration::from_millis(pause.ok_or_else(give_up)?);
        reporter.note(&format!("trying {shown} again: {problem}"));
        self.attempts += 1;
        std::thread::sleep(pause);
        check_interrupt()
    }
}

/// How long a server may stay silent.
pub fn patience(usual_seconds: u64) -> Result<Duration> {
    let stated = std::env::var("HOIST_HTTP_TIMEOUT").map_or(Ok(usual_seconds), |text| {
        text.parse::<u32>()
            .map(u64::from)
            .map_err(|_| bad_input!("HOIST_HTTP_TIMEOUT is `{text}`").help("give a number of seconds"))
    });
    stated.map(Duration::from_secs)
}

/// What an answer other than the file means.
pub fn refusal(url: &Url, response: &Response<ureq::Body>) -> Failure {
    let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<u64>().ok();
    let until_reset =
        || Some(number("x-ratelimit-reset")?.saturating_sub(std::time::UNIX_EPOCH.elapsed().ok()?.as_secs()));
    let (status, pause) = (response.status(), number("retry-after"));
    match status.as_u16() {
        429 => Failure::Limited(pause.or_else(until_reset)),
        403 if pause.is_some() || number("x-ratelimit-remaining") == Some(0) => {
            Failure::Limited(pause.or_else(until_reset))
        }
        408 | 500.. => Failure::Passing(format!("the server says {status}")),
        _ => bad_input!("cannot download {}: the server says {status}", redact(url.as_str())).into(),
    }
}

pub type Headers = Vec<(&'static str, String)>;

/// Follows redirects here, since each may need another proxy, and must not carry credentials to another host.
/// `is_checked` says that a checksum will judge the result, so that the way it comes matters less.
pub fn request(
    first: &Url,
    headers: &dyn Fn(&Url) -> Headers,
    is_checked: bool,
    patience: Duration,
) -> Result<(Url, Response<ureq::Body>), Failure> {
    let mut url = first.clone();
    for _ in 0..MOST_REDIRECTS {
        url.set_fragment(None);
        let config = ureq::Agent::config_builder()
            .user_agent(concat!("hoist/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .proxy(proxy::for_url(&url)?)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(patience))
            .timeout_per_read(Some(patience));
        let request = config.build().new_agent().get(url.as_str());
        let request = headers(&url).into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = request.call().map_err(|error| classify(&url, error))?;
        let location = response.headers().get("location").and_then(|location| location.to_str().ok());
        let Some(location) = location.filter(|_| response.status().is_redirection()) else {
            return Ok((url, response));
        };
        let next = url.join(location).map_err(|error| failed!("{} redirects badly: {error}", redact(url.as_str())))?;
        if url.scheme() == "https" && next.scheme() != "https" && !is_checked {
            let error = failed!("{} redirects to {}, which is not secure", redact(url.as_str()), redact(next.as_str()));
            return Err(error.help("give the recipe a checksum for this source").into());
        }
        url = next;
    }
    Err(failed!("{} redirects more than {MOST_REDIRECTS} times", redact(first.as_str())).into())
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
        ureq::Error::Timeout(_) => Failure::Stalled,
        ureq::Error::Io(_) | ureq::Error::ConnectionFailed | ureq::Error::Protocol(_) => {
            Failure::Passing(error.to_string())
        }
        // This message would quote the URL whole.
        ureq::Error::BadUri(_) => give_up(&"the address is not valid").into(),
        other => give_up(&other).into(),
    }
}
