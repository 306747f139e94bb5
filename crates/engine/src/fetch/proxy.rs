//! Chooses a proxy by scheme, as curl does. ureq would take the first variable that is set, whatever the scheme.

use hoist_model::{Result, bad_input};
use ureq::Proxy;
use url::Url;

fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_ascii_uppercase()]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

pub fn for_url(url: &Url) -> Result<Option<Proxy>> {
    let name = format!("{}_proxy", url.scheme());
    let Some(address) = variable(&name).or_else(|| variable("all_proxy")) else { return Ok(None) };
    // The address may hold a password, so it is not quoted.
    let invalid = |_| bad_input!("the proxy in ${name} or $all_proxy is not valid").help("write http://HOST:PORT");
    let plain = Proxy::new(&address).map_err(invalid)?;
    let mut proxy = Proxy::builder(plain.protocol()).host(plain.host()).port(plain.port());
    if let Some(user) = plain.username() {
        proxy = proxy.username(user).password(plain.password().unwrap_or_default());
    }
    for host in variable("no_proxy").unwrap_or_default().split(',').map(str::trim).filter(|host| !host.is_empty()) {
        // A bare domain covers the hosts under it too.
        proxy = proxy.no_proxy(host.trim_start_matches('.')).no_proxy(&format!(".{}", host.trim_start_matches('.')));
    }
    proxy.build().map(Some).map_err(invalid)
}

/// The proxy settings that a recipe's script may see.
pub fn variables_without_credentials() -> impl Iterator<Item = (String, String)> {
    let settings = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"].into_iter();
    let safe = settings.filter_map(|name| Some((name, variable(name).filter(|value| !value.contains('@'))?)));
    safe.flat_map(|(name, value)| [(name.to_owned(), value.clone()), (name.to_ascii_uppercase(), value)])
}
