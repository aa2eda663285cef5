//! Which outcomes are kept.

/// Whether an HTTP status is kept by default: 2xx, 301 to 303, and the refusals that depend on the
/// resource's state (404, 409, 422). After any other, the client can correct the request and reuse the key.
pub fn kept_by_default(status: u16) -> bool {
    matches!(status, 200..=299 | 301..=303 | 404 | 409 | 422)
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With a result that every retry should get.
    Result,
    /// By turning the request down before doing anything.
    Rejected,
    /// By telling the client to try again, before doing anything. Unlike a rejection, it leaves an earlier
    /// run's finisher to run.
    Deferred,
    /// With an error or a panic, perhaps after having its effect.
    Failed,
    /// By being stopped at the time limit, which counts as a crash.
    Stopped,
}

impl Ending {
    /// Judges an HTTP status, given whether the route's rule keeps it.
    pub fn of_status(status: u16, kept: bool) -> Self {
        match status {
            _ if kept => Self::Result,
            408 | 500.. => Self::Failed,
            _ => Self::Rejected,
        }
    }
}

/// What a handler said about its own run. The last stands, except that nothing undoes `Happened`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It has effects elsewhere, so a failure may have come after one of them.
    MayHappen,
    /// No effect took place, so the key can be used again.
    NothingHappened,
    /// The effect took place, so the run must not be repeated however it ends.
    Happened,
}

/// What becomes of the key after a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// Store the result.
    Complete,
    /// Free the key.
    Release,
    /// Leave the key as a crash would.
    Lapse,
}

impl Disposition {
    /// Decides what becomes of the key.
    pub fn of(ending: Ending, effect: Option<Effect>, at_most_once: bool) -> Self {
        match (ending, effect) {
            (_, Some(Effect::Happened)) | (Ending::Result, None | Some(Effect::MayHappen)) => {
                Self::Complete
            }
            // Work that a stopped handler began elsewhere may still be going, whatever it said earlier.
            (Ending::Stopped, _) => Self::Lapse,
            (Ending::Failed, None) if at_most_once => Self::Lapse,
            (Ending::Failed, Some(Effect::MayHappen)) => Self::Lapse,
            _ => Self::Release,
        }
    }
}
