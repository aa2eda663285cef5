//! Servers that evict, do not sync, will not say, or are full.

use idem_core::{Action, Outcome, Store};
use idem_redis::RedisStore;
use idem_testkit::FakeClock;

use crate::support::*;

async fn claim_error(store: &RedisStore, key: u16) -> Option<String> {
    store.apply(each([key], &claim(1))).await.err().map(|error| error.to_string())
}

#[tokio::test]
async fn a_server_that_does_not_sync_is_refused_with_both_ways_out() {
    let server = Servers::start("start", &[]);
    for (unsafe_setting, safe) in [
        ("appendfsync everysec", "appendfsync always"),
        ("no-appendfsync-on-rewrite yes", "no-appendfsync-on-rewrite no"),
        ("appendonly no", "appendonly yes"),
    ] {
        server.tell(".", &format!("CONFIG SET {unsafe_setting}"));
        let error = refusal(&server.url).await;
        assert!(error.contains(safe) && error.contains("accept_loss=true"), "{error}");
        server.store("accept_loss=true").await;
        server.tell(".", &format!("CONFIG SET {safe}"));
    }
}

#[tokio::test]
async fn a_managed_server_needs_the_option_and_none_of_the_commands_that_it_forbids() {
    let server = Servers::start("start", &[]);
    server.tell(
        ".",
        "ACL SETUSER app on >p@ss ~idem:* +@all -@admin -config -function -wait -script -keys",
    );
    let url = server.url.replace("redis://", "valkey://app:p%40ss@");
    let error = refusal(&url).await;
    assert!(error.contains("will not say") && error.contains("accept_loss=true"), "{error}");
    server.tell(".", "ACL LOG RESET");
    let store = RedisStore::connect(&format!("{url}?accept_loss=true")).await.unwrap();
    save(&store, 0..4).await;
    store.purge(10).await.unwrap();
    assert_eq!(server.ask::<Vec<redis::Value>>(".", "ACL LOG"), []);
}

#[tokio::test]
async fn a_policy_that_evicts_any_key_is_refused_at_the_start_and_later() {
    let server = Servers::start("start", &[]);
    let store = server.store("").await;
    expect(&store, [0], claim(1), ACQUIRED).await;
    server.tell(".", "CONFIG SET maxmemory-policy allkeys-lru");
    for url in [server.url.clone(), server.url_with("accept_loss=true")] {
        assert!(refusal(&url).await.contains("noeviction"));
    }
    eventually(async || claim_error(&store, 256).await.is_some_and(|it| it.contains("noeviction")))
        .await;
    let error = store.apply(each([512], &claim(1))).await.unwrap_err();
    assert!(!error.may_have_applied());
    expect(&store, [0], complete(1, "saved"), Outcome::Applied).await;

    server.tell(".", "CONFIG SET maxmemory-policy volatile-lru");
    eventually(async || claim_error(&store, 512).await.is_none()).await;
    expect(&store, [0], claim(2), replay("saved")).await;
}

#[tokio::test]
async fn a_key_that_was_evicted_a_moment_ago_does_not_run_again() {
    let server = Servers::start("start", &[]);
    let store = server.store("").await;
    save(&store, [0]).await;
    server.tell(".", "CONFIG SET maxmemory-policy allkeys-random maxmemory 1");
    eventually(async || !server.ask::<bool>(".", "EXISTS idem:00")).await;
    server.tell(".", "CONFIG SET maxmemory 0");
    assert!(claim_error(&store, 0).await.unwrap().contains("noeviction"));
}

#[tokio::test]
async fn a_full_server_refuses_only_new_keys_and_recovers_as_records_expire() {
    for policy in ["noeviction", "volatile-lru", "volatile-ttl"] {
        let (server, clock) =
            (Servers::start("start", &["--maxmemory-policy", policy]), FakeClock::new());
        let store = RedisStore::builder().clock(clock.clone()).connect(&server.url).await.unwrap();
        save(&store, 0..300).await;
        expect(&store, 300..320, claim(1), ACQUIRED).await;
        server.tell(".", "CONFIG SET maxmemory 8mb");
        for key in 300..316 {
            expect(&store, [key], complete(1, vec![1; 1 << 20]), Outcome::Applied).await;
        }

        // One batch has completions, new keys and retries.
        let batch = [
            each(316..320, &complete(1, "late")),
            each(572..576, &claim(1)),
            each(60..64, &claim(2)),
        ];
        let outcomes = store.apply(batch.concat()).await.unwrap();
        for (outcomes, expected) in
            outcomes.chunks(4).zip([Outcome::Applied, Outcome::Full, replay("saved")])
        {
            all_are(outcomes, &expected);
        }
        expect(&store, 0..300, claim(2), replay("saved")).await;
        let Outcome::Seen { record, .. } =
            store.apply(each([0], &Action::Inspect)).await.unwrap().remove(0)
        else {
            panic!("no record was seen");
        };
        let to = record.map(|record| idem_core::Rewrite {
            record,
            keeps_journal: false,
            entries: Vec::new(),
        });
        expect(
            &store,
            [900],
            Action::Swap(idem_core::Swap { seen: None, to }.into()),
            Outcome::Full,
        )
        .await;

        clock.advance(HOUR);
        // One purge stops after 16 MiB.
        let purges = [store.purge(1000).await.unwrap(), store.purge(1000).await.unwrap()];
        assert_eq!(purges.iter().map(|purged| purged.records).sum::<usize>(), 320);
        eventually(async || store.apply(each([572], &claim(1))).await.unwrap() == [ACQUIRED]).await;
    }
}
