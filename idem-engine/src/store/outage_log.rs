//! Logs an outage of the store as its start, a count now and then, and its end.

use std::time::Duration;

use idem_core::StoreError;
use tokio::time::Instant;

use crate::telemetry;

const LOG_EVERY: Duration = Duration::from_secs(10);
/// An outage is logged as over only after this long with no failure, so that a store that comes and
/// goes does not fill the log.
const CALM: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct OutageLog(Option<Outage>);

struct Outage {
    began: Instant,
    last_failure: Instant,
    last_logged: Instant,
    failures: u64,
}

impl OutageLog {
    pub(crate) fn failed(&mut self, now: Instant, error: &StoreError) {
        let outage = self.0.get_or_insert_with(|| {
            telemetry::outage_began(error);
            Outage { began: now, last_failure: now, last_logged: now, failures: 0 }
        });
        (outage.last_failure, outage.failures) = (now, outage.failures + 1);
        if now - outage.last_logged >= LOG_EVERY {
            outage.last_logged = now;
            telemetry::outage_goes_on(error, outage.failures, now - outage.began);
        }
        telemetry::store_failed();
    }

    pub(crate) fn answered(&mut self, now: Instant) {
        if let Some(outage) = self.0.take_if(|outage| now - outage.last_failure >= CALM) {
            telemetry::outage_ended(outage.failures, outage.last_failure - outage.began);
        }
    }

    pub(crate) fn awaits_an_end(&self) -> bool {
        self.0.is_some()
    }
}
