//! Runs a step once, and gives every later run its recorded result.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytes::Bytes;
use idem_core::{Effect, derived_key};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::journal::{Kind, Note, StepState};
use crate::memory::UNCOUNTED_BYTES;
use crate::operation::Refused;
use crate::run::context::Interruption;
use crate::run::recorder::{Recorder, seal};
use crate::run::state::Run;
use crate::run::step_error::{
    MAX_JOURNAL_BYTES, MAX_STEP_BYTES, MAX_STEPS, StepError, StepProblem,
};
use crate::run::unsaved::{Content, Unsaved};
use crate::{json, telemetry};

/// One step while it runs. Clones are the same step.
#[derive(Clone)]
pub struct Step(Arc<Running>);

struct Running {
    run: Arc<Run>,
    name: String,
    /// The journal number for this step's result. `save_in` and the engine both write it, and the first write wins.
    number: u32,
    may_have_run: bool,
    had_no_effect: AtomicBool,
}

impl Step {
    /// An idempotency key to pass to another service: a UUID that is the same for every run of this step.
    /// It is the attempt's derived key for the step's name.
    pub fn key(&self) -> String {
        let Running { run, name, .. } = &*self.0;
        derived_key(run.operation.id, run.operation.fingerprint, name)
    }

    /// Whether an earlier run may have got this far without recording a result. Look before acting if so.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run
    }

    /// Prepares the step's result to be saved in its own transaction. The step should then return the same value.
    pub fn result(&self, value: &impl Serialize) -> Result<Unsaved, StepError> {
        let Running { run, name, number, .. } = &*self.0;
        let content =
            &fitting(json::encode(value)).ok_or_else(|| error(name, StepProblem::Unrecordable))?;
        let entry = seal(run, *number, &Note { kind: Kind::Finished, name, content });
        Ok(Unsaved::new(run, Content::Step(entry)))
    }

    /// Says that an at-most-once step is about to fail without having had its effect, so that it may run again.
    pub fn nothing_happened(&self) {
        self.0.had_no_effect.store(true, SeqCst);
    }
}

pub(crate) async fn step<T, E, F>(
    run: &Arc<Run>,
    name: &str,
    at_most_once: bool,
    work: impl FnOnce(Step) -> F,
) -> Result<T, E>
where
    T: Serialize + DeserializeOwned,
    E: From<StepError>,
    F: Future<Output = Result<T, E>>,
{
    let fail = |problem| error(name, problem);
    let recorder = Recorder::of(run).await.map_err(fail)?;
    if let Some(json) = look_up(run, recorder, name).map_err(fail)? {
        telemetry::step("replayed");
        return Ok(serde_json::from_slice(&json).map_err(|_| fail(StepProblem::Undecodable))?);
    }

    run.say(Effect::MayHappen);
    let mark = |kind| Note { kind, name, content: &[] };
    if at_most_once {
        recorder.append_start(name).await.map_err(fail)?;
        // That may have had to wait out an outage.
        if run.lease_left().is_zero() {
            recorder.append_step(recorder.take_number(), mark(Kind::Undone)).await.map_err(fail)?;
            return Err(fail(StepProblem::LeaseLost).into());
        }
    }
    let step = Step(Arc::new(Running {
        run: Arc::clone(run),
        name: name.to_owned(),
        number: recorder.take_number(),
        may_have_run: run.takeover && !at_most_once,
        had_no_effect: false.into(),
    }));
    let value = match work(step.clone()).await {
        Ok(value) => value,
        Err(error) => {
            telemetry::step("failed");
            if at_most_once && step.0.had_no_effect.load(SeqCst) {
                recorder
                    .append_step(recorder.take_number(), mark(Kind::Undone))
                    .await
                    .map_err(fail)?;
            }
            return Err(error);
        }
    };

    // The step has had its effect, so it is recorded even if its result cannot be.
    let mut json = fitting(json::encode_readable(&value)).filter(|json| {
        // Concurrent steps all passed the limit before any of them was recorded.
        json.len() <= UNCOUNTED_BYTES || recorder.progress.lock().journal.bytes < MAX_JOURNAL_BYTES
    });
    let finished = Note { content: json.as_deref().unwrap_or_default(), ..mark(Kind::Finished) };
    let mut recorded = recorder.append_step(step.0.number, finished).await;
    if matches!(recorded, Err(StepProblem::Store(Refused::Full))) && json.take().is_some() {
        recorded = recorder.append_step(step.0.number, mark(Kind::Finished)).await;
    }
    recorded.map_err(fail)?;
    telemetry::step("ran");
    interrupt_if_asked(run, name).await.map_err(fail)?;
    Ok(json.map(|_| value).ok_or_else(|| fail(StepProblem::Unrecordable))?)
}

/// Gives the step's recorded result, or `None` if it is to run now.
fn look_up(run: &Run, recorder: Recorder<'_>, name: &str) -> Result<Option<Bytes>, StepProblem> {
    check_name(name)?;
    let has_lost_lease = run.lease_left().is_zero();
    let progress = &mut *recorder.progress.lock();
    if !progress.names.insert(name.to_owned()) {
        return Err(StepProblem::Repeated);
    }
    match progress.journal.steps.get(name) {
        Some((_, StepState::Finished(json))) if json.is_empty() => Err(StepProblem::Unrecordable),
        Some((_, StepState::Finished(json))) => Ok(Some(json.clone())),
        Some((_, StepState::Started)) => {
            run.is_outcome_unknown.store(true, SeqCst);
            Err(StepProblem::OutcomeUnknown)
        }
        None if has_lost_lease => Err(StepProblem::LeaseLost),
        None if progress.names.len() > MAX_STEPS => Err(StepProblem::TooMany),
        None if progress.journal.bytes >= MAX_JOURNAL_BYTES => Err(StepProblem::JournalFull),
        None => Ok(None),
    }
}

async fn interrupt_if_asked(run: &Run, name: &str) -> Result<(), StepProblem> {
    let Some(owner) = &run.owner else { return Ok(()) };
    match owner.context.take_interruption(name) {
        None => Ok(()),
        Some(Interruption::Fail) => Err(StepProblem::Interrupted),
        Some(Interruption::Crash) => {
            owner.crash.notify_one();
            std::future::pending().await
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<(), StepProblem> {
    (1..=255).contains(&name.len()).then_some(()).ok_or(StepProblem::Name)
}

pub(super) fn fitting(json: Result<Vec<u8>, serde_json::Error>) -> Option<Vec<u8>> {
    json.ok().filter(|json| json.len() <= MAX_STEP_BYTES)
}

pub(crate) fn error(name: &str, problem: StepProblem) -> StepError {
    StepError { name: name.to_owned(), problem }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("name", &self.0.name).finish_non_exhaustive()
    }
}
