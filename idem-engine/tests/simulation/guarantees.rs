//! What must be true of every history.
//!
//! An engine may lose a lease only through an outage of its own: a storm, a cut or its death.
//! Squalls excuse nothing but a refusal or a delayed save.

use std::time::Duration;

use crate::history::{Answer, Call, History, Key, Plan, Run, Spell, Weather};
use crate::world::{DEADLINE, LEASE, MAX_RUN};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guarantee {
    /// While its lease is held, one key runs one handler. An engine never takes over from itself.
    OneRunAtATime,
    /// Every replay of a key is the same, and once there is one nothing runs.
    ResponseNeverChanges,
    /// A response is saved before the first caller sees it, unless the store is failing.
    SavedBeforeSeen,
    /// A result reaches its caller and is saved in the end, whether or not the caller is still there.
    ResultStands,
    /// An owner that was taken over does not get its result stored.
    Fencing,
    /// Callers' keys do not collide, and a result goes only to the request that made it.
    Isolation,
    /// A handler runs only on the store's word, and never behind a refusal that says it did not.
    NoRunInDoubt,
    AtMostOnce,
    /// A run that follows a crash is told so.
    TakeoverIsTold,
    /// A handler is dropped at the time limit, and at no other time.
    RunsToItsEnd,
    /// Once faults stop every key has an answer, and the engines drain.
    AnsweredInTheEnd,
}

#[derive(Debug)]
pub(crate) struct Breach {
    pub(crate) guarantee: Guarantee,
    pub(crate) key: Option<Key>,
    #[expect(dead_code, reason = "it is read through Debug")]
    at: Duration,
}

pub(crate) fn breaches(history: &History) -> Vec<Breach> {
    use Guarantee::*;
    let mut breaches = Vec::new();
    let mut require = |key, at, rules: &[(Guarantee, bool)]| {
        let broken = rules.iter().filter(|(_, holds)| !holds);
        breaches.extend(broken.map(|&(guarantee, _)| Breach { guarantee, key, at }));
    };

    for (run, later) in history.successions() {
        let rules = [
            (OneRunAtATime, one_at_a_time(history, run, later)),
            (AtMostOnce, !run.key.at_most_once || (run.plan == Plan::Decline && run.finished)),
            (TakeoverIsTold, run.key.expires || later.takeover || gave_key_up(run, later)),
        ];
        require(Some(run.key), later.from, &rules);
    }
    for (index, run) in history.runs.iter().enumerate() {
        let rules = [
            (ResultStands, result_stands(history, index, run)),
            (Fencing, fenced(history, index, run)),
            (NoRunInDoubt, ran_on_a_grant(history, run)),
            (RunsToItsEnd, ran_to_its_end(run)),
        ];
        require(Some(run.key), run.from, &rules);
    }
    for call in &history.calls {
        let rules = [
            (ResponseNeverChanges, response_is_final(history, call)),
            (SavedBeforeSeen, saved_before_seen(history, call)),
            (Isolation, isolated(history, call)),
            (AnsweredInTheEnd, !matches!(call.answer, Answer::Unexpected(_))),
        ];
        require(Some(call.key), call.until, &rules);
    }
    for key in &history.keys {
        require(Some(*key), history.settled_at, &[(AnsweredInTheEnd, answered(history, *key))]);
    }
    require(None, history.settled_at, &[(AnsweredInTheEnd, history.unfinished == 0)]);
    breaches
}

/// An engine's trouble between two moments, counting that which a call begun earlier still meets.
fn trouble(
    history: &History,
    engine: usize,
    from: Duration,
    until: Duration,
) -> impl Iterator<Item = &Spell> {
    (history.spells.iter())
        .filter(move |it| it.engine == engine && it.from <= until && from <= it.until + DEADLINE)
}

fn had_outage(history: &History, run: &Run, until: Duration) -> bool {
    trouble(history, run.engine, run.from, until).any(|spell| spell.weather != Weather::Squall)
}

fn one_at_a_time(history: &History, run: &Run, later: &Run) -> bool {
    // Its claim was granted at most a deadline before it began.
    let lease_could_lapse = later.from + DEADLINE >= run.from + LEASE;
    !run.outlasts_start_of(later)
        || (run.engine != later.engine && lease_could_lapse && had_outage(history, run, later.from))
}

fn gave_key_up(run: &Run, later: &Run) -> bool {
    run.finished && !run.has_result() && !run.takeover && !run.outlasts_start_of(later)
}

fn result_stands(history: &History, index: usize, run: &Run) -> bool {
    if !run.has_result() || run.key.expires || had_outage(history, run, run.until + LEASE / 2) {
        return true;
    }
    let is_this_one = |call: &Call| call.result() == Some(index);
    let own = &history.calls[run.call];
    (is_this_one(own) || own.answer == Answer::HungUp)
        && history
            .calls_on(run.key)
            .any(|call| call.from >= history.settled_at && is_this_one(call))
}

/// A repeat of its claim that arrives late can make an old owner the newest one again.
fn fenced(history: &History, index: usize, run: &Run) -> bool {
    let stored = history.calls.iter().any(|call| call.answer == Answer::Replayed { run: index });
    let regained_from = |later: &Run| {
        let mut grants = history.late_grants.iter();
        grants.any(|it| (it.key, it.engine) == (run.key, run.engine) && it.at >= later.from)
    };
    let mut later = history.runs[index + 1..].iter().filter(|later| later.key == run.key);
    !stored || run.key.expires || later.all(regained_from)
}

fn ran_on_a_grant(history: &History, run: &Run) -> bool {
    use Answer::{Mismatch, OutcomeUnknown, Unavailable};
    let mut grants = history.grants.iter();
    grants.any(|grant| (grant.key, grant.engine, grant.at) == (run.key, run.engine, run.from))
        && !matches!(history.calls[run.call].answer, Mismatch | OutcomeUnknown | Unavailable)
}

fn ran_to_its_end(run: &Run) -> bool {
    run.finished || run.killed || (run.plan == Plan::Overrun && run.until == run.from + MAX_RUN)
}

fn response_is_final(history: &History, call: &Call) -> bool {
    let (Answer::Replayed { run: stored }, false) = (&call.answer, call.key.expires) else {
        return true;
    };
    let agrees = |other: &Call| match other.answer {
        Answer::Replayed { run } => run == *stored,
        // A stale owner that cannot reach the store still answers its own caller.
        Answer::Fresh { run, .. } => run == *stored || save_was_troubled(history, run, other),
        _ => true,
    };
    history.calls_on(call.key).all(agrees)
        && !history.runs.iter().any(|run| run.key == call.key && run.from > call.until)
}

fn saved_before_seen(history: &History, call: &Call) -> bool {
    match call.answer {
        Answer::Fresh { run, saved: false } if !call.key.expires => {
            save_was_troubled(history, run, call)
        }
        _ => true,
    }
}

/// Whether the engine met faults while saving, and kept its caller waiting for the whole deadline.
fn save_was_troubled(history: &History, run: usize, call: &Call) -> bool {
    let ended = history.runs[run].until;
    call.until >= ended + DEADLINE && trouble(history, call.engine, ended, call.until).count() > 0
}

fn isolated(history: &History, call: &Call) -> bool {
    match (call.result(), &call.answer) {
        (Some(run), _) => {
            history.runs.get(run).is_some_and(|run| (run.key, run.input) == (call.key, call.input))
        }
        (_, Answer::Mismatch) => (history.calls_on(call.key))
            .any(|other| other.input != call.input && other.from <= call.until),
        _ => true,
    }
}

fn answered(history: &History, key: Key) -> bool {
    history.calls_on(key).filter(|call| call.from >= history.settled_at).any(|call| {
        call.result().is_some() || (key.at_most_once && call.answer == Answer::OutcomeUnknown)
    })
}
