//! Checks that one of some keys signed a package.

use std::path::PathBuf;

use hoist_formats::rpm::{Reader, tag};
use hoist_model::{Result, failed};
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::packet::SignatureType;

use super::read_keys;

pub struct TrustedKeys(Vec<SignedPublicKey>);

impl TrustedKeys {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let read = |path: &PathBuf| read_keys(path, "public", "give the vendor's key, as `rpm --import` takes it");
        Ok(Self(paths.iter().map(read).collect::<Result<Vec<_>>>()?.concat()))
    }

    /// The signature covers the header. That holds the payload's digest, which is checked as the payload is read.
    pub fn verify(&self, package: &Reader, threads: usize) -> Result<()> {
        let refuse = |problem: String| {
            failed!("{} {problem}", package.path.display()).help("get the package and the key from the vendor again")
        };
        let packets = package.signature_packets();
        let signatures: Vec<_> =
            packets.iter().flat_map(|packet| DetachedSignature::from_bytes(packet.as_slice())).collect();
        if signatures.is_empty() {
            return Err(refuse("has no signature of its header".into()));
        }
        if !signatures.iter().any(|signature| self.made(signature, &package.header_bytes)) {
            let makers: Vec<_> =
                signatures.iter().flat_map(|made| made.signature.issuer_key_id()).map(ToString::to_string).collect();
            return Err(refuse(format!(
                "has no good signature by the given key; its own claims to be by {}",
                makers.join(", ")
            )));
        }
        // An older header vouches only for each file.
        if package.header.get(tag::PAYLOADDIGEST).is_none() {
            package.read_files(threads, |_, _, _, _| Ok(()))?;
        }
        Ok(())
    }

    fn made(&self, signature: &DetachedSignature, data: &[u8]) -> bool {
        let by = |key: &SignedPublicKey| {
            let is_bound = |subkey: &&SignedPublicSubKey| {
                subkey.verify_bindings(&key.primary_key).is_ok()
                    && subkey.signatures.iter().all(|binding| binding.typ() != Some(SignatureType::SubkeyRevocation))
            };
            signature.verify(key, data).is_ok()
                || key.public_subkeys.iter().filter(is_bound).any(|subkey| signature.verify(subkey, data).is_ok())
        };
        signature.signature.typ() == Some(SignatureType::Binary)
            && self.0.iter().filter(|key| key.details.revocation_signatures.is_empty()).any(by)
    }
}
