//! Turns many waiting commands into one call to the store, and so into one commit.
//!
//! Nothing waits on a timer: a batch is whatever arrived while the store was busy.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use idem_core::{Action, Command, Outcome, Store, StoreError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::telemetry;
use crate::timeout::guarded;

const MAX_COMMANDS: usize = 256;
/// A batch closes once it holds this many bytes of responses.
const MAX_BYTES: usize = 4 << 20;

type Reply = oneshot::Sender<Result<Outcome, StoreError>>;

pub(crate) struct Batcher {
    store: Arc<dyn Store>,
    max_calls: Option<NonZeroUsize>,
    deadline: Duration,
    runtime: Handle,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// Commands of work that has begun. They go before claims.
    urgent: VecDeque<(Command, Reply)>,
    claims: VecDeque<(Command, Reply)>,
    /// Calls at the store, and the commands in them.
    calls: usize,
    in_calls: usize,
    /// A task is about to take what is waiting.
    gathering: bool,
}

impl Queue {
    /// Says whether the caller is now the one to gather a batch.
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
        while commands.len() < MAX_COMMANDS && bytes < MAX_BYTES {
            let Some((command, reply)) =
                self.urgent.pop_front().or_else(|| self.claims.pop_front())
            else {
                break;
            };
            // Its sender has given up, and a late claim would hold its key for nobody.
            if reply.is_closed() {
                continue;
            }
            if let Action::Complete { response, .. } = &command.action {
                bytes += response.0.len();
            }
            commands.push(command);
            replies.push(reply);
        }
        self.gathering = false;
        self.calls += 1;
        self.in_calls += commands.len();
        (commands, replies)
    }
}

impl Batcher {
    pub(crate) fn new(store: Arc<dyn Store>, deadline: Duration, runtime: Handle) -> Arc<Self> {
        let max_calls = store.profile().calls_in_flight;
        Arc::new(Self { store, max_calls, deadline, runtime, queue: Mutex::default() })
    }

    pub(crate) async fn submit(self: &Arc<Self>, command: &Command) -> Result<Outcome, StoreError> {
        let Some(max_calls) = self.max_calls else {
            return self
                .call(vec![command.clone()])
                .await
                .map(|mut outcomes| outcomes.swap_remove(0));
        };
        let (reply, outcome) = oneshot::channel();
        let begins = {
            let mut queue = self.queue.lock();
            match command.action {
                Action::Claim(_) => queue.claims.push_back((command.clone(), reply)),
                _ => queue.urgent.push_back((command.clone(), reply)),
            }
            queue.begin_gathering(max_calls)
        };
        if begins {
            self.spawn_sender(max_calls);
        }
        outcome.await.unwrap_or_else(|_| {
            Err(StoreError::new("the runtime that started the engine has stopped"))
        })
    }

    fn spawn_sender(self: &Arc<Self>, max_calls: NonZeroUsize) {
        self.runtime.spawn(Arc::clone(self).send_batches(max_calls));
    }

    async fn send_batches(self: Arc<Self>, max_calls: NonZeroUsize) {
        loop {
            // Lets the tasks that are ready now add their commands.
            tokio::task::yield_now().await;
            let (commands, replies, overflows) = {
                let mut queue = self.queue.lock();
                let (commands, replies) = queue.take_batch();
                (commands, replies, queue.begin_gathering(max_calls))
            };
            if overflows {
                self.spawn_sender(max_calls);
            }

            let size = commands.len();
            let result = if size == 0 { Ok(Vec::new()) } else { self.call(commands).await };
            let continues = {
                let mut queue = self.queue.lock();
                queue.calls -= 1;
                queue.in_calls -= size;
                queue.begin_gathering(max_calls)
            };
            match result {
                Ok(outcomes) => {
                    replies.into_iter().zip(outcomes).for_each(|(to, one)| drop(to.send(Ok(one))))
                }
                Err(error) => replies.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
            }
            if !continues {
                return;
            }
        }
    }

    /// Gives exactly one outcome for each command.
    async fn call(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        let (size, began) = (commands.len(), Instant::now());
        let result =
            guarded(self.deadline, pin!(self.store.apply(commands))).await.and_then(|outcomes| {
                let counted = outcomes.len() == size;
                counted
                    .then_some(outcomes)
                    .ok_or_else(|| StoreError::new("it gave the wrong number of outcomes"))
            });
        telemetry::store_called(size, began.elapsed(), result.as_ref().err());
        result
    }
}
