//! Takes one operation through its stages, in a task of its own.

use std::any::Any;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use idem_core::Ending;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, Span, debug_span};

use crate::detach::SpawnedIfDropped;
use crate::operation::{Execution, Operation, Refused, Settlement};
use crate::run::attempt::Attempt;
use crate::run::claim::{Claimed, Owned, open};
use crate::run::context::Context;
use crate::run::finish_with::call_off_a_needless_finisher;
use crate::run::settle::{Overruled, settle};
use crate::run::state::{Owner, Run};
use crate::run::wait::claim_or_wait;
use crate::telemetry;
use crate::timeout::limited;

pub(crate) async fn spawn<T, F>(
    context: &Arc<Context>,
    operation: Operation,
    work: impl FnOnce(Attempt) -> F + Send + 'static,
) -> Result<Execution<T>, Refused>
where
    T: Send + 'static,
    F: Future<Output = (T, Settlement)> + Send + 'static,
{
    join(tokio::spawn(new(context, operation, work))).await
}

/// Like [`spawn`], but the task is made only once there is work to run, so a replay needs none.
///
/// The claim goes on only while the caller polls. That suits a server, and not a job in a slow stream.
pub(crate) async fn claim_and_spawn<T, F>(
    context: &Arc<Context>,
    operation: Operation,
    work: impl FnOnce(Attempt) -> F + Send + 'static,
) -> Result<Execution<T>, Refused>
where
    T: Send + 'static,
    F: Future<Output = (T, Settlement)> + Send + 'static,
{
    let (runtime, context, span) = (&context.runtime, Arc::clone(context), Span::current());
    let begin = async move {
        let answer = match claim_key(&context, &operation).await {
            Ok(Claimed::Owned(owned)) => {
                let task = async move {
                    counted(&operation, run(&context, &operation, owned, work).await)
                };
                return Either::Left(tokio::spawn(Box::pin(task).instrument(span)));
            }
            Ok(Claimed::Replay(result)) => Ok(Execution::Replayed(result)),
            Err(refused) => Err(refused),
        };
        Either::Right(counted(&operation, answer))
    };
    match SpawnedIfDropped::new(begin, runtime).await {
        Either::Left(task) => join(task).await,
        Either::Right(answer) => answer,
    }
}

/// The task and each of its stages is boxed. Spawning copies a future several times, and
/// allocators are much faster with a few small blocks than with one of several kilobytes.
pub(crate) fn new<T, F: Future<Output = (T, Settlement)>, W: FnOnce(Attempt) -> F>(
    context: &Arc<Context>,
    operation: Operation,
    work: W,
) -> impl Future<Output = Result<Execution<T>, Refused>> + use<T, F, W> {
    let context = Arc::clone(context);
    let task = async move {
        let answer = match claim_key(&context, &operation).await {
            Ok(Claimed::Owned(owned)) => run(&context, &operation, owned, work).await,
            Ok(Claimed::Replay(result)) => Ok(Execution::Replayed(result)),
            Err(refused) => Err(refused),
        };
        counted(&operation, answer)
    };
    Box::pin(task).in_current_span()
}

fn counted<T>(
    operation: &Operation,
    answer: Result<Execution<T>, Refused>,
) -> Result<Execution<T>, Refused> {
    telemetry::answered(operation.id, answer.as_ref());
    answer
}

fn claim_key(
    context: &Context,
    operation: &Operation,
) -> impl Future<Output = Result<Claimed, Refused>> {
    Box::pin(claim_or_wait(context, operation))
        .instrument(debug_span!("idem.claim", id = ?operation.id))
}

async fn run<T, F: Future<Output = (T, Settlement)>>(
    context: &Arc<Context>,
    operation: &Operation,
    Owned { hold, takeover }: Owned,
    work: impl FnOnce(Attempt) -> F,
) -> Result<Execution<T>, Refused> {
    if takeover {
        telemetry::took_over(operation.id);
    }

    let deadline = Instant::now() + context.limits.max_run;
    let owner =
        Owner { context: Arc::clone(context), token: hold.token, deadline, crash: Notify::new() };
    let attempt = Attempt(Run::new(operation.clone(), takeover, Some(owner)));
    let (ended, settlement) = perform(&attempt, work).await;
    if matches!(settlement, Settlement::Release) && attempt.0.must_resume() {
        call_off_a_needless_finisher(&attempt.0);
    }
    let is_unknown =
        attempt.0.is_outcome_unknown.load(SeqCst) && !matches!(settlement, Settlement::Complete(_));

    let settle = Box::pin(settle(context, operation, hold, settlement, attempt.0.must_resume()));
    match (settle.instrument(debug_span!("idem.settle", id = ?operation.id)).await, ended) {
        (Some(Overruled::OwnSave(sealed)), Ok(value)) => {
            Ok(Execution::Saved { value, stored: open(context, operation, &sealed)? })
        }
        (Some(Overruled::OwnSave(sealed) | Overruled::OtherResult(sealed)), _) => {
            open(context, operation, &sealed).map(Execution::Replayed)
        }
        (Some(Overruled::OtherOwner), _) => Err(Refused::InUse),
        (None, _) if is_unknown => Err(Refused::OutcomeUnknown),
        (None, Ok(value)) => Ok(Execution::Ran(value)),
        (None, Err(None)) => Err(Refused::Stopped),
        (None, Err(Some(panic))) => {
            telemetry::panicked();
            resume_unwind(panic)
        }
    }
}

/// Gives the work's value, or else its panic, or `Err(None)` if it was stopped.
async fn perform<T, F: Future<Output = (T, Settlement)>>(
    attempt: &Attempt,
    work: impl FnOnce(Attempt) -> F,
) -> (Result<T, Option<Box<dyn Any + Send>>>, Settlement) {
    let running = async {
        let mut running = Box::pin(work(attempt.clone()));
        let in_time = limited(running.as_mut(), || sleep_until(attempt.deadline()));
        match attempt.0.owner.as_ref().filter(|owner| owner.context.has_interruptions()) {
            None => Some(in_time.await),
            Some(owner) => {
                match select(Box::pin(in_time), Box::pin(owner.crash.notified())).await {
                    Either::Left((ended, _)) => Some(ended),
                    Either::Right(_) => None,
                }
            }
        }
    };
    match AssertUnwindSafe(running).catch_unwind().await {
        Ok(Some(Some((value, settlement)))) => (Ok(value), settlement),
        Ok(Some(None)) => (Err(None), attempt.settlement(Ending::Stopped, Vec::new)),
        // A test asked for a crash, which leaves no time to store anything.
        Ok(None) => (Err(None), Settlement::Lapse),
        Err(panic) => (Err(Some(panic)), attempt.settlement(Ending::Failed, Vec::new)),
    }
}

pub(crate) async fn join<T>(task: JoinHandle<Result<T, Refused>>) -> Result<T, Refused> {
    task.await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        // Only a runtime that is shutting down cancels the task.
        Err(_) => Err(Refused::Draining),
    })
}
