//! The route part of a key's scope.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

/// What a key is scoped to besides its caller and method.
///
/// A string converts as a [`template`](Self::template).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route(String);

impl Route {
    /// A router's template with its parameter names dropped, so that renaming one repeats nothing.
    ///
    /// `{id}`, `{id:\d{4}}`, `<id>` and a segment `:id` become `{}`; `{*rest}` and a segment `*rest` become `{*}`.
    pub fn template(template: &str) -> Self {
        let mut route = String::with_capacity(template.len());
        let mut rest = template;
        while let Some(start) = rest.bytes().position(|byte| b"{<:*".contains(&byte)) {
            route.push_str(&rest[..start]);
            rest = &rest[start..];
            let (len, replacement) = parameter(rest, route.ends_with('/'));
            route.push_str(replacement.unwrap_or(&rest[..len]));
            rest = &rest[len..];
        }
        route.push_str(rest);
        Self(route)
    }

    /// A name that the application chose, exactly as given.
    pub fn named(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// A request's path, where there is no template. `%41` and `A` are the same.
    pub fn path(path: &str) -> Self {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'/');
        let respell = |segment| {
            let decoded: Vec<u8> = percent_decode_str(segment).collect();
            percent_encode(&decoded, ESCAPED).to_string()
        };
        if path.is_ascii() && !path.contains('%') {
            return Self(path.to_owned());
        }
        Self(path.split('/').map(respell).collect::<Vec<_>>().join("/"))
    }

    /// The text that goes into the record's id.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Route {
    fn from(template: &str) -> Self {
        Self::template(template)
    }
}

/// The length of what starts `text`, and its replacement if it is a parameter.
fn parameter(text: &str, starts_segment: bool) -> (usize, Option<&'static str>) {
    let segment = || text.find('/').unwrap_or(text.len());
    let found = match text.as_bytes() {
        [b'{', b'{', ..] => return (2, None),
        [b'{', b'*', ..] => closing_brace(text).map(|len| (len, "{*}")),
        [b'{', ..] => closing_brace(text).map(|len| (len, "{}")),
        [b'<', ..] => text.find('>').map(|end| (end + 1, "{}")),
        [b':', ..] if starts_segment => Some((segment(), "{}")),
        [b'*', ..] if starts_segment => Some((segment(), "{*}")),
        _ => None,
    };
    found.map_or((1, None), |(len, replacement)| (len, Some(replacement)))
}

/// A parameter's pattern may hold braces of its own.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    let end = text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })?;
    Some(end + 1)
}
