//! The reads and the one conditional write that every operator's task is made of.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use idem_core::{
    Action, Command, Outcome, Record, RecordId, Rewrite, Row, Scan, Sealed, Swap, Timestamp, Wanted,
};
use tokio::sync::{Mutex, MutexGuard};

use crate::admin::error::AdminError;
use crate::admin::pages::Pages;
use crate::admin::summary::{LONGEST_SPENT, binding};
use crate::lease::timing::Timing;
use crate::seal::{Purpose, Sealer};
use crate::store::batch::MAX_COMMANDS;
use crate::store::client::{StoreClient, unexpected};

/// A longer response is read by itself, so that a page stays small.
const LONGEST_IN_PAGE: usize = 64 << 10;
/// How often a record that keeps changing is read again before it is left as busy.
pub(super) const TRIES: usize = 3;

#[derive(Clone)]
pub(super) struct Access {
    pub(super) store: StoreClient,
    pub(super) sealer: Arc<Sealer>,
    pub(super) timing: Timing,
    pub(super) scanned: Arc<AtomicU64>,
    long_response: Arc<Mutex<()>>,
}

/// A scan that leaves out every response but those short enough to mark a spent key.
pub(super) fn brief(wanted: Wanted, with_journals: bool) -> Scan {
    Scan { longest_response: LONGEST_SPENT, with_journals, ..Scan::of(wanted) }
}

/// A scan of everything but long responses, whose pages make one batch of writes each.
pub(super) fn whole() -> Scan {
    Scan { longest_response: LONGEST_IN_PAGE, limit: MAX_COMMANDS, ..brief(Wanted::All, true) }
}

/// Everything sealed that `row` holds.
pub(super) fn sealed_parts(row: &Row) -> impl Iterator<Item = (Purpose, &Sealed)> {
    let label = row.record.label.iter().map(|label| (Purpose::Label, label));
    let result = row.record.response().filter(|_| !lacks_response(row));
    let entries = row.journal.iter().map(|entry| (Purpose::Entry(entry.number), &entry.sealed));
    label.chain(result.map(|result| (Purpose::Result, result))).chain(entries)
}

fn lacks_response(row: &Row) -> bool {
    row.record.response().is_some_and(|response| response.0.len() < row.response_bytes)
}

/// A row with its response, however long.
pub(super) struct Filled<'a> {
    pub(super) row: Row,
    /// Only one long response is in memory at a time.
    _turn: Option<MutexGuard<'a, ()>>,
}

impl Access {
    pub(super) fn new(store: StoreClient, sealer: Arc<Sealer>, timing: Timing) -> Self {
        Self { store, sealer, timing, scanned: Arc::default(), long_response: Arc::default() }
    }

    pub(super) fn pages(&self, scans: Vec<Scan>) -> Pages {
        Pages::new(self.store.clone(), Arc::clone(&self.scanned), scans)
    }

    /// One record with its journal, and the store's time.
    pub(super) async fn read(&self, id: RecordId) -> Result<Option<(Row, Timestamp)>, AdminError> {
        let mut scan = brief(Wanted::Ids(id..=id), true);
        loop {
            let mut page = self.store.scan(scan.clone()).await?;
            if !page.rows.is_empty() || page.next.is_none() {
                return Ok(page.rows.pop().map(|row| (row, page.now)));
            }
            scan.from = page.next;
        }
    }

    /// Fetches the response if a scan left it out. `None` if the record has gone.
    pub(super) async fn fill(&self, mut row: Row) -> Result<Option<Filled<'_>>, AdminError> {
        if !lacks_response(&row) {
            return Ok(Some(Filled { row, _turn: None }));
        }
        let _turn = Some(self.long_response.lock().await);
        for _ in 0..TRIES {
            match self.send(row.id, Action::Inspect).await? {
                Outcome::Seen { record: Some(record), .. }
                    if record.is_same_version(&row.record) =>
                {
                    return Ok(Some(Filled { row: Row { record, ..row }, _turn }));
                }
                Outcome::Seen { .. } => {}
                other => return Err(unexpected(&other).into()),
            }
            let Some((changed, _)) = self.read(row.id).await? else { return Ok(None) };
            row = changed;
        }
        Err(AdminError::Changed)
    }

    /// Writes `to` if the record is still `seen`. Otherwise the inner error is what was found.
    pub(super) async fn swap(
        &self,
        id: RecordId,
        seen: Option<Record>,
        to: Rewrite,
    ) -> Result<Result<(), Option<Record>>, AdminError> {
        match self.send(id, Action::Swap(Box::new(Swap { seen, to: Some(to) }))).await? {
            Outcome::Applied => Ok(Ok(())),
            Outcome::Lost(found) => Ok(Err(found)),
            Outcome::Full => Err(AdminError::Full),
            other => Err(unexpected(&other).into()),
        }
    }

    /// A lease also lapses when its owner is alive and the store was away. So this checks that the store
    /// takes writes, and then waits long enough for such an owner to renew.
    pub(super) async fn let_live_owners_renew(&self) -> Result<(), AdminError> {
        self.store.probe().await?;
        tokio::time::sleep(self.timing.renewal_deadline + self.timing.second_look).await;
        Ok(self.store.probe().await?)
    }

    /// Picks the secret that the servers sealed this record with, or else other records. The operator's
    /// first secret may be mistyped or too new for the servers, which could then never answer the key.
    pub(super) async fn servers_sealer(&self, row: &Row) -> Result<Sealer, AdminError> {
        if let Some(sealer) = self.sealer_of(std::slice::from_ref(row))? {
            return Ok(sealer);
        }
        let mut pages = self.pages(vec![whole()]);
        while let Some(page) = pages.next().await? {
            if let Some(sealer) = self.sealer_of(&page.rows)? {
                return Ok(sealer);
            }
        }
        Ok(Sealer::clone(&self.sealer))
    }

    /// `None` if the rows hold nothing sealed.
    fn sealer_of(&self, rows: &[Row]) -> Result<Option<Sealer>, AdminError> {
        let parts = rows.iter().flat_map(|row| sealed_parts(row).map(move |part| (row, part)));
        let mut parts = parts.peekable();
        if parts.peek().is_none() {
            return Ok(None);
        }
        let opened = parts.filter_map(|(row, (purpose, sealed))| {
            self.sealer.unlock(binding(row, purpose), sealed)
        });
        let best = opened.map(|(_, lock)| lock).min().ok_or(AdminError::Unreadable)?;
        Ok(Some(self.sealer.under(best)))
    }

    async fn send(&self, id: RecordId, action: Action) -> Result<Outcome, AdminError> {
        Ok(self.store.send(&Command { id, action }).await?.outcome)
    }
}
