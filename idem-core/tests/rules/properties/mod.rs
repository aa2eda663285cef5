//! Two requests are the same exactly when a model of what they mean says so, however each is spelled.

mod json;
mod multipart;
mod numbers;
mod pairs;

use std::cell::Cell;
use std::fmt::Debug;

use idem_core::Fingerprint;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A stream of choices between spellings that mean the same.
struct Style(std::iter::Cycle<std::vec::IntoIter<u8>>);

impl Style {
    fn below(&mut self, limit: usize) -> usize {
        usize::from(self.0.next().unwrap_or_default()) % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn shuffle<T>(&mut self, items: &mut [T]) {
        for end in 1..items.len() {
            items.swap(end, self.below(end + 1));
        }
    }
}

/// Draws a few models at a time and spells each in two styles. Every pair must have equal fingerprints
/// exactly when the models are equal, so `models` should often draw ones that nearly are.
fn check<M: Debug + PartialEq>(
    models: impl Strategy<Value = Vec<M>>,
    fingerprint: impl Fn(&M, &mut Style) -> Fingerprint,
) {
    let config = Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let differing_pairs = Cell::new(0);
    let choices = prop::collection::vec(any::<u8>(), 61);
    let result = TestRunner::new(config).run(&(models, choices), |(models, choices)| {
        let mut style = Style(choices.into_iter().cycle());
        let twice = models.iter().chain(&models);
        let spelled: Vec<_> = twice.map(|model| (model, fingerprint(model, &mut style))).collect();
        for (model, print) in &spelled {
            for (other, other_print) in &spelled {
                prop_assert_eq!(
                    print == other_print,
                    model == other,
                    "{:?} and {:?}",
                    model,
                    other
                );
                differing_pairs.set(differing_pairs.get() + usize::from(model != other));
            }
        }
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(differing_pairs.get() > 1000, "the models hardly ever differ");
}

/// A list, and its neighbours: with one item replaced, added, removed or moved.
fn neighbours<T: Clone + Debug>(
    item: impl Strategy<Value = T> + Clone,
) -> impl Strategy<Value = Vec<Vec<T>>> {
    (prop::collection::vec(item.clone(), 1..5), item, 0..60_usize).prop_map(|(list, item, at)| {
        let at = at % list.len();
        let mut lists = vec![list; 5];
        lists[1][at] = item.clone();
        lists[2].insert(at, item);
        lists[3].remove(at);
        lists[4].swap(0, at);
        lists
    })
}
