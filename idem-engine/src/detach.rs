//! A future that is finished even if it is dropped, and costs no task unless it is.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::Handle;

pub(crate) struct SpawnedIfDropped<'a, F: Future<Output: Send> + Send + 'static> {
    unfinished: Option<Pin<Box<F>>>,
    /// For a drop that happens outside any runtime.
    runtime: &'a Handle,
}

impl<'a, F: Future<Output: Send> + Send + 'static> SpawnedIfDropped<'a, F> {
    pub(crate) fn new(future: F, runtime: &'a Handle) -> Self {
        Self { unfinished: Some(Box::pin(future)), runtime }
    }
}

impl<F: Future<Output: Send> + Send + 'static> Future for SpawnedIfDropped<'_, F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // Taken out, so that one which panics is not polled again.
        let mut future = self.unfinished.take().expect("a finished future is not polled");
        let poll = future.as_mut().poll(context);
        if poll.is_pending() {
            self.unfinished = Some(future);
        }
        poll
    }
}

impl<F: Future<Output: Send> + Send + 'static> Drop for SpawnedIfDropped<'_, F> {
    fn drop(&mut self) {
        if let Some(future) = self.unfinished.take() {
            Handle::try_current().as_ref().unwrap_or(self.runtime).spawn(future);
        }
    }
}
