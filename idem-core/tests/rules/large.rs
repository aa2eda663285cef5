//! Awkward bodies, large enough that anything quadratic or recursive would never finish.

use idem_core::{KeyError, Selection};

use crate::requests::{FORM, JSON, MULTIPART, is_compared_by_bytes, multipart, part, read};

const COUNT: usize = 50_000;

/// `body` is given a digit to put last.
fn assert_read_to_the_end(content_type: &str, body: impl Fn(&str) -> String) {
    let [one, other] =
        ["1", "2"].map(|last| read(content_type, body(last), Some("key"), &Selection::default()));
    assert_eq!(one.key, Ok(None));
    assert_ne!(one.meaning, other.meaning);
    assert!(!is_compared_by_bytes(content_type, body("1")));
}

#[test]
fn many_members_with_a_shared_prefix_are_read() {
    let members: String = (0..COUNT).rev().map(|n| format!(r#""shared_prefix_{n}":0,"#)).collect();
    assert_read_to_the_end(JSON, |last| format!(r#"{{{members}"z":{last}}}"#));
}

#[test]
fn a_large_value_at_the_greatest_depth_is_read() {
    let (open, text, close) = (r#"{"a":["#.repeat(64), "x".repeat(20 * COUNT), "]}".repeat(64));
    assert_read_to_the_end(JSON, |last| format!(r#"{open}"{text}{last}"{close}"#));
}

#[test]
fn huge_numbers_and_exponents_are_read() {
    let digits = "9".repeat(10 * COUNT);
    for start in ["", "0.", "1e"] {
        assert_read_to_the_end(JSON, |last| format!("{start}{digits}{last}"));
    }
}

#[test]
fn many_pairs_are_read() {
    assert_read_to_the_end(FORM, |last| "b=keys&a=;&".repeat(COUNT) + last);
}

#[test]
fn many_parts_are_read_and_a_part_with_many_headers_is_compared_by_bytes() {
    assert_read_to_the_end(MULTIPART, |last| {
        let mut parts = vec![part("name=a", ""); COUNT];
        parts.push(part("name=a", last));
        multipart(&parts)
    });
    let crowded = "A: 1\r\n".repeat(COUNT) + &part("name=a", "");
    assert!(is_compared_by_bytes(MULTIPART, multipart(&[crowded])));
}

#[test]
fn endless_nesting_is_refused() {
    for open in ["[", r#"{"a":"#] {
        let reading = read(JSON, open.repeat(20 * COUNT), Some("key"), &Selection::default());
        assert_eq!(reading.key, Err(KeyError::UnreadableBody));
    }
}
