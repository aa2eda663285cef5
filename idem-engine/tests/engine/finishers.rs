use std::time::Duration;

use idem_engine::{Attempt, Done, Engine, Interruption, Job, RunError, StepProblem};
use idem_testkit::Health;
use metrics_util::debugging::DebuggingRecorder;
use tokio::time::sleep;

use crate::shop::*;
use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

async fn checkout(shop: Shop, attempt: Attempt, cart: usize) -> Result<Vec<usize>, Failure> {
    attempt.finish_with("checkout", &cart).await?;
    Ok([vec![cart], shop.checkout(attempt, STEPS).await?].concat())
}

fn with_finisher(server: Server, shop: &Shop) -> Server {
    let shop = shop.clone();
    server.engine.finisher("checkout", |attempt, cart| checkout(shop, attempt, cart));
    server
}

async fn buy(
    server: &Server,
    shop: &Shop,
    job: Job,
) -> Result<Done<Vec<usize>>, RunError<Failure>> {
    let shop = shop.clone();
    server.engine.run(job, |attempt| checkout(shop, attempt, 77)).await
}

#[tokio::test(start_paused = true)]
async fn one_server_finishes_after_a_while_and_a_late_client_gets_the_result() {
    let (world, shop) = (World::new(), Shop::default());
    let servers = [(); 3].map(|()| with_finisher(world.server(), &shop));
    servers[0].engine.interrupt_after("charge", Interruption::Crash);
    buy(&servers[0], &shop, job("a")).await.unwrap_err();
    sleep(MINUTE - SECOND).await;
    assert_eq!(shop.ran(), ["order", "charge"]);
    sleep(10 * SECOND).await;
    assert_eq!(shop.ran(), STEPS);
    sleep(DAY - MINUTE).await;
    assert_eq!(
        buy(&servers[1], &shop, job("a")).await.unwrap(),
        Done { value: vec![77, 1, 2, 3], replayed: true }
    );
}

#[tokio::test(start_paused = true)]
async fn a_dead_servers_operation_is_finished_even_after_its_retention() {
    let (world, shop) = (World::new(), Shop::default());
    let dying = with_finisher(world.server(), &shop);
    let link = dying.link.clone();
    let die = async move |attempt: Attempt| {
        attempt.finish_with("checkout", &77).await?;
        link.set(Health::FailBefore);
        std::future::pending::<Result<Vec<usize>, Failure>>().await
    };
    tokio::spawn(async move { dying.engine.run(job("a").retention(MINUTE), die).await });
    let _without_the_finisher = world.server();
    sleep(5 * MINUTE).await;
    let server = with_finisher(world.server(), &shop);
    sleep(MINUTE / 2).await;
    assert!(buy(&server, &shop, job("a")).await.unwrap().replayed);
    assert_eq!(shop.ran(), STEPS);
}

#[tokio::test(start_paused = true)]
async fn a_running_or_a_finished_operation_is_left_alone() {
    let (world, shop) = (World::new(), Shop::default());
    let [server, _other] = [(); 2].map(|()| with_finisher(world.server(), &shop));
    let slow = async |attempt: Attempt| {
        attempt.finish_with("checkout", &77).await?;
        sleep(5 * MINUTE).await;
        Ok::<_, Failure>(())
    };
    server.engine.run(job("a"), slow).await.unwrap();
    sleep(10 * MINUTE).await;
    assert!(shop.ran().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failing_finisher_backs_off_gives_up_and_is_counted() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let shop = Shop::failing_in("charge");
    let server =
        with_finisher(World::new().server_with(Engine::builder().finisher_tries(3)), &shop);
    buy(&server, &shop, job("a").retention(5 * MINUTE)).await.unwrap_err();
    let mut charges = Vec::new();
    sleep(MINUTE / 2).await;
    for _ in 0..10 {
        charges.push(shop.ran().len() - 1);
        sleep(MINUTE).await;
    }
    assert_eq!(charges, [1, 2, 2, 3, 3, 3, 3, 4, 4, 4]);
    let key = job("a").scoped_key().unwrap();
    assert!(server.engine.inspect(&key).await.unwrap().is_some(), "it waits for an operator");
    sleep(5 * MINUTE).await;

    let seen = counts(&recorder);
    assert_eq!(seen.get("idem_finisher_runs_total failed"), Some(&2));
    assert_eq!(seen.get("idem_finisher_runs_total gave_up"), Some(&1));
    assert_eq!(seen.get("idem_purged_unfinished_total"), Some(&1));
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_a_finisher_and_starts_no_other() {
    let (server, shop) = (World::new().server(), Shop::failing_in("charge"));
    let slow = shop.clone();
    server.engine.finisher("checkout", async |attempt, cart| {
        sleep(MINUTE).await;
        checkout(slow, attempt, cart).await
    });
    for key in ["a", "b"] {
        buy(&server, &shop, job(key)).await.unwrap_err();
        sleep(MINUTE * 3 / 4).await;
    }
    shop.mend();
    assert_eq!(server.engine.drain(10 * MINUTE).await, 0);
    sleep(10 * MINUTE).await;
    assert_eq!(shop.ran().iter().filter(|step| **step == "receipt").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_finisher_that_could_never_run_is_refused_before_any_step() {
    let (world, shop) = (World::new(), Shop::default());
    assert!(matches!(
        problem(buy(&world.server(), &shop, job("a")).await),
        StepProblem::UnknownFinisher
    ));
    let server = with_finisher(world.server(), &shop);
    assert!(matches!(
        problem(buy(&server, &shop, job("b").at_most_once()).await),
        StepProblem::AtMostOnce
    ));
    assert!(shop.ran().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_turned_down_before_any_step_is_not_finished() {
    let shop = Shop::default();
    let server = with_finisher(World::new().server(), &shop);
    let decline = async |attempt: Attempt| {
        attempt.finish_with("checkout", &77).await?;
        attempt.nothing_happened();
        Err::<(), _>(Failure::Planned)
    };
    server.engine.run(job("a"), decline).await.unwrap_err();
    sleep(10 * MINUTE).await;
    assert!(shop.ran().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_is_turned_down_is_finished_only_if_a_step_was_recorded() {
    for (first_failed_in, is_finished) in [("order", false), ("charge", true)] {
        let shop = Shop::failing_in(first_failed_in);
        let server = with_finisher(World::new().server(), &shop);
        buy(&server, &shop, job("a")).await.unwrap_err();
        shop.mend();
        let decline = async |attempt: Attempt| {
            attempt.finish_with("checkout", &77).await?;
            attempt.nothing_happened();
            Err::<(), _>(Failure::Planned)
        };
        server.engine.run(job("a"), decline).await.unwrap_err();
        sleep(10 * MINUTE).await;
        assert_eq!(shop.ran().contains(&"receipt"), is_finished);
    }
}

/// Turns the request down in a check that comes before `finish_with`.
async fn decline(attempt: Attempt) -> Result<(), Failure> {
    attempt.nothing_happened();
    Err(Failure::Planned)
}

/// A checkout that failed in its first step, and so waits for its finisher with no step recorded.
async fn interrupted_checkout(server: Server) -> (Server, Shop) {
    let shop = Shop::failing_in("order");
    let server = with_finisher(server, &shop);
    buy(&server, &shop, job("a")).await.unwrap_err();
    shop.mend();
    (server, shop)
}

#[tokio::test(start_paused = true)]
async fn a_retry_calls_the_finisher_off_without_naming_it_unless_it_merely_failed() {
    for is_declined in [true, false] {
        let (server, shop) = interrupted_checkout(World::new().server()).await;
        let retry = async move |attempt| match is_declined {
            true => decline(attempt).await,
            false => Err(Failure::Planned),
        };
        server.engine.run(job("a"), retry).await.unwrap_err();
        sleep(10 * MINUTE).await;
        assert_eq!(shop.ran().contains(&"receipt"), !is_declined);
    }
}

#[tokio::test(start_paused = true)]
async fn a_finisher_is_called_off_although_the_store_is_away_just_then() {
    let (server, shop) = interrupted_checkout(World::new().server()).await;
    let link = server.link.clone();
    let retry = async move |attempt: Attempt| {
        attempt.finish_with("checkout", &77).await?;
        link.set(Health::FailBefore);
        decline(attempt).await
    };
    server.engine.run(job("a"), retry).await.unwrap_err();
    sleep(10 * SECOND).await;
    server.link.set(Health::Healthy);
    sleep(10 * MINUTE).await;
    assert_eq!(shop.ran(), ["order"]);
}

#[tokio::test(start_paused = true)]
async fn a_finisher_that_is_called_off_while_its_claim_is_on_its_way_does_not_run() {
    let world = World::new();
    let (finishing, shop) = interrupted_checkout(world.server()).await;
    let declining = world.server_with(Engine::builder().finish_after(DAY));
    let declining = with_finisher(declining, &shop);
    *finishing.spy.latency.lock() = SECOND;
    finishing.spy.calls.lock().clear();
    while finishing.spy.calls.lock().is_empty() {
        sleep(SECOND / 10).await;
    }
    let retry = async |attempt: Attempt| {
        attempt.finish_with("checkout", &77).await?;
        decline(attempt).await
    };
    let declined = declining.engine.run(job("a"), retry).await;
    assert!(matches!(declined, Err(RunError::Failed(Failure::Planned))));
    sleep(10 * MINUTE).await;
    assert_eq!(shop.ran(), ["order"]);
}

#[tokio::test(start_paused = true)]
async fn a_finisher_that_was_tried_and_called_off_comes_back_for_a_later_run() {
    let shop = Shop::failing_in("order");
    let server = with_finisher(World::new().server(), &shop);
    buy(&server, &shop, job("a")).await.unwrap_err();
    sleep(MINUTE * 3 / 2).await;
    shop.mend();
    let retry = async |attempt: Attempt| {
        attempt.finish_with("checkout", &77).await?;
        decline(attempt).await
    };
    server.engine.run(job("a"), retry).await.unwrap_err();
    server.engine.interrupt_after("charge", Interruption::Crash);
    buy(&server, &shop, job("a")).await.unwrap_err();
    sleep(10 * MINUTE).await;
    assert_eq!(shop.ran(), ["order", "order", "order", "charge", "receipt"]);
}

#[tokio::test(start_paused = true)]
async fn the_client_of_a_slow_run_that_fails_has_the_whole_pause_to_come_back() {
    let shop = Shop::default();
    let server = with_finisher(World::new().server(), &shop);
    let slow = async |attempt: Attempt| {
        attempt.finish_with("checkout", &77).await?;
        sleep(5 * MINUTE).await;
        Err::<(), _>(Failure::Planned)
    };
    server.engine.run(job("a"), slow).await.unwrap_err();
    sleep(MINUTE - SECOND).await;
    assert!(shop.ran().is_empty());
    sleep(10 * SECOND).await;
    assert_eq!(shop.ran(), STEPS);
}

#[tokio::test(start_paused = true)]
async fn an_operation_whose_finisher_is_unknown_is_seldom_read_until_that_is_registered() {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let world = World::new();
    let (old, shop) = interrupted_checkout(world.server()).await;
    old.link.set(Health::FailBefore);
    let renamed = world.server();
    renamed.engine.finisher("purchase", async |_, (): ()| Ok::<_, ()>(()));
    sleep(5 * MINUTE).await;
    assert_eq!(counts(&recorder).get("idem_finisher_runs_total unknown"), Some(&1));
    let _renamed = with_finisher(renamed, &shop);
    sleep(10 * SECOND).await;
    assert!(shop.ran().contains(&"receipt"));
}
