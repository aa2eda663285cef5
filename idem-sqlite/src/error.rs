//! Says what kind of trouble one of SQLite's errors is.

use rusqlite::{Error, ErrorCode, ffi};

pub(crate) fn is_busy(error: &Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

pub(crate) fn is_corrupt(error: &Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt)
}

/// What to add to an error's message.
pub(crate) fn advice(error: &Error) -> &'static str {
    if is_corrupt(error) { "; repair it with `.recover` in the sqlite3 shell" } else { "" }
}

/// SQLite reports a quota or a limit on a file's size as a failed write.
pub(crate) fn is_out_of_room(error: &Error) -> bool {
    matches!(extended_code(error), Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE))
}

#[allow(clippy::useless_conversion, reason = "in later versions of rusqlite it is a NonZero")]
pub(crate) fn extended_code(error: &Error) -> Option<i32> {
    error.sqlite_error().map(|error| error.extended_code.into())
}
