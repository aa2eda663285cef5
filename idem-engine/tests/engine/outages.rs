//! A live owner keeps its key through an outage, and everything recovers afterwards.

use idem_core::{Action, Command, Outcome, Store};
use idem_engine::{Engine, Job, Refused};
use idem_testkit::Health;
use tokio::time::{Instant, sleep};

use crate::support::*;

async fn patiently(server: &Server, job: impl Fn() -> Job) -> Answer {
    server.run(job().wait(10 * LEASE)).await
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_a_live_owner_has_time_to_come_back() {
    for (health, job) in [
        (Health::FailBefore, (|| job("a")) as fn() -> Job),
        (Health::Hang, || job("a")),
        (Health::FailBefore, || job("a").at_most_once()),
    ] {
        let world = World::new();
        let (owner, idle) = (world.server(), world.server());
        let _running = owner.begin(job(), 4 * LEASE).await;
        [&owner, &idle].iter().for_each(|server| server.link.set(health));
        sleep(2 * LEASE).await;
        idle.link.set(Health::Healthy);
        for _ in 0..25 {
            assert_refused!(idle.run(job()).await, Refused::InUse);
            sleep(SECOND).await;
        }
        owner.link.set(Health::Healthy);
        assert_eq!(patiently(&idle, job).await.unwrap(), replayed(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_just_started_on_a_durable_store_allows_for_an_outage_that_it_missed() {
    let world = World::new().durable();
    let owner = world.server();
    let _running = owner.begin(job("a"), 9 * LEASE).await;
    owner.link.set(Health::FailBefore);
    sleep(2 * LEASE).await;
    let (new, began) = (world.server(), Instant::now());
    assert_eq!(patiently(&new, || job("a")).await.unwrap(), ran(2));
    assert_eq!(began.elapsed().as_secs(), 30);
}

#[tokio::test(start_paused = true)]
async fn an_owner_wins_the_race_after_an_outage_that_nobody_else_noticed() {
    let world = World::new();
    let (owner, other) = (world.server(), world.server());
    let _running = owner.begin(job("a"), 3 * LEASE).await;
    owner.link.set(Health::FailBefore);
    sleep(2 * LEASE).await;
    owner.link.set(Health::Healthy);
    assert_refused!(other.run(job("a")).await, Refused::InUse);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_was_given_up_is_taken_over_at_once_even_after_an_outage() {
    let server = World::new().durable().server();
    let began = Instant::now();
    server
        .run_with(job("a"), |attempt, _| Err(if attempt.is_takeover() { "again" } else { "first" }))
        .await
        .unwrap_err();
    assert_eq!((server.run(job("a")).await.unwrap(), began.elapsed().as_millis()), (ran(2), 0));
}

#[tokio::test(start_paused = true)]
async fn a_renewal_waits_neither_for_other_calls_nor_for_a_deadline_longer_than_the_lease() {
    let world = World::new();
    let (owner, other) = (world.server_with(Engine::builder().deadline(5 * LEASE)), world.server());
    let _running = owner.begin(job("a"), 3 * LEASE).await;
    // A claim and the first renewal are never answered, and the renewal never arrives.
    *owner.spy.swallowed.lock() = 2;
    let _hung = owner.spawn(job("b"));
    sleep(2 * LEASE).await;
    assert_refused!(other.run(job("a")).await, Refused::InUse);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_lands_after_its_release_is_released_again_within_seconds() {
    for late_by in [SECOND / 10, 3 * SECOND, 40 * SECOND] {
        let world = World::new();
        let server = world.server();
        *server.spy.swallowed.lock() = 1;
        assert_refused!(server.run(job("a")).await, Refused::Store(_));
        sleep(late_by).await;
        let id = job("a").scoped_key().unwrap().record_id();
        let late = Command { id, action: server.spy.calls.lock()[0][0].clone() };
        let landed = world.store.apply(vec![late]).await.unwrap();
        assert_eq!(landed, [Outcome::Acquired { takeover: false }]);
        sleep(3 * SECOND).await;
        assert_eq!(server.run(job("a")).await.unwrap(), ran(1));
    }
}

#[tokio::test(start_paused = true)]
async fn refused_claims_keep_no_place_are_released_together_and_hold_up_no_shutdown() {
    let server = World::new().server_with(Engine::builder().max_in_progress(2000));
    server.link.set(Health::FailBefore);
    for key in 0..5000 {
        assert_refused!(server.run(job(key)).await, Refused::Store(_));
    }
    server.spy.calls.lock().clear();
    sleep(10 * SECOND).await;
    let (calls, began) = (server.spy.calls.lock().len(), Instant::now());
    assert!(calls < 30, "{calls} calls");
    assert_eq!((server.engine.drain(LEASE).await, began.elapsed().as_secs()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_never_left_the_queue_is_not_released() {
    let server = World::new().server();
    *server.spy.swallowed.lock() = 2;
    let first = server.begin(job("sent"), SECOND).await;
    // Each call hangs for a deadline, so only one more batch leaves in time.
    for queued in (0..1000).map(|key| server.spawn(job(key))).chain([first]).collect::<Vec<_>>() {
        assert_refused!(queued.await.unwrap(), Refused::Store(_));
    }
    sleep(2 * LEASE).await;
    let calls = server.spy.calls.lock().concat();
    let claimed =
        |token| calls.iter().any(|it| matches!(it, Action::Claim(claim) if claim.token == token));
    let released = calls
        .iter()
        .filter_map(|it| if let Action::Release { token } = it { Some(*token) } else { None });
    assert_eq!(released.map(claimed).collect::<std::collections::BTreeSet<_>>(), [true].into());
}

#[tokio::test(start_paused = true)]
async fn a_run_is_told_when_another_may_have_its_key() {
    // Cut off, it knows when its lease ends. Forgotten, it hears at its next renewal.
    for (is_cut_off, told_after) in [(true, 60), (false, 15)] {
        let (server, began) = (World::new().server(), Instant::now());
        let (engine, link) = (server.engine.clone(), server.link.clone());
        let work = async move |attempt: idem_engine::Attempt| {
            if is_cut_off {
                link.set(Health::FailBefore);
            } else {
                engine.forget(&job("a").scoped_key().unwrap()).await.unwrap();
            }
            let before = attempt.has_lost_lease();
            attempt.lease_lost().await;
            Ok::<_, ()>((before, began.elapsed().as_secs(), attempt.has_lost_lease()))
        };
        assert_eq!(
            server.engine.run(job("a"), work).await.unwrap().value,
            (false, told_after, true)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_keeps_its_lease_is_never_told_otherwise() {
    let work = async |attempt: idem_engine::Attempt| {
        tokio::time::timeout(5 * LEASE, attempt.lease_lost()).await.map_or(Ok(()), Err)
    };
    World::new().server().engine.run(job("a"), work).await.unwrap();
    work(idem_engine::Attempt::unkeyed(false)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_idle_engine_stops_polling_and_then_allows_for_an_outage_that_it_missed() {
    let world = World::new().durable();
    let (owner, idle) =
        (world.server_with(Engine::builder().max_run(1000 * LEASE)), world.server());
    idle.engine.finisher("unused", async |_, (): ()| Ok::<_, ()>(()));
    let _running = owner.begin(job("a"), 1000 * LEASE).await;
    sleep(10 * LEASE).await;
    *idle.spy.polls.lock() = 0;
    sleep(120 * LEASE).await;
    assert_eq!(std::mem::take(&mut *idle.spy.polls.lock()), 4, "a purge and a scan each hour");

    owner.link.set(Health::FailBefore);
    sleep(2 * LEASE).await;
    assert_refused!(idle.run(job("a")).await, Refused::InUse);
    sleep(20 * SECOND).await;
    assert!(*idle.spy.polls.lock() >= 6, "it polls again");
}

#[tokio::test(start_paused = true)]
async fn a_quiet_server_notices_a_store_that_is_locked_although_it_can_be_read() {
    let world = World::new().durable();
    let (owner, quiet) = (world.server(), world.server());
    let _running = owner.begin(job("a"), 9 * LEASE).await;
    owner.link.set(Health::FailBefore);
    *quiet.spy.busy.lock() = u32::MAX;
    sleep(2 * LEASE).await;
    *quiet.spy.busy.lock() = 0;
    assert_refused!(quiet.run(job("a")).await, Refused::InUse);
}

#[tokio::test(start_paused = true)]
async fn a_dead_servers_key_is_taken_over_even_if_each_retry_meets_a_new_server() {
    let world = World::new().durable();
    let dead = world.server();
    let _running = dead.begin(job("a"), 9 * LEASE).await;
    dead.link.set(Health::FailBefore);
    sleep(2 * LEASE).await;
    for _ in 0..2 {
        assert_refused!(world.server().run(job("a")).await, Refused::InUse);
        sleep(16 * SECOND).await;
    }
    assert_eq!(world.server().run(job("a")).await.unwrap(), ran(2));
}

#[tokio::test(start_paused = true)]
async fn a_read_does_not_show_an_idle_engine_that_the_store_has_been_taking_writes() {
    let world = World::new().durable();
    let (owner, idle) = (world.server_with(Engine::builder().max_run(99 * LEASE)), world.server());
    let _running = owner.begin(job("a"), 99 * LEASE).await;
    sleep(10 * LEASE).await;
    idle.engine.inspect(&job("b").scoped_key().unwrap()).await.unwrap();
    owner.link.set(Health::FailBefore);
    sleep(2 * LEASE).await;
    assert_refused!(idle.run(job("a")).await, Refused::InUse);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_was_frozen_allows_for_an_outage_that_it_missed() {
    let world = World::new().durable();
    let (owner, frozen) = (world.server(), world.server());
    let _running = owner.begin(job("a"), 9 * LEASE).await;
    sleep(LEASE).await;
    owner.link.set(Health::FailBefore);
    // No task runs while the time passes.
    tokio::time::advance(2 * LEASE).await;
    assert_refused!(frozen.run(job("a")).await, Refused::InUse);
    sleep(LEASE / 2).await;
    assert_eq!(frozen.run(job("a")).await.unwrap(), ran(2));
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_of_part_of_the_store_a_live_owner_has_time_to_come_back() {
    for how in [Unreachable::FailsItsCommand, Unreachable::FailsTheCall] {
        let world = World::new().durable();
        let (owner, other) = (world.server(), world.server());
        let _running = owner.begin(job("a"), 9 * LEASE).await;
        let down = Some((job("a").scoped_key().unwrap().record_id(), how));
        [&owner, &other].iter().for_each(|server| *server.spy.unreachable.lock() = down);
        for second in 1..=120 {
            sleep(SECOND).await;
            other.run(job(second)).await.unwrap();
        }
        assert_refused!(other.run(job("a")).await, Refused::Store(_));
        *other.spy.unreachable.lock() = None;
        for _ in 0..25 {
            assert_refused!(other.run(job("a")).await, Refused::InUse);
            sleep(SECOND).await;
        }
        *owner.spy.unreachable.lock() = None;
        assert_eq!(patiently(&other, || job("a")).await.unwrap(), replayed(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_keeps_failing_delays_the_takeover_of_another_by_half_a_lease_at_most() {
    let world = World::new().durable();
    let (dead, other) = (world.server(), world.server());
    let _running = dead.begin(job("a"), 9 * LEASE).await;
    dead.link.set(Health::FailBefore);
    let damaged = job("damaged").scoped_key().unwrap().record_id();
    *other.spy.unreachable.lock() = Some((damaged, Unreachable::FailsItsCommand));
    let (retrying, began) = (other.clone(), Instant::now());
    tokio::spawn(async move {
        while retrying.run(job("damaged")).await.is_err() {
            sleep(SECOND).await;
        }
    });
    assert_eq!(patiently(&other, || job("a")).await.unwrap(), ran(2));
    assert!(began.elapsed() < LEASE * 3 / 2 + 5 * SECOND, "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_full_store_does_not_show_that_an_owner_could_have_renewed() {
    let world = World::on(memory().capacity(1)).durable();
    let (owner, other) = (world.server(), world.server());
    let _running = owner.begin(job("a"), 9 * LEASE).await;
    owner.link.set(Health::FailBefore);
    sleep(2 * LEASE).await;
    assert_refused!(other.run(job("a")).await, Refused::InUse);
    sleep(LEASE / 2).await;
    assert_eq!(other.run(job("a")).await.unwrap(), ran(2));
}
