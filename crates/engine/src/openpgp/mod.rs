//! OpenPGP signatures: made with a key file or by gpg, and checked against a vendor's keys.

mod gpg;
mod key_file;
mod verify;

use std::path::Path;

use hoist_formats::rpm::{Signature, Signer};
use hoist_model::{Error, Result, bad_input, failed, text};
use pgp::composed::{ArmorOptions, Deserializable, DetachedSignature};
use pgp::crypto::public_key::PublicKeyAlgorithm;
use pgp::ser::Serialize;

use self::gpg::Gpg;
use self::key_file::KeyFile;
pub use self::verify::TrustedKeys;

/// hoist reads a passphrase from this variable, and keeps it from all that it runs.
pub const PASSPHRASE_VARIABLE: &str = "HOIST_PASSPHRASE";

trait Method: Send + Sync {
    /// A signature of text holds whatever its lines end in.
    fn sign(&self, data: &[u8], is_text: bool) -> Result<DetachedSignature>;
    fn public_key(&self) -> Result<Vec<u8>>;
}

pub struct SigningKey(Box<dyn Method>);

impl SigningKey {
    /// `passphrase` is called only if the key is locked.
    pub fn from_file(path: &Path, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        Self(Box::new(KeyFile::open(path, passphrase)?)).tried()
    }

    /// Without a passphrase, gpg's agent asks for one if it must.
    pub fn from_gpg(name: &str, passphrase: Option<String>) -> Result<Self> {
        Self(Box::new(Gpg { name: name.to_owned(), passphrase })).tried()
    }

    /// A key that cannot sign should show before a long build, and not after it.
    fn tried(self) -> Result<Self> {
        self.0.sign(b"", false).map_err(Error::in_input)?;
        Ok(self)
    }

    pub fn armoured_signature(&self, data: &[u8]) -> Result<Vec<u8>> {
        self.0.sign(data, false)?.to_armored_bytes(ArmorOptions::default()).map_err(cannot_sign)
    }

    /// The text with its signature. No line of it may start with a dash or end in a blank.
    pub fn clear_signed(&self, text: &str) -> Result<Vec<u8>> {
        let text = text.trim_end();
        let signature = self.0.sign(text.as_bytes(), true)?;
        let hash = signature.signature.hash_alg().map(|hash| hash.to_string()).unwrap_or_default();
        let armoured = signature.to_armored_string(ArmorOptions::default()).map_err(cannot_sign)?;
        Ok(format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: {hash}\n\n{text}\n{armoured}").into_bytes())
    }

    pub fn armoured_public_key(&self) -> Result<Vec<u8>> {
        self.0.public_key()
    }
}

impl Signer for SigningKey {
    fn sign(&self, data: &[u8]) -> Result<Signature> {
        let signature = self.0.sign(data, false)?;
        let algorithm = signature.signature.config().map(|config| config.pub_alg);
        let is_rsa = matches!(algorithm, Some(PublicKeyAlgorithm::RSA | PublicKeyAlgorithm::RSASign));
        Ok(Signature { packet: signature.to_bytes().map_err(cannot_sign)?, is_rsa })
    }
}

fn cannot_sign(error: pgp::errors::Error) -> Error {
    failed!("cannot sign: {error}")
}

/// Reads binary keys, or any number of armoured blocks. `kind` is `secret` or `public`.
fn read_keys<Key: Deserializable>(path: &Path, kind: &str, remedy: &str) -> Result<Vec<Key>> {
    const START: &str = "-----BEGIN PGP";
    let text = text::read(path)?;
    let blocks: Vec<_> = match text.contains(START) {
        true => text.match_indices(START).map(|(at, _)| text.as_bytes()[at..].to_vec()).collect(),
        false => vec![fs_err::read(path)?],
    };
    let keys = |block: &Vec<u8>| Key::from_reader_many(block.as_slice())?.0.collect::<Result<Vec<_>, _>>();
    // The parser's own message may quote the file, which is a secret.
    let keys = blocks.iter().map(keys).collect::<Result<Vec<_>, _>>().into_iter().flatten().flatten();
    Some(Vec::from_iter(keys))
        .filter(|keys| !keys.is_empty())
        .ok_or_else(|| bad_input!("{} is not an OpenPGP {kind} key", path.display()).help(remedy))
}
