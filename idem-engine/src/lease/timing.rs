//! Every time that depends on the length of a lease, and why it is what it is.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// How long the store holds a key for an owner that it has not heard from.
    pub(crate) lease: Duration,
    /// How often the table is searched for leases to renew. One search serves all, so a short run costs no timer.
    pub(crate) look_every: Duration,
    /// The age at which a lease is renewed. With one `look_every` on top, two thirds are left for failed tries.
    pub(crate) renew_at: Duration,
    /// The age at which the watchdog renews a lease, because the runtime should have and may be blocked.
    pub(crate) overdue_at: Duration,
    /// The longest wait for the answer to a renewal, so that there is time for another if it hangs.
    pub(crate) renewal_deadline: Duration,
    /// A claim that takes longer than this is not used. Too little of its lease is left to renew it in time.
    pub(crate) slowest_claim: Duration,
    /// An outage shorter than this cannot cost a live owner its lease, even one that is nearly half a
    /// lease late in coming back from it.
    pub(crate) harmless_outage: Duration,
    /// How often a quiet engine calls its store, so that it sees any longer outage.
    pub(crate) watch_every: Duration,
    /// The longest that an engine which is watching its store goes without a write or a failure: two
    /// `watch_every` until its next call, and one for the answer.
    pub(crate) longest_gap: Duration,
    /// After an outage that was not harmless, how long nothing is taken over. An owner may have to give
    /// up a renewal that hangs before it can send another.
    pub(crate) after_outage: Duration,
    /// How long a takeover waits once the store has taken a write. An owner whose renewals are failing
    /// tries again at least five times a second, so it gets in first.
    pub(crate) second_look: Duration,
    /// How long a failed claim goes on being released, in case it arrives late.
    pub(crate) release_again_for: Duration,
    /// How long after its last command an engine stops polling the store. Until then it would notice an
    /// outage, so the retries that follow a crash elsewhere can take over without `after_outage`.
    pub(crate) idle_after: Duration,
}

impl Timing {
    pub(crate) fn of(lease: Duration, deadline: Duration) -> Self {
        let watch_every = (lease / 6).clamp(Duration::from_millis(250), Duration::from_secs(5));
        Self {
            lease,
            look_every: lease / 12,
            renew_at: lease / 4,
            overdue_at: lease / 2,
            renewal_deadline: deadline.min(lease / 3),
            slowest_claim: lease / 2,
            harmless_outage: lease / 6,
            watch_every,
            longest_gap: watch_every * 3,
            after_outage: lease / 2,
            second_look: Duration::from_millis(500).min(lease / 6),
            release_again_for: lease,
            idle_after: Duration::from_secs(5 * 60).max(lease * 5),
        }
    }
}
