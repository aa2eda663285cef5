//! How long and with which seed the checks run.

use std::env::{self, VarError};
use std::str::FromStr;
use std::time::Duration;

/// The seed and the size of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Decides every random choice. The default is 0.
    pub seed: u64,
    /// How many random sequences are tried. A race has an eighth as many rounds. The default is 64.
    pub cases: u32,
    /// How long a store may hang, or answer nothing but `Busy`. The default is a minute.
    pub patience: Duration,
}

impl Settings {
    /// The defaults, changed by the environment variables `IDEM_SEED` and `IDEM_CASES`.
    ///
    /// # Panics
    ///
    /// If one of them is not a whole number, or `IDEM_CASES` is zero.
    pub fn from_env() -> Self {
        let defaults = Self::default();
        let seed = number("IDEM_SEED").unwrap_or(defaults.seed);
        let cases = number("IDEM_CASES").unwrap_or(defaults.cases);
        assert!(cases > 0, "IDEM_CASES=0 would check nothing: set it to 1 or more, or unset it");
        Self { seed, cases, ..defaults }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 0, cases: 64, patience: Duration::from_secs(60) }
    }
}

fn number<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name);
    if text == Err(VarError::NotPresent) {
        return None;
    }
    let number = text.ok().and_then(|text| text.parse().ok());
    assert!(number.is_some(), "set {name} to a whole number, or unset it");
    number
}
