//! The cap on connections while the server is stalled, and recovery afterwards.

use std::time::Duration;

use futures_util::future::join_all;
use idem_core::{Command, Outcome, Store};
use idem_postgres::PostgresStore;
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::cluster::Cluster;
use crate::support::*;

const DEADLINE: Duration = Duration::from_millis(300);

async fn count(admin: &Client, condition: &str) -> i64 {
    let sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() \
               AND pid <> pg_backend_pid() AND backend_type = 'client backend'";
    value(admin, &format!("{sql} AND {condition}")).await
}

/// Sends each call as the engine would, and fails if one is reported as applied.
async fn miss_deadlines(store: &PostgresStore, calls: impl IntoIterator<Item = Command>) {
    let calls = calls.into_iter().map(|command| timeout(DEADLINE, store.apply(vec![command])));
    for answer in join_all(calls).await {
        if let Ok(Ok(outcomes)) = answer {
            assert_eq!(outcomes, [Outcome::Busy]);
        }
    }
}

/// Gives the most backends that the server had at once, of those that meet `condition`.
async fn most_backends_without_a_standby(cluster: &Cluster, url: &str, condition: &str) -> i64 {
    let (admin, store) = (client(&cluster.url).await, PostgresStore::connect(url).await.unwrap());
    apply(&store, [claim(0, 1), claim(1, 1)]).await;
    cluster.lose_standby().await;

    let calls = async {
        while count(&admin, "wait_event = 'SyncRep'").await == 0 {
            miss_deadlines(&store, [complete(1, 1)]).await;
        }
        for round in 1..20 {
            let claims = (0..3).map(|n| claim(round * 10 + n, 1));
            miss_deadlines(&store, claims.chain([complete(1, 1), renew(0, 1)])).await;
        }
        eventually("a call is refused unsent", async || {
            let answer = timeout(DEADLINE * 20, store.apply(vec![claim(rand::random(), 1)])).await;
            answer.is_ok_and(|answer| !answer.unwrap_err().may_have_applied())
        })
        .await;
    };
    let mut most = 0;
    let watch = async {
        loop {
            most = most.max(count(&admin, condition).await);
            sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = calls => {}
        () = watch => {}
    }
    let visible: i64 = value(&admin, "SELECT count(*) FROM idem_records").await;
    assert_eq!(visible, 2, "a commit that no standby has must stay out of sight");

    cluster.set("synchronous_standby_names", "").await;
    recovers(&store).await;
    most
}

#[tokio::test]
async fn a_missing_standby_never_costs_more_than_five_connections() {
    let cluster = Cluster::start();
    assert_eq!(most_backends_without_a_standby(&cluster, &cluster.url, "true").await, 5);
}

#[tokio::test]
async fn a_missing_standby_never_holds_more_than_five_of_pgbouncers_backends() {
    let cluster = Cluster::start();
    let url = cluster.run("pgbouncer");
    assert_eq!(most_backends_without_a_standby(&cluster, &url, "wait_event = 'SyncRep'").await, 5);
}

#[tokio::test]
async fn a_statement_timeout_does_not_end_the_wait_for_a_standby() {
    let cluster = Cluster::start();
    let admin = client(&cluster.url).await;
    drop(PostgresStore::connect(&cluster.url).await.unwrap());
    let urls = [cluster.url.clone(), cluster.run("pgbouncer")];
    admin.batch_execute("ALTER ROLE CURRENT_USER SET statement_timeout = '2s'").await.unwrap();
    let stores = join_all(urls.iter().map(|url| PostgresStore::connect(url))).await;
    admin.batch_execute("ALTER ROLE CURRENT_USER RESET statement_timeout").await.unwrap();
    cluster.lose_standby().await;

    let calls = (1..).zip(&stores).map(|(key, store)| async move {
        timeout(Duration::from_secs(4), store.as_ref().unwrap().apply(vec![claim(key, 1)])).await
    });
    for answer in join_all(calls).await {
        assert!(answer.is_err(), "{answer:?}");
    }
    assert_eq!(value::<i64>(&admin, "SELECT count(*) FROM idem_records").await, 0);
}

#[tokio::test]
async fn a_dropped_call_keeps_its_place_for_as_long_as_it_runs() {
    let database = Database::new().await;
    let store = database.builder().calls_in_flight(1).connect(&database.url).await.unwrap();
    let admin = database.client().await;
    let hang = "CREATE TABLE go ();
        CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT EXISTS (SELECT FROM go) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW; END $$;
        CREATE TRIGGER hang BEFORE INSERT ON idem_records FOR EACH ROW EXECUTE FUNCTION hang()";
    admin.batch_execute(hang).await.unwrap();
    tokio::select! {
        answer = store.apply(vec![claim(1, 1)]) => panic!("{answer:?}"),
        () = eventually("the call hangs", async || count(&admin, "wait_event = 'PgSleep'").await == 1) => {}
    }

    let refused = timeout(DEADLINE * 100, store.apply(vec![claim(2, 1)])).await.unwrap();
    assert_refused(refused, &["still waits on an earlier call"]);

    admin.batch_execute("INSERT INTO go DEFAULT VALUES").await.unwrap();
    recovers(&store).await;
}

#[tokio::test]
async fn the_store_recovers_once_a_frozen_server_resumes() {
    let cluster = Cluster::start();
    let (admin, store) =
        (client(&cluster.url).await, PostgresStore::connect(&cluster.url).await.unwrap());
    join_all((0..8).map(|_| assert_works(&store))).await;
    apply(&store, [claim(0, 1)]).await;

    cluster.run("freeze");
    for round in 1..12 {
        miss_deadlines(&store, (0..4).map(|n| claim(round * 10 + n, 1)).chain([renew(0, 1)])).await;
    }
    cluster.run("resume");

    recovers(&store).await;
    assert_eq!(apply(&store, [renew(0, 1)]).await, [Outcome::Applied]);
    eventually("at most five are left", async || count(&admin, "true").await <= 5).await;
}

/// Waits until a Claim goes through, and checks that the rest then does.
pub(crate) async fn recovers(store: &PostgresStore) {
    eventually("the store recovers", async || {
        store.apply(vec![claim(rand::random(), 1)]).await.is_ok()
    })
    .await;
    assert_works(store).await;
}
