//! Runs a batch of messages as jobs, and gives one answer for each.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use idem_core::{Ending, Fingerprint, RecordId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout_at;
use tracing::Instrument;

use crate::job::{self, Done, Job, RunError};
use crate::operation::{Operation, Refused};
use crate::run::attempt::Attempt;
use crate::run::context::Context;
use crate::run::task;
use crate::telemetry;

/// What became of one message in a batch, and so what to tell its broker.
#[derive(Debug)]
pub enum Answer<T, E> {
    /// It ran and gave this. Acknowledge it.
    Ran(T),
    /// An earlier delivery, or an earlier message of this batch, ran and gave this. Acknowledge it.
    Replayed(T),
    /// It failed or could not be run just now. Leave it to be delivered again.
    TryLater(RunError<E>),
    /// No delivery of it will ever succeed. Send it to the dead letters.
    Refused(RunError<E>),
}

type Answered<T, E> = Result<Done<T>, RunError<E>>;

impl<T, E> From<Answered<T, E>> for Answer<T, E> {
    fn from(answered: Answered<T, E>) -> Self {
        match answered {
            Ok(Done { value, replayed: false }) => Self::Ran(value),
            Ok(Done { value, replayed: true }) => Self::Replayed(value),
            Err(RunError::Refused(refused)) if refused.is_temporary() => {
                Self::TryLater(refused.into())
            }
            Err(failed @ RunError::Failed(_)) => Self::TryLater(failed),
            Err(error) => Self::Refused(error),
        }
    }
}

/// How each message gets its answer. Only the first with each key goes to the store.
enum Role<E> {
    First,
    Duplicate { of: usize, has_same_input: bool },
    Invalid(RunError<E>),
}

/// Gives each message's role, and the operations of the first ones.
fn sort_out<M, E>(
    messages: impl IntoIterator<Item = (Job, M)>,
) -> (Vec<Role<E>>, Vec<(Operation, M)>) {
    let mut seen = HashMap::<RecordId, (usize, Fingerprint)>::default();
    let mut firsts = Vec::new();
    let roles = messages.into_iter().enumerate().map(|(index, (job, message))| {
        let operation = match job.into_operation() {
            Ok(operation) => operation,
            Err(error) => return Role::Invalid(error),
        };
        let &mut (of, fingerprint) =
            seen.entry(operation.id).or_insert((index, operation.fingerprint));
        if of < index {
            return Role::Duplicate { of, has_same_input: fingerprint == operation.fingerprint };
        }
        firsts.push((operation, message));
        Role::First
    });
    (roles.collect(), firsts)
}

fn answer_all<T: Clone, E>(roles: Vec<Role<E>>, firsts: Vec<Answered<T, E>>) -> Vec<Answer<T, E>> {
    let (mut answers, mut firsts) = (Vec::with_capacity(roles.len()), firsts.into_iter());
    for role in roles {
        let answered = match role {
            // There is none only if the runtime is shutting down.
            Role::First => firsts.next().unwrap_or(Err(Refused::Draining.into())),
            Role::Invalid(error) => Err(error),
            Role::Duplicate { of, has_same_input } => match (&answers[of], has_same_input) {
                (Answer::Ran(value) | Answer::Replayed(value), true) => {
                    Ok(Done { value: T::clone(value), replayed: true })
                }
                (Answer::Ran(_) | Answer::Replayed(_), false) => Err(Refused::Mismatch.into()),
                (Answer::Refused(RunError::Refused(refused)), true) => Err(refused.clone().into()),
                _ => Err(Refused::InUse.into()),
            },
        };
        answers.push(answered.into());
    }
    answers
}

/// A panic in `work` is settled and counted as any job's is, and then ends here.
async fn run_one<T, E, F>(
    context: Arc<Context>,
    operation: Operation,
    work: impl FnOnce(Attempt) -> F,
) -> Answered<T, E>
where
    T: Serialize + DeserializeOwned,
    F: Future<Output = Result<T, RunError<E>>>,
{
    let running = task::new(&context, operation, async |attempt: Attempt| {
        let result = work(attempt.clone()).await;
        let settlement = match result {
            Err(RunError::Refused(Refused::Stopped)) => {
                attempt.settlement(Ending::Stopped, Vec::new)
            }
            _ => job::settlement(&attempt, &result),
        };
        (result, settlement)
    });
    job::done(AssertUnwindSafe(running).catch_unwind().await.unwrap_or(Err(Refused::Panicked))?)
}

pub(crate) async fn run_each<M, T, E, F>(
    context: &Arc<Context>,
    messages: impl IntoIterator<Item = (Job, M)>,
    work: impl FnOnce(Attempt, M) -> F + Clone + Send + 'static,
) -> Vec<Answer<T, E>>
where
    M: Send + 'static,
    T: Clone + Serialize + DeserializeOwned + Send + 'static,
    E: Send + 'static,
    F: Future<Output = Result<T, E>> + Send + 'static,
{
    let (roles, firsts) = sort_out(messages);
    let tasks: Vec<_> = (firsts.into_iter())
        .map(|(operation, message)| {
            let work = work.clone();
            let work = async |attempt| work(attempt, message).await.map_err(RunError::Failed);
            tokio::spawn(run_one(Arc::clone(context), operation, work).in_current_span())
        })
        .collect();
    let ended = join_all(tasks).await.into_iter();
    answer_all(roles, ended.map(|ended| ended.unwrap_or(Err(Refused::Draining.into()))).collect())
}

pub(crate) async fn run_together<M, T, E, F>(
    context: &Arc<Context>,
    messages: impl IntoIterator<Item = (Job, M)>,
    work: impl FnOnce(Vec<(Attempt, M)>) -> F + Send + 'static,
) -> Vec<Answer<T, Arc<E>>>
where
    M: Send + 'static,
    T: Clone + Serialize + DeserializeOwned + Send + 'static,
    E: Send + Sync + 'static,
    F: Future<Output = Result<Vec<Result<T, E>>, E>> + Send + 'static,
{
    let (roles, firsts) = sort_out(messages);
    // Each message that turns out to be new reports here. The channel closes once every claim is answered.
    let (report, mut reported) = mpsc::unbounded_channel();
    let each = firsts.into_iter().enumerate().map(|(index, (mut operation, message))| {
        // Two batches that overlap would wait for each other.
        operation.policy.wait = Duration::ZERO;
        let report = report.clone();
        run_one(Arc::clone(context), operation, async move |attempt| {
            let (reply, result) = oneshot::channel();
            let _ = report.send((index, (attempt, message), reply));
            drop(report);
            // There is no result only if the work for all panicked, which has been reported once.
            result.await.unwrap_or_else(|_| resume_unwind(Box::new(())))
        })
    });
    let each = join_all(each.collect::<Vec<_>>());
    drop(report);

    let together = async move {
        let mut new = Vec::new();
        while reported.recv_many(&mut new, usize::MAX).await > 0 {}
        new.sort_by_key(|(index, ..)| *index);
        let (new, replies): (Vec<_>, Vec<_>) =
            new.into_iter().map(|(_, new, reply)| (new, reply)).unzip();
        // Past the time limit the replies are held open, so that each run is stopped at its own limit.
        let Some(results) = results_of(new, work).await else { return replies };
        for (reply, result) in replies.into_iter().zip(results) {
            let _ = reply.send(result);
        }
        Vec::new()
    };
    let answered = tokio::spawn(join(together, each).in_current_span()).await;
    answer_all(roles, answered.map(|(_, answered)| answered).unwrap_or_default())
}

/// Gives one result for each new message, or an empty list after a panic, or `None` at the time limit.
/// With no new message, it gives `None` and does not call `work`.
async fn results_of<M, T, E, F>(
    new: Vec<(Attempt, M)>,
    work: impl FnOnce(Vec<(Attempt, M)>) -> F,
) -> Option<Vec<Result<T, RunError<Arc<E>>>>>
where
    F: Future<Output = Result<Vec<Result<T, E>>, E>>,
{
    let deadline = new.iter().map(|(attempt, _)| attempt.deadline()).min()?;
    let count = new.len();
    let working = AssertUnwindSafe(async { work(new).await }).catch_unwind();
    Some(match timeout_at(deadline, working).await.ok()? {
        Ok(Ok(results)) if results.len() == count => results
            .into_iter()
            .map(|result| result.map_err(|error| RunError::Failed(error.into())))
            .collect(),
        // Nothing tells which messages the results are for, and the work has had its effects.
        Ok(Ok(results)) => {
            telemetry::miscounted(count, results.len());
            (0..count).map(|_| Err(Refused::Stopped.into())).collect()
        }
        Ok(Err(error)) => std::iter::repeat_n(Arc::new(error), count)
            .map(|error| Err(RunError::Failed(error)))
            .collect(),
        Err(_) => Vec::new(),
    })
}
