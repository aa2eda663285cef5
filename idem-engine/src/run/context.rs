//! What every run of one engine shares.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use idem_core::{Location, Store};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::admission::Places;
use crate::config::{LONGEST, Limits};
use crate::lease::renew::Renewer;
use crate::lease::table::Leases;
use crate::lease::timing::Timing;
use crate::memory::Memory;
use crate::seal::Sealer;
use crate::slots::Slots;
use crate::store::batch::Batcher;
use crate::store::client::StoreClient;
use crate::store::health::Health;
use crate::store::idle::Idle;
use crate::store::purge::purge_for_ever;
use crate::store::watch::watch_for_ever;
use crate::store::withdraw::Withdrawals;
use crate::watchdog::Watchdog;

/// Half of the calls that a Postgres store makes at once by default.
const LOOK_UPS_AT_ONCE: usize = 2;

/// How a test has a run end after a step. See [`interrupt_after`](crate::Engine::interrupt_after).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// The step gives an error, although it has run and is recorded.
    Fail,
    /// The run is dropped, and its key is left as a dead server's would be once its lease had lapsed.
    Crash,
}

/// The background work goes on until the engine and the last of its runs have dropped this.
pub(crate) struct Context {
    pub(crate) store: StoreClient,
    pub(crate) location: Option<Location>,
    pub(crate) sealer: Arc<Sealer>,
    pub(crate) limits: Limits,
    pub(crate) timing: Timing,
    pub(crate) in_progress: Arc<Places>,
    /// Duplicates that wait for another's result are counted apart, so that they cannot crowd out new keys.
    pub(crate) waiting: Arc<Places>,
    /// Turns to ask whether a key has a record, which takes a connection that claims need too.
    pub(crate) look_ups: Semaphore,
    pub(crate) memory: Arc<Memory>,
    pub(crate) withdrawals: Arc<Withdrawals>,
    pub(crate) leases: Arc<Leases>,
    /// For each key that is running on another server, the one waiting duplicate that polls the store.
    pub(crate) pollers: Arc<Slots<()>>,
    pub(crate) finisher_names: Mutex<HashSet<String>>,
    /// By the name of the step that each is to follow. Only tests make this.
    interruptions: OnceLock<Mutex<HashMap<String, Interruption>>>,
    pub(crate) runtime: Handle,
    pub(crate) watchdog: Watchdog,
    background: [JoinHandle<()>; 4],
}

impl Context {
    pub(crate) fn start(
        store: Arc<dyn Store>,
        sealer: Sealer,
        limits: Limits,
        runtime: Handle,
    ) -> io::Result<Arc<Self>> {
        let (deadline, location) = (limits.deadline, store.profile().durable);
        let timing = Timing::of(limits.lease, deadline);
        let health = Health::new(timing.harmless_outage, timing.after_outage, location.is_some())
            .with_longest_gap(timing.longest_gap);
        let idle = Idle::new(location.is_some().then_some(timing.idle_after));
        let batcher = Batcher::new(store, deadline, health, idle, runtime.clone());
        let store = StoreClient { batcher: Arc::clone(&batcher), deadline };
        let most = limits.max_in_progress;
        let withdrawals = Withdrawals::new(store.clone(), timing.release_again_for, most as usize);
        let (in_progress, leases) = (Places::new(most), Leases::new());
        let renewer =
            Renewer { leases: Arc::clone(&leases), batcher: Arc::clone(&batcher), timing };

        let watched = Arc::clone(&in_progress);
        let renew_overdue = renewer.clone().renew_for_ever(timing.overdue_at);
        let watchdog =
            Watchdog::start(runtime.clone(), move || watched.taken() > 0, renew_overdue)?;
        let background = [
            runtime.spawn(renewer.renew_for_ever(timing.renew_at)),
            runtime.spawn(Arc::clone(&withdrawals).release_for_ever()),
            runtime.spawn(purge_for_ever(store.clone(), timing.watch_every)),
            runtime.spawn(watch_for_ever(store.clone(), timing.watch_every, location.is_some())),
        ];
        Ok(Arc::new(Self {
            store,
            location,
            sealer: sealer.into(),
            limits,
            timing,
            in_progress,
            waiting: Places::new(most),
            look_ups: Semaphore::new(LOOK_UPS_AT_ONCE),
            memory: Memory::new(limits.max_memory),
            withdrawals,
            leases,
            pollers: Slots::new(),
            finisher_names: Mutex::default(),
            interruptions: OnceLock::new(),
            runtime,
            watchdog,
            background,
        }))
    }

    pub(crate) fn interrupt_after(&self, step: &str, how: Interruption) {
        self.interruptions.get_or_init(Mutex::default).lock().insert(step.to_owned(), how);
    }

    pub(crate) fn has_interruptions(&self) -> bool {
        self.interruptions.get().is_some()
    }

    pub(crate) fn take_interruption(&self, step: &str) -> Option<Interruption> {
        self.interruptions.get()?.lock().remove(step)
    }

    /// Says how many operations are unfinished.
    pub(crate) async fn drain(&self, timeout: Duration) -> usize {
        let until = Instant::now() + timeout.min(LONGEST);
        let finish = async {
            self.in_progress.drain().await;
            // One try only: nothing ran under these claims, so a store that is away is not worth waiting for.
            self.withdrawals.release_all().await;
        };
        let _ = timeout_at(until, finish).await;
        self.in_progress.taken()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.background.iter().for_each(JoinHandle::abort);
    }
}
