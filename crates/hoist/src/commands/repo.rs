//! `hoist repo`

use std::path::PathBuf;

use clap::Args;
use hoist_engine::repo::PUBLIC_KEY;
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
    let repository = setup::while_building(&engine, || engine.write_repository(&directory))?;

    let is_signed = engine.signing_key.is_some();
    if let Some(first) = repository.unsigned.first().filter(|_| is_signed) {
        engine.reporter.warn(
            &bad_input!(
                "clients will refuse the packages that are not signed: {first}, of {} in all",
                repository.unsigned.len()
            )
            .help("sign them with `hoist sign`, and run this again"),
        );
    }
    engine.reporter.note(&format!("{} packages, of which {} are new", repository.packages, repository.new_packages));
    let name = arguments
        .name
        .clone()
        .unwrap_or_else(|| directory.file_name().unwrap_or("hoist".as_ref()).to_string_lossy().into());
    let name = name.replace(|next: char| !next.is_ascii_alphanumeric() && !"-_.".contains(next), "-");
    // Clients expand $ in their own URLs, as in $basearch, but a directory's name is only text.
    let url = arguments.url.as_ref().map_or_else(|| own_url.as_str().replace('$', "%24"), ToString::to_string);
    let (url, checks) = (url.trim_end_matches('/'), u8::from(is_signed));
    let mut text =
        format!("[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck={checks}\nrepo_gpgcheck={checks}\n");
    text.extend(is_signed.then(|| format!("gpgkey={url}/{PUBLIC_KEY}\n")));
    if shared.json {
        let report = serde_json::json!({"packages": repository.packages, "new": repository.new_packages, "unsigned": repository.unsigned, "repo": text});
        return setup::print(&format!("{report:#}\n"));
    }
    setup::print(&text)
}
