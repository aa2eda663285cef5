//! Replicas, and sentinels that promote one.

use idem_core::{Outcome, Store};
use idem_redis::RedisStore;

use crate::support::*;

/// Repeats a call until the replica has confirmed it.
async fn confirmed(store: &RedisStore, commands: Vec<idem_core::Command>) {
    eventually(async || store.apply(commands.clone()).await.is_ok()).await;
}

#[tokio::test]
async fn what_a_replica_confirmed_outlives_a_failover() {
    let servers = Servers::start("sentinel", &[]);
    let (careful, store) = (servers.store("replicas=1").await, servers.store("").await);
    confirmed(&careful, each(0..300, &claim(1))).await;
    confirmed(&careful, each(0..300, &complete(1, "saved"))).await;
    servers.script("crash", "primary", &[]);

    eventually(async || store.apply(each([300], &claim(1))).await.is_ok_and(|it| it == [ACQUIRED]))
        .await;
    expect(&store, 0..300, claim(2), replay("saved")).await;
    assert_eq!(store.profile(), servers.store("").await.profile());
    let error = careful.apply(each([301], &claim(1))).await.unwrap_err();
    assert!(error.to_string().contains("0 of 1 replicas") && error.may_have_applied(), "{error}");
}

#[tokio::test]
async fn a_primary_that_the_sentinels_replace_is_left_though_it_still_runs() {
    let servers = Servers::start("sentinel", &[]);
    let store = servers.store("").await;
    save(&store, [0]).await;
    servers.tell("sentinel", "SENTINEL FAILOVER main");
    // Otherwise the sentinel would make it a replica, which is noticed in another way.
    servers.tell("primary", "ACL SETUSER default -slaveof -replicaof -client|kill");
    let mut key = 0;
    eventually(async || {
        key += 1;
        let _ = store.apply(each([key], &claim(1))).await;
        let records = |server| servers.ask::<usize>(server, "ZLEXCOUNT idem:00 [r (s");
        // Read in this order, since a replica that still follows never has more than its primary.
        records("replica") > records("primary")
    })
    .await;
    assert!(
        refusal(servers.url.trim_end_matches("?sentinel=main")).await.contains("`sentinel=NAME`")
    );
    assert!(refusal(&servers.url.replace("=main", "=other")).await.contains("no sentinel named"));
}

#[tokio::test]
async fn a_response_is_not_replayed_before_the_replica_has_it_even_on_a_full_server() {
    let servers = Servers::start("start", &[]);
    servers.script(
        "start",
        "replica",
        &["--replicaof", "127.0.0.1", &servers.port(".").to_string()],
    );
    let careful = RedisStore::builder().replicas(1).connect(&servers.url).await.unwrap();
    let store = servers.store("").await;
    confirmed(&careful, each([0], &claim(1))).await;
    servers.script("freeze", "replica", &[]);
    expect(&store, [0], complete(1, "saved"), Outcome::Applied).await;
    servers.tell(".", "CONFIG SET maxmemory 1");

    let error = careful.apply(each([0], &claim(2))).await.unwrap_err();
    assert!(error.to_string().contains("0 of 1 replicas"), "{error}");
    servers.script("resume", "replica", &[]);
    let replayed =
        async || careful.apply(each([0], &claim(2))).await.is_ok_and(|it| it == [replay("saved")]);
    eventually(replayed).await;
}
