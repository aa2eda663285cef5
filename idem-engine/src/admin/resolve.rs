//! Settles an operation that did not finish, as an operator has decided.

use std::time::Duration;

use idem_core::{Phase, Record, RecordId, Retention, Rewrite, Row, Timestamp, Token};
use serde::de::IgnoredAny;

use crate::admin::access::Access;
use crate::admin::error::AdminError;
use crate::admin::summary::{JOB_METHOD, binding, is_silent, open_journal, open_label};
use crate::journal::{Kind, Note, StepState};
use crate::run::step_error::MAX_STEPS;
use crate::seal::{MAX_RESULT_BYTES, Purpose};

/// The old owner may add a journal entry just before the swap, which does not notice that. So the
/// operator's entries start at a number that no run can have reached, and never overwrite one.
const NUMBERS_SKIPPED: u32 = 4 * MAX_STEPS as u32;

pub(super) async fn allow_retry(access: &Access, id: RecordId) -> Result<(), AdminError> {
    let (row, now) = stopped(access, id).await?;
    let journal = open_journal(&access.sealer, &row).ok_or(AdminError::Unreadable)?;
    let started =
        journal.steps.iter().filter(|(_, (_, state))| matches!(state, StepState::Started));
    let undone = started.map(|(name, _)| (Kind::Undone, name));
    let revived = journal.finisher.iter().map(|finisher| (Kind::Revived, &finisher.name));

    let sealer = access.servers_sealer(&row).await?;
    let first = journal.next_number.saturating_add(NUMBERS_SKIPPED);
    // No run gets near the last number, so such a journal is damaged.
    let numbers = first..first.checked_add(NUMBERS_SKIPPED).ok_or(AdminError::Unreadable)?;
    let entries = undone.chain(revived).zip(numbers).map(|((kind, name), number)| {
        Note { kind, name, content: &[] }.seal(&sealer, id, row.record.fingerprint, number)
    });
    let entries = entries.collect();
    let finish_at = journal.finisher.is_some().then_some(now);
    let phase = Phase::InFlight { lease_until: Timestamp::CLEARED, taken_over: true, finish_at };
    let record = settled(access, &row, now, phase);
    replace(access, row, Rewrite { record, keeps_journal: true, entries }).await
}

pub(super) async fn with_json(
    access: &Access,
    id: RecordId,
    json: &[u8],
) -> Result<(), AdminError> {
    let is_json =
        str::from_utf8(json).is_ok_and(|json| serde_json::from_str::<IgnoredAny>(json).is_ok());
    if !is_json {
        return Err(AdminError::InvalidAnswer("a job's result must be JSON"));
    }
    with_result(access, id, &[json], true).await
}

pub(super) async fn with_result(
    access: &Access,
    id: RecordId,
    parts: &[impl AsRef<[u8]>],
    is_for_job: bool,
) -> Result<(), AdminError> {
    if parts.iter().map(|part| part.as_ref().len()).sum::<usize>() > MAX_RESULT_BYTES {
        return Err(AdminError::InvalidAnswer("it must be 256 MiB or less"));
    }
    let (row, now) = stopped(access, id).await?;
    match open_label(&access.sealer, &row).map(|label| label.key.method() == JOB_METHOD) {
        Some(true) if !is_for_job => return Err(AdminError::IsJob),
        Some(false) if is_for_job => return Err(AdminError::IsNotJob),
        _ => {}
    }
    let result = access.servers_sealer(&row).await?.seal(binding(&row, Purpose::Result), parts);
    let record = settled(access, &row, now, Phase::Completed(result));
    replace(access, row, Rewrite { record, keeps_journal: true, entries: Vec::new() }).await
}

/// Reads a record that has no result and no owner at work.
async fn stopped(access: &Access, id: RecordId) -> Result<(Row, Timestamp), AdminError> {
    let read = async || match access.read(id).await?.ok_or(AdminError::NotFound)? {
        (row, _) if row.record.response().is_some() => Err(AdminError::Finished),
        (row, now) if row.record.is_leased(now) => Err(AdminError::Running),
        found => Ok(found),
    };
    let (row, now) = read().await?;
    if !is_silent(&row.record, now) {
        return Ok((row, now));
    }
    access.let_live_owners_renew().await?;
    let (later, now) = read().await?;
    if later == row { Ok((row, now)) } else { Err(AdminError::Changed) }
}

/// The new owner fences the old one off.
fn settled(access: &Access, row: &Row, now: Timestamp, phase: Phase) -> Record {
    let expires_at = row.record.expires_at.max(retention_again(access, row, now));
    Record { owner: Token(rand::random()), expires_at, phase, ..row.record.clone() }
}

/// The end of the record's retention, were that to begin now.
pub(super) fn retention_again(access: &Access, row: &Row, now: Timestamp) -> Timestamp {
    let of_finisher = || Some(open_journal(&access.sealer, row)?.finisher?.retention);
    let of_label = || -> Option<Duration> {
        let created_at = open_label(&access.sealer, row)?.created_at;
        row.record.expires_at.to_system_time()?.duration_since(created_at).ok()
    };
    let retention: Retention =
        of_finisher().or_else(|| of_label().map(Into::into)).unwrap_or_default();
    retention.expiry(now).max(now.after(access.timing.lease))
}

async fn replace(access: &Access, row: Row, to: Rewrite) -> Result<(), AdminError> {
    access.swap(row.id, Some(row.record), to).await?.map_err(|_| AdminError::Changed)
}
