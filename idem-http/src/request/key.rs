//! Finds a request's one key, in its header and its body.

use http::HeaderMap;
use idem_core::{Key, KeyError, ScopedKey};

use crate::config::settings::Settings;
use crate::refusal::reason::{KeyPlace, Reason};

pub(super) fn key_values<'a>(
    settings: &Settings,
    headers: &'a HeaderMap,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let values = settings.reads_key_header.then(|| headers.get_all(&settings.key_header));
    values.into_iter().flatten().map(AsRef::as_ref)
}

pub(super) fn header_key(settings: &Settings, headers: &HeaderMap) -> Result<Option<Key>, Reason> {
    let invalid =
        |error| Reason::InvalidKey(KeyPlace::Header(settings.key_header_text.clone()), error);
    match Key::from_header(key_values(settings, headers)).map_err(invalid)? {
        None if settings.key_required && settings.key_field.is_none() => {
            Err(invalid(KeyError::Missing))
        }
        key => Ok(key),
    }
}

pub(super) fn one_key(
    settings: &Settings,
    headers: &HeaderMap,
    in_header: Option<Key>,
    in_body: Result<Option<Key>, KeyError>,
) -> Result<Option<Key>, Reason> {
    let Some(field) = &settings.key_field else { return Ok(in_header) };
    let invalid = |error| Reason::InvalidKey(KeyPlace::Field(field.clone()), error);
    match (in_header, in_body.map_err(invalid)?) {
        (Some(one), Some(other)) if one != other => {
            match Key::as_written(key_values(settings, headers)) {
                Some(as_written) if as_written == other => Ok(Some(other)),
                _ => Err(invalid(KeyError::Conflicting)),
            }
        }
        (None, None) if settings.key_required => Err(invalid(KeyError::Missing)),
        (in_header, in_body) => Ok(in_header.or(in_body)),
    }
}

/// Version 0.1.0 stored `k,k` and `"k";v=1` as keys of their own. While such a record lasts, its
/// retries must find it.
pub(super) async fn spelling_in_use(
    settings: &Settings,
    as_written: ScopedKey,
    key: ScopedKey,
) -> Result<ScopedKey, Reason> {
    let is_stored =
        settings.engine.has_record(&as_written).await.map_err(|_| Reason::Unavailable)?;
    Ok(if is_stored { as_written } else { key })
}
