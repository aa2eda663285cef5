//! How records are laid out, and calls that span shards. The kit's ids are nearly all in one.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use idem_core::{Action, Claim, Entry, Outcome, Scan, Store, Wanted};
use idem_redis::RedisStore;
use idem_testkit::FakeClock;

use crate::support::*;

#[tokio::test]
async fn scans_and_purges_reach_every_record_on_one_server() {
    scans_and_purges_reach_every_record(Servers::start("start", &[])).await;
}

#[tokio::test]
async fn scans_and_purges_reach_every_shard_of_a_cluster() {
    scans_and_purges_reach_every_record(Servers::start("cluster", &[])).await;
}

async fn scans_and_purges_reach_every_record(server: Servers) {
    let clock = FakeClock::new();
    let store = RedisStore::builder().clock(clock.clone()).connect(&server.url).await.unwrap();
    save(&store, 0..600).await;
    expect(&store, 600..700, claim(1), ACQUIRED).await;
    let append = Action::Append { token: token(1), entry: Entry { number: 0, sealed: sealed("") } };
    expect(&store, 600..640, append, Outcome::Applied).await;
    let schedule = Action::Schedule { token: token(1), after: Some(HOUR) };
    expect(&store, 630..680, schedule, Outcome::Applied).await;

    let ids = |keys: std::ops::Range<u16>| keys.map(id).collect::<BTreeSet<_>>();
    let between = id(258)..=id(5);
    for (wanted, expected) in [
        (Wanted::All, ids(0..700)),
        (Wanted::Unfinished, ids(600..700)),
        (Wanted::WithFinisher, ids(630..680)),
        (Wanted::Ids(between.clone()), ids(0..700).range(between).copied().collect()),
    ] {
        for limit in [19, 1000] {
            assert_eq!(scanned(&store, Scan { limit, ..Scan::of(wanted.clone()) }).await, expected);
        }
    }

    clock.advance(HOUR);
    let purges = [store.purge(500).await.unwrap(), store.purge(500).await.unwrap()];
    assert_eq!(purges.each_ref().map(|purged| purged.records), [500, 150]);
    assert_eq!(
        purges.into_iter().flat_map(|it| it.unfinished).collect::<BTreeSet<_>>(),
        ids(600..630)
    );
    assert_eq!(scanned(&store, Scan::of(Wanted::All)).await, ids(630..680));
}

#[tokio::test]
async fn replies_are_bounded_in_bytes() {
    let server = Servers::start("start", &["--appendonly", "no"]);
    let store = server.store("accept_loss=true").await;
    expect(&store, 0..40, claim(1), ACQUIRED).await;
    expect(&store, 0..40, complete(1, vec![1; 1 << 20]), Outcome::Applied).await;

    let outcomes = store.apply(each(0..40, &claim(2))).await.unwrap();
    let replays = outcomes.iter().filter(|it| matches!(it, Outcome::Replay(_))).count();
    let busy = outcomes.iter().filter(|it| **it == Outcome::Busy).count();
    assert_eq!((replays, busy), (16, 24));
    let scan = Scan { longest_response: usize::MAX, ..Scan::of(Wanted::All) };
    assert_eq!(store.scan(scan).await.unwrap().rows.len(), 16);
}

#[tokio::test]
async fn a_batch_shares_its_scripts_and_its_writes_and_runs_no_info_for_each_claim() {
    let server = Servers::start("start", &[]);
    let store = server.store("").await;
    save(&store, 0..256).await;
    server.tell(".", "CONFIG RESETSTAT");
    expect(&store, 256..1280, claim(1), ACQUIRED).await;
    let stats: String = server.ask(".", "INFO commandstats");
    assert!(stats.contains("cmdstat_evalsha:calls=4,"), "{stats}");
    assert!(stats.contains("cmdstat_zadd:calls=4,"), "{stats}");
    assert!(!stats.contains("cmdstat_info:") || stats.contains("cmdstat_info:calls=1,"), "{stats}");
}

#[tokio::test]
async fn a_small_record_takes_under_500_bytes() {
    let server = Servers::start("start", &["--appendonly", "no"]);
    let store = server.store("accept_loss=true").await;
    save(&store, 0..8192).await;
    let bytes = server.ask::<usize>(".", "MEMORY USAGE idem:00 SAMPLES 0") / 8192;
    println!("a record takes {bytes} bytes");
    assert!(bytes < 500, "{bytes}");
}

#[tokio::test]
async fn damage_fails_only_its_own_keys() {
    let server = Servers::start("start", &[]);
    // A server that will not say that it is alone gets a cluster's layout.
    server.tell(".", "ACL SETUSER default -info");
    let store = server.store("accept_loss=true").await;
    server.tell(".", "SET idem:00 text");
    let mut connection = redis::Client::open(&*server.url).unwrap().get_connection().unwrap();
    let stub = [b"r", &id(1).0[..], b"cut short"].concat();
    redis::cmd("ZADD").arg("idem:01").arg(0).arg(stub).exec(&mut connection).unwrap();
    let outcomes = store.apply(each([0, 1, 2, 257], &claim(1))).await.unwrap();
    assert!(matches!(outcomes[..2], [Outcome::Failed(_), Outcome::Failed(_)]), "{outcomes:?}");
    all_are(&outcomes[2..], &ACQUIRED);

    let mark = [b"f", &id(1).0[..]].concat();
    redis::cmd("ZADD").arg("idem:01").arg(0).arg(mark).exec(&mut connection).unwrap();
    let schedule = Action::Schedule { token: token(1), after: Some(HOUR) };
    expect(&store, [2, 257], schedule, Outcome::Applied).await;
    assert_eq!(scanned(&store, Scan::of(Wanted::WithFinisher)).await, [id(2), id(257)].into());
    store.scan(Scan::of(Wanted::All)).await.unwrap_err();
}

#[tokio::test]
async fn a_store_keeps_the_layout_that_it_was_created_with() {
    let server = Servers::start("start", &[]);
    save(&server.store("prefix=whole").await, 0..256).await;
    assert_eq!(server.ask::<usize>(".", "DBSIZE"), 2);

    server.tell(".", "ACL SETUSER default -info");
    expect(&server.store("prefix=whole&accept_loss=true").await, 0..256, claim(2), replay("saved"))
        .await;
    save(&server.store("prefix=spread&accept_loss=true").await, 0..256).await;
    assert_eq!(server.ask::<usize>(".", "DBSIZE"), 2 + 257);

    server.tell(".", "ACL SETUSER default +info");
    expect(&server.store("prefix=spread").await, 0..256, claim(2), replay("saved")).await;
}

#[tokio::test]
async fn claims_in_one_batch_each_get_their_own_retention() {
    let (server, clock) = (Servers::start("start", &[]), FakeClock::new());
    let store = RedisStore::builder().clock(clock.clone()).connect(&server.url).await.unwrap();
    let Action::Claim(short) = claim(1) else { unreachable!() };
    let long = Action::Claim(Claim { retention: (2 * HOUR).into(), ..short });
    let batch = [each(0..2, &claim(1)), each(2..5, &long), each(5..9, &claim(1))];
    all_are(&store.apply(batch.concat()).await.unwrap(), &ACQUIRED);
    for expired in [6, 3] {
        clock.advance(HOUR);
        assert_eq!(store.purge(100).await.unwrap().records, expired);
    }
}

#[tokio::test]
async fn many_scans_at_once_share_four_connections() {
    let server = Servers::start("start", &[]);
    let store = server.store("").await;
    server.tell(".", "CONFIG RESETSTAT");
    let scans = (0..200).map(|key| store.scan(Scan::of(Wanted::Ids(id(key)..=id(key)))));
    assert!(join_all(scans).await.iter().all(Result::is_ok));
    let stats: String = server.ask(".", "INFO stats");
    // The fifth is the one that asks.
    assert!(stats.contains("total_connections_received:5\r"), "{stats}");
}
