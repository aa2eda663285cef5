#![doc = include_str!("../README.md")]

// Each group imports only from the groups above it.
mod caller;
mod hash;
mod keep;
mod key;
mod route;
mod time;
pub mod wire;

mod body;
mod clock_watch;
mod record;
mod shares;

mod save;
mod scan;
mod scope;

// A command's outcome can be a store's error, so these two import each other.
mod command;
mod store;

mod step;

pub mod remote;

/// Implement [`Store`] under this attribute.
#[doc(no_inline)]
pub use async_trait::async_trait;

pub use body::{Body, Meaning, PointerError, Reading, Selection};
pub use caller::{CallerId, CallerTag};
pub use clock_watch::{ClockStep, ClockWatch};
pub use command::{Action, Claim, Command, Outcome, Rewrite, Swap};
pub use keep::{Disposition, Effect, Ending, kept_by_default};
pub use key::{Key, KeyError};
pub use record::{Entry, Fingerprint, Phase, Record, RecordId, Sealed, Token};
pub use route::Route;
pub use save::{ROLL_SQLITE_BACK, Save, SaveError, Saved, Statement, Transaction};
pub use scan::{Cursor, Page, Row, Scan, Wanted};
pub use scope::{Request, ScopedKey, derived_key, stable_key};
pub use shares::Shares;
pub use step::{Change, step};
pub use store::{Location, Profile, Purged, Store, StoreError};
pub use time::{Clock, Now, Retention, Timestamp};
