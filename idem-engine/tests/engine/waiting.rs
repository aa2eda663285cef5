use idem_engine::{Engine, Refused};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn duplicates_on_the_owners_engine_get_the_result_as_soon_as_it_is_saved() {
    let server = World::new().server();
    let began = Instant::now();
    let _running = server.begin(job("a"), SECOND).await;
    for waiter in (0..100).map(|_| server.spawn(job("a").wait(LEASE))).collect::<Vec<_>>() {
        assert_eq!(waiter.await.unwrap().unwrap(), replayed(1));
    }
    assert_eq!(began.elapsed(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn duplicates_on_another_engine_share_one_poller_even_as_some_give_up() {
    let world = World::new();
    let other = world.server();
    let _running = world.server().begin(job("a"), 10 * SECOND).await;
    let waiters: Vec<_> =
        (0..200).map(|n| other.spawn(job("a").wait(SECOND / 20 + n * SECOND / 10))).collect();
    let mut served = 0;
    for waiter in waiters {
        match waiter.await.unwrap() {
            Ok(done) => served += u32::from(done == replayed(1)),
            refused => assert_refused!(refused, Refused::InUse),
        }
    }
    assert!((97..=100).contains(&served), "{served}");
    let commands = other.spy.calls.lock().iter().flatten().count();
    assert!(commands < 2 * 200 + 400, "{commands} commands");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_runs_if_the_first_run_frees_the_key() {
    let server = World::new().server();
    let engine = server.engine.clone();
    let fail_slowly = async |_| {
        sleep(SECOND).await;
        Err::<u32, _>("declined")
    };
    tokio::spawn(async move { engine.run(job("a"), fail_slowly).await });
    sleep(SECOND / 2).await;
    let (one, other) =
        tokio::join!(server.run(job("a").wait(LEASE)), server.run(job("a").wait(LEASE)));
    let mut answers = [one.unwrap(), other.unwrap()];
    answers.sort_by_key(|done| done.replayed);
    assert_eq!(answers, [ran(1), replayed(1)]);
}

#[tokio::test(start_paused = true)]
async fn waiters_are_bounded_and_take_no_place_from_new_keys() {
    let server = World::new().server_with(Engine::builder().max_in_progress(2));
    let _running = server.begin(job("a"), 2 * SECOND).await;
    let _waiters = [(); 2].map(|()| server.spawn(job("a").wait(LEASE)));
    sleep(SECOND).await;
    assert_refused!(server.run(job("a").wait(LEASE)).await, Refused::InUse);
    assert_eq!(server.run(job("b")).await.unwrap(), ran(2));
}
