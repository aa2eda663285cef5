//! Sends one command to the store, again while it is busy.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use idem_core::{
    Action, CallerTag, Claim, Command, Fingerprint, Outcome, Page, RecordId, Row, Scan, StoreError,
    Token, Wanted,
};
use tokio::time::{Instant, sleep};

use crate::store::backoff::{Backoff, SEED_FROM};
use crate::store::batch::Batcher;
use crate::timeout::{guarded, limited, silent_for};

#[derive(Clone)]
pub(crate) struct StoreClient {
    pub(crate) batcher: Arc<Batcher>,
    pub(crate) deadline: Duration,
}

pub(crate) struct Answer {
    /// Never [`Outcome::Busy`] or [`Outcome::Failed`].
    pub(crate) outcome: Outcome,
    /// The command took effect after this moment. So a lease that is counted from here never seems to
    /// last longer than it does in the store.
    pub(crate) sent_at: Instant,
}

/// How far a command got before its deadline.
#[derive(Default)]
struct Progress {
    claim_number: Option<u64>,
    was_busy: bool,
}

impl StoreClient {
    pub(crate) async fn send(&self, command: &Command) -> Result<Answer, StoreError> {
        let mut progress = Progress::default();
        let timer = || sleep(self.deadline);
        let answer = limited(pin!(self.send_until_answered(command, &mut progress)), timer).await;
        answer.unwrap_or_else(|| {
            let error = silent_for(self.deadline);
            // A call that hangs is reported by the batcher, but one that is answered Busy is not.
            if progress.was_busy {
                self.batcher.health.failed(&error);
            }
            let is_unsent =
                progress.claim_number.is_some_and(|number| self.batcher.is_queued(number));
            Err(if is_unsent { error.with_nothing_applied() } else { error })
        })
    }

    /// Like `send`, but the deadline starts only when the command leaves the queue. This is for a command
    /// that must get through, which would otherwise time out in a long queue and go to its back each time.
    pub(crate) async fn send_patiently(&self, command: &Command) -> Result<Answer, StoreError> {
        self.send_until_answered(command, &mut Progress::default()).await
    }

    pub(crate) async fn scan(&self, scan: Scan) -> Result<Page, StoreError> {
        let page = guarded(self.deadline, pin!(self.batcher.store.scan(scan))).await;
        page.inspect_err(|error| self.batcher.health.failed(error))
    }

    /// Reads one record with its journal, and without its response.
    pub(crate) async fn read_with_journal(&self, id: RecordId) -> Result<Option<Row>, StoreError> {
        self.read_one(Scan { with_journals: true, ..Scan::of(Wanted::Ids(id..=id)) }).await
    }

    /// Reads neither the record's journal nor its response.
    pub(crate) async fn has_record(&self, id: RecordId) -> Result<bool, StoreError> {
        Ok(self.read_one(Scan::of(Wanted::Ids(id..=id))).await?.is_some())
    }

    async fn read_one(&self, mut scan: Scan) -> Result<Option<Row>, StoreError> {
        loop {
            let Page { mut rows, next, .. } = self.scan(scan.clone()).await?;
            if !rows.is_empty() || next.is_none() {
                return Ok(rows.pop());
            }
            scan.from = next;
        }
    }

    /// Makes a write that changes nothing, to learn whether the store takes writes.
    pub(crate) async fn probe(&self) -> Result<(), StoreError> {
        // Under an id that no key has, and expired at once.
        let claim = Claim {
            fingerprint: Fingerprint([0; 32]),
            token: Token(rand::random()),
            lease: Duration::ZERO,
            retention: Duration::ZERO.into(),
            take_over: false,
            caller: CallerTag::default(),
            label: None,
        };
        // Random, to reach every node of a cluster, but with a fixed seed so that a simulation repeats itself.
        let mut id = RecordId(rand::random());
        id.0[SEED_FROM..].fill(0);
        let command = Command { id, action: Action::Claim(claim) };
        if self.send(&command).await?.outcome == Outcome::Full {
            let (health, now) = (&self.batcher.health, Instant::now());
            health.was_full(now);
            // It is no outage, or a store that stays full would never allow a takeover.
            health.answered(now, true);
        }
        Ok(())
    }

    async fn send_until_answered(
        &self,
        command: &Command,
        progress: &mut Progress,
    ) -> Result<Answer, StoreError> {
        let mut backoff = None;
        loop {
            let sent_at = Instant::now();
            match self.batcher.submit(command, &mut progress.claim_number).await? {
                Outcome::Busy => progress.was_busy = true,
                Outcome::Failed(error) => return Err(error.with_nothing_applied()),
                outcome => return Ok(Answer { outcome, sent_at }),
            }
            // Boxed, like the other rare paths, because every request carries this future.
            Box::pin(
                backoff.get_or_insert_with(|| Box::new(Backoff::new(command.id, 1, 100))).pause(),
            )
            .await;
        }
    }
}

pub(crate) fn unexpected(outcome: &Outcome) -> StoreError {
    StoreError::new(format!("it gave an outcome that the command cannot have: {outcome:?}"))
}
