use idem_core::{Key, KeyError};

use crate::requests::key;

fn header(values: &[&str]) -> Result<Option<Key>, KeyError> {
    Key::from_header(values.iter().map(|value| value.as_bytes()))
}

#[test]
fn a_key_holds_only_visible_ascii() {
    for byte in 0..=u8::MAX {
        let expected = (!(0x21..=0x7E).contains(&byte)).then_some(KeyError::Character);
        assert_eq!(Key::new([b'a', byte, b'z']).err(), expected, "{byte:#x}");
    }
    assert_eq!(Key::new("café"), Err(KeyError::Character));
}

#[test]
fn a_key_has_1_to_255_characters() {
    assert_eq!(Key::new(""), Err(KeyError::Empty));
    assert_eq!(key("k").as_str(), "k");
    assert_eq!(key(&"k".repeat(255)).as_str().len(), 255);
    assert_eq!(Key::new("k".repeat(256)), Err(KeyError::TooLong));
}

#[test]
fn keys_are_case_sensitive() {
    assert_ne!(key("order"), key("Order"));
}

#[test]
fn debug_hides_the_text_and_display_shows_it() {
    let key = key("confirmar:pago-4821");
    assert_eq!(format!("{key:?} {key}"), "Key(..) confirmar:pago-4821");
}

#[test]
fn no_header_is_no_key_but_an_empty_one_is_invalid() {
    assert_eq!(header(&[]), Ok(None));
    for empty in ["", " ", r#""""#] {
        assert_eq!(header(&[empty]), Err(KeyError::Empty));
    }
}

#[test]
fn a_quoted_header_means_the_text_inside() {
    for (value, text) in [(r#""abc""#, "abc"), (" \"abc\"\t", "abc"), (r#""a\"b\\c""#, r#"a"b\c"#)]
    {
        assert_eq!(header(&[value]), Ok(Some(key(text))));
    }
}

#[test]
fn the_limits_apply_to_the_text_inside_quotes() {
    let quoted = |len| format!("\"{}\"", "k".repeat(len));
    assert_eq!(header(&[&quoted(255)]), Ok(Some(key(&"k".repeat(255)))));
    assert_eq!(header(&[&quoted(256)]), Err(KeyError::TooLong));
    assert_eq!(header(&[r#""two words""#]), Err(KeyError::Character));
}

#[test]
fn a_header_that_is_not_just_a_quoted_string_is_taken_as_written() {
    for value in [r#""abc"#, r#"abc""#, r#""a\b""#, r#""a"b""#, r#""abc";v=1"#, "'abc'", "a,b"] {
        assert_eq!(header(&[value]), Ok(Some(key(value))));
    }
}

#[test]
fn repeated_headers_must_agree() {
    assert_eq!(header(&["abc", r#""abc""#, "abc"]), Ok(Some(key("abc"))));
    assert_eq!(header(&["abc", "abc", "abd"]), Err(KeyError::Repeated));
    assert_eq!(header(&["abc", ""]), Err(KeyError::Empty));
}
