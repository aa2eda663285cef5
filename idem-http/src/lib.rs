#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each group imports only from the groups above it.
mod grpc;
mod headers;
mod hook;
mod reading;
mod stream;

mod body;

mod stored;

mod refusal;

mod config;

mod attempt;

#[cfg(feature = "utoipa")]
mod openapi;
mod request;

mod response;

mod layer;

mod adapters;
pub mod admin;

#[doc(no_inline)]
pub use {bytes::Bytes, http};

#[cfg(feature = "postgres")]
pub use idem_engine::PostgresStore;
#[cfg(feature = "redis")]
pub use idem_engine::RedisStore;
#[cfg(feature = "sqlite")]
pub use idem_engine::SqliteStore;
#[cfg(feature = "settings")]
pub use idem_engine::settings::{EngineSettings, SettingError};
pub use idem_engine::{
    CallerId, Engine, EngineBuilder, Interruption, Key, KeyError, KeyInfo, KeyState, MemoryStore,
    Retention, Route, SaveError, ScopedKey, StartError, Step, StepError, StepProblem,
    generate_secret,
};

#[cfg(feature = "actix")]
pub use adapters::actix::IdempotencyMiddleware;
#[cfg(feature = "tower")]
pub use adapters::tower::{Idempotency, ResponseFuture};
pub use attempt::{Attempt, Reply};
pub use body::Body;
pub use config::caller::Caller;
#[cfg(feature = "settings")]
pub use config::file::LayerSettings;
pub use config::settings::kept_by_default;
pub use layer::IdempotencyLayer;
pub use layer::admit::Admission;
pub use layer::keyed::Keyed;
pub use refusal::dialect::{Dialect, UnknownDialect};
pub use refusal::reason::{KeyPlace, Reason, Refusal};
pub use response::capture::Relayed;
