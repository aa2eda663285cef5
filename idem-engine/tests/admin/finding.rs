use std::time::Duration;

use idem_core::RecordId;
use idem_engine::admin::{AdminError, Filter, State};
use idem_engine::{CallerId, Job};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn every_state_is_told_apart_and_counted() {
    let world = World::new();
    let _running = world.begin(job("running")).await;
    world.fail(job("interrupted")).await;
    world.fail(job("unknown").at_most_once()).await;
    world.checkout(job("unknown step"), false).await.unwrap_err();
    world.run(job("completed")).await.unwrap();
    world.engine.run(job("spent"), async |_| anyhow::Ok(f64::NAN)).await.unwrap();

    let stats = world.admin.stats().await.unwrap();
    for state in State::ALL {
        let expected = if state == State::Unknown {
            vec!["unknown", "unknown step"]
        } else {
            vec![state.as_str()]
        };
        assert_eq!(keys(&world.admin, Filter::default().state(state)).await, expected);
        assert_eq!(stats.routes["charge"].of(state), expected.len() as u64);
    }
    assert!(!stats.oldest_unfinished().unwrap().state.is_finished());

    let steps = listed(&world.admin, Filter::default().key("unknown step")).await.remove(0).steps;
    let steps: Vec<_> = steps.iter().map(|step| (step.name.as_str(), step.is_finished)).collect();
    assert_eq!(steps, [("order", true), ("charge", false)]);
}

#[tokio::test(start_paused = true)]
async fn the_oldest_unfinished_operation_comes_with_its_steps() {
    let world = World::new();
    world.checkout(job("a").at_most_once(), false).await.unwrap_err();
    let stats = world.admin.stats().await.unwrap();
    let oldest = stats.oldest_unfinished().unwrap();
    assert_eq!((oldest.state, oldest.steps.len()), (State::Unknown, 2));
}

#[tokio::test(start_paused = true)]
async fn any_filter_will_do_alone() {
    let world = World::new();
    world.run(job("a")).await.unwrap();
    world.run(Job::new("/orders/{}", "b", &())).await.unwrap();
    let found = async |filter| keys(&world.admin, filter).await;
    assert_eq!(found(Filter::default().key("a")).await, ["a"]);
    assert_eq!(found(Filter::default().caller(CallerId::shared())).await, ["b"]);
    assert_eq!(found(Filter::default().route("/orders/{id}")).await, ["b"]);
    assert_eq!(found(Filter::default().older_than(Duration::ZERO)).await, ["a", "b"]);
    assert!(found(Filter::default().older_than(HOUR)).await.is_empty());
    assert!(found(Filter::default().older_than(Duration::MAX)).await.is_empty());
    assert!(found(Filter::default().method("POST")).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_listing_spans_pages_and_a_lookup_reads_one_record() {
    let world = World::new();
    for key in 0..2500 {
        world.run(job(key)).await.unwrap();
    }
    assert_eq!(keys(&world.admin, whole_scope("17")).await, ["17"]);
    let in_log = format!("id={:?}", id(job(17)));
    assert_eq!(world.admin.find(&in_log).await.unwrap().id, id(job(17)));
    assert_eq!(world.admin.records_scanned(), 2);

    let mut all = keys(&world.admin, Filter::default()).await;
    all.dedup();
    assert_eq!(all.len(), 2500);
}

#[tokio::test(start_paused = true)]
async fn an_id_must_name_exactly_one_record() {
    let world = World::new();
    world.run(job("a")).await.unwrap();
    let record = world.record(id(job("a"))).await;
    let mut twin = RecordId([0xab; 32]);
    world.put(twin, None, record.clone()).await;
    twin.0[2] = 0x1f;
    world.put(twin, None, record).await;

    assert_eq!(world.admin.find("ABAB1").await.unwrap().id, twin);
    assert_err!(world.admin.find("abab").await, AdminError::Ambiguous(..));
    assert_err!(world.admin.find("abab2222").await, AdminError::NotFound);
    for text in ["", "aba", "order-17", "ababé", &"ab".repeat(33)] {
        assert_err!(world.admin.find(text).await, AdminError::InvalidId);
    }
}

#[tokio::test(start_paused = true)]
async fn missing_and_unreadable_labels_are_counted_and_stop_nothing() {
    let world = World::new();
    world.run(job("labelled")).await.unwrap();
    world.run(job("old")).await.unwrap();
    world.take_label_off(job("old")).await;
    world.under(NEW).run(job("foreign")).await.unwrap();

    assert_eq!(keys(&world.admin, Filter::default()).await, ["?", "?", "labelled"]);
    assert_eq!(keys(&world.admin, whole_scope("old")).await, ["old"]);
    let coverage = world.admin.stats().await.unwrap().coverage;
    assert_eq!((coverage.labelled, coverage.unlabelled, coverage.unreadable), (1, 1, 1));
    assert_err!(world.admin.result(id(job("foreign"))).await, AdminError::Unreadable);
}

#[tokio::test(start_paused = true)]
async fn gauges_follow_unfinished_operations_back_to_zero() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let unknown = || {
        let metrics = recorder.snapshotter().snapshot().into_vec();
        ["idem_unfinished", "idem_oldest_unfinished_seconds"].map(|name| {
            let gauge = metrics.iter().find(|(key, ..)| {
                key.key().name() == name
                    && key.key().labels().any(|label| label.value() == "unknown")
            });
            let Some((.., DebugValue::Gauge(value))) = gauge else { panic!("no {name}") };
            value.0
        })
    };
    let world = World::new();
    world.checkout(job("a"), false).await.unwrap_err();
    world.admin.report_unfinished().await.unwrap();
    let [count, age] = unknown();
    assert!(count == 1.0 && age > 0.0);

    world.admin.resolve_job(id(job("a")), "1").await.unwrap();
    world.admin.report_unfinished().await.unwrap();
    assert_eq!(unknown(), [0.0, 0.0]);
}
