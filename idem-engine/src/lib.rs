#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each group imports only from the groups above it.
mod config;
mod detach;
mod json;
mod label;
mod seal;
mod slots;
mod timeout;
mod watchdog;

mod journal;
mod operation;

mod telemetry;

mod store;

mod lease;

mod admission;
mod memory;

mod run;

mod finisher;
mod inspect;
mod job;

mod messages;

mod engine;

pub mod admin;
pub mod settings;

pub use idem_core::{CallerId, Key, KeyError, Retention, Route, SaveError, ScopedKey};
pub use idem_memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use idem_postgres::PostgresStore;
#[cfg(feature = "redis")]
pub use idem_redis::RedisStore;
#[cfg(feature = "sqlite")]
pub use idem_sqlite::SqliteStore;

pub use config::StartError;
pub use engine::{Engine, EngineBuilder};
pub use inspect::{KeyInfo, KeyState};
pub use job::{Done, Job, RunError};
pub use memory::{Room, UNCOUNTED_BYTES};
pub use messages::Answer;
pub use operation::{Execution, Operation, Policy, Refused, Settlement};
pub use run::attempt::Attempt;
pub use run::context::Interruption;
pub use run::step_error::{MAX_JOURNAL_BYTES, MAX_STEP_BYTES, MAX_STEPS, StepError, StepProblem};
pub use run::steps::Step;
pub use run::unsaved::Unsaved;
pub use seal::{MAX_RESULT_BYTES, generate_secret};
