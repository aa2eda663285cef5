//! A cluster whose slots move and whose nodes die.

use std::time::Duration;

use idem_core::{Action, Outcome, Scan, Store, Wanted};
use idem_redis::RedisStore;
use tokio::time::timeout;

use crate::support::*;

const NODES: [&str; 3] = ["1", "2", "3"];

#[tokio::test]
async fn every_call_works_at_each_stage_of_moving_a_slot() {
    let cluster = Servers::start("cluster", UNSYNCED);
    let store =
        RedisStore::connect(&format!("redis://127.0.0.1:{}?accept_loss=true", cluster.port("3")))
            .await
            .unwrap();
    save(&store, 0..256).await;
    assert!(NODES.iter().all(|node| cluster.ask::<usize>(node, "DBSIZE") > 50));

    let slot_of = |key: &String| cluster.ask::<u16>("1", &format!("CLUSTER KEYSLOT {key}"));
    let key = (0..=255).map(|it| format!("idem:{it:02x}")).find(|key| slot_of(key) < 5000).unwrap();
    let (slot, [from, to]) =
        (slot_of(&key), ["1", "2"].map(|it| cluster.ask::<String>(it, "CLUSTER MYID")));
    let mut saved = 256;
    for (node, line) in [
        ("2", format!("CLUSTER SETSLOT {slot} IMPORTING {from}")),
        ("1", format!("CLUSTER SETSLOT {slot} MIGRATING {to}")),
        ("1", format!("MIGRATE 127.0.0.1 {} {key} 0 60000", cluster.port("2"))),
        ("2", "SCRIPT FLUSH".into()),
        ("2", format!("CLUSTER SETSLOT {slot} NODE {to}")),
        ("1", format!("CLUSTER SETSLOT {slot} NODE {to}")),
    ] {
        cluster.tell(node, &line);
        expect(&store, 0..saved, claim(2), replay("saved")).await;
        save(&store, saved..saved + 256).await;
        saved += 256;
        assert_eq!(store.purge(10).await.unwrap().records, 0);
        assert_eq!(scanned(&store, Scan::of(Wanted::All)).await.len(), saved.into());
    }
    assert!(cluster.ask::<bool>("2", &format!("EXISTS {key}")));

    cluster.tell("2", "CONFIG SET maxmemory-policy allkeys-lfu");
    assert!(refusal(&cluster.url_with("accept_loss=true")).await.contains("noeviction"));
}

#[tokio::test]
async fn a_dead_node_fails_only_its_own_keys_until_its_replica_takes_over() {
    let cluster = Servers::start("cluster", &["--cluster-require-full-coverage", "no"]);
    cluster.script("start", "replica", &["--cluster-enabled", "yes"]);
    let first: String = cluster.ask("1", "CLUSTER MYID");
    for node in NODES {
        cluster.tell("replica", &format!("CLUSTER MEET 127.0.0.1 {}", cluster.port(node)));
    }
    eventually(async || {
        cluster.ask::<String>("replica", "CLUSTER INFO").contains("cluster_size:3")
    })
    .await;
    cluster.tell("replica", &format!("CLUSTER REPLICATE {first}"));
    let store = cluster.store("").await;
    save(&store, 0..256).await;
    let keys = |node| cluster.ask::<usize>(node, "DBSIZE");
    eventually(async || keys("replica") == keys("1")).await;
    let copied = |node| cluster.ask::<Vec<redis::Value>>(node, "ROLE");
    eventually(async || copied("replica").last() == copied("1").get(1)).await;

    cluster.script("crash", "1", &[]);
    store.apply(each(0..256, &claim(2))).await.unwrap_err();
    let outcomes = store.apply(each(0..256, &claim(2))).await.unwrap();
    let failed = outcomes.iter().filter(|it| matches!(it, Outcome::Failed(_))).count();
    let replayed = outcomes.iter().filter(|it| **it == replay("saved")).count();
    assert!(failed > 50 && replayed > 100 && failed + replayed == 256, "{failed}, {replayed}");

    cluster.tell("replica", "CLUSTER FAILOVER TAKEOVER");
    eventually(async || {
        let outcomes = store.apply(each(0..256, &claim(2))).await.unwrap();
        assert!(!outcomes.contains(&ACQUIRED));
        outcomes.iter().all(|outcome| *outcome == replay("saved"))
    })
    .await;
}

#[tokio::test]
async fn a_silent_node_stops_no_renewal_on_the_others() {
    let settings = ["--cluster-require-full-coverage", "no", "--appendfsync", "no"];
    let cluster = Servers::start("cluster", &settings);
    let store = cluster.store("accept_loss=true").await;
    expect(&store, 0..256, claim(1), ACQUIRED).await;

    cluster.script("freeze", "2", &[]);
    // The second time, the store no longer knows which keys are that node's.
    for _ in 0..2 {
        let renewals = each(0..256, &Action::Renew { token: token(1), lease: HOUR });
        let outcomes =
            timeout(Duration::from_secs(20), store.apply(renewals)).await.unwrap().unwrap();
        let renewed = outcomes.iter().filter(|it| **it == Outcome::Applied).count();
        assert!((50..220).contains(&renewed), "{renewed}");
    }
    cluster.script("resume", "2", &[]);
}
