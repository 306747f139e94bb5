//! The signature header: digests and OpenPGP signatures of the main one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hoist_model::Result;

use super::header::{Header, Value};
use super::tag::{self, Tag, signature};
use crate::digest::Algorithm;

/// The least length. What is not used is reserved, so that signing need not move the payload.
pub const LENGTH: usize = 4408;

pub const OPENPGP_TAGS: [Tag; 5] = [tag::RSAHEADER, tag::DSAHEADER, tag::OPENPGP, signature::PGP, signature::GPG];

/// A detached OpenPGP signature.
pub struct Signature {
    pub packet: Vec<u8>,
    pub is_rsa: bool,
}

pub trait Signer: Sync {
    fn sign(&self, data: &[u8]) -> Result<Signature>;
}

pub fn is_v6(header: &Header) -> bool {
    header.number(tag::RPMFORMAT, 0).is_some_and(|format| format >= 6)
}

/// The digests of an encoded main header, and in format 4 the length of all that follows the signature.
pub fn digests(header: &[u8], payload_length: u64, is_v6: bool) -> Header {
    let mut tags = Header::default();
    tags.set_text(tag::SHA256HEADER, Algorithm::Sha256.of_bytes(header));
    if is_v6 {
        tags.set_text(tag::SHA3_256HEADER, Algorithm::Sha3_256.of_bytes(header));
    } else {
        tags.set_text(tag::SHA1HEADER, Algorithm::Sha1.of_bytes(header));
        tags.set_size(signature::SIZE, tag::LONGSIGSIZE, header.len() as u64 + payload_length);
    }
    tags
}

/// Signs the main header, which holds the payload's digest. Earlier signatures go.
pub fn sign(tags: &mut Header, header: &[u8], is_v6: bool, signer: &dyn Signer) -> Result<()> {
    let Signature { packet, is_rsa } = signer.sign(header)?;
    OPENPGP_TAGS.into_iter().for_each(|tag| tags.remove(tag));
    tags.set_texts(tag::OPENPGP, is_v6.then(|| STANDARD.encode(&packet)));
    tags.set(if is_rsa { tag::RSAHEADER } else { tag::DSAHEADER }, Value::Binary(packet));
    Ok(())
}

/// The packets that sign the main header alone.
pub fn packets(tags: &Header) -> Vec<Vec<u8>> {
    let classic = [tag::RSAHEADER, tag::DSAHEADER].into_iter().filter_map(|tag| match tags.get(tag)? {
        Value::Binary(packet) => Some(packet.clone()),
        _ => None,
    });
    classic.chain(tags.texts(tag::OPENPGP).iter().filter_map(|text| STANDARD.decode(text).ok())).collect()
}

pub fn encode(mut tags: Header, is_v6: bool) -> Result<Vec<u8>> {
    let reserved = if is_v6 { signature::RESERVED } else { signature::RESERVEDSPACE };
    tags.set(reserved, Value::Binary(vec![0]));
    let needed = tags.encode(tag::HEADERSIGNATURES)?.len();
    tags.set(reserved, Value::Binary(vec![0; 1 + LENGTH.max(needed.next_multiple_of(8)) - needed]));
    tags.encode(tag::HEADERSIGNATURES)
}
