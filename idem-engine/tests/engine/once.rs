use std::collections::{BTreeMap, HashMap};

use idem_core::Fingerprint;
use idem_engine::{
    Attempt, Execution, Job, KeyError, Operation, Policy, Refused, Retention, RunError, Settlement,
};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_repeat_gets_the_first_result_on_any_server() {
    let world = World::new();
    assert_eq!(world.server().run(job("a")).await.unwrap(), ran(1));
    assert_eq!(world.server().run(job("a")).await.unwrap(), replayed(1));
    assert_eq!(world.server().run(job("b")).await.unwrap(), ran(2));
}

#[tokio::test(start_paused = true)]
async fn a_key_belongs_to_one_job_name_and_one_caller() {
    let server = World::new().server();
    let jobs = || {
        [
            job("a"),
            Job::new("refund", "a", &100),
            job("a").caller(("shop", 1)),
            job("a").caller(("shop", 2)),
        ]
    };
    for expected in [ran, replayed] {
        for (run, job) in (1..).zip(jobs()) {
            assert_eq!(server.run(job).await.unwrap(), expected(run));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn input_is_compared_by_meaning() {
    let server = World::new().server();
    let input: HashMap<u32, u32> = (0..50).map(|n| (n, n)).collect();
    server.run(Job::new("charge", "a", &input)).await.unwrap();
    let sorted: BTreeMap<_, _> = input.into_iter().collect();
    assert_eq!(server.run(Job::new("charge", "a", &sorted)).await.unwrap(), replayed(1));
    assert_refused!(server.run(job("a")).await, Refused::Mismatch);
}

#[tokio::test(start_paused = true)]
async fn a_bad_key_or_input_does_not_run() {
    let world = World::new();
    assert!(matches!(world.server().run(job("")).await, Err(RunError::Key(KeyError::Empty))));
    let not_json = BTreeMap::from([((1, 2), 3)]);
    assert!(matches!(
        world.server().run(Job::new("charge", "a", &not_json)).await,
        Err(RunError::Input(_))
    ));
    assert_eq!(world.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn while_a_job_runs_a_repeat_is_in_use_and_other_input_a_mismatch() {
    let world = World::new();
    let owner = world.server();
    let _running = owner.begin(job("a"), SECOND).await;
    for server in [&owner, &world.server()] {
        assert_refused!(server.run(job("a")).await, Refused::InUse);
        assert_refused!(server.run(Job::new("charge", "a", &999)).await, Refused::Mismatch);
    }
    assert_eq!(owner.spy.calls.lock().len(), 1, "the owner answers duplicates by itself");
}

#[tokio::test(start_paused = true)]
async fn work_outlives_a_dropped_caller() {
    let server = World::new().server();
    server.begin(job("a"), SECOND).await.abort();
    sleep(2 * SECOND).await;
    assert_eq!(server.run(job("a")).await.unwrap(), replayed(1));
}

#[tokio::test(start_paused = true)]
async fn a_caller_dropped_during_its_claim_leaves_no_key_held() {
    let server = World::new().server();
    *server.spy.latency.lock() = SECOND;
    server.begin(job("a"), SECOND).await.abort();
    sleep(4 * SECOND).await;
    assert_eq!(server.run(job("a")).await.unwrap(), replayed(1));
}

#[tokio::test(start_paused = true)]
async fn a_layers_work_runs_and_is_saved_though_its_caller_is_dropped_during_the_claim() {
    let server = World::new().server();
    *server.spy.latency.lock() = SECOND;
    let key = job("a").scoped_key().unwrap();
    let execute = |result: &'static str| {
        let operation = Operation::new(&key, Fingerprint([1; 32]), Policy::default());
        server
            .engine
            .execute(operation, async move |_| ((), Settlement::Complete(vec![result.into()])))
    };
    assert!(tokio::time::timeout(SECOND / 2, execute("first")).await.is_err());
    sleep(4 * SECOND).await;
    assert!(
        matches!(execute("second").await, Ok(Execution::Replayed(stored)) if stored == "first")
    );
}

async fn panics(server: &Server, job: Job, before: fn(&Attempt)) {
    let server = server.clone();
    let work = move |attempt, _| {
        before(&attempt);
        panic!("on purpose")
    };
    assert!(
        tokio::spawn(async move { server.run_with(job, work).await }).await.unwrap_err().is_panic()
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_or_a_panic_frees_the_key() {
    let server = World::new().server();
    assert!(matches!(
        server.run_with(job("a"), |_, _| Err("declined")).await,
        Err(RunError::Failed("declined"))
    ));
    panics(&server, job("a"), |_| ()).await;
    assert_eq!(server.run(Job::new("charge", "a", &"corrected")).await.unwrap(), ran(3));
}

#[tokio::test(start_paused = true)]
async fn an_at_most_once_job_never_runs_again_after_an_error_or_a_panic() {
    let server = World::new().server();
    server.run_with(job("a").at_most_once(), |_, _| Err("timed out")).await.unwrap_err();
    panics(&server, job("b").at_most_once(), |_| ()).await;
    for key in ["a", "b"] {
        assert_refused!(server.run(job(key).at_most_once()).await, Refused::OutcomeUnknown);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_run_says_about_its_effect_overrules_how_it_ends() {
    let server = World::new().server();
    panics(&server, job("a").at_most_once(), Attempt::nothing_happened).await;
    assert_eq!(server.run(job("a").at_most_once()).await.unwrap(), ran(2));
    panics(&server, job("b"), Attempt::happened).await;
    assert_refused!(server.run(job("b")).await, Refused::NotReplayable);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_not_json_reaches_its_caller_and_spends_the_key() {
    let engine = World::new().server().engine;
    let run = || engine.run(job("a"), async |_| Ok::<_, ()>(BTreeMap::from([((1, 2), 3)])));
    assert_eq!(run().await.unwrap().value.len(), 1);
    assert!(matches!(run().await, Err(RunError::Refused(Refused::NotReplayable))));
}

#[tokio::test(start_paused = true)]
async fn retention_counts_from_the_first_run_and_may_be_for_ever() {
    let server = World::new().server();
    let jobs = || [job("short").retention(10 * SECOND), job("kept").retention(Retention::Forever)];
    for (wait, expected) in
        [(0, [ran(1), ran(2)]), (9, [replayed(1), replayed(2)]), (1, [ran(3), replayed(2)])]
    {
        sleep(wait * SECOND).await;
        for (job, expected) in jobs().into_iter().zip(expected) {
            assert_eq!(server.run(job).await.unwrap(), expected);
        }
    }
}

#[derive(Debug)]
struct PanicsWhenWritten;

impl serde::Serialize for PanicsWhenWritten {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("on purpose")
    }
}

impl<'de> serde::Deserialize<'de> for PanicsWhenWritten {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Ok(Self)
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_panics_when_it_is_written_spends_the_key() {
    let server = World::new().server();
    server.engine.run(job("a"), async |_| Ok::<_, ()>(PanicsWhenWritten)).await.unwrap();
    assert_refused!(server.run(job("a")).await, Refused::NotReplayable);
}

fn asks_for_a_derived_key(attempt: &Attempt) {
    attempt.derived_key("bank");
}

fn asks_about_takeover(attempt: &Attempt) {
    attempt.is_takeover();
}

#[tokio::test(start_paused = true)]
async fn a_run_that_asked_about_outside_effects_and_failed_leaves_the_key_as_a_crash_would() {
    for ask in [asks_for_a_derived_key, asks_about_takeover] {
        let server = World::new().server();
        let ask_and_fail = move |attempt, _| {
            ask(&attempt);
            Err("timed out")
        };
        server.run_with(job("failed"), ask_and_fail).await.unwrap_err();
        panics(&server, job("panicked"), ask).await;
        for key in ["failed", "panicked"] {
            assert_refused!(server.run(Job::new("charge", key, &999)).await, Refused::Mismatch);
            let again = server.run_with(job(key), |attempt, _| Ok(attempt.is_takeover().into()));
            assert_eq!(again.await.unwrap(), ran(1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_asked_and_then_said_that_nothing_happened_frees_the_key() {
    let server = World::new().server();
    panics(&server, job("a"), |attempt| {
        asks_for_a_derived_key(attempt);
        attempt.nothing_happened();
    })
    .await;
    assert_eq!(server.run(Job::new("charge", "a", &999)).await.unwrap(), ran(2));
}

#[tokio::test(start_paused = true)]
async fn what_has_happened_cannot_be_taken_back() {
    let server = World::new().server();
    panics(&server, job("a").at_most_once(), |attempt| {
        attempt.happened();
        attempt.nothing_happened();
    })
    .await;
    assert_refused!(server.run(job("a").at_most_once()).await, Refused::NotReplayable);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_comes_after_its_retention_is_kept_for_the_retention_or_one_lease() {
    for (retention, kept) in [(10 * SECOND, 10 * SECOND), (2 * LEASE, LEASE)] {
        let server = World::new().server();
        let job = || job("a").retention(retention);
        let _running = server.begin(job(), 3 * LEASE).await;
        assert_eq!(server.run(job().wait(4 * LEASE)).await.unwrap(), replayed(1));
        sleep(kept - SECOND).await;
        assert_eq!(server.run(job()).await.unwrap(), replayed(1));
        sleep(SECOND).await;
        assert_eq!(server.run(job()).await.unwrap(), ran(2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retention_of_zero_is_refused() {
    let world = World::new();
    let answer = world.server().run(job("a").retention(std::time::Duration::ZERO)).await;
    assert!(answer.unwrap_err().to_string().contains("retention"));
    assert_eq!(world.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_effect_that_follows_nothing_happened_counts() {
    let server = World::new().server();
    panics(&server, job("a"), |attempt| {
        attempt.nothing_happened();
        asks_for_a_derived_key(attempt);
    })
    .await;
    assert_refused!(server.run(Job::new("charge", "a", &999)).await, Refused::Mismatch);
}
