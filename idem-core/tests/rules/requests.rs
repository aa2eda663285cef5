//! Short ways to write a request and fingerprint it.

use bytes::Bytes;
use idem_core::{Body, Fingerprint, Key, Meaning, Reading, Request, ScopedKey, Selection};

pub(crate) const JSON: &str = "application/json";
pub(crate) const FORM: &str = "application/x-www-form-urlencoded";
pub(crate) const MULTIPART: &str = "multipart/form-data; boundary=b";
pub(crate) const PATH: &str = "/v1/refunds/7";

pub(crate) fn key(text: &str) -> Key {
    Key::new(text).expect("a valid key")
}

pub(crate) fn scoped_key() -> ScopedKey {
    ScopedKey::new(("api-key", 42), "POST", "/v1/refunds/{id}", key("settle-order-17"))
}

pub(crate) fn read(
    content_type: &str,
    bytes: impl AsRef<[u8]>,
    key_field: Option<&str>,
    selection: &Selection,
) -> Reading {
    let bytes = &Bytes::copy_from_slice(bytes.as_ref());
    Body { bytes, content_type, encoded: false }.read(key_field, selection)
}

pub(crate) fn of_meaning(body: &Meaning) -> Fingerprint {
    scoped_key().fingerprint(Request { path: PATH, query: "", headers: &[], body })
}

pub(crate) fn of_body(content_type: &str, bytes: impl AsRef<[u8]>) -> Fingerprint {
    of_meaning(&read(content_type, bytes, None, &Selection::default()).meaning)
}

pub(crate) fn of_selected(only: &[&str], ignore: &[&str], json: &str) -> Fingerprint {
    let mut selection = Selection::default();
    only.iter().for_each(|pointer| selection.only(pointer).expect("a pointer"));
    ignore.iter().for_each(|pointer| selection.ignore(pointer).expect("a pointer"));
    of_meaning(&read(JSON, json, None, &selection).meaning)
}

pub(crate) fn of_head(path: &str, query: &str, headers: &[(&str, &[u8])]) -> Fingerprint {
    scoped_key().fingerprint(Request { path, query, headers, body: &Meaning::raw("") })
}

pub(crate) fn is_compared_by_bytes(content_type: &str, bytes: impl AsRef<[u8]>) -> bool {
    of_body(content_type, &bytes) == of_meaning(&Meaning::raw(bytes.as_ref().to_vec()))
}

/// A body for [`MULTIPART`]. Each part is its headers, an empty line and its content.
pub(crate) fn multipart(parts: &[impl AsRef<str>]) -> String {
    let parts: String = parts.iter().map(|part| format!("--b\r\n{}\r\n", part.as_ref())).collect();
    parts + "--b--\r\n"
}

pub(crate) fn part(parameters: &str, content: &str) -> String {
    format!("Content-Disposition: form-data; {parameters}\r\n\r\n{content}")
}

/// Checks that spellings are equal exactly when they are in the same group.
#[track_caller]
pub(crate) fn assert_groups<T: PartialEq>(groups: &[&[&str]], judge: impl Fn(&str) -> T) {
    let judged: Vec<_> = (groups.iter().enumerate())
        .flat_map(|(group, texts)| texts.iter().map(move |text| (group, text)))
        .map(|(group, text)| (group, text, judge(text)))
        .collect();
    for (group, text, value) in &judged {
        for (other_group, other_text, other_value) in &judged {
            assert_eq!(value == other_value, group == other_group, "{text:?} and {other_text:?}");
        }
    }
}

/// Checks that no two of `texts` are equal.
#[track_caller]
pub(crate) fn assert_distinct<T: PartialEq>(texts: &[impl AsRef<str>], judge: impl Fn(&str) -> T) {
    let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
    assert_groups(&texts.chunks(1).collect::<Vec<_>>(), judge);
}
