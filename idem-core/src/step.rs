//! The state machine.

use crate::{Action, Claim, Outcome, Phase, Record, Timestamp, Token};

/// What a store must do to a record after [`step`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Leave it as it is.
    Keep,
    /// Insert or replace it.
    Put(Record),
    /// Delete it.
    Delete,
}

/// Decides one action, given the record as it is stored (expired or not) and the store's time.
///
/// A store reads the record, calls this and makes the change, all as one atomic step.
pub fn step(record: Option<&Record>, action: &Action, now: Timestamp) -> (Change, Outcome) {
    let record = record.filter(|record| !record.is_expired(now));
    match action {
        Action::Claim(request) => claim(record, request, now),
        Action::Renew { token, lease } => as_owner(record, *token, |taken_over| {
            Some(Phase::InFlight { lease_until: now.after(*lease), taken_over })
        }),
        Action::Complete { token, response } => {
            as_owner(record, *token, |_| Some(Phase::Completed(response.clone())))
        }
        Action::Release { .. } | Action::Forget if record.is_none() => {
            (Change::Keep, Outcome::Unchanged(None))
        }
        // The run that died may have had its effect, so a takeover's record must outlive it.
        Action::Release { token } => as_owner(record, *token, |taken_over| {
            taken_over.then_some(Phase::InFlight { lease_until: now, taken_over })
        }),
        Action::Forget => (Change::Delete, Outcome::Applied),
        Action::Inspect => (Change::Keep, Outcome::Seen { record: record.cloned(), now }),
    }
}

fn claim(record: Option<&Record>, claim: &Claim, now: Timestamp) -> (Change, Outcome) {
    let acquire = |expires_at, taken_over| {
        let phase = Phase::InFlight { lease_until: now.after(claim.lease), taken_over };
        let record =
            Record { fingerprint: claim.fingerprint, owner: claim.token, expires_at, phase };
        (Change::Put(record), Outcome::Acquired { takeover: taken_over })
    };
    let Some(record) = record else {
        return acquire(claim.retention.expiry(now), false);
    };
    let leased = record.is_leased(now);
    let outcome = match &record.phase {
        _ if record.fingerprint != claim.fingerprint => Outcome::Mismatch,
        Phase::Completed(response) => Outcome::Replay(response.clone()),
        Phase::InFlight { taken_over, .. } if leased && record.owner == claim.token => {
            Outcome::Acquired { takeover: *taken_over }
        }
        Phase::InFlight { .. } if leased => Outcome::InUse,
        Phase::InFlight { .. } if claim.take_over => return acquire(record.expires_at, true),
        Phase::InFlight { .. } => Outcome::Lapsed,
    };
    (Change::Keep, outcome)
}

/// Fences an owner's action. `next` is told whether the record was taken over, and gives `None` to delete it.
fn as_owner(
    record: Option<&Record>,
    token: Token,
    next: impl FnOnce(bool) -> Option<Phase>,
) -> (Change, Outcome) {
    let Some(owned) = record.filter(|record| record.owner == token) else {
        return (Change::Keep, Outcome::Lost(record.cloned()));
    };
    let Phase::InFlight { taken_over, .. } = owned.phase else {
        return (Change::Keep, Outcome::Unchanged(Some(owned.clone())));
    };
    let change =
        next(taken_over).map_or(Change::Delete, |phase| Change::Put(Record { phase, ..*owned }));
    (change, Outcome::Applied)
}
