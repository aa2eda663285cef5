//! Multipart bodies.
//!
//! A form-upload parser drops what a handler has no use for: a repeated header, the start of a part without
//! headers, text outside the parts. Here all of that counts, and framing that parsers disagree on is malformed.

use memchr::memmem::{self, Finder};
use percent_encoding::percent_decode;

use super::lookalike::{mentions, resembles};
use super::{KeyField, Parsed, halves};
use crate::Key;
use crate::hash::PartHasher;

/// `None` if the body is malformed.
pub(super) fn parse(bytes: &[u8], content_type: &str, key_field: Option<&str>) -> Option<Parsed> {
    let boundary = parameters(content_type.as_bytes(), "boundary").next()?;
    let delimiter = [b"\n--", boundary].concat();
    let (preamble, mut rest) = split_once(bytes, &Finder::new(&delimiter[1..]))?;
    if !preamble.is_empty() && !preamble.ends_with(b"\r\n") {
        return None;
    }

    let mut hasher = PartHasher::new("idem multipart 1");
    let mut key = KeyField::default();
    let delimiter = Finder::new(&delimiter);
    let epilogue = loop {
        if let Some(after) = rest.strip_prefix(b"--") {
            break if after.trim_ascii().is_empty() { &[] } else { next_line(after)? };
        }
        let (text, after) = split_once(next_line(rest)?, &delimiter)?;
        rest = after;
        let part = Part::parse(text.strip_suffix(b"\r")?)?;
        if key_field.is_some_and(|field| part.names("name").eq([field.as_bytes()])) {
            key.found(Key::new(part.content).map(Some));
        } else {
            key.suspect(|| key_field.is_some_and(|field| part.hides(field)));
            part.hash_into(&mut hasher);
        }
    };
    // No part has this many headers, so what follows cannot be taken for one.
    hasher.count(u32::MAX as usize);
    for outside in [preamble, epilogue] {
        key.suspect(|| key_field.is_some_and(|field| mentions(outside, field)));
        hasher.part(outside.trim_ascii());
    }
    Some(Parsed { key: key.finish(), canonical: Some(hasher.finish().to_vec()) })
}

struct Part<'a> {
    /// In order of their lower-case names.
    headers: Vec<(Vec<u8>, &'a [u8])>,
    content: &'a [u8],
}

impl<'a> Part<'a> {
    fn parse(mut text: &'a [u8]) -> Option<Self> {
        let mut headers = Vec::new();
        while let end @ 1.. = memmem::find(text, b"\r\n")? {
            let (name, value) = text[..end].split_at(memchr::memchr(b':', &text[..end])?);
            if !name.iter().all(u8::is_ascii_graphic)
                || value.iter().any(|byte| b"\0\r\n".contains(byte))
            {
                return None;
            }
            headers.push((name.to_ascii_lowercase(), value[1..].trim_ascii()));
            text = &text[end + 2..];
        }
        headers.sort_by(|(one, _), (other, _)| one.cmp(other));
        Some(Self { headers, content: &text[2..] })
    }

    /// The values of one parameter of `Content-Disposition`.
    fn names(&self, parameter: &'static str) -> impl Iterator<Item = &'a [u8]> {
        let dispositions = self.headers.iter().filter(|(name, _)| name == b"content-disposition");
        dispositions.flat_map(move |(_, value)| parameters(value, parameter))
    }

    /// What a named part holds is its own business, like a nested JSON field.
    fn hides(&self, field: &str) -> bool {
        let mut names = self.names("name").chain(self.names("name*")).peekable();
        if names.peek().is_none() {
            let values = self.headers.iter().map(|(_, value)| *value);
            return values.chain([self.content]).any(|text| mentions(text, field));
        }
        names.any(|name| {
            let unescaped: Vec<u8> = percent_decode(name).filter(|&byte| byte != b'\\').collect();
            resembles(&unescaped, field)
        })
    }

    fn hash_into(&self, hasher: &mut PartHasher) {
        hasher.count(self.headers.len());
        for (name, value) in &self.headers {
            hasher.part(name).part(value);
        }
        hasher.part(self.content);
    }
}

/// The values that a header gives to the parameter `name`, without their quotes.
fn parameters<'a>(header: &'a [u8], name: &'static str) -> impl Iterator<Item = &'a [u8]> {
    let (mut quoted, mut escaped) = (false, false);
    let ends_parameter = move |&byte: &u8| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        byte == b';' && !quoted
    };
    header
        .split(ends_parameter)
        .map(halves)
        .filter(move |[found, _]| found.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
        .map(|[_, value]| match value.trim_ascii() {
            [b'"', inside @ .., b'"'] => inside,
            bare => bare,
        })
}

fn split_once<'a>(text: &'a [u8], separator: &Finder<'_>) -> Option<(&'a [u8], &'a [u8])> {
    let at = separator.find(text)?;
    Some((&text[..at], &text[at + separator.needle().len()..]))
}

/// Only spaces and tabs may follow a boundary on its line.
fn next_line(text: &[u8]) -> Option<&[u8]> {
    let padding = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    text[padding..].strip_prefix(b"\r\n")
}
