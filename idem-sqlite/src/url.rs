//! `sqlite:` URLs, read as sqlx reads them so that one URL serves both.

use std::path::PathBuf;

use idem_core::StoreError;
use percent_encoding::percent_decode_str;

pub(crate) fn path(url: &str) -> Result<PathBuf, StoreError> {
    let invalid =
        || StoreError::new("write a SQLite store as `sqlite:PATH`, such as `sqlite:idem.db`");
    let rest = url
        .strip_prefix("sqlite://")
        .or_else(|| url.strip_prefix("sqlite:"))
        .ok_or_else(invalid)?;
    let (path, options) = rest.split_once('?').unwrap_or((rest, ""));
    if let Some(option) = options.split('&').find(|option| !matches!(*option, "" | "mode=rwc")) {
        return Err(StoreError::new(format!(
            "the SQLite store has no option `{option}`; remove it from the URL"
        )));
    }
    match percent_decode_str(path).decode_utf8() {
        Ok(path) if !path.is_empty() => Ok(path.as_ref().into()),
        _ => Err(invalid()),
    }
}
