//! Multipart bodies.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};

use super::{KeyField, Parsed};
use crate::hash::PartHasher;
use crate::{Key, KeyError};

pub(super) fn parse(bytes: &Bytes, content_type: &str, key_field: Option<&str>) -> Parsed {
    // The whole body is at hand, so the parser never has to wait.
    let parsed = read(bytes, content_type, key_field).now_or_never().flatten();
    parsed.unwrap_or(Parsed::unreadable(KeyError::UnreadableBody))
}

async fn read(bytes: &Bytes, content_type: &str, key_field: Option<&str>) -> Option<Parsed> {
    let content_type: mime::Mime = content_type.parse().ok()?;
    let boundary = content_type.get_param(mime::BOUNDARY)?;
    let chunks = stream::iter([Ok::<_, Infallible>(bytes.clone())]);
    let mut parts = multer::Multipart::new(chunks, boundary.as_str());

    let mut hasher = PartHasher::new("idem multipart 1");
    let mut key = KeyField::default();
    while let Some(part) = parts.next_field().await.ok()? {
        if key_field.is_some() && part.name() == key_field {
            key.found(Key::new(part.bytes().await.ok()?).map(Some));
            continue;
        }
        // Whole headers, because the parsed name and file name leave out `filename*` and invalid UTF-8.
        let mut headers: Vec<_> = part.headers().iter().collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        hasher.count(headers.len());
        for (name, value) in headers {
            hasher.part(name).part(value);
        }
        hasher.part(part.bytes().await.ok()?);
    }
    Some(Parsed { key: key.finish(), canonical: Some(hasher.finish().to_vec()) })
}
