//! A thread of the engine's own, which keeps it going while handlers block the runtime's threads.
//!
//! Tokio's timers and sockets are driven by one idle worker at a time. If that worker wakes up and runs
//! a handler that blocks, the other workers sleep on and nobody drives them. So while operations are in
//! progress, the watchdog keeps handing the runtime an empty task. The worker that wakes for it then
//! takes over the driving.
//!
//! If every worker is blocked there is nobody to wake, so the watchdog also renews overdue leases itself.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use futures_util::future::select;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

/// The longest that a blocked worker holds anything up.
const NUDGE_EVERY: Duration = Duration::from_millis(10);
/// It goes to sleep only after this many looks found nothing in progress, so that waking it is rare.
const IDLE_LOOKS: u32 = 100;

/// Dropping it ends the thread.
pub(crate) struct Watchdog {
    alarm: Arc<Alarm>,
    _stop: oneshot::Sender<()>,
}

#[derive(Default)]
struct Alarm {
    is_asleep: AtomicBool,
    bell: Notify,
}

impl Watchdog {
    pub(crate) fn start(
        watched: Handle,
        is_busy: impl Fn() -> bool + Send + 'static,
        renew_overdue: impl Future<Output = ()> + Send + 'static,
    ) -> io::Result<Self> {
        let alarm = Arc::<Alarm>::default();
        let (_stop, stopped) = oneshot::channel();
        let nudges = nudge_for_ever(watched, is_busy, Arc::clone(&alarm));
        // The thread comes first, because a runtime that found no thread could not be dropped here.
        let (hand_over, handed) = mpsc::channel::<Runtime>();
        thread::Builder::new().name("idem-watchdog".into()).spawn(move || {
            let Ok(runtime) = handed.recv() else { return };
            runtime.block_on(async {
                tokio::spawn(renew_overdue);
                select(stopped, pin!(nudges)).await;
            });
        })?;
        let _ = hand_over.send(Builder::new_current_thread().enable_all().build()?);
        Ok(Self { alarm, _stop })
    }

    /// Call it once `is_busy` is true.
    pub(crate) fn wake(&self) {
        if self.alarm.is_asleep.load(SeqCst) {
            self.alarm.bell.notify_one();
        }
    }
}

async fn nudge_for_ever(watched: Handle, is_busy: impl Fn() -> bool, alarm: Arc<Alarm>) {
    if watched.runtime_flavor() == RuntimeFlavor::CurrentThread {
        return std::future::pending().await;
    }
    loop {
        alarm.is_asleep.store(true, SeqCst);
        if !is_busy() {
            alarm.bell.notified().await;
        }
        alarm.is_asleep.store(false, SeqCst);

        let mut idle_looks = 0;
        while idle_looks < IDLE_LOOKS {
            sleep(NUDGE_EVERY).await;
            idle_looks += 1;
            if is_busy() {
                watched.spawn(async {});
                idle_looks = 0;
            }
        }
    }
}
