//! The engine as applications see it. Each method hands over to the module that does the work.

mod builder;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use idem_core::{CallerId, ScopedKey, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::finisher::Finishers;
use crate::inspect::{self, KeyInfo};
use crate::job::{self, Done, Job, RunError};
use crate::memory::Room;
use crate::messages::{self, Answer};
use crate::operation::{Execution, Operation, Refused, Settlement, tag_of};
use crate::run::attempt::Attempt;
use crate::run::context::{Context, Interruption};
use crate::run::task;

pub use builder::EngineBuilder;

/// Runs operations once. Make one for the process and clone it freely: clones share everything.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Context>, Arc<Finishers>);

impl Engine {
    /// Runs `work` unless the job has already run, and gives the first result either way.
    ///
    /// `Ok` is stored as JSON. `Err` frees the key, unless the work [has effects elsewhere](Attempt::is_takeover).
    ///
    /// The work has a task of its own, so it finishes and is saved even if this future is dropped. It
    /// therefore cannot borrow: clone what it needs, and `move` it in.
    pub async fn run<T, E, F>(
        &self,
        job: Job,
        work: impl FnOnce(Attempt) -> F + Send + 'static,
    ) -> Result<Done<T>, RunError<E>>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        E: Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        job::run(&self.0, job, work).await
    }

    /// [`run`](Self::run) for a batch of messages, each with its job. They run at the same time and share
    /// the store's commits. The answers are in the messages' order.
    ///
    /// Of messages with one key only the first runs. A failure or a panic touches no other message.
    pub async fn run_each<M, T, E, F>(
        &self,
        messages: impl IntoIterator<Item = (Job, M)>,
        work: impl FnOnce(Attempt, M) -> F + Clone + Send + 'static,
    ) -> Vec<Answer<T, E>>
    where
        M: Send + 'static,
        T: Clone + Serialize + DeserializeOwned + Send + 'static,
        E: Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        messages::run_each(&self.0, messages, work).await
    }

    /// [`run_each`](Self::run_each) with one call of `work` for all the new messages, if there are any, so
    /// that it can handle them in one transaction.
    ///
    /// `work` gives a result for each, in order, or one error for all. A job's [`wait`](Job::wait) is ignored.
    pub async fn run_together<M, T, E, F>(
        &self,
        messages: impl IntoIterator<Item = (Job, M)>,
        work: impl FnOnce(Vec<(Attempt, M)>) -> F + Send + 'static,
    ) -> Vec<Answer<T, Arc<E>>>
    where
        M: Send + 'static,
        T: Clone + Serialize + DeserializeOwned + Send + 'static,
        E: Send + Sync + 'static,
        F: Future<Output = Result<Vec<Result<T, E>>, E>> + Send + 'static,
    {
        messages::run_together(&self.0, messages, work).await
    }

    /// Runs `work` once, in a task of its own, so that it finishes and is saved even if this future is
    /// dropped. A panic in `work` settles the key and then continues here.
    ///
    /// This is for layers that bring their own encoding. Jobs use [`run`](Self::run).
    pub async fn execute<T, F>(
        &self,
        operation: Operation,
        work: impl FnOnce(Attempt) -> F + Send + 'static,
    ) -> Result<Execution<T>, Refused>
    where
        T: Send + 'static,
        F: Future<Output = (T, Settlement)> + Send + 'static,
    {
        task::claim_and_spawn(&self.0, operation, work).await
    }

    /// [`execute`](Self::execute) for work that is not `Send`. It must be called inside a `LocalSet`.
    pub async fn execute_local<T: 'static, F: Future<Output = (T, Settlement)> + 'static>(
        &self,
        operation: Operation,
        work: impl FnOnce(Attempt) -> F + 'static,
    ) -> Result<Execution<T>, Refused> {
        task::join(tokio::task::spawn_local(task::new(&self.0, operation, work))).await
    }

    /// [`execute`](Self::execute) for work that borrows. It has no task of its own, so dropping this
    /// future counts as a crash: use it only where futures are always polled to their end.
    pub async fn execute_in_place<T, F: Future<Output = (T, Settlement)>>(
        &self,
        operation: Operation,
        work: impl FnOnce(Attempt) -> F,
    ) -> Result<Execution<T>, Refused> {
        task::new(&self.0, operation, work).await
    }

    /// Registers the finisher for jobs that call [`finish_with`](Attempt::finish_with) with this name. Do so
    /// on every server, at start-up. For HTTP handlers, use the layer's method of the same name.
    ///
    /// It is run as the job's work would be, with the input that the job gave. Its result is stored for a
    /// late redelivery, so it must be of the job's type.
    pub fn finisher<I, T, E, F>(
        &self,
        name: &str,
        finish: impl FnOnce(Attempt, I) -> F + Clone + Send + Sync + 'static,
    ) where
        I: DeserializeOwned + Send + 'static,
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.encoded_finisher(name, async |attempt: Attempt, input| {
            let result = finish(attempt.clone(), input).await;
            job::settlement(&attempt, &result)
        });
    }

    /// [`finisher`](Self::finisher) for a layer that brings its own encoding.
    pub fn encoded_finisher<I, F>(
        &self,
        name: &str,
        finish: impl FnOnce(Attempt, I) -> F + Clone + Send + Sync + 'static,
    ) where
        I: DeserializeOwned,
        F: Future<Output = Settlement> + Send + 'static,
    {
        self.1.register(&self.0, name, finish);
    }

    /// For testing a handler: interrupts the next run that records a step of this name, just after it. Call it
    /// before that run begins.
    pub fn interrupt_after(&self, step: &str, how: Interruption) {
        self.0.interrupt_after(step, how);
    }

    /// Looks a key up. `None` means that it is new: never used, released or expired.
    pub async fn inspect(&self, key: &ScopedKey) -> Result<Option<KeyInfo>, StoreError> {
        Ok(inspect::inspect(&self.0.store, key.record_id()).await?.map(|(info, _)| info))
    }

    /// Whether a key has a record, for a layer that asks on a client's behalf. Unlike [`inspect`](Self::inspect),
    /// it counts as one of the caller's operations in progress, and reads no result.
    pub async fn has_record(&self, key: &ScopedKey) -> Result<bool, Refused> {
        inspect::has_record(&self.0, key).await
    }

    /// Deletes a key's record, whatever its state, and says whether there was one. The next request
    /// with that key **runs again**. To act on what [`inspect`](Self::inspect) showed, use
    /// [`forget_if_unchanged`](Self::forget_if_unchanged).
    pub async fn forget(&self, key: &ScopedKey) -> Result<bool, StoreError> {
        inspect::forget(&self.0.store, key).await
    }

    /// Deletes the record that [`inspect`](Self::inspect) showed, unless it has changed since, and says
    /// whether it did. A result that arrived meanwhile is so never lost.
    pub async fn forget_if_unchanged(&self, seen: KeyInfo) -> Result<bool, StoreError> {
        inspect::forget_if_unchanged(&self.0.store, seen).await
    }

    /// Refuses new operations from now on, and waits up to `timeout` for running work, finishers and
    /// pending saves. Says how many are unfinished.
    ///
    /// Call it at shutdown, because a server does not wait for work whose client has gone: after the
    /// server has stopped or, on actix-web, whose workers take their tasks with them, just before.
    pub async fn drain(&self, timeout: Duration) -> usize {
        self.1.clear();
        self.0.drain(timeout).await
    }

    /// Memory for a body that a layer reads before it has an operation to [`execute`](Self::execute).
    pub fn room(&self, caller: &CallerId) -> Room {
        self.0.memory.room(tag_of(caller))
    }
}

/// Two engines are equal if one is a clone of the other.
impl PartialEq for Engine {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("limits", &self.0.limits)
            .field("location", &self.0.location)
            .finish_non_exhaustive()
    }
}
