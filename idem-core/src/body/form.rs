//! Queries and URL-encoded forms.

use percent_encoding::percent_decode;

use super::{KeyField, Parsed, mentions};
use crate::hash::PartHasher;
use crate::{Key, KeyError};

/// Decoded pairs, ordered by name, with one name's values in the order sent.
///
/// They stay bytes: a form parser would turn different invalid UTF-8 into the same text.
pub(crate) struct Pairs {
    decoded: Vec<u8>,
    /// Where each pair's name starts, where its value starts and where that ends.
    bounds: Vec<[usize; 3]>,
}

impl Pairs {
    pub(crate) fn parse(text: &[u8]) -> Self {
        let spaced: Vec<u8> =
            text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        let mut decoded = Vec::with_capacity(text.len());
        let mut bounds = Vec::new();
        for pair in spaced.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty()) {
            let mut halves = pair.splitn(2, |&byte| byte == b'=');
            let start = decoded.len();
            let [value, end] = [(); 2].map(|()| {
                decoded.extend(percent_decode(halves.next().unwrap_or_default()));
                decoded.len()
            });
            bounds.push([start, value, end]);
        }
        bounds.sort_by_key(|&[start, value, _]| &decoded[start..value]);
        Self { decoded, bounds }
    }

    fn get(&self, [start, value, end]: [usize; 3]) -> (&[u8], &[u8]) {
        (&self.decoded[start..value], &self.decoded[value..end])
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.bounds.iter().map(|&bounds| self.get(bounds))
    }

    pub(crate) fn hash_into(&self, hasher: &mut PartHasher) {
        hasher.count(self.bounds.len());
        for (name, value) in self.iter() {
            hasher.part(name).part(value);
        }
    }
}

pub(super) fn parse(text: &[u8], key_field: Option<&str>) -> Parsed {
    let mut hasher = PartHasher::new("idem form 1");
    let mut key = KeyField::default();
    let mut lookalike = false;
    for (name, value) in Pairs::parse(text).iter() {
        match key_field {
            Some(field) if name == field.as_bytes() => key.found(Key::new(value).map(Some)),
            _ => {
                lookalike |= key_field.is_some_and(|field| hides_key(name, value, field));
                hasher.part(name).part(value);
            }
        }
    }
    let key = match key.finish() {
        Ok(None) if lookalike || text.contains(&0) => Err(KeyError::UnreadableBody),
        key => key,
    };
    Parsed { key, canonical: Some(hasher.finish().to_vec()) }
}

/// Anything parses as a form, so a key in some other syntax ends up inside a name or after a separator
/// that forms do not have. `parent[field]` is an ordinary nested field.
fn hides_key(name: &[u8], value: &[u8], field: &str) -> bool {
    let in_name = mentions(name, field) && !name.ends_with(b"]");
    in_name || (mentions(value, field) && value.iter().any(|byte| b"\"<=;\n".contains(byte)))
}
