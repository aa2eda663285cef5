//! The bytes that the layer holds are bounded, and shared among callers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use futures_util::{StreamExt, future, stream};
use http_body_util::BodyExt;
use idem_http::{Engine, IdempotencyLayer};
use idem_testkit::{FailingStore, Health};
use tokio::time::{Instant, sleep};

use crate::support::*;

const UNAVAILABLE: &str = "IDEMPOTENCY_UNAVAILABLE";
const SECOND: Duration = Duration::from_secs(1);
/// Seven of these fit in one caller's share of [`small_layer`]'s memory, and one more in another's.
const BODY: usize = 50_000;

async fn small_layer() -> IdempotencyLayer {
    let engine = Engine::builder().max_memory(512 << 10).connect("memory:").await.unwrap();
    IdempotencyLayer::new(engine, caller())
}

fn by_bo(key: &str) -> Call {
    keyed(key).user(Some("bo"))
}

#[tokio::test]
async fn unread_replays_hold_their_callers_share_and_no_more() {
    let app = app_of(answering(|| vec![7; BODY]), small_layer().await);
    let (first, others) =
        (keyed("k").send(&app).await.body.len(), by_bo("k").send(&app).await.body.len());
    let mut unread = Vec::new();
    for _ in 0..20 {
        unread.push(keyed("k").start(&app).await);
    }
    assert_eq!(unread.iter().filter(|response| response.status() == 200).count(), 7);
    keyed("k").send(&app).await.refused(503, UNAVAILABLE);
    assert_eq!(by_bo("k").send(&app).await.body.len(), others);
    drop(unread);
    assert_eq!(keyed("k").send(&app).await.body.len(), first);
}

fn stalled(bytes: usize) -> Body {
    Body::from_stream(stream::iter([io::Result::Ok(vec![b' '; bytes])]).chain(stream::pending()))
}

#[tokio::test(start_paused = true)]
async fn uploads_count_by_what_has_arrived_and_end_at_the_time_limit() {
    for layer in [small_layer().await, small_layer().await.key_in_body()] {
        let (app, began) = (app(layer), Instant::now());
        let upload =
            |sent| keyed("slow").header("content-length", BODY.to_string()).body(stalled(sent));
        let whole = |call: Call| call.body(format!("{{{:BODY$}}}", ""));
        let others = async {
            sleep(SECOND).await;
            let never_read = Body::from_stream(stream::poll_fn(
                |_| -> std::task::Poll<Option<io::Result<String>>> { panic!("it was read") },
            ));
            keyed("a")
                .header("content-length", BODY.to_string())
                .body(never_read)
                .send(&app)
                .await
                .refused(503, UNAVAILABLE);
            keyed("b").body(stalled(BODY)).send(&app).await.refused(503, UNAVAILABLE);
            keyed("short").send(&app).await.ran(1);
            whole(by_bo("c")).send(&app).await.ran(2);
        };
        let uploads = [[1; 100].as_slice(), &[BODY - 1; 7]].concat();
        let uploads = future::join_all(uploads.into_iter().map(|sent| upload(sent).send(&app)));
        for answer in tokio::join!(uploads, others).0 {
            answer.refused(408, "REQUEST_TIMEOUT");
        }
        assert_eq!(began.elapsed(), 60 * SECOND);
        whole(keyed("slow")).send(&app).await.ran(3);
    }
}

#[tokio::test(start_paused = true)]
async fn responses_that_do_not_fit_together_take_turns_and_are_all_stored() {
    let made = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&made);
    let respond = move || {
        let counter = Arc::clone(&counter);
        Body::from_stream(stream::iter(0..50).then(|_| sleep(SECOND / 100)).map(move |()| {
            counter.fetch_add(BODY / 50, SeqCst);
            io::Result::Ok(vec![7; BODY / 50])
        }))
    };
    let app = app_of(answering(respond), small_layer().await);
    let read_late = async |key: u32| {
        let response = keyed(&key.to_string()).start(&app).await;
        sleep(10 * SECOND).await;
        response.into_body().collect().await.unwrap().to_bytes().len()
    };
    let meanwhile = async {
        sleep(5 * SECOND).await;
        assert!(made.load(SeqCst) < 10 * BODY, "{made:?} bytes were made");
        keyed("new").send(&app).await.refused(503, UNAVAILABLE);
        assert_eq!(by_bo("k").send(&app).await.body.len(), BODY);
    };
    assert_eq!(tokio::join!(future::join_all((0..40).map(read_late)), meanwhile).0, [BODY; 40]);
    for key in 0..40 {
        assert!(keyed(&key.to_string()).send(&app).await.is_replay());
    }
}

#[tokio::test]
async fn a_body_longer_than_the_whole_memory_is_served_when_it_is_alone() {
    let app = app(small_layer().await);
    let long = || keyed("k").body(vec![b'x'; 1 << 20]);
    assert_eq!(long().send(&app).await.ran(1).body.len(), (1 << 20) + "run 1: ".len());
}

#[tokio::test]
async fn a_long_body_is_fingerprinted_off_the_runtimes_threads() {
    let runtime = std::thread::current().id();
    let whereabouts = move |_: &Parts, _: &[u8]| [u8::from(std::thread::current().id() == runtime)];
    let app = app(layer().await.compare_with(whereabouts));
    let first = keyed("k").body(vec![b'x'; 100_000]).send(&app).await.ran(1);
    keyed("k").body(vec![b'y'; 200_000]).send(&app).await.replays(&first);
    keyed("k").send(&app).await.mismatches();
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_logged_as_its_start_a_count_now_and_then_and_its_end() {
    let (logs, _capturing) = capture_logs();
    let store = FailingStore::new(idem_http::MemoryStore::new());
    let app = app(IdempotencyLayer::new(Engine::builder().store(store.clone()).unwrap(), caller()));
    store.set(Health::FailBefore);
    for key in 0..250 {
        keyed(&key.to_string()).send(&app).await.refused(503, UNAVAILABLE);
        sleep(SECOND / 10).await;
    }
    store.set(Health::Healthy);
    sleep(10 * SECOND).await;
    let logs = logs();
    let lines: Vec<_> =
        logs.lines().filter(|line| !line.contains("DEBUG") && !line.contains("TRACE")).collect();
    let expected = ["store failed", "still failing", "still failing", "answering again"];
    assert!(
        lines.len() == 4 && lines.iter().zip(expected).all(|(line, it)| line.contains(it)),
        "{lines:#?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_longer_than_it_says_is_counted_too() {
    for layer in [small_layer().await, small_layer().await.key_in_body()] {
        let app = app(layer);
        let understated = |body| keyed("k").header("content-length", "1").body(body).send(&app);
        let answers = future::join_all((0..20).map(|_| understated(stalled(BODY)))).await;
        let statuses: Vec<_> = answers.iter().map(|answer| answer.status).collect();
        assert_eq!(statuses, [[408; 7].as_slice(), &[503; 13]].concat());
        // As when an outer layer has decompressed it.
        let whole = io::Result::Ok(format!("{{{:BODY$}}}", ""));
        understated(Body::from_stream(stream::iter([whole]))).await.ran(1);
    }
}
