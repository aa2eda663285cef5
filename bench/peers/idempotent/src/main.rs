//! `idempotent` on its memory store.

use std::error::Error;

use idempotent::memory::MemoryStore;
use idempotent::middleware::IdempotencyLayer;

/// Room for every connection, so that no request waits to reach the store's task.
const QUEUE: usize = 1024;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    if idem_bench_app::store_url()? != "memory:" {
        return Err("this server takes only `memory:`".into());
    }
    let store = MemoryStore::builder().buffer(QUEUE).try_build()?;
    // The other servers keep callers apart by default; this one has to be asked.
    let layer = IdempotencyLayer::new(store).scope(|request| {
        let credential = request.headers.get("authorization")?;
        credential.to_str().ok().map(str::to_owned)
    });
    Ok(idem_bench_app::serve(idem_bench_app::payments().layer(layer)).await?)
}
