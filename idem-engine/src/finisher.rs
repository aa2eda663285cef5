//! Finishes operations that were interrupted and whose clients have not come back.
//!
//! Every server that has a finisher asks the store now and then for records that wait for one. It claims
//! those that are due as a retry would, so only one server runs each.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use idem_core::{Ending, Phase, Record, RecordId, Row, Scan, StoreError, Timestamp, Token, Wanted};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::journal::{Journal, Kind, NamedFinisher, Note};
use crate::operation::{Operation, Policy, Settlement, Source};
use crate::run::attempt::Attempt;
use crate::run::context::Context;
use crate::run::recorder::Recorder;
use crate::run::step_error::StepProblem;
use crate::run::task;
use crate::telemetry;

/// So that a backlog, as after a provider's outage, neither floods the provider nor crowds out requests.
const MOST_AT_ONCE: usize = 64;
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(5);
const LONGEST_BETWEEN_TRIES: Duration = Duration::from_secs(60 * 60);
/// How long a record whose finisher this server lacks is passed over, unless it gets a new owner.
const UNKNOWN_FOR: Duration = Duration::from_secs(10 * 60);

/// Gives `None` if the input does not decode.
type Finisher = Arc<dyn Fn(Attempt, &[u8]) -> Option<BoxFuture<'static, Settlement>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Finishers(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    by_name: HashMap<String, Finisher>,
    is_looking: bool,
    /// When each record, under its owner of then, was found to need a finisher that is not here.
    unknown: HashMap<(RecordId, Token), Instant>,
}

impl Finishers {
    pub(crate) fn register<I, F>(
        self: &Arc<Self>,
        context: &Arc<Context>,
        name: &str,
        finish: impl FnOnce(Attempt, I) -> F + Clone + Send + Sync + 'static,
    ) where
        I: DeserializeOwned,
        F: Future<Output = Settlement> + Send + 'static,
    {
        let finisher: Finisher = Arc::new(move |attempt, input| {
            Some(finish.clone()(attempt, serde_json::from_slice(input).ok()?).boxed())
        });
        let mut registry = self.0.lock();
        if !std::mem::replace(&mut registry.is_looking, true) {
            context.runtime.spawn(look_for_ever(Arc::downgrade(context), Arc::downgrade(self)));
        }
        registry.by_name.insert(name.to_owned(), finisher);
        registry.unknown.clear();
        context.finisher_names.lock().insert(name.to_owned());
    }

    /// A finisher may hold the engine, which could then never be dropped.
    pub(crate) fn clear(&self) {
        let finishers = std::mem::take(&mut self.0.lock().by_name);
        drop(finishers);
    }

    /// Remembers the record if this server cannot finish it. `name` is `None` if its journal cannot be read.
    fn find(&self, row: &Row, name: Option<&str>) -> Option<Finisher> {
        let mut registry = self.0.lock();
        let finisher = name.and_then(|name| registry.by_name.get(name)).cloned();
        if finisher.is_none() {
            registry.unknown.insert((row.id, row.record.owner), Instant::now());
        }
        finisher
    }

    fn is_unknown(&self, row: &Row) -> bool {
        self.0.lock().unknown.contains_key(&(row.id, row.record.owner))
    }
}

async fn look_for_ever(context: Weak<Context>, finishers: Weak<Finishers>) {
    let turns = Arc::new(Semaphore::new(MOST_AT_ONCE));
    let pace = |context: Arc<Context>| {
        (context.limits.finish_after, Arc::clone(&context.store.batcher.idle))
    };
    while let Some((after, idle)) = context.upgrade().map(pace) {
        idle.sleep().await;
        sleep((after / 2).min(LONGEST_BETWEEN_LOOKS)).await;
        if let Some((context, finishers)) = context.upgrade().zip(finishers.upgrade()) {
            // A failure has been logged as an outage, and the next look starts over.
            let _ = start_those_due(&context, &finishers, &turns).await;
        }
    }
}

async fn start_those_due(
    context: &Arc<Context>,
    finishers: &Arc<Finishers>,
    turns: &Arc<Semaphore>,
) -> Result<(), StoreError> {
    finishers.0.lock().unknown.retain(|_, since| since.elapsed() < UNKNOWN_FOR);
    let mut scan = Scan::of(Wanted::WithFinisher);
    loop {
        let page = context.store.scan(scan.clone()).await?;
        // One that is long overdue is one that no server can run, and no reason to stay awake.
        let is_coming = |row: &Row| {
            row.record.finish_at().is_some_and(|at| page.now < at.after(context.timing.idle_after))
        };
        if page.rows.iter().any(is_coming) {
            context.store.batcher.idle.note_use(Instant::now());
        }
        let after = context.limits.finish_after;
        let is_to_start =
            |row: &Row| is_due(&row.record, page.now, after) && !finishers.is_unknown(row);
        for row in page.rows.into_iter().filter(is_to_start) {
            let Ok(turn) = Arc::clone(turns).acquire_owned().await else { return Ok(()) };
            let finish = finish(Arc::clone(context), Arc::clone(finishers), row.id, row.record);
            tokio::spawn(finish.map(|_| drop(turn)));
        }
        if page.next.is_none() {
            return Ok(());
        }
        scan.from = page.next;
    }
}

/// After a crash, too, the client gets `after` in which to come back by itself.
fn is_due(record: &Record, now: Timestamp, after: Duration) -> bool {
    matches!(record.phase, Phase::InFlight { lease_until, finish_at: Some(finish_at), .. }
        if finish_at <= now && lease_until.after(after) <= now)
}

async fn finish(
    context: Arc<Context>,
    finishers: Arc<Finishers>,
    id: RecordId,
    seen: Record,
) -> Option<()> {
    // If it has changed, another server has been at it since the scan.
    let row = context.store.read_with_journal(id).await.ok()?.filter(|row| row.record == seen)?;
    let fingerprint = seen.fingerprint;
    let named =
        Journal::open(&context.sealer, id, fingerprint, &row.journal).and_then(|it| it.finisher);
    let finisher = finishers.find(&row, named.as_ref().map(|named| &*named.name));
    let Some((finisher, named)) = finisher.zip(named) else {
        // Another server may have it.
        telemetry::finisher_unknown(id);
        return None;
    };

    let policy = Policy { retention: named.retention, ..Policy::default() };
    let operation =
        Operation { id, fingerprint, policy, caller: Default::default(), source: Source::Finisher };
    let work = async |attempt: Attempt| {
        let settlement = try_once(&context, &attempt, &named, finisher, seen.finish_at()).await;
        ((), settlement.unwrap_or(Settlement::Release))
    };
    task::new(&context, operation, work).await.ok().map(drop)
}

async fn try_once(
    context: &Context,
    attempt: &Attempt,
    named: &NamedFinisher,
    finisher: Finisher,
    due_at: Option<Timestamp>,
) -> Result<Settlement, StepProblem> {
    let (run, name) = (&*attempt.0, &named.name);
    let (id, limits) = (run.operation.id, context.limits);
    let recorder = Recorder::of(run).await?;
    // Between the scan and the claim, another run may have called the finisher off or put it back.
    if recorder.progress.lock().finish_at != due_at {
        return Ok(Settlement::Release);
    }
    let (input, tried): (Bytes, _) = match &mut recorder.progress.lock().journal {
        Journal { finisher: Some(current), tries, .. } if current.name == *name => {
            *tries += 1;
            (current.input.clone(), *tries - 1)
        }
        // The record was deleted or changed just before the claim.
        _ => return Ok(Settlement::Release),
    };
    let pause = limits.finish_after.saturating_mul(1 << (tried + 1).min(20));
    let pause = pause.min(LONGEST_BETWEEN_TRIES.max(limits.finish_after));

    if tried < limits.finisher_tries {
        // Both come first, so that a finisher which crashes its server also backs off and gives up.
        recorder
            .append(recorder.take_number(), Note { kind: Kind::Tried, name, content: &[] })
            .await?;
        recorder.schedule_finisher(Some(pause)).await?;
        let finishing = async {
            let Some(finishing) = finisher(attempt.clone(), &input) else {
                telemetry::finisher_cannot_read(id, name);
                return Settlement::Release;
            };
            finishing.await
        };
        let settlement = AssertUnwindSafe(finishing).catch_unwind().await;
        if let finished @ Settlement::Complete(_) =
            settlement.unwrap_or_else(|_| attempt.settlement(Ending::Failed, Vec::new))
        {
            telemetry::finisher_finished(id, name);
            return Ok(finished);
        }
    }
    let tries_again = tried + 1 < limits.finisher_tries && !run.is_outcome_unknown.load(SeqCst);
    recorder.schedule_finisher(tries_again.then_some(pause)).await?;
    if tries_again {
        telemetry::finisher_failed(id, name)
    } else {
        telemetry::finisher_gave_up(id, name)
    }
    Ok(Settlement::Lapse)
}
