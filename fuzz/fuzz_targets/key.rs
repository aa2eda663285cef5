//! The key parser accepts exactly the keys, bare or quoted.

#![no_main]

use idem_core::{Key, KeyError};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|data: &[u8]| {
    let key = Key::new(data);
    assert_eq!(key.is_ok(), is_key(data));
    if let Ok(key) = key {
        assert_eq!(key.as_str().as_bytes(), data);
        let quoted = quote(&key);
        assert_eq!(Key::from_header([quoted.as_bytes()]), Ok(Some(key)));
    }

    // Each line is one value of the header.
    let values = || data.split(|&byte| byte == b'\n');
    let each: Result<Vec<Key>, KeyError> = values().map(read_one).collect();
    let agreed = each.ok().filter(|keys| keys.iter().all(|key| *key == keys[0]));
    assert_eq!(Key::from_header(values()).ok().flatten(), agreed.map(|mut keys| keys.remove(0)));
});

fn read_one(value: &[u8]) -> Result<Key, KeyError> {
    let key = Key::from_header([value])?.expect("a header that is present is a key or an error");
    assert!(is_key(key.as_str().as_bytes()));
    assert!([key.as_str().as_bytes(), quote(&key).as_bytes()].contains(&value.trim_ascii()));
    Ok(key)
}

fn is_key(text: &[u8]) -> bool {
    (1..=255).contains(&text.len()) && text.iter().all(|byte| (0x21..=0x7E).contains(byte))
}

fn quote(key: &Key) -> String {
    format!("\"{}\"", key.as_str().replace('\\', "\\\\").replace('"', "\\\""))
}
