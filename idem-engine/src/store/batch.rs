//! Turns many waiting commands into one call to the store, and so into one commit.
//!
//! Nothing waits on a timer: a batch is whatever arrived while the store was busy.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use idem_core::{Action, Command, Outcome, Store, StoreError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::store::health::Health;
use crate::store::idle::Idle;
use crate::telemetry;
use crate::timeout::guarded;

pub(crate) const MAX_COMMANDS: usize = 256;
/// The most bytes of responses in a batch. A longer response goes alone.
const MAX_BYTES: usize = 4 << 20;
/// A call gets another deadline for each this many bytes, or a slow link could never save a long response.
const BYTES_PER_DEADLINE: usize = 8 << 20;

type Reply = oneshot::Sender<Result<Outcome, StoreError>>;

pub(crate) struct Batcher {
    pub(crate) store: Arc<dyn Store>,
    max_calls: Option<NonZeroUsize>,
    deadline: Duration,
    pub(crate) health: Health,
    pub(crate) idle: Arc<Idle>,
    runtime: Handle,
    queue: Mutex<Queue>,
    /// Whether the last batch held more than one command. If so, the sender yields once to let more queue up.
    is_loaded: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// Commands of work that has begun. They go before claims.
    urgent: VecDeque<(Command, Reply)>,
    claims: VecDeque<(Command, Reply)>,
    /// How many claims have left the queue. With those still in it, that gives each claim a number.
    claims_gone: u64,
    /// Calls at the store, and the commands in them.
    calls: usize,
    in_calls: usize,
    /// A task is about to take what is waiting.
    gathering: bool,
}

impl Queue {
    /// Says whether the caller is now the one to take a batch.
    ///
    /// A further call costs a further commit, so it is made only for a batch that is not much smaller
    /// than those at the store.
    fn begin_gathering(&mut self, max_calls: NonZeroUsize) -> bool {
        let waiting = self.urgent.len() + self.claims.len();
        let worthwhile = waiting > 0 && waiting * (self.calls + 1) >= self.in_calls;
        let begins = worthwhile && !self.gathering && self.calls < max_calls.get();
        self.gathering |= begins;
        begins
    }

    fn take_batch(&mut self) -> (Vec<Command>, Vec<Reply>) {
        let size = MAX_COMMANDS.min(self.urgent.len() + self.claims.len());
        let (mut commands, mut replies) = (Vec::with_capacity(size), Vec::with_capacity(size));
        let mut bytes = 0;
        while commands.len() < MAX_COMMANDS {
            let is_claim = self.urgent.is_empty();
            let line = if is_claim { &mut self.claims } else { &mut self.urgent };
            let fits = |(command, _): &mut _| {
                commands.is_empty() || bytes + response_bytes(command) <= MAX_BYTES
            };
            let Some((command, reply)) = line.pop_front_if(fits) else { break };
            self.claims_gone += u64::from(is_claim);
            // Otherwise its sender has given up, and a late claim would hold its key for nobody.
            if !reply.is_closed() {
                bytes += response_bytes(&command);
                commands.push(command);
                replies.push(reply);
            }
        }
        self.gathering = false;
        self.calls += 1;
        self.in_calls += commands.len();
        (commands, replies)
    }

    fn end_call(&mut self, commands: usize) {
        self.calls -= 1;
        self.in_calls -= commands;
    }
}

fn response_bytes(command: &Command) -> usize {
    match &command.action {
        Action::Complete { response, .. } => response.0.len(),
        Action::Append { entry, .. } => entry.sealed.0.len(),
        Action::Swap(swap) => swap.to.as_ref().map_or(0, |to| {
            let entries = to.entries.iter().map(|entry| &entry.sealed);
            entries.chain(to.record.response()).map(|sealed| sealed.0.len()).sum()
        }),
        _ => 0,
    }
}

impl Batcher {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        deadline: Duration,
        health: Health,
        idle: Idle,
        runtime: Handle,
    ) -> Arc<Self> {
        let max_calls = store.profile().calls_in_flight;
        Arc::new(Self {
            store,
            max_calls,
            deadline,
            health,
            idle: idle.into(),
            runtime,
            queue: Mutex::default(),
            is_loaded: AtomicBool::new(false),
        })
    }

    /// A Claim that has to queue is given its `number`, for [`is_queued`](Self::is_queued).
    pub(crate) async fn submit(
        self: &Arc<Self>,
        command: &Command,
        number: &mut Option<u64>,
    ) -> Result<Outcome, StoreError> {
        let Some(max_calls) = self.max_calls else {
            return self
                .call(vec![command.clone()], self.deadline)
                .await
                .map(|mut outcomes| outcomes.swap_remove(0));
        };
        let (reply, outcome) = oneshot::channel();
        let begins = {
            let mut queue = self.queue.lock();
            match command.action {
                Action::Claim(_) => {
                    *number = Some(queue.claims_gone + queue.claims.len() as u64);
                    queue.claims.push_back((command.clone(), reply));
                }
                _ => queue.urgent.push_back((command.clone(), reply)),
            }
            queue.begin_gathering(max_calls)
        };
        if begins {
            self.spawn_sender(max_calls);
        }
        outcome.await.unwrap_or_else(|_| {
            Err(StoreError::new(
                "the engine's task panicked, or the runtime that started the engine has stopped",
            ))
        })
    }

    /// A claim that is still queued when its sender has given up is never sent.
    pub(crate) fn is_queued(&self, number: u64) -> bool {
        number >= self.queue.lock().claims_gone
    }

    fn spawn_sender(self: &Arc<Self>, max_calls: NonZeroUsize) {
        let sender = Sender { batcher: Arc::clone(self), max_calls, duty: Duty::Gathering };
        // A task that has used up its budget is parked on its worker, where a handler could block it.
        self.runtime.spawn(tokio::task::unconstrained(sender.run()));
    }

    /// Gives exactly one outcome for each command.
    pub(crate) async fn call(
        &self,
        commands: Vec<Command>,
        deadline: Duration,
    ) -> Result<Vec<Outcome>, StoreError> {
        let (size, began) = (commands.len(), Instant::now());
        let deadlines = 1 + commands.iter().map(response_bytes).sum::<usize>() / BYTES_PER_DEADLINE;
        let outcomes =
            guarded(deadline * deadlines as u32, pin!(self.store.as_ref().apply(commands))).await;
        let result = outcomes.and_then(|outcomes| {
            let counted = outcomes.len() == size;
            counted
                .then_some(outcomes)
                .ok_or_else(|| StoreError::new("it gave the wrong number of outcomes"))
        });
        let now = Instant::now();
        telemetry::store_called(size, now - began);
        self.report(now, &result);
        result
    }

    /// Gives the number purged, which is zero after an error.
    pub(crate) async fn purge(&self, limit: usize) -> usize {
        let purged = guarded(self.deadline, pin!(self.store.purge(limit))).await;
        match &purged {
            Ok(_) => self.health.answered(Instant::now(), false),
            Err(error) => self.health.failed(error),
        }
        purged.inspect(telemetry::purged).map_or(0, |purged| purged.records)
    }

    fn report(&self, now: Instant, result: &Result<Vec<Outcome>, StoreError>) {
        let outcomes = match result {
            Ok(outcomes) => outcomes,
            Err(error) => return self.health.failed(error),
        };
        if let Some(Outcome::Failed(error)) =
            outcomes.iter().find(|it| matches!(it, Outcome::Failed(_)))
        {
            self.health.failed(error);
        }
        let is_write = |it: &Outcome| matches!(it, Outcome::Acquired { .. } | Outcome::Applied);
        self.health.answered(now, outcomes.iter().any(is_write));
    }
}

/// Sends one batch after another, for as long as there is one worth sending.
struct Sender {
    batcher: Arc<Batcher>,
    max_calls: NonZeroUsize,
    duty: Duty,
}

enum Duty {
    Gathering,
    Calling { commands: usize },
    Done,
}

impl Sender {
    async fn run(mut self) {
        while let Duty::Gathering = self.duty {
            if self.batcher.is_loaded.load(Relaxed) {
                let_ready_tasks_run().await;
            }
            let ((commands, replies), overflows) = {
                let mut queue = self.batcher.queue.lock();
                (queue.take_batch(), queue.begin_gathering(self.max_calls))
            };
            let size = commands.len();
            self.duty = Duty::Calling { commands: size };
            self.batcher.is_loaded.store(size > 1, Relaxed);
            if overflows {
                self.batcher.spawn_sender(self.max_calls);
            }

            let result = if size == 0 {
                Ok(Vec::new())
            } else {
                self.batcher.call(commands, self.batcher.deadline).await
            };
            self.duty = {
                let mut queue = self.batcher.queue.lock();
                queue.end_call(size);
                if queue.begin_gathering(self.max_calls) { Duty::Gathering } else { Duty::Done }
            };
            match result {
                Ok(outcomes) => {
                    replies.into_iter().zip(outcomes).for_each(|(to, one)| drop(to.send(Ok(one))))
                }
                Err(error) => replies.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
            }
        }
    }
}

/// After a panic, or on a runtime that has stopped, fails what is waiting and lets a new sender begin.
impl Drop for Sender {
    fn drop(&mut self) {
        let mut queue = match self.duty {
            Duty::Done => return,
            _ => self.batcher.queue.lock(),
        };
        match self.duty {
            Duty::Calling { commands } => queue.end_call(commands),
            _ => queue.gathering = false,
        }
        queue.urgent.clear();
        queue.claims_gone += queue.claims.len() as u64;
        queue.claims.clear();
    }
}

/// Goes to the back of the run queue, where any worker can take it. Tokio's `yield_now` would park the
/// task on this worker, and one handler that blocks could then hold up every command.
async fn let_ready_tasks_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
