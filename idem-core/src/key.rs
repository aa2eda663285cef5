//! The idempotency key and its format.

use std::fmt;

const MAX_LEN: usize = 255;

/// An idempotency key: 1 to 255 visible ASCII characters, case-sensitive.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Box<str>);

/// Why a request has no usable key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The route requires a key and there is none.
    #[error("a key is required; send a unique value, such as a UUID")]
    Missing,
    /// It has no characters.
    #[error("the key is empty; send a unique value, such as a UUID")]
    Empty,
    /// It has more than 255.
    #[error("the key is too long; use at most 255 characters")]
    TooLong,
    /// It holds a space, a control character or something outside ASCII.
    #[error("the key may hold only visible ASCII characters, with no spaces")]
    Character,
    /// The body field is a number, an array or the like.
    #[error("the key must be a string")]
    NotText,
    /// The body field appears twice, or two headers differ.
    #[error("the key is given more than once; send it once")]
    Repeated,
    /// The header and the body field differ.
    #[error("the header and the body hold different keys; send one key")]
    Conflicting,
    /// The body may hold a key but is malformed, or of a type that has no fields.
    #[error(
        "the body cannot be read to look for the key; \
         send a well-formed UTF-8 JSON object or form, with its Content-Type"
    )]
    UnreadableBody,
    /// The body may hold a key but has a `Content-Encoding`.
    #[error(
        "a compressed body cannot be read to look for the key; send it without Content-Encoding"
    )]
    EncodedBody,
}

impl Key {
    /// Checks the format of `text`.
    pub fn new(text: impl AsRef<[u8]>) -> Result<Self, KeyError> {
        match text.as_ref() {
            [] => Err(KeyError::Empty),
            text if text.len() > MAX_LEN => Err(KeyError::TooLong),
            text => match str::from_utf8(text) {
                Ok(key) if text.iter().all(u8::is_ascii_graphic) => Ok(Self(key.into())),
                _ => Err(KeyError::Character),
            },
        }
    }

    /// Reads the key from every value of its header. A quoted structured-field string means its text.
    pub fn from_header<'a>(
        values: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Option<Self>, KeyError> {
        values.into_iter().try_fold(None, |earlier, value| {
            let value = value.trim_ascii();
            let key = unquote(value).map_or_else(|| Self::new(value), Self::new)?;
            match earlier {
                Some(earlier) if earlier != key => Err(KeyError::Repeated),
                _ => Ok(Some(key)),
            }
        })
    }

    /// The key's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn unquote(value: &[u8]) -> Option<String> {
    if !value.starts_with(b"\"") {
        return None;
    }
    let item: sfv::Item = sfv::Parser::new(value).parse().ok()?;
    let text = item.bare_item.as_string().filter(|_| item.params.is_empty())?;
    Some(text.as_str().to_owned())
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Hides the text: clients put order numbers and worse in their keys.
impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
