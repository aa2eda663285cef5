//! Splices a key into a JSON object. Parsing and printing it again would reorder members and round numbers.

use idem_core::Key;
use jiter::Jiter;
use serde_json::Value;

/// `body` with `key` in its top-level `field`, which is absent or `null`. `None` if it is no JSON object.
pub(crate) fn with_key(body: &[u8], field: &str, key: &Key) -> Option<Vec<u8>> {
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    let brace = body.len() - text.len();
    let value = Value::from(key.as_str()).to_string();

    let mut json = Jiter::new(text);
    let mut member = json.next_object().ok()?;
    let comma = if member.is_some() { "," } else { "" };
    while let Some(name) = member {
        if name == field {
            json.next_null().ok()?;
            let end = brace + json.current_index();
            return Some([&body[..end - "null".len()], value.as_bytes(), &body[end..]].concat());
        }
        json.next_skip().ok()?;
        member = json.next_key().ok()?;
    }
    let member = format!("{}:{value}{comma}", Value::from(field));
    Some([&body[..=brace], member.as_bytes(), &body[brace + 1..]].concat())
}
