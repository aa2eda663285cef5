use std::time::Duration;

use idem_core::Action;
use idem_engine::MemoryStore;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_lone_job_waits_on_no_timer() {
    let server = World::new().server();
    let began = Instant::now();
    server.run(job("a")).await.unwrap();
    assert_eq!((began.elapsed(), server.spy.calls.lock().len()), (Duration::ZERO, 2));
}

#[tokio::test(start_paused = true)]
async fn jobs_that_wait_together_share_calls_of_bounded_size() {
    let server = World::new().server();
    *server.spy.latency.lock() = Duration::from_millis(10);
    for running in (0..1000).map(|key| server.spawn(job(key))).collect::<Vec<_>>() {
        assert!(!running.await.unwrap().unwrap().replayed);
    }
    let sizes: Vec<usize> = server.spy.calls.lock().iter().map(Vec::len).collect();
    assert!(sizes.len() <= 12 && sizes.iter().all(|&size| size <= 256), "{sizes:?}");
    assert_eq!(sizes.iter().sum::<usize>(), 2000);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_bounded_in_bytes() {
    let server = World::new().server();
    *server.spy.latency.lock() = Duration::from_millis(10);
    let run = |key| server.engine.run(job(key), async |_| Ok::<_, ()>("x".repeat(1 << 20)));
    futures_util::future::try_join_all((0..12).map(run)).await.unwrap();
    let saves = |call: &Vec<Action>| {
        call.iter().filter(|action| matches!(action, Action::Complete { .. })).count()
    };
    assert_eq!(server.spy.calls.lock().iter().map(saves).max(), Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_save_goes_before_claims_that_were_waiting_longer() {
    let server = World::new().server();
    let running = server.begin(job("first"), SECOND / 2).await;
    *server.spy.latency.lock() = SECOND;
    let _crowd: Vec<_> = (0..1000).map(|key| server.spawn(job(key))).collect();
    sleep(SECOND * 5 / 2).await;
    assert!(running.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_long_result_goes_alone_and_is_given_the_time_it_needs() {
    let world = World::new();
    let server = world.server();
    let slow_down = {
        let spy = server.spy.clone();
        async move |_| {
            *spy.latency.lock() = 8 * SECOND;
            Ok::<_, ()>("x".repeat(9 << 20))
        }
    };
    server.engine.run(job("long"), slow_down).await.unwrap();
    assert_eq!(server.engine.drain(LEASE).await, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_its_thread_holds_up_no_other_command() {
    let server = World::on(MemoryStore::new()).server();
    *server.spy.latency.lock() = Duration::from_millis(5);
    let (done, others_are_done) = std::sync::mpsc::channel();
    let block =
        move |_, run| others_are_done.recv_timeout(LEASE).map(|()| run).map_err(|_| "held up");
    let others = async {
        for running in (0..600).map(|key| server.spawn(job(key))).collect::<Vec<_>>() {
            running.await.unwrap().unwrap();
        }
        done.send(()).unwrap();
    };
    tokio::join!(server.run_with(job("blocker"), block), others).0.unwrap();
}

#[test]
fn an_engine_whose_runtime_has_stopped_says_so() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let server = runtime().block_on(async { World::new().server() });
    for _ in 0..2 {
        assert!(
            refusal(runtime().block_on(server.run(job("a")))).to_string().contains("has stopped")
        );
    }
}
