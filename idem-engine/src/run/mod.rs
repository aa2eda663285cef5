//! One operation, from its claim to its answer.
//!
//! `task` goes through the stages in order:
//!
//! 1. `claim` asks the store for the key. If another run has it, `wait` may wait for that run's result. If
//!    that run's lease has lapsed, `silence` decides whether it is dead.
//! 2. The work runs. Its `attempt` is a handle on the run's `state`. Through it the work can run `steps`,
//!    which the `recorder` writes to the journal, and get an `unsaved` result for its own transaction.
//!    It names its finisher in `finish_with`.
//! 3. `settle` writes the run's `leftovers`, and tells the store how it ended.
//!
//! All of them work on one `context`, which the engine's runs share.

pub(crate) mod attempt;
mod claim;
pub(crate) mod context;
mod finish_with;
mod leftovers;
pub(crate) mod recorder;
mod settle;
mod silence;
mod state;
pub(crate) mod step_error;
pub(crate) mod steps;
pub(crate) mod task;
pub(crate) mod unsaved;
mod wait;
