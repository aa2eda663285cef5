//! What a run can learn and say about itself.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use idem_core::{Disposition, Effect, Ending, Fingerprint, RecordId, derived_key};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use crate::config::LONGEST;
use crate::json;
use crate::memory::Room;
use crate::operation::{Operation, Policy, Settlement, Source};
use crate::run::finish_with::{finish_with, note_unfinished};
use crate::run::state::Run;
use crate::run::step_error::StepError;
use crate::run::steps::{self, Step};
use crate::run::unsaved::{Content, Unsaved};

/// One run of an operation. Clones are the same run.
#[derive(Clone)]
pub struct Attempt(pub(crate) Arc<Run>);

impl Attempt {
    /// A run with no key, as for a unit test: saving does nothing, and derived keys are random.
    pub fn unkeyed(takeover: bool) -> Self {
        let operation = Operation {
            id: RecordId(rand::random()),
            fingerprint: Fingerprint([0; 32]),
            caller: Default::default(),
            policy: Policy::default(),
            source: Source::Client(Bytes::new()),
        };
        Self(Run::new(operation, takeover, None))
    }

    /// Whether an earlier run with this key died, perhaps after having its effect. Reconcile first if so.
    ///
    /// Asking shows that the run has effects elsewhere. If it then fails, the key stays bound to its
    /// input, and the next run is a takeover.
    pub fn is_takeover(&self) -> bool {
        self.0.say(Effect::MayHappen);
        self.0.takeover
    }

    /// An idempotency key to pass to another service: a UUID that is the same for every run of this
    /// request, and differs for each `label`. Asking counts as it does for [`is_takeover`](Self::is_takeover).
    pub fn derived_key(&self, label: &str) -> String {
        self.0.say(Effect::MayHappen);
        derived_key(self.0.operation.id, self.0.operation.fingerprint, label)
    }

    /// Says that the effect has taken place, so the key is spent however this run ends.
    pub fn happened(&self) {
        self.0.say(Effect::Happened);
    }

    /// Says that no effect has taken place, so the key is free again unless the run is stopped at its
    /// time limit. It changes nothing after [`happened`](Self::happened).
    pub fn nothing_happened(&self) {
        self.0.say(Effect::NothingHappened);
    }

    /// Runs `work` as a step, unless an earlier run has, and gives the first result either way.
    ///
    /// An `Ok` is durable before this returns. An `Err` is not recorded. Once a step is recorded, the key
    /// stays bound to its input however the run ends, and the next run resumes.
    ///
    /// Steps are matched by `name`, so they may run concurrently, in a loop, or in another order after a
    /// deploy. A run may use each name once.
    pub async fn step<T, E, F>(&self, name: &str, work: impl FnOnce(Step) -> F) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<StepError>,
        F: Future<Output = Result<T, E>>,
    {
        steps::step(&self.0, name, false, work).await
    }

    /// [`step`](Self::step) for an effect that can be neither repeated nor looked up. Its start is recorded
    /// first. If it then fails or crashes, it never runs again and the operation's outcome is unknown,
    /// unless it said [`nothing_happened`](Step::nothing_happened).
    pub async fn step_at_most_once<T, E, F>(
        &self,
        name: &str,
        work: impl FnOnce(Step) -> F,
    ) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<StepError>,
        F: Future<Output = Result<T, E>>,
    {
        steps::step(&self.0, name, true, work).await
    }

    /// Has the [finisher](crate::Engine::finisher) of this name run with `input` if the operation is
    /// interrupted and nobody retries it. Call it before the first step. The input is durable when this
    /// returns, and a later run does not replace it.
    pub fn finish_with<'a, I: Serialize + ?Sized>(
        &'a self,
        name: &'a str,
        input: &I,
    ) -> impl Future<Output = Result<(), StepError>> + use<'a, I> {
        let input = json::encode(input);
        async move {
            finish_with(&self.0, name, input).await.map_err(|problem| steps::error(name, problem))
        }
    }

    /// Whether another run may have taken the key over: the store has said so, or no renewal has got
    /// through for a whole lease. Look before an effect that cannot be undone.
    ///
    /// It becomes false again if a renewal gets through after all. Without a key it is never true.
    pub fn has_lost_lease(&self) -> bool {
        self.0.lease_left().is_zero()
    }

    /// Waits until [`has_lost_lease`](Self::has_lost_lease) is true, so that long work can be stopped then.
    pub async fn lease_lost(&self) {
        loop {
            let owner = self.0.owner.as_ref();
            let news = owner.and_then(|owner| owner.context.leases.watch(self.0.operation.id));
            match (self.0.lease_left(), news) {
                (Duration::ZERO, _) => return,
                (left, Some(news)) => drop(timeout(left, news).await),
                (left, None) => sleep(left).await,
            }
        }
    }

    /// Memory for a result that a layer is reading. `None` if there is no key.
    pub fn room(&self) -> Option<Room> {
        Some(self.0.owner.as_ref()?.context.memory.room(self.0.operation.caller))
    }

    /// Prepares a job's result for [`Unsaved::save_in`]. The job should then return the same value.
    ///
    /// It fails for a value that JSON would change, such as NaN.
    pub fn result(&self, value: &impl Serialize) -> Result<Unsaved, serde_json::Error> {
        Ok(self.encoded_result(vec![json::encode(value)?.into()]))
    }

    /// [`result`](Self::result) for a layer that brings its own encoding. The parts are joined.
    pub fn encoded_result(&self, parts: Vec<Bytes>) -> Unsaved {
        Unsaved::new(&self.0, Content::Result(parts))
    }

    /// When the run will be stopped.
    pub fn deadline(&self) -> Instant {
        self.0.owner.as_ref().map_or_else(|| Instant::now() + LONGEST, |owner| owner.deadline)
    }

    /// What becomes of the key if the run ends so, given its policy and what it has said.
    pub fn disposition(&self, ending: Ending) -> Disposition {
        Disposition::of(ending, self.0.effect(), self.0.operation.policy.at_most_once)
    }

    /// The [`disposition`](Self::disposition), with `result` called if there is one to store.
    ///
    /// Call it as the run ends, since the ending also decides whether a finisher is still to run.
    pub fn settlement(&self, ending: Ending, result: impl FnOnce() -> Vec<Bytes>) -> Settlement {
        let disposition = self.disposition(ending);
        if disposition != Disposition::Complete {
            note_unfinished(&self.0, ending);
        }
        match disposition {
            Disposition::Complete => Settlement::Complete(result()),
            Disposition::Release => Settlement::Release,
            Disposition::Lapse => Settlement::Lapse,
        }
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt")
            .field("keyed", &self.0.owner.is_some())
            .field("takeover", &self.0.takeover)
            .finish_non_exhaustive()
    }
}
