use idem_core::Disposition::{self, Complete, Lapse, Release};
use idem_core::{Effect, Ending, kept_by_default};

#[test]
fn successes_and_refusals_that_depend_on_state_are_kept() {
    let kept: Vec<u16> = (0..1000).filter(|&status| kept_by_default(status)).collect();
    assert_eq!(kept, (200..300).chain([301, 302, 303, 404, 409, 422]).collect::<Vec<_>>());
}

#[test]
fn a_status_that_is_not_kept_is_a_failure_only_if_the_effect_may_have_happened() {
    for (statuses, ending) in
        [([408, 500, 503, 599], Ending::Failed), ([307, 400, 429, 499], Ending::Rejected)]
    {
        for status in statuses {
            assert_eq!(Ending::of_status(status, false), ending, "{status}");
            assert_eq!(Ending::of_status(status, true), Ending::Result, "{status}");
        }
    }
}

#[test]
fn the_ending_the_effect_and_the_route_decide_what_becomes_of_the_key() {
    let effects =
        [None, Some(Effect::Happened), Some(Effect::NothingHappened), Some(Effect::MayHappen)];
    for (ending, ordinary, at_most_once) in [
        (
            Ending::Result,
            [Complete, Complete, Release, Complete],
            [Complete, Complete, Release, Complete],
        ),
        (
            Ending::Rejected,
            [Release, Complete, Release, Release],
            [Release, Complete, Release, Release],
        ),
        (
            Ending::Deferred,
            [Release, Complete, Release, Release],
            [Release, Complete, Release, Release],
        ),
        (Ending::Failed, [Release, Complete, Release, Lapse], [Lapse, Complete, Release, Lapse]),
        (Ending::Stopped, [Lapse, Complete, Lapse, Lapse], [Lapse, Complete, Lapse, Lapse]),
    ] {
        let decide = |once| effects.map(|effect| Disposition::of(ending, effect, once));
        assert_eq!([decide(false), decide(true)], [ordinary, at_most_once], "{ending:?}");
    }
}
