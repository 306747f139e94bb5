//! A header: typed values by tag, and their encoding.

use std::collections::BTreeMap;
use std::io::{self, Read};

use hoist_model::{Result, failed};

use super::tag::{self, Tag};

const MAGIC: [u8; 8] = [0x8e, 0xad, 0xe8, 0x01, 0, 0, 0, 0];
const INDEX_ENTRY: usize = 16;
/// rpm's own limits.
const MOST_TAGS: usize = 0xffff;
const MOST_DATA: usize = 0x0fff_ffff;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Chars(Vec<u8>),
    Int8(Vec<u8>),
    Int16(Vec<u16>),
    Int32(Vec<u32>),
    Int64(Vec<u64>),
    Text(String),
    Binary(Vec<u8>),
    Texts(Vec<String>),
    /// One text for each language of the header's table.
    Translated(Vec<String>),
}

impl Value {
    pub fn count(&self) -> usize {
        match self {
            Self::Chars(items) | Self::Int8(items) | Self::Binary(items) => items.len(),
            Self::Int16(items) => items.len(),
            Self::Int32(items) => items.len(),
            Self::Int64(items) => items.len(),
            Self::Text(_) => 1,
            Self::Texts(items) | Self::Translated(items) => items.len(),
        }
    }

    pub fn number(&self, index: usize) -> Option<u64> {
        match self {
            Self::Chars(items) | Self::Int8(items) => items.get(index).map(|&item| item.into()),
            Self::Int16(items) => items.get(index).map(|&item| item.into()),
            Self::Int32(items) => items.get(index).map(|&item| item.into()),
            Self::Int64(items) => items.get(index).copied(),
            _ => None,
        }
    }

    pub fn texts(&self) -> &[String] {
        match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::Texts(items) | Self::Translated(items) => items,
            _ => &[],
        }
    }

    fn type_and_alignment(&self) -> (u32, usize) {
        match self {
            Self::Chars(_) => (1, 1),
            Self::Int8(_) => (2, 1),
            Self::Int16(_) => (3, 2),
            Self::Int32(_) => (4, 4),
            Self::Int64(_) => (5, 8),
            Self::Text(_) => (6, 1),
            Self::Binary(_) => (7, 1),
            Self::Texts(_) => (8, 1),
            Self::Translated(_) => (9, 1),
        }
    }

    fn encode(&self, data: &mut Vec<u8>) {
        match self {
            Self::Chars(items) | Self::Int8(items) | Self::Binary(items) => data.extend(items),
            Self::Int16(items) => data.extend(items.iter().flat_map(|item| item.to_be_bytes())),
            Self::Int32(items) => data.extend(items.iter().flat_map(|item| item.to_be_bytes())),
            Self::Int64(items) => data.extend(items.iter().flat_map(|item| item.to_be_bytes())),
            Self::Text(_) | Self::Texts(_) | Self::Translated(_) => {
                for text in self.texts() {
                    data.extend(text.as_bytes());
                    data.push(0);
                }
            }
        }
    }

    /// Gives the value and the length of its encoding.
    fn decode(kind: u32, count: usize, data: &[u8]) -> Option<(Self, usize)> {
        fn numbers<T, const N: usize>(data: &[u8], count: usize, read: fn([u8; N]) -> T) -> Option<Vec<T>> {
            Some(data.as_chunks().0.get(..count)?.iter().copied().map(read).collect())
        }
        if let 6 | 8 | 9 = kind {
            let items: Vec<_> = data.split_inclusive(|&byte| byte == 0).take(count).collect();
            let length = items.iter().map(|item| item.len()).sum();
            let text = |item: &&[u8]| Some(String::from_utf8_lossy(item.strip_suffix(&[0])?).into_owned());
            let mut texts = items.iter().map(text).collect::<Option<Vec<_>>>().filter(|texts| texts.len() == count)?;
            let value = match kind {
                6 => Self::Text(texts.pop().filter(|_| count == 1)?),
                8 => Self::Texts(texts),
                _ => Self::Translated(texts),
            };
            return Some((value, length));
        }
        let value = match kind {
            1 => Self::Chars(data.get(..count)?.to_vec()),
            2 => Self::Int8(data.get(..count)?.to_vec()),
            3 => Self::Int16(numbers(data, count, u16::from_be_bytes)?),
            4 => Self::Int32(numbers(data, count, u32::from_be_bytes)?),
            5 => Self::Int64(numbers(data, count, u64::from_be_bytes)?),
            7 => Self::Binary(data.get(..count)?.to_vec()),
            _ => return None,
        };
        let length = count * value.type_and_alignment().1;
        Some((value, length))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    values: BTreeMap<Tag, Value>,
    /// The bytes of texts that were read but are not UTF-8, so that they are written back as they were.
    verbatim: BTreeMap<Tag, Vec<u8>>,
}

impl Header {
    pub fn get(&self, tag: Tag) -> Option<&Value> {
        self.values.get(&tag)
    }

    pub fn text(&self, tag: Tag) -> Option<&str> {
        self.texts(tag).first().map(String::as_str)
    }

    pub fn texts(&self, tag: Tag) -> &[String] {
        self.get(tag).map_or(&[], Value::texts)
    }

    pub fn number(&self, tag: Tag, index: usize) -> Option<u64> {
        self.get(tag)?.number(index)
    }

    /// An empty list removes the tag, since the format cannot hold one.
    pub fn set(&mut self, tag: Tag, value: Value) {
        self.remove(tag);
        if value.count() > 0 {
            self.values.insert(tag, value);
        }
    }

    pub fn set_text(&mut self, tag: Tag, text: impl Into<String>) {
        self.set(tag, Value::Text(text.into()));
    }

    pub fn set_texts(&mut self, tag: Tag, texts: impl IntoIterator<Item = impl Into<String>>) {
        self.set(tag, Value::Texts(texts.into_iter().map(Into::into).collect()));
    }

    pub fn set_numbers(&mut self, tag: Tag, numbers: impl IntoIterator<Item = u32>) {
        self.set(tag, Value::Int32(numbers.into_iter().collect()));
    }

    /// Uses the 64-bit tag only where the size needs it.
    pub fn set_size(&mut self, short_tag: Tag, long_tag: Tag, size: u64) {
        match u32::try_from(size) {
            Ok(size) if size < u32::MAX => self.set_numbers(short_tag, [size]),
            _ => self.set(long_tag, Value::Int64(vec![size])),
        }
    }

    pub fn remove(&mut self, tag: Tag) {
        self.values.remove(&tag);
        self.verbatim.remove(&tag);
    }

    pub fn tags(&self) -> impl Iterator<Item = Tag> {
        self.values.keys().copied()
    }

    /// Makes a tag as it is in `other`, which may lack it.
    pub fn copy(&mut self, other: &Self, tag: Tag) {
        self.remove(tag);
        self.values.extend(other.get(tag).map(|value| (tag, value.clone())));
    }

    /// Encodes all tags as one immutable region, which the tag `region` marks.
    pub fn encode(&self, region: Tag) -> Result<Vec<u8>> {
        let entry = |fields: [u32; 4]| fields.into_iter().flat_map(u32::to_be_bytes);
        let (mut index, mut data) = (Vec::new(), Vec::new());
        for (&tag, value) in &self.values {
            if let Some(text) = value.texts().iter().find(|text| text.contains('\0')) {
                return Err(failed!("a package cannot hold the NUL byte in {text:?}"));
            }
            let (kind, alignment) = value.type_and_alignment();
            data.resize(data.len().next_multiple_of(alignment), 0);
            index.extend(entry([tag, kind, data.len() as u32, value.count() as u32]));
            match self.verbatim.get(&tag) {
                Some(bytes) => data.extend(bytes),
                None => value.encode(&mut data),
            }
        }
        let (entries, trailer_offset) = (self.values.len() + 1, data.len() as u32);
        data.extend(entry([region, 7, ((entries * INDEX_ENTRY) as u32).wrapping_neg(), INDEX_ENTRY as u32]));
        if data.len() > MOST_DATA {
            return Err(failed!("the package's header is over rpm's limit of 256 MiB").help("split the package"));
        }
        let mut bytes = MAGIC.to_vec();
        bytes.extend([entries as u32, data.len() as u32].into_iter().flat_map(u32::to_be_bytes));
        bytes.extend(entry([region, 7, trailer_offset, INDEX_ENTRY as u32]));
        bytes.extend(index);
        bytes.extend(data);
        Ok(bytes)
    }

    /// Reads a header without its magic, as rpm's database gives it.
    pub fn read_bare(bytes: &[u8]) -> io::Result<Self> {
        Self::read(&mut MAGIC.chain(bytes)).map(|read| read.0)
    }

    /// Gives the header with the bytes that it was read from.
    pub fn read(input: &mut impl Read) -> io::Result<(Self, Vec<u8>)> {
        let invalid = |problem: &str| io::Error::new(io::ErrorKind::InvalidData, problem);
        let word = |bytes: &[u8], at: usize| u32::from_be_bytes(bytes.as_chunks().0[at]);
        let mut bytes = vec![0; INDEX_ENTRY];
        input.read_exact(&mut bytes)?;
        let (entries, data_length) = (word(&bytes, 2) as usize, word(&bytes, 3) as usize);
        if bytes[..4] != MAGIC[..4] || entries > MOST_TAGS || data_length > MOST_DATA {
            return Err(invalid("a header does not start as one should"));
        }
        let length = entries * INDEX_ENTRY + data_length;
        if input.take(length as u64).read_to_end(&mut bytes)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (index, data) = bytes[INDEX_ENTRY..].split_at(entries * INDEX_ENTRY);
        let mut header = Self::default();
        // Values that overlap could make a small header take any amount of memory.
        let mut unclaimed = data_length;
        for entry in index.chunks_exact(INDEX_ENTRY) {
            let [tag, kind, offset, count] = [0, 1, 2, 3].map(|at| word(entry, at));
            let decoded = data.get(offset as usize..).and_then(|data| Value::decode(kind, count as usize, data));
            let (value, length) = decoded.ok_or_else(|| invalid("a tag's value lies outside its header"))?;
            unclaimed = unclaimed.checked_sub(length).ok_or_else(|| invalid("a header's values overlap"))?;
            if tag != tag::HEADERSIGNATURES && tag != tag::HEADERIMMUTABLE {
                let encoded = &data[offset as usize..][..length];
                let is_lossy = !value.texts().is_empty() && str::from_utf8(encoded).is_err();
                header.set(tag, value);
                header.verbatim.extend(is_lossy.then(|| (tag, encoded.to_vec())));
            }
        }
        Ok((header, bytes))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn headers() -> impl Strategy<Value = Header> {
        let text = || "[^\0]{0,12}";
        let value = prop_oneof![
            vec(any::<u8>(), 1..9).prop_map(Value::Binary),
            vec(any::<u16>(), 1..9).prop_map(Value::Int16),
            vec(any::<u32>(), 1..9).prop_map(Value::Int32),
            vec(any::<u64>(), 1..9).prop_map(Value::Int64),
            text().prop_map(Value::Text),
            vec(text(), 1..5).prop_map(Value::Texts),
        ];
        btree_map(100..6000u32, value, 0..12).prop_map(|values| Header { values, ..Header::default() })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_header_reads_back_equal(header in headers()) {
            let bytes = header.encode(tag::HEADERIMMUTABLE).unwrap();
            prop_assert_eq!(Header::read(&mut bytes.as_slice()).unwrap(), (header, bytes));
        }

        #[test]
        fn a_cut_header_is_refused_and_a_changed_one_never_panics(header in headers(), at: usize, byte: u8) {
            let mut bytes = header.encode(tag::HEADERIMMUTABLE).unwrap();
            let at = at % bytes.len();
            prop_assert!(Header::read(&mut &bytes[..at]).is_err());
            bytes[at] = byte;
            let _ = Header::read(&mut bytes.as_slice());
        }
    }
}
