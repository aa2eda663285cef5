use idem_engine::{Engine, Job};
use idem_testkit::Health;
use metrics_util::debugging::DebuggingRecorder;
use tokio::time::sleep;
use tracing::{Instrument, Span, info_span};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn outcomes_lost_leases_failed_saves_and_store_calls_are_measured() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let world = World::new();
    let (old, new) = (world.server(), world.server());
    let running = old.begin(job("a"), SECOND).await;
    new.run(job("a")).await.unwrap_err();
    old.link.set(Health::FailBefore);
    running.await.unwrap().unwrap();
    sleep(LEASE).await;
    new.run(job("a")).await.unwrap();
    new.run(job("a")).await.unwrap();
    old.link.set(Health::Healthy);
    old.engine.drain(LEASE).await;

    let seen = counts(&recorder);
    let calls = old.spy.calls.lock().len() + new.spy.calls.lock().len();
    for (name, count) in [
        ("idem_operations_total ran", 2),
        ("idem_operations_total replayed", 1),
        ("idem_operations_total in_use", 1),
        ("idem_takeovers_total", 1),
        ("idem_leases_lost_total", 1),
        ("idem_saves_failed_total", 1),
        ("idem_store_batch_size", calls),
        ("idem_store_call_seconds", calls),
    ] {
        assert_eq!(seen.get(name), Some(&count), "{name} in {seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn work_runs_in_its_callers_span() {
    let _installed = tracing::subscriber::set_default(tracing_subscriber::registry());
    let (server, request) = (World::new().server(), info_span!("request"));
    let id = request.id().unwrap();
    let in_span =
        server.run_with(job("a"), move |_, _| Ok((Span::current().id() == Some(id)).into()));
    assert_eq!(in_span.instrument(request).await.unwrap(), ran(1));
}

#[tokio::test(start_paused = true)]
async fn debug_shows_no_secret_key_caller_input_or_result() {
    let builder = Engine::builder().secret("5a".repeat(32));
    let job = Job::new("charge", "private-key", &"private-input").caller("private-caller");
    let mut shown = format!("{builder:?} {job:?} {:?}", job.scoped_key());
    let server = World::new().server_with(builder);
    let done = server
        .engine
        .run(job, async |attempt| Ok::<_, ()>(format!("private-result {attempt:?}")))
        .await
        .unwrap();
    shown += &format!("{done:?} {:?} {:?}", server.engine, server.spy.calls.lock());
    assert!(
        !shown.contains("private") && !shown.contains("5a5a") && !shown.contains("90, 90"),
        "{shown}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_work_panics_or_is_stopped_is_not_counted_as_having_run() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let server = World::new().server();
    let go_wrong = async |panics: bool| {
        assert!(!panics, "on purpose");
        std::future::pending::<()>().await;
    };
    for panics in [true, false] {
        let messages = |keys: [u8; 2]| keys.map(|key| (job(format!("{key} {panics}")), ()));
        let each = async move |_, ()| {
            go_wrong(panics).await;
            Ok::<_, ()>(())
        };
        server.engine.run_each(messages([1, 2]), each).await;
        // These claims take two calls, so their runs' time limits differ.
        *server.spy.latency.lock() = SECOND;
        let many = (0..300).map(|key| (job(format!("{key} together {panics}")), ()));
        let together = async move |_| {
            go_wrong(panics).await;
            Ok::<Vec<Result<(), ()>>, ()>(Vec::new())
        };
        server.engine.run_together(many, together).await;
    }
    let seen = counts(&recorder);
    let count = |outcome| seen.get(&format!("idem_operations_total {outcome}")).copied();
    assert_eq!(["ran", "panicked", "stopped"].map(count), [None, Some(302), Some(302)]);
}
