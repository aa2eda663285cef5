use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use idem_core::{
    Action, Clock, Command, Location, Outcome, Page, Profile, Purged, RecordId, Scan, Store,
    StoreError, Timestamp, async_trait,
};
use idem_engine::{Attempt, Done, Engine, EngineBuilder, Job, MemoryStore, Refused, RunError};
use idem_testkit::FailingStore;
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const LEASE: Duration = Duration::from_secs(60);

pub(crate) type Answer = Result<Done<u32>, RunError<&'static str>>;

/// Follows Tokio's paused time.
#[derive(Debug)]
struct TokioClock(Instant);

impl Clock for TokioClock {
    fn now(&self) -> Timestamp {
        Timestamp(0).after(self.0.elapsed())
    }
}

pub(crate) fn memory() -> MemoryStore {
    MemoryStore::new().clock(TokioClock(Instant::now()))
}

/// One store, and a count of the runs by all its servers.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) store: Arc<MemoryStore>,
    runs: Arc<AtomicU32>,
    is_durable: bool,
}

/// An engine with a link to the store that can be watched and broken.
#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) engine: Engine,
    pub(crate) link: FailingStore,
    pub(crate) spy: Arc<Spy>,
    runs: Arc<AtomicU32>,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::on(memory())
    }

    pub(crate) fn on(store: MemoryStore) -> Self {
        Self { store: Arc::new(store), runs: Arc::default(), is_durable: false }
    }

    /// Has the store say that it outlives its servers.
    pub(crate) fn durable(self) -> Self {
        Self { is_durable: true, ..self }
    }

    pub(crate) fn server(&self) -> Server {
        self.server_with(Engine::builder())
    }

    pub(crate) fn server_with(&self, builder: EngineBuilder) -> Server {
        let link = FailingStore::new(Arc::clone(&self.store));
        let spy = Arc::new(Spy {
            store: link.clone(),
            calls: Mutex::default(),
            latency: Mutex::default(),
            busy: Mutex::default(),
            swallowed: Mutex::default(),
            polls: Mutex::default(),
            unreachable: Mutex::default(),
            is_durable: self.is_durable,
        });
        Server {
            engine: if self.is_durable { builder.plaintext() } else { builder }
                .store(Arc::clone(&spy))
                .unwrap(),
            link,
            spy,
            runs: Arc::clone(&self.runs),
        }
    }

    pub(crate) fn runs(&self) -> u32 {
        self.runs.load(SeqCst)
    }
}

impl Server {
    /// Runs a job whose result is the number of its run.
    pub(crate) async fn run(&self, job: Job) -> Answer {
        self.run_with(job, |_, run| Ok(run)).await
    }

    pub(crate) async fn run_with(
        &self,
        job: Job,
        work: impl FnOnce(Attempt, u32) -> Result<u32, &'static str> + Send + 'static,
    ) -> Answer {
        let runs = Arc::clone(&self.runs);
        self.engine
            .run(job, async move |attempt| work(attempt, runs.fetch_add(1, SeqCst) + 1))
            .await
    }

    /// Starts a job that takes a while, and lets it get going.
    pub(crate) async fn begin(&self, job: Job, takes: Duration) -> JoinHandle<Answer> {
        let Self { engine, runs, .. } = self.clone();
        let work = async move |_| {
            let run = runs.fetch_add(1, SeqCst) + 1;
            sleep(takes).await;
            Ok(run)
        };
        let running = tokio::spawn(async move { engine.run(job, work).await });
        sleep(Duration::from_millis(1)).await;
        running
    }

    pub(crate) fn spawn(&self, job: Job) -> JoinHandle<Answer> {
        let server = self.clone();
        tokio::spawn(async move { server.run(job).await })
    }
}

/// Records each call. It asks for batches, one call at a time.
pub(crate) struct Spy {
    store: FailingStore,
    pub(crate) calls: Mutex<Vec<Vec<Action>>>,
    pub(crate) latency: Mutex<Duration>,
    /// How many more calls are answered with Busy.
    pub(crate) busy: Mutex<u32>,
    /// How many more calls have no effect and are never answered.
    pub(crate) swallowed: Mutex<u32>,
    /// How many scans and purges there have been.
    pub(crate) polls: Mutex<u32>,
    /// A record that is out of reach while the others are not, as when one node of a cluster is down.
    pub(crate) unreachable: Mutex<Option<(RecordId, Unreachable)>>,
    is_durable: bool,
}

/// What fails when a call has a command for a record that is out of reach.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unreachable {
    FailsItsCommand,
    FailsTheCall,
}

#[async_trait]
impl Store for Spy {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        self.calls.lock().push(commands.iter().map(|command| command.action.clone()).collect());
        if count_down(&self.swallowed) {
            return std::future::pending().await;
        }
        if count_down(&self.busy) {
            return Ok(vec![Outcome::Busy; commands.len()]);
        }
        let unreachable = *self.unreachable.lock();
        if let Some((id, how)) =
            unreachable.filter(|(id, _)| commands.iter().any(|it| it.id == *id))
        {
            let (error, mut outcomes) = (StoreError::new("its node is down"), Vec::new());
            for command in commands {
                match how {
                    Unreachable::FailsTheCall => return Err(error),
                    _ if command.id == id => outcomes.push(Outcome::Failed(error.clone())),
                    _ => outcomes.extend(self.store.apply(vec![command]).await?),
                }
            }
            return Ok(outcomes);
        }
        let outcomes = self.store.apply(commands).await;
        let latency = *self.latency.lock();
        if !latency.is_zero() {
            sleep(latency).await;
        }
        outcomes
    }

    async fn scan(&self, scan: Scan) -> Result<Page, StoreError> {
        *self.polls.lock() += 1;
        self.store.scan(scan).await
    }

    async fn purge(&self, limit: usize) -> Result<Purged, StoreError> {
        *self.polls.lock() += 1;
        self.store.purge(limit).await
    }

    fn profile(&self) -> Profile {
        let location = Location { kind: "test", id: String::new() };
        Profile {
            durable: self.is_durable.then_some(location),
            calls_in_flight: Some(NonZeroUsize::MIN),
        }
    }
}

fn count_down(counter: &Mutex<u32>) -> bool {
    let mut left = counter.lock();
    left.checked_sub(1).map(|less| *left = less).is_some()
}

pub(crate) fn job(key: impl ToString) -> Job {
    Job::new("charge", key.to_string(), &100)
}

pub(crate) fn ran(value: u32) -> Done<u32> {
    Done { value, replayed: false }
}

pub(crate) fn replayed(value: u32) -> Done<u32> {
    Done { value, replayed: true }
}

#[track_caller]
pub(crate) fn refusal(answer: Answer) -> Refused {
    match answer {
        Err(RunError::Refused(refused)) => refused,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

macro_rules! assert_refused {
    ($answer:expr, $pattern:pat) => {{
        let refused = $crate::support::refusal($answer);
        assert!(matches!(refused, $pattern), "refused as {refused:?}");
    }};
}
pub(crate) use assert_refused;

/// Each counter's value and each histogram's number of samples, by its name and labels.
pub(crate) fn counts(recorder: &DebuggingRecorder) -> BTreeMap<String, usize> {
    let mut seen = BTreeMap::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let labels: String =
            key.key().labels().map(|label| format!(" {}", label.value())).collect();
        let count = match value {
            DebugValue::Counter(count) => count as usize,
            DebugValue::Histogram(samples) => samples.len(),
            other => panic!("{other:?}"),
        };
        seen.insert(format!("{}{labels}", key.key().name()), count);
    }
    seen
}
