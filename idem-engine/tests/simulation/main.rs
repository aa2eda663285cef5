//! A deterministic simulation: several engines share one store, under paused time and seeded faults.
//!
//! `IDEM_SEED` is the first seed and `IDEM_CASES` the number of seeds.

mod client;
mod guarantees;
mod history;
mod network;
mod sabotage;
mod world;

use std::collections::BTreeSet;

use idem_testkit::Settings;

use crate::guarantees::{Guarantee, breaches};
use crate::history::{Answer, Plan, Weather};
use crate::sabotage::Sabotage;
use crate::world::simulate;

/// Tests that look for something stop at the first seed that shows it.
const SEARCH: u32 = 1000;

fn seeds(count: u32) -> impl Iterator<Item = u64> {
    let first = Settings::from_env().seed;
    (0..count).map(move |offset| first.wrapping_add(offset.into()))
}

#[test]
fn the_guarantees_hold_under_faults() {
    for seed in seeds(Settings::from_env().cases) {
        let history = simulate(seed, None);
        if let Some(breach) = breaches(&history).first() {
            let story = history.story(breach.key);
            panic!("{breach:?}\n{story}To repeat this run, set IDEM_SEED={seed} IDEM_CASES=1");
        }
    }
}

#[test]
fn the_same_seed_gives_the_same_history() {
    let mut previous = None;
    for seed in seeds(Settings::from_env().cases.div_ceil(4)) {
        let history = Some(simulate(seed, None));
        assert!(history == Some(simulate(seed, None)), "seed {seed} gave two histories");
        assert!(history != previous, "seed {seed} gave the history of the seed before");
        previous = history;
    }
}

/// Without this, the guarantees could hold because nothing hard ever happens.
#[test]
fn every_hard_case_comes_up() {
    let mut seen = BTreeSet::new();
    for seed in seeds(SEARCH) {
        let history = simulate(seed, None);
        let (runs, calls) = (&history.runs, &history.calls);
        let ran = |plan| runs.iter().any(|run| run.plan == plan);
        let answered = |answer| calls.iter().any(|call| call.answer == answer);
        let had = |weather| history.spells.iter().any(|spell| spell.weather == weather);
        let cases = [
            ("a batched store", history.batched),
            ("an unbatched store", !history.batched),
            ("a cut", had(Weather::Cut)),
            ("a death in mid-run", runs.iter().any(|run| run.killed)),
            ("a takeover", runs.iter().any(|run| run.takeover)),
            ("a late claim that lands", !history.late_grants.is_empty()),
            ("a panic", ran(Plan::Panic) && answered(Answer::Panicked)),
            ("an overrun", ran(Plan::Overrun) && answered(Answer::Stopped)),
            ("a failure", answered(Answer::Failed)),
            ("a dropped caller", answered(Answer::HungUp)),
            ("a mismatch", answered(Answer::Mismatch)),
            ("an unknown outcome", answered(Answer::OutcomeUnknown)),
            ("an unreadable record", answered(Answer::Unreadable)),
            ("an unavailable store", answered(Answer::Unavailable)),
            ("a wait that pays", calls.iter().any(|call| call.waited_for_replay())),
            ("a stale owner at work", history.successions().any(|(a, b)| a.outlasts_start_of(b))),
            (
                "a response before its save",
                calls.iter().any(|call| matches!(call.answer, Answer::Fresh { saved: false, .. })),
            ),
        ];
        seen.extend(cases.iter().filter(|(_, came_up)| *came_up).map(|(case, _)| *case));
        if seen.len() == cases.len() {
            return;
        }
    }
    panic!("only these came up: {seen:?}");
}

#[track_caller]
fn caught(sabotage: Sabotage, guarantee: Guarantee) {
    let shows_it = |seed| {
        breaches(&simulate(seed, Some(sabotage))).iter().any(|breach| breach.guarantee == guarantee)
    };
    assert!(seeds(SEARCH).any(shows_it), "{sabotage:?} never broke {guarantee:?}");
}

#[test]
fn dropped_renewals_are_caught() {
    caught(Sabotage::DropsRenewals, Guarantee::OneRunAtATime);
}

#[test]
fn a_save_that_is_acknowledged_too_early_is_caught() {
    caught(Sabotage::SavesLater, Guarantee::SavedBeforeSeen);
}

#[test]
fn a_save_that_is_not_retried_is_caught() {
    caught(Sabotage::HidesFailedSaves, Guarantee::ResultStands);
}

#[test]
fn an_unfenced_complete_is_caught() {
    caught(Sabotage::UnfencedComplete, Guarantee::Fencing);
}

#[test]
fn an_unfenced_release_is_caught() {
    caught(Sabotage::UnfencedRelease, Guarantee::OneRunAtATime);
}

#[test]
fn colliding_ids_are_caught() {
    caught(Sabotage::ShortIds, Guarantee::Isolation);
}

#[test]
fn running_when_the_store_is_down_is_caught() {
    caught(Sabotage::FailsOpen, Guarantee::NoRunInDoubt);
}

#[test]
fn a_takeover_of_an_at_most_once_key_is_caught() {
    caught(Sabotage::AlwaysTakesOver, Guarantee::AtMostOnce);
}

#[test]
fn a_takeover_that_is_not_told_is_caught() {
    caught(Sabotage::HidesTakeovers, Guarantee::TakeoverIsTold);
}

#[test]
fn a_key_that_stays_blocked_is_caught() {
    caught(Sabotage::NeverTakesOver, Guarantee::AnsweredInTheEnd);
}
