//! Version 0.1.0 stored a doubled or parameterised header as a key of its own.

use futures_util::future::join_all;
use idem_http::{Engine, IdempotencyLayer, MemoryStore};
use idem_testkit::{FailingStore, Health};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test]
async fn a_record_under_the_header_as_written_still_replays() {
    for spelling in ["k,k", r#""k";v=1"#] {
        let app = app(layer().await);
        // Quoted, the whole text is the key, which is how 0.1.0 read it bare.
        let first = keyed(&format!("{spelling:?}")).send(&app).await.ran(1);
        keyed(spelling).send(&app).await.replays(&first);
        keyed("k").send(&app).await.ran(2);
    }
}

#[tokio::test(start_paused = true)]
async fn looking_for_such_a_record_takes_one_of_the_callers_places() {
    let store = FailingStore::new(MemoryStore::new());
    let engine = Engine::builder().max_in_progress(5).store(store.clone()).unwrap();
    let (app, began) = (app(IdempotencyLayer::new(engine, caller())), Instant::now());
    store.set(Health::Hang);
    let refused_after = async |n| {
        keyed(&format!("k{n},k{n}")).send(&app).await.refused(503, "IDEMPOTENCY_UNAVAILABLE");
        began.elapsed().as_secs()
    };
    let waits = join_all((0..20).map(refused_after)).await;
    assert_eq!(waits, [[5; 4].as_slice(), &[0; 16]].concat());
}
