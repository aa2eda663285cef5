//! What a store's author supplies.

use idem_core::{Store, StoreError};

use crate::FakeClock;

/// One throwaway database of the store under test. Each [`Check`](crate::Check) makes its own.
///
/// Write the methods as `async fn`. They run on a multi-threaded tokio runtime.
pub trait Fixture: Sized {
    /// A handle on the database, such as one server would hold.
    type Store: Store;

    /// Whether records outlive every handle. The store's [`Profile`](idem_core::Profile) must agree.
    const DURABLE: bool;

    /// Makes an empty database that nothing else uses. All its handles must tell the time by `clock`.
    fn create(clock: FakeClock) -> impl Future<Output = Result<Self, StoreError>>;

    /// Opens another handle, which shares no more with the others than a second process would.
    fn open(&self) -> impl Future<Output = Result<Self::Store, StoreError>>;

    /// Cleans up, if `Drop` is not enough. It is called after a failed check too.
    fn destroy(self) -> impl Future<Output = Result<(), StoreError>> {
        async { Ok(()) }
    }
}
