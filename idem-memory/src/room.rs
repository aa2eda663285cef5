//! Counts the bytes that each caller's records take, and says what fits.
//!
//! A key is claimed before anyone knows how long its response will be. So responses may overflow the
//! capacity, by a bounded amount that is counted apart and takes no room from other callers.

use idem_core::{CallerTag, Shares};

use crate::item::Item;

/// The overflow is half the capacity, and at least this.
const LEAST_OVERFLOW: u64 = 64 << 20;
/// A response up to this long is always stored. The limit on operations in progress bounds their sum.
const SHORT_RESPONSE: u64 = 16 << 10;
/// An entry this long can note that a step has run, without its result, so that it does not run again.
/// One operation may have thousands, so these too stop once they have doubled the overflow.
const SHORT_ENTRY: u64 = 640;

/// What makes an item grow.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Record,
    Entry,
}

pub(crate) struct Room {
    within: Shares,
    overflow: Shares,
    most_overflow: u64,
}

impl Room {
    pub(crate) fn new(capacity: u64) -> Self {
        let most_overflow = LEAST_OVERFLOW.max(capacity / 2);
        Self { within: Shares::new(capacity), overflow: Shares::new(most_overflow), most_overflow }
    }

    pub(crate) fn used(&self) -> u64 {
        self.within.used() + self.overflow.used()
    }

    /// Counts a new record, if it fits.
    pub(crate) fn add(&mut self, caller: CallerTag, bytes: u64) -> bool {
        let fits =
            self.used() == 0 || self.within.admits(caller, bytes + self.overflow.held(caller));
        if fits {
            self.within.take(caller, bytes);
        }
        fits
    }

    /// Counts an item as `bytes` long from now on, if that fits, and gives its new overflow.
    pub(crate) fn resize(&mut self, item: &Item, bytes: u64, part: Part) -> Option<u64> {
        let caller = item.caller;
        let Some(growth) = bytes.checked_sub(item.bytes()) else {
            let shrinkage = item.bytes() - bytes;
            let from_overflow = shrinkage.min(item.overflow);
            self.overflow.give_back(caller, from_overflow);
            self.within.give_back(caller, shrinkage - from_overflow);
            return Some(item.overflow - from_overflow);
        };
        let is_let_through = match part {
            Part::Record => growth <= SHORT_RESPONSE,
            Part::Entry => growth <= SHORT_ENTRY && self.overflow.used() / 2 < self.most_overflow,
        };
        if self.within.admits(caller, growth) {
            self.within.take(caller, growth);
            Some(item.overflow)
        } else if is_let_through || self.overflow.admits(caller, growth) {
            self.overflow.take(caller, growth);
            Some(item.overflow + growth)
        } else {
            None
        }
    }

    pub(crate) fn give_back(&mut self, item: &Item) {
        self.resize(item, 0, Part::Record);
    }
}
