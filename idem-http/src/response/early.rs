//! Hands a stream's head to its caller while the run goes on.
//!
//! A channel would wake its receiver when it is dropped unused, as it is for every other response. That
//! costs each request a further poll, and a quiet server the waking of another thread.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

pub(crate) struct Early<T>(Arc<(Mutex<Option<T>>, AtomicWaker)>);

impl<T> Early<T> {
    /// One for the run, and one for its caller.
    pub(crate) fn pair() -> [Self; 2] {
        let shared = Arc::default();
        [Self(Arc::clone(&shared)), Self(shared)]
    }

    /// If the caller has gone, `value` is dropped.
    pub(crate) fn give(self, value: T) {
        let (slot, waker) = &*self.0;
        *slot.lock() = Some(value);
        waker.wake();
    }

    pub(crate) fn poll_take(&self, context: &Context<'_>) -> Poll<T> {
        let (slot, waker) = &*self.0;
        waker.register(context.waker());
        slot.lock().take().map_or(Poll::Pending, Poll::Ready)
    }
}
