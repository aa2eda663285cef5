//! Copies records to another store, over nothing but what is known to be older.

use futures_util::future::try_join_all;
use idem_core::{Phase, Record, RecordId, Rewrite, Row, Timestamp};

use crate::admin::access::{Access, TRIES, whole};
use crate::admin::error::AdminError;
use crate::admin::summary::{is_erased, is_silent};

const MOST_EXAMPLES: usize = 10;

/// What a copy did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Copied {
    /// How many records it wrote.
    pub copied: u64,
    /// How many the target already had, as they are or newer.
    pub present: u64,
    /// How many were left because the target has them as running, or because both stores have used the key.
    pub conflicts: u64,
    /// The first ten of those.
    pub conflicting_ids: Vec<RecordId>,
    /// How many of all these are running in the source. What their owners do next reaches only the source.
    pub running: u64,
    /// Likewise, how many have an owner that [fell silent](super::Summary::is_silent).
    pub silent: u64,
}

enum Verdict {
    Write,
    Present,
    Conflict,
}

pub(super) async fn copy(source: &Access, target: &Access) -> Result<Copied, AdminError> {
    let (mut pages, mut counts) = (source.pages(vec![whole()]), Copied::default());
    while let Some(page) = pages.next().await? {
        // Unfinished records are copied too. A key that the target lacked would run again as if it were new.
        for Row { record, .. } in &page.rows {
            counts.running += u64::from(record.is_leased(page.now));
            counts.silent += u64::from(is_silent(record, page.now));
        }
        let each = page.rows.into_iter().map(|row| copy_one(source, target, row));
        for (id, verdict) in try_join_all(each).await?.into_iter().flatten() {
            match verdict {
                Verdict::Write => counts.copied += 1,
                Verdict::Present => counts.present += 1,
                Verdict::Conflict => {
                    counts.conflicts += 1;
                    counts.conflicting_ids.push(id);
                    counts.conflicting_ids.truncate(MOST_EXAMPLES);
                }
            }
        }
    }
    Ok(counts)
}

async fn copy_one(
    source: &Access,
    target: &Access,
    row: Row,
) -> Result<Option<(RecordId, Verdict)>, AdminError> {
    let Some(filled) = source.fill(row).await? else { return Ok(None) };
    let (ours, id) = (&filled.row, filled.row.id);
    let to = Rewrite {
        record: ours.record.clone(),
        keeps_journal: false,
        entries: ours.journal.clone(),
    };
    let mut seen = None;
    for _ in 0..TRIES {
        match target.swap(id, seen, to.clone()).await? {
            Ok(()) => return Ok(Some((id, Verdict::Write))),
            // The usual case when a copy is repeated. It needs no further read.
            Err(Some(theirs)) if theirs.response().is_some() && theirs == ours.record => {
                return Ok(Some((id, Verdict::Present)));
            }
            Err(_) => {}
        }
        seen = match target.read(id).await? {
            None => None,
            Some((theirs, now)) => match judge(ours, &theirs, now) {
                Verdict::Write => Some(theirs.record),
                verdict => return Ok(Some((id, verdict))),
            },
        };
    }
    Ok(Some((id, Verdict::Conflict)))
}

/// Decides whether the source's row (`ours`) is newer than the target's (`theirs`). Records carry no
/// version, so this goes by changes that cannot be undone: a response, a takeover, a longer journal.
fn judge(ours: &Row, theirs: &Row, now: Timestamp) -> Verdict {
    let (our, their) = (&ours.record, &theirs.record);
    let write_if = |is_newer| if is_newer { Verdict::Write } else { Verdict::Present };
    let is_same_request = our.fingerprint == their.fingerprint;

    if their.response().is_some() {
        let is_erased_since =
            is_erased(our) && their.label.is_some() && our.expires_at == their.expires_at;
        return if is_same_request { write_if(is_erased_since) } else { Verdict::Conflict };
    } else if is_same_request && our.owner == their.owner {
        return write_if(progress(ours) > progress(theirs));
    }

    let verdict = match (is_taken_over(our), is_taken_over(their)) {
        _ if is_same_request && our.response().is_some() => Verdict::Write,
        // The target has an old copy of a run that freed its key. The source has since used the key again.
        (_, false)
            if theirs.journal.is_empty()
                && !their.is_given_up()
                && their.expires_at < our.expires_at =>
        {
            Verdict::Write
        }
        _ if !is_same_request => Verdict::Conflict,
        (true, false) if includes(ours, theirs) => Verdict::Write,
        (false, true) if includes(theirs, ours) => Verdict::Present,
        _ => match (includes(ours, theirs), includes(theirs, ours)) {
            (true, false) => Verdict::Write,
            (false, true) => Verdict::Present,
            (true, true) if our.is_cleared() == their.is_cleared() => Verdict::Present,
            _ => Verdict::Conflict,
        },
    };
    match verdict {
        Verdict::Write if their.is_leased(now) => Verdict::Conflict,
        verdict => verdict,
    }
}

/// Orders two copies of one owner's run: the later is the greater.
fn progress(Row { record, journal, .. }: &Row) -> impl Ord + use<> {
    let lease_until = match record.phase {
        Phase::InFlight { lease_until, .. } => Some(lease_until),
        Phase::Completed(_) => None,
    };
    (
        record.response().is_some(),
        record.is_given_up(),
        journal.len(),
        lease_until,
        record.finish_at(),
    )
}

fn is_taken_over(record: &Record) -> bool {
    matches!(record.phase, Phase::InFlight { taken_over: true, .. })
}

/// Whether `one` has every entry of `other`.
fn includes(one: &Row, other: &Row) -> bool {
    other.journal.iter().all(|entry| one.journal.contains(entry))
}
