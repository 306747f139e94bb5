//! `hoist repo`

use std::path::PathBuf;

use clap::Args;
use hoist_engine::repo::{APT_KEY, RPM_KEY, Repositories};
use hoist_formats::stanza::Stanza;
use hoist_model::{Result, bad_input};
use url::Url;

use crate::cli::Shared;
use crate::setup;
use crate::signing::Signing;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    /// The directory that holds the packages, at any depth
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The repository's id in the .repo file [default: the directory's name]
    #[arg(long)]
    name: Option<String>,
    /// Where clients will find the directory [default: its file:// URL]
    #[arg(long)]
    url: Option<Url>,
    /// Print apt's .sources file, though there are RPMs too
    #[arg(long)]
    apt: bool,
    #[command(flatten)]
    signing: Signing,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let directory = fs_err::canonicalize(setup::existing(&arguments.directory)?)?;
    let own_url = Url::from_directory_path(&directory).ok().filter(|_| directory.is_dir());
    let own_url = own_url.ok_or_else(|| {
        bad_input!("{} is not a directory", directory.display()).help("give the one that holds the packages")
    })?;
    let engine = setup::plain_engine(shared, &Site::read(shared.site.as_deref())?, Some(&arguments.signing))?;
    let Repositories { rpm, apt } = setup::while_building(&engine, || engine.write_repository(&directory))?;

    let (is_signed, both) = (engine.signing_key.is_some(), || rpm.iter().chain(&apt));
    let unsigned: Vec<_> = both().flat_map(|repository| &repository.unsigned).collect();
    if let Some(first) = unsigned.first().filter(|_| is_signed) {
        engine.reporter.warn(
            &bad_input!("clients will refuse the packages that are not signed: {first}, of {} in all", unsigned.len())
                .help("sign them with `hoist sign`, and run this again"),
        );
    }
    let (packages, new) =
        both().fold((0, 0), |sum, repository| (sum.0 + repository.packages, sum.1 + repository.new_packages));
    engine.reporter.note(&format!("{packages} packages, of which {new} are new"));
    let name = arguments
        .name
        .clone()
        .unwrap_or_else(|| directory.file_name().unwrap_or("hoist".as_ref()).to_string_lossy().into());
    let name = name.replace(|next: char| !next.is_ascii_alphanumeric() && !"-_.".contains(next), "-");
    // Clients expand $ in their own URLs, as in $basearch, but a directory's name is only text.
    let url = arguments.url.as_ref().map_or_else(|| own_url.as_str().replace('$', "%24"), ToString::to_string);
    let url = url.trim_end_matches('/');
    let for_dnf = rpm.as_ref().map(|_| repo_file(&name, url, is_signed));
    let for_apt = apt.as_ref().map(|_| apt_sources(url, is_signed.then(|| directory.join(APT_KEY)))).transpose()?;
    if shared.json {
        return setup::print_json(
            &serde_json::json!({"packages": packages, "new": new, "unsigned": unsigned, "repo": for_dnf, "sources": for_apt}),
        );
    }
    if for_dnf.is_some() && for_apt.is_some() && !arguments.apt {
        engine.reporter.note("there are debs too; --apt prints their .sources file");
    }
    setup::print(
        &if arguments.apt { for_apt } else { for_dnf.or(for_apt) }
            .ok_or_else(|| bad_input!("{} holds no deb", directory.display()))?,
    )
}

fn repo_file(name: &str, url: &str, is_signed: bool) -> String {
    let (checks, key) =
        (u8::from(is_signed), String::from_iter(is_signed.then(|| format!("gpgkey={url}/{RPM_KEY}\n"))));
    format!("[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck={checks}\nrepo_gpgcheck={checks}\n{key}")
}

/// apt fetches no key, so the file holds it.
fn apt_sources(url: &str, key: Option<PathBuf>) -> Result<String> {
    let mut stanza = Stanza::default();
    [("Types", "deb"), ("URIs", url), ("Suites", "./")].into_iter().for_each(|(name, value)| stanza.push(name, value));
    match key {
        Some(key) => stanza.push("Signed-By", format!("\n{}", hoist_model::text::read(&key)?)),
        None => stanza.push("Trusted", "yes"),
    }
    Ok(stanza.to_string())
}
