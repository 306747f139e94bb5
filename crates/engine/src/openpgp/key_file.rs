//! Signs in the process, with a secret key from a file.

use std::path::Path;

use hoist_model::{Result, bad_input};
use pgp::composed::{ArmorOptions, DetachedSignature, SignedSecretKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, Password, SigningKey, Timestamp};

use super::{Method, cannot_sign, read_keys};

pub struct KeyFile {
    key: SignedSecretKey,
    /// The subkey that signs, if the primary key does not.
    subkey: Option<usize>,
}

impl KeyFile {
    pub fn open(path: &Path, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        let remedy = "export one with `gpg --armor --export-secret-keys NAME`";
        let refuse = |problem: &str| bad_input!("{} {problem}", path.display());
        let keys = read_keys::<SignedSecretKey>(path, "secret", remedy)?;
        let [mut key] = keys.try_into().map_err(|_| refuse("holds several keys").help(remedy))?;
        let own = key.details.users.iter().flat_map(|user| &user.signatures).chain(&key.details.direct_signatures);
        let is_own = |signature: &&Signature| signature.issuer_key_id().iter().all(|&id| *id == key.legacy_key_id());
        let newest = own.filter(is_own).max_by_key(|signature| signature.created());
        if !key.details.revocation_signatures.is_empty() || newest.is_some_and(|own| has_expired(key.created_at(), own))
        {
            return Err(refuse("holds a key that has expired or is revoked").help("renew it, and export it again"));
        }
        // Older rpms check no signature by a subkey, so the primary key comes first.
        let may_sign = newest.is_none_or(|own| own.key_flags().sign());
        let subkey = key.secret_subkeys.iter().rposition(|subkey| {
            let is_revoked = subkey.signatures.iter().any(|other| other.typ() == Some(SignatureType::SubkeyRevocation));
            let binding = subkey.signatures.iter().max_by_key(|binding| binding.created());
            !is_revoked
                && binding
                    .is_some_and(|binding| binding.key_flags().sign() && !has_expired(subkey.created_at(), binding))
        });
        if !may_sign && subkey.is_none() {
            return Err(refuse("holds no key that may sign")
                .help("add one with `gpg --quick-add-key FINGERPRINT rsa4096 sign`"));
        }
        let subkey = subkey.filter(|_| !may_sign);
        // Unlocking is slow by design, so it is done once.
        let unlocked = match subkey.map(|index| &mut key.secret_subkeys[index].key) {
            Some(subkey) if subkey.secret_params().is_encrypted() => subkey.remove_password(&passphrase()?.into()),
            None if key.primary_key.secret_params().is_encrypted() => {
                key.primary_key.remove_password(&passphrase()?.into())
            }
            _ => Ok(()),
        };
        unlocked.map_err(|_| {
            refuse("does not open with this passphrase").help("check it; for a key on a token, use --gpg-key")
        })?;
        Ok(Self { key, subkey })
    }
}

fn has_expired(created: Timestamp, binding: &Signature) -> bool {
    let lifetime = binding.key_expiration_time().and_then(|lifetime| lifetime.as_secs());
    lifetime.is_some_and(|lifetime| created.as_secs().saturating_add(lifetime) < Timestamp::now().as_secs())
}

impl Method for KeyFile {
    fn sign(&self, data: &[u8], is_text: bool) -> Result<DetachedSignature> {
        let key: &dyn SigningKey =
            self.subkey.map_or(&self.key.primary_key, |index| &self.key.secret_subkeys[index].key);
        let sign = if is_text { DetachedSignature::sign_text_data } else { DetachedSignature::sign_binary_data };
        sign(&mut rand::rng(), &Box::new(key), &Password::empty(), key.hash_alg(), data).map_err(cannot_sign)
    }

    fn public_key(&self) -> Result<Vec<u8>> {
        self.key.to_public_key().to_armored_bytes(ArmorOptions::default()).map_err(cannot_sign)
    }
}
