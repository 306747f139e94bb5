//! Finds the signing key and its passphrase.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use clap::Args;
use hoist_engine::openpgp::{PASSPHRASE_VARIABLE, SigningKey};
use hoist_model::{Result, bad_input, text};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::site::Site;

#[derive(Args, Default, Clone, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Signing")]
pub struct Signing {
    /// Sign with the OpenPGP secret key in this file
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
    /// Sign through gpg, with its key of this name or fingerprint
    #[arg(long, value_name = "KEY", conflicts_with = "sign_key")]
    gpg_key: Option<String>,
    /// Read the key's passphrase from this file's first line [default: $HOIST_PASSPHRASE, else ask]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Do not sign, though the site file names a key
    #[arg(long, conflicts_with_all = ["sign_key", "gpg_key"])]
    no_sign: bool,
}

/// Nobody is asked twice in one run.
static USED: std::sync::OnceLock<String> = std::sync::OnceLock::new();

impl Signing {
    /// The files that no recipe may read.
    pub fn secrets(&self, site: &Site) -> Vec<PathBuf> {
        [&self.sign_key, &self.passphrase_file, &site.sign_key]
            .into_iter()
            .flatten()
            .flat_map(fs_err::canonicalize)
            .collect()
    }

    fn chosen<'a>(&'a self, site: &'a Site) -> (&'a Option<PathBuf>, &'a Option<String>) {
        let is_given = self.no_sign || self.sign_key.is_some() || self.gpg_key.is_some();
        if is_given { (&self.sign_key, &self.gpg_key) } else { (&site.sign_key, &site.gpg_key) }
    }

    /// Changes with the key, and needs no passphrase.
    pub fn identity(&self, site: &Site, cache: &hoist_engine::cache::Cache) -> Option<String> {
        let (file, name) = self.chosen(site);
        file.as_ref().map(|path| cache.digest(path).unwrap_or_default()).or(name.clone())
    }

    pub fn has_passphrase_file(&self) -> bool {
        self.passphrase_file.is_some()
    }

    /// Opens the key, and gives the passphrase if that took one.
    pub fn unlock(&self, site: &Site) -> Result<Option<String>> {
        self.key(site)?;
        Ok(USED.get().cloned().or(self.passphrase()?.filter(|_| self.chosen(site).1.is_some())))
    }

    pub fn key(&self, site: &Site) -> Result<Option<SigningKey>> {
        let passphrase = || {
            let text = USED.get().cloned().or(self.passphrase()?).map_or_else(ask, Ok)?;
            Ok(USED.get_or_init(|| text).clone())
        };
        Ok(match self.chosen(site) {
            (Some(_), Some(_)) => {
                return Err(bad_input!("the site file has both sign-key and gpg-key").help("keep one"));
            }
            (Some(path), None) => Some(SigningKey::from_file(path, passphrase)?),
            (None, Some(name)) => Some(SigningKey::from_gpg(name, self.passphrase()?)?),
            (None, None) => None,
        })
    }

    fn passphrase(&self) -> Result<Option<String>> {
        let text = self.passphrase_file.as_deref().map(text::read).transpose()?;
        Ok(text
            .or(std::env::var(PASSPHRASE_VARIABLE).ok())
            .map(|text| text.lines().next().unwrap_or_default().to_owned()))
    }
}

fn ask() -> Result<String> {
    let terminal = fs_err::OpenOptions::new().read(true).write(true).open("/dev/tty").ok();
    let Some((mut terminal, usual)) =
        terminal.and_then(|terminal| tcgetattr(&terminal).ok().map(|usual| (terminal, usual)))
    else {
        return Err(bad_input!("the key needs a passphrase, and there is no terminal to ask on")
            .help(format!("pass --passphrase-file, or set {PASSPHRASE_VARIABLE}")));
    };
    let mut silent = usual.clone();
    silent.local_modes = (silent.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    tcsetattr(&terminal, OptionalActions::Now, &silent).map_err(std::io::Error::from)?;
    let line = write!(terminal, "Passphrase: ").map(|()| BufReader::new(&terminal).lines().next());
    tcsetattr(&terminal, OptionalActions::Now, &usual).map_err(std::io::Error::from)?;
    Ok(line?.transpose()?.unwrap_or_default())
}
