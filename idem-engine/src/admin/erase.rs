//! Removes what the store holds about a caller, and leaves the keys spent.

use futures_util::future::try_join_all;
use idem_core::{Phase, Record, Rewrite, Row, Timestamp, Token};
use tokio::sync::OnceCell;

use crate::admin::access::{Access, TRIES};
use crate::admin::error::AdminError;
use crate::admin::filter::Filter;
use crate::admin::list::{Coverage, Listing};
use crate::admin::resolve::retention_again;
use crate::admin::summary::{binding, is_silent};
use crate::seal::Purpose;

/// What an erasure did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erased {
    /// How many records it erased.
    pub records: u64,
    /// How many of those were unfinished, and now never will be finished.
    pub unfinished: u64,
    /// How many it left because they were running. Erase again once they have ended.
    pub running: u64,
    /// Records without a readable label may be the caller's too.
    pub coverage: Coverage,
}

enum Done {
    Erased { was_finished: bool },
    Running,
    NotPicked,
}

pub(super) async fn erase(access: &Access, filter: Filter) -> Result<Erased, AdminError> {
    filter.caller.as_ref().ok_or(AdminError::NoCaller)?;
    let has_journals = filter.state.is_some_and(|state| !state.is_finished());
    let mut listing = Listing::reading(access, filter, has_journals);
    let (mut erased, waited) = (Erased::default(), OnceCell::new());
    while let Some((rows, now)) = listing.next_rows().await? {
        let each = rows.into_iter().map(|(row, _)| erase_one(access, &listing, &waited, row, now));
        for done in try_join_all(each).await? {
            match done {
                Done::Erased { was_finished } => {
                    erased.records += 1;
                    erased.unfinished += u64::from(!was_finished);
                }
                Done::Running => erased.running += 1,
                Done::NotPicked => {}
            }
        }
    }
    Ok(Erased { coverage: listing.coverage(), ..erased })
}

async fn erase_one(
    access: &Access,
    listing: &Listing,
    waited: &OnceCell<()>,
    mut row: Row,
    mut now: Timestamp,
) -> Result<Done, AdminError> {
    for _ in 0..TRIES {
        if listing.judge(&row, now).is_none() {
            return Ok(Done::NotPicked);
        } else if row.record.is_leased(now) {
            break;
        } else if is_silent(&row.record, now) {
            waited.get_or_try_init(|| access.let_live_owners_renew()).await?;
        }
        let nothing =
            access.servers_sealer(&row).await?.seal(binding(&row, Purpose::Result), &[b""]);
        // A record that waited for a finisher may be past its retention. Its key must still stay spent.
        let is_overdue = row.record.expires_at <= now;
        let record = Record {
            fingerprint: row.record.fingerprint,
            owner: Token(rand::random()),
            expires_at: if is_overdue {
                retention_again(access, &row, now)
            } else {
                row.record.expires_at
            },
            phase: Phase::Completed(nothing),
            label: None,
        };
        let was_finished = row.record.response().is_some();
        let to = Rewrite { record, keeps_journal: false, entries: Vec::new() };
        if access.swap(row.id, Some(row.record), to).await?.is_ok() {
            return Ok(Done::Erased { was_finished });
        }
        let Some(changed) = access.read(row.id).await? else { return Ok(Done::NotPicked) };
        (row, now) = changed;
    }
    Ok(Done::Running)
}
