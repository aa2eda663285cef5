use futures_util::future::{try_join, try_join_all};
use idem_core::{Action, Rewrite, Scan, Store, Swap, Wanted};
use idem_engine::{
    Attempt, Engine, Interruption, Job, MAX_STEP_BYTES, MAX_STEPS, Refused, RunError, Step,
    StepProblem, generate_secret,
};
use idem_testkit::Health;
use tokio::time::{Instant, sleep};

use crate::shop::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_retry_on_any_server_runs_only_the_steps_that_are_left() {
    let (world, shop) = (World::new(), Shop::failing_in("charge"));
    shop.run(&world.server(), job("a")).await.unwrap_err();
    shop.mend();
    assert_eq!(shop.run(&world.server(), job("a")).await.unwrap().value, [1, 3, 4]);
    assert_eq!(shop.ran(), ["order", "charge", "charge", "receipt"]);
}

#[tokio::test(start_paused = true)]
async fn a_test_can_fail_or_crash_a_run_after_any_step() {
    for step in STEPS {
        for how in [Interruption::Fail, Interruption::Crash] {
            let (server, shop) = (World::new().server(), Shop::default());
            server.engine.interrupt_after(step, how);
            match (shop.run(&server, job("a")).await, how) {
                (Err(RunError::Refused(Refused::Stopped)), Interruption::Crash) => {}
                (answer, _) => assert!(matches!(
                    (problem(answer), how),
                    (StepProblem::Interrupted, Interruption::Fail)
                )),
            }
            assert_eq!(shop.ran().last(), Some(&step));
            assert_eq!(shop.run(&server, job("a")).await.unwrap().value, [1, 2, 3]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn steps_are_matched_by_name_whatever_a_deploy_adds_or_reorders() {
    let (server, shop) = (World::new().server(), Shop::failing_in("receipt"));
    shop.run(&server, job("a")).await.unwrap_err();
    let deployed = |attempt| shop.checkout(attempt, ["fraud", "charge", "order"]);
    assert_eq!(server.engine.run(job("a"), deployed).await.unwrap().value, [4, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_recorded_step_binds_the_key_even_if_the_run_says_that_nothing_happened() {
    for job in [|| job("a"), || job("a").at_most_once()] {
        let (server, shop) = (World::new().server(), Shop::failing_in("charge"));
        let declining = shop.clone();
        let decline = async |attempt: Attempt| {
            declining
                .checkout(attempt.clone(), STEPS)
                .await
                .inspect_err(|_| attempt.nothing_happened())
        };
        server.engine.run(job(), decline).await.unwrap_err();
        assert_refused!(server.run(Job::new("charge", "a", &999)).await, Refused::Mismatch);
        shop.mend();
        assert_eq!(shop.run(&server, job()).await.unwrap().value, [1, 3, 4]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_is_told_when_it_may_have_run_and_keeps_its_key() {
    let server = World::new().server();
    let run = || {
        let report = async |step: Step| {
            Err::<(), _>(anyhow::anyhow!("{} {}", step.may_have_run(), step.key()))
        };
        server.engine.run(job("a"), async move |attempt| attempt.step("charge", report).await)
    };
    let (first, second) =
        (run().await.unwrap_err().to_string(), run().await.unwrap_err().to_string());
    assert_eq!(first.strip_prefix("false").unwrap(), second.strip_prefix("true").unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_later_use_of_a_key_never_resumes_an_earlier_ones_steps() {
    let (server, shop) = (World::new().server(), Shop::failing_in("charge"));
    for _ in 0..2 {
        shop.run(&server, job("a").retention(SECOND / 10)).await.unwrap_err();
        shop.run(&server, job("a").retention(SECOND / 10)).await.unwrap_err();
        sleep(SECOND / 5).await;
    }
    assert_eq!(shop.ran(), ["order", "charge", "charge"].repeat(2));
}

async fn items(attempt: Attempt, count: usize) -> Result<usize, Failure> {
    let item = async |n| attempt.step(&format!("item-{n}"), async |_| Ok::<_, Failure>(n)).await;
    Ok(try_join_all((0..count).map(item)).await?.into_iter().sum())
}

#[tokio::test(start_paused = true)]
async fn concurrent_steps_share_calls_and_each_sends_only_its_own_entry() {
    let server = World::new().server();
    *server.spy.latency.lock() = SECOND / 100;
    assert_eq!(
        server.engine.run(job("a"), |attempt| items(attempt, 500)).await.unwrap().value,
        124_750
    );
    let calls = server.spy.calls.lock();
    let sizes = calls.iter().flatten().filter_map(|action| match action {
        Action::Append { entry, .. } => Some(entry.sealed.0.len()),
        _ => None,
    });
    assert!(
        calls.len() < 20 && sizes.clone().count() == 500 && sizes.max() < Some(20),
        "{} calls",
        calls.len()
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_past_a_limit_is_refused_before_it_runs() {
    let engine = World::new().server().engine;
    let never = async |_| -> Result<(), Failure> { panic!("it ran") };
    let after_items = async |key, count, name: String| {
        let work = async move |attempt: Attempt| {
            items(attempt.clone(), count).await?;
            attempt.step(&name, never).await
        };
        problem(engine.run(job(key), work).await)
    };
    assert!(matches!(after_items("a", 0, String::new()).await, StepProblem::Name));
    assert!(matches!(after_items("b", 0, "x".repeat(256)).await, StepProblem::Name));
    assert!(matches!(after_items("c", 1, "item-0".into()).await, StepProblem::Repeated));
    assert!(matches!(after_items("d", MAX_STEPS, "more".into()).await, StepProblem::TooMany));

    let fill = async move |attempt: Attempt| {
        for n in 0..16 {
            attempt
                .step(&n.to_string(), async |_| Ok::<_, Failure>("x".repeat(MAX_STEP_BYTES - 2)))
                .await?;
        }
        attempt.step("more", never).await
    };
    assert!(matches!(problem(engine.run(job("e"), fill).await), StepProblem::JournalFull));
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_result_cannot_be_recorded_or_decoded_never_runs_again() {
    let (server, shop) = (World::new().server(), Shop::failing_in("charge"));
    for _ in 0..2 {
        let shop = shop.clone();
        let long = async move |_| shop.act("long").await.map(|_| "x".repeat(MAX_STEP_BYTES));
        let answer =
            server.engine.run(job("long"), async |attempt| attempt.step("long", long).await);
        assert!(matches!(problem(answer.await), StepProblem::Unrecordable));
    }
    shop.run(&server, job("retyped")).await.unwrap_err();
    let retyped =
        async |attempt: Attempt| attempt.step("order", async |_| anyhow::Ok(String::new())).await;
    let error = server.engine.run(job("retyped"), retyped).await.unwrap_err().to_string();
    assert!(
        error.starts_with("`order` has run, but its recorded result does not decode"),
        "{error}"
    );
    assert_eq!(shop.ran(), ["long", "order", "charge"]);
}

#[tokio::test(start_paused = true)]
async fn an_at_most_once_step_runs_again_only_if_it_said_that_nothing_happened() {
    let (server, shop) = (World::new().server(), Shop::failing_in("wire"));
    let run = |key, is_sure| {
        let shop = shop.clone();
        let wire = async move |step: Step| {
            if is_sure {
                step.nothing_happened();
            }
            shop.act("wire").await
        };
        server.engine.run(job(key), async |attempt| attempt.step_at_most_once("wire", wire).await)
    };
    for (key, is_sure) in [("unsure", false), ("sure", true), ("sure", true)] {
        assert!(matches!(run(key, is_sure).await, Err(RunError::Failed(Failure::Planned))));
    }
    shop.mend();
    assert!(matches!(run("unsure", false).await, Err(RunError::Refused(Refused::OutcomeUnknown))));
    assert_eq!(run("sure", true).await.unwrap().value, 4);
}

#[tokio::test(start_paused = true)]
async fn a_step_returns_only_once_it_is_recorded_however_the_store_fails() {
    for health in [Health::FailBefore, Health::FailAfter, Health::Hang] {
        let (server, began) = (World::new().server(), Instant::now());
        let link = server.link.clone();
        let cut = async move |_| {
            link.set(health);
            tokio::spawn(async move {
                sleep(20 * SECOND).await;
                link.set(Health::Healthy);
            });
            anyhow::Ok(())
        };
        let work = async move |attempt: Attempt| {
            attempt.step("cut", cut).await.map(|()| began.elapsed().as_secs())
        };
        assert_eq!(server.engine.run(job("a"), work).await.unwrap().value, 20);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_has_lost_its_lease_starts_no_further_step() {
    let (server, shop) = (World::new().server(), Shop::default());
    let (link, cut_off) = (server.link.clone(), shop.clone());
    let work = async move |attempt| {
        link.set(Health::FailBefore);
        sleep(LEASE).await;
        cut_off.checkout(attempt, STEPS).await
    };
    assert!(matches!(problem(server.engine.run(job("a"), work).await), StepProblem::LeaseLost));
    assert!(shop.ran().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_at_most_once_step_is_left_to_the_next_run_if_recording_its_start_outlasts_the_lease() {
    let (server, shop) = (World::new().server(), Shop::default());
    let wire = async |shop: Shop, attempt: Attempt| {
        attempt.step_at_most_once("wire", |_| shop.act("wire")).await
    };
    let (link, spy, cut_off) = (server.link.clone(), server.spy.clone(), shop.clone());
    let work = async move |attempt| {
        link.set(Health::FailBefore);
        tokio::spawn(async move {
            sleep(LEASE + SECOND / 2).await;
            // Just after a try of the step's start, the next call is a renewal. That hangs, so the start
            // gets through first.
            spy.calls.lock().clear();
            while !spy.calls.lock().concat().iter().any(|it| matches!(it, Action::Append { .. })) {
                sleep(SECOND / 1000).await;
            }
            *spy.swallowed.lock() = 1;
            link.set(Health::Healthy);
        });
        wire(cut_off, attempt).await
    };
    assert!(matches!(problem(server.engine.run(job("a"), work).await), StepProblem::LeaseLost));
    assert!(shop.ran().is_empty());
    let retry = server.engine.run(job("a"), move |attempt| wire(shop, attempt));
    assert_eq!(retry.await.unwrap().value, 1);
}

#[tokio::test(start_paused = true)]
async fn what_is_sealed_shows_nothing_and_opens_in_no_other_place() {
    let (world, shop) = (World::new(), Shop::failing_in("receipt"));
    let server = world.server_with(Engine::builder().secret(generate_secret()));
    let job = || job("private-key").caller("private-caller");
    shop.run(&server, job()).await.unwrap_err();
    let scan = Scan { with_journals: true, ..Scan::of(Wanted::All) };
    let mut row = world.store.scan(scan).await.unwrap().rows.remove(0);
    let label = row.record.label.clone().unwrap();
    for sealed in [&label, &row.journal[0].sealed] {
        let text = String::from_utf8_lossy(&sealed.0);
        assert!(!text.contains("private") && !text.contains("order"));
    }

    let mut seen = row.record.clone();
    let mut rewrite = async |record: idem_core::Record, entries| {
        let to = Some(Rewrite { record, keeps_journal: false, entries });
        let action = Action::Swap(Box::new(Swap { seen: Some(seen.clone()), to }));
        assert_eq!(
            world.store.apply(vec![idem_core::Command { id: row.id, action }]).await.unwrap(),
            [idem_core::Outcome::Applied]
        );
        let answer = shop.run(&server, job()).await;
        seen = world.store.scan(Scan::of(Wanted::All)).await.unwrap().rows.remove(0).record;
        answer
    };
    row.journal[1].number = 9;
    let renumbered = rewrite(row.record.clone(), row.journal).await;
    assert!(matches!(problem(renumbered), StepProblem::Store(Refused::Unreadable)));
    row.record.phase = idem_core::Phase::Completed(label);
    assert!(matches!(
        rewrite(row.record, Vec::new()).await,
        Err(RunError::Refused(Refused::Unreadable))
    ));
    assert_eq!(shop.ran(), STEPS);
}

#[tokio::test(start_paused = true)]
async fn a_durable_store_without_a_secret_is_given_no_key_or_caller() {
    let world = World::new().durable();
    world.server().run(job("a")).await.unwrap();
    assert_eq!(world.store.scan(Scan::of(Wanted::All)).await.unwrap().rows[0].record.label, None);
}

#[tokio::test]
async fn without_a_key_steps_just_run() {
    let shop = Shop::default();
    for expected in [[1, 2, 3], [4, 5, 6]] {
        assert_eq!(shop.clone().checkout(Attempt::unkeyed(false), STEPS).await.unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_result_finds_the_store_full_never_runs_again() {
    let (server, shop) = (World::on(memory().capacity(1 << 20)).server(), Shop::default());
    let long = |bytes| "x".repeat(bytes);
    let filling = server.engine.clone();
    let work = async move |attempt: Attempt| {
        let _ = filling.run(job("filler"), async move |_| Ok::<_, ()>(long(51 << 20))).await;
        attempt
            .step("long", async |_| shop.act("long").await.map(|_| long(MAX_STEP_BYTES - 2)))
            .await
    };
    for _ in 0..2 {
        assert!(matches!(
            problem(server.engine.run(job("a"), work.clone()).await),
            StepProblem::Unrecordable
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_succeeded_is_recorded_although_a_concurrent_one_fails() {
    for busy_calls in [0, 3] {
        let (server, shop) = (World::new().server(), Shop::failing_in("charge"));
        let (spy, acting) = (server.spy.clone(), shop.clone());
        let work = async move |attempt: Attempt| {
            *spy.busy.lock() = busy_calls;
            let step = |name| attempt.step(name, |_| acting.act(name));
            try_join(step("order"), step("charge")).await
        };
        for _ in 0..2 {
            server.engine.run(job("a"), work.clone()).await.unwrap_err();
        }
        assert_eq!(shop.ran(), ["order", "charge", "charge"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_at_most_once_step_that_is_cut_off_before_its_work_is_left_to_the_next_run() {
    let (server, shop) = (World::new().server(), Shop::failing_in("charge"));
    *server.spy.latency.lock() = SECOND;
    let acting = shop.clone();
    let work = async move |attempt: Attempt| {
        let charge = attempt.step("charge", async |_| {
            sleep(SECOND / 2).await;
            acting.act("charge").await
        });
        try_join(attempt.step_at_most_once("wire", |_| acting.act("wire")), charge).await
    };
    server.engine.run(job("a"), work.clone()).await.unwrap_err();
    shop.mend();
    server.engine.run(job("a"), work).await.unwrap();
    assert_eq!(shop.ran(), ["charge", "charge", "wire"]);
}
