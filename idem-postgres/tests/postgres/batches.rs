//! What a batch costs, and what it waits for.

use std::time::Duration;

use futures_util::future::join_all;
use idem_core::Outcome::{Applied, Busy, InUse, Replay};
use idem_core::{Action, Clock, Command, Outcome, Phase, Sealed, Store};
use idem_postgres::PostgresStore;
use idem_testkit::FakeClock;

use crate::proxy::Proxy;
use crate::support::*;

/// Row versions, and the marks that row locks leave on them.
const VERSIONS: &str = "SELECT string_agg(concat_ws(' ', ctid, xmin, xmax), ',') FROM idem_records";

fn insert_sql(key: u32) -> String {
    format!("INSERT INTO idem_records VALUES (0, 0, false, {}, '', '')", id_sql(key))
}

#[tokio::test]
async fn a_usual_batch_is_one_round_trip_and_one_commit() {
    for isolation in ["'read committed'", "serializable"] {
        let default = format!("default_transaction_isolation = {isolation}");
        let database = Database::on(DIRECT, &[&default]).await;
        let proxy = Proxy::before(&database.url).await;
        let store = database.builder().connect(&proxy.url).await.unwrap();
        apply(&store, (0..5).map(|key| claim(key, 1))).await;
        apply(&store, [complete(0, 1)]).await;
        proxy.round_trips();

        let batch =
            [claim(9, 1), complete(1, 1), claim(0, 2), release(2, 1), claim(3, 2), complete(4, 1)];
        let outcomes = apply(&store, batch).await;

        assert_eq!(outcomes, [ACQUIRED, Applied, Replay(response()), Applied, InUse, Applied]);
        assert_eq!(proxy.round_trips(), 1);
        let [a, b, c] = [9, 1, 4].map(id_sql);
        let sql = format!(
            "SELECT count(DISTINCT xmin::text) FROM idem_records WHERE id IN ({a}, {b}, {c})"
        );
        assert_eq!(database.value::<i64>(&sql).await, 1);
    }
}

#[tokio::test]
async fn duplicates_of_one_key_share_a_round_trip() {
    let database = Database::new().await;
    let proxy = Proxy::before(&database.url).await;
    let store = database.builder().connect(&proxy.url).await.unwrap();
    proxy.round_trips();

    let outcomes = apply(&store, (0..200).map(|owner| claim(1, owner))).await;
    assert_eq!(outcomes, [vec![ACQUIRED], vec![InUse; 199]].concat());
    assert_eq!(apply(&store, [complete(1, 0)]).await, [Applied]);
    let outcomes = apply(&store, (0..200).map(|owner| claim(1, owner))).await;
    assert_eq!(outcomes, vec![Replay(response()); 200]);
    assert_eq!(proxy.round_trips(), 3);
}

#[tokio::test]
async fn a_replay_writes_nothing_and_locks_no_row() {
    let database = Database::new().await;
    let store = database.store().await;
    apply(&store, [claim(1, 1), claim(2, 1), complete(1, 1), complete(2, 1)]).await;
    let before: String = database.value(VERSIONS).await;
    // Runs at the end of the statement, when a write would have given the transaction an id.
    database
        .execute(
            "CREATE FUNCTION refuse_writes() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 ASSERT pg_current_xact_id_if_assigned() IS NULL, 'it wrote'; RETURN NULL; END $$;
             CREATE TRIGGER refuse_writes AFTER INSERT OR UPDATE OR DELETE ON idem_records
                 EXECUTE FUNCTION refuse_writes()",
        )
        .await;

    assert_eq!(apply(&store, [claim(1, 2)]).await, [Replay(response())]);
    assert_eq!(apply(&store, [claim(1, 2), claim(2, 2)]).await, vec![Replay(response()); 2]);

    assert_eq!(database.value::<String>(VERSIONS).await, before);
    assert_refused(store.apply(vec![claim(3, 1)]).await, &["it wrote"]);
}

#[tokio::test]
async fn no_write_commits_with_synchronous_commit_off() {
    let database = Database::on(DIRECT, &["synchronous_commit = off"]).await;
    let store = database.store().await;
    let on = |table| {
        format!(
            "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE OR DELETE ON {table}
                 INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();"
        )
    };
    let note = "CREATE TABLE commits (setting text);
                CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                    INSERT INTO commits VALUES (current_setting('synchronous_commit'));
                    RETURN NULL; END $$;";
    database.execute(&[note, &on("idem_records"), &on("idem_records_leases")].concat()).await;

    assert_works(&store).await;
    apply(&store, [claim(1, 1), claim(2, 1), complete(1, 1), release(2, 1)]).await;

    let settings = "SELECT string_agg(DISTINCT setting, ',') FROM commits";
    assert_eq!(database.value::<String>(settings).await, "on");
}

#[tokio::test]
async fn the_databases_clock_decides_time_in_any_time_zone() {
    let database = Database::on(DIRECT, &["timezone = 'Pacific/Chatham'"]).await;
    let store = PostgresStore::connect(&database.url).await.unwrap();
    let clock = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";

    let before: i64 = database.value(clock).await;
    let outcomes =
        apply(&store, [claim(1, 1), Command { id: id(1), action: Action::Inspect }]).await;
    let after: i64 = database.value(clock).await;

    let Outcome::Seen { record: Some(seen), now } = &outcomes[1] else { panic!("{outcomes:?}") };
    assert!((before..=after).contains(&now.0));
    assert_eq!(seen.expires_at, now.after(DAY));
    assert_eq!(
        seen.phase,
        Phase::InFlight { lease_until: now.after(LEASE), taken_over: false, finish_at: None }
    );
    apply(&store, [claim_for(2, 1, Duration::ZERO)]).await;
    assert_eq!(apply(&store, [claim(2, 2)]).await, [Outcome::Acquired { takeover: true }]);
}

#[tokio::test(flavor = "multi_thread")]
async fn servers_that_batch_the_same_keys_never_deadlock() {
    // A deadlock would be found, and be an error, before the store's own lock timeout could hide it.
    let database = Database::on(DIRECT, &["deadlock_timeout = '1ms'"]).await;
    let servers = join_all((0..4).map(|_| database.store())).await;
    for round in 1..30 {
        let batches = servers.iter().zip(0..).map(|(store, server)| {
            let new = (round * 100..round * 100 + 100).map(|key| claim(key, server));
            let old = (round * 100 - 100..round * 100).map(|key| match key % 3 {
                0 => complete(key, server),
                1 => release(key, server),
                _ => renew(key, server),
            });
            let mut batch: Vec<_> = new.chain(old).collect();
            if server % 2 == 1 {
                batch.reverse();
            }
            apply(store, batch)
        });
        let outcomes = join_all(batches).await.concat();
        assert_eq!(outcomes.iter().filter(|&outcome| *outcome == ACQUIRED).count(), 100);
    }
}

#[tokio::test]
async fn a_row_locked_by_an_open_transaction_delays_only_its_own_key() {
    let database = Database::new().await;
    let proxy = Proxy::before(&database.url).await;
    let store = database.builder().connect(&proxy.url).await.unwrap();
    apply(&store, (0..5).map(|key| claim(key, 1))).await;
    let mut other = database.client().await;
    let open = other.transaction().await.unwrap();
    let lock = format!("UPDATE idem_records SET response = '' WHERE id < {}", id_sql(4));
    open.batch_execute(&lock).await.unwrap();
    proxy.round_trips();

    let batch =
        [claim(0, 2), complete(1, 1), release(2, 1), renew(3, 1), complete(4, 1), claim(5, 1)];
    assert_eq!(apply(&store, batch).await, [InUse, Busy, Busy, Busy, Applied, ACQUIRED]);
    assert_eq!(proxy.round_trips(), 2, "nothing waited for a lock timeout");
    assert_eq!(apply(&store, [claim(0, 2)]).await, [InUse]);
    assert_eq!(apply(&store, [complete(1, 1), claim(1, 2)]).await, [Busy, Busy]);

    database.clock.advance(DAY);
    assert_eq!(store.purge(100).await.unwrap().records, 2);
    open.rollback().await.unwrap();
    assert_eq!(store.purge(100).await.unwrap().records, 4);
}

#[tokio::test]
async fn an_insert_that_never_commits_delays_only_its_own_key() {
    let database = Database::new().await;
    let store = database.store().await;
    let other = database.client().await;
    other.batch_execute(&format!("BEGIN; {}", insert_sql(20))).await.unwrap();

    let mut expected = vec![ACQUIRED; 64];
    expected[20] = Busy;
    assert_eq!(apply(&store, (0..64).map(|key| claim(key, 1))).await, expected);
}

#[tokio::test]
async fn a_locked_table_makes_every_command_busy() {
    let database = Database::new().await;
    let store = database.store().await;
    let other = database.client().await;
    other.batch_execute("BEGIN; LOCK idem_records").await.unwrap();

    assert_eq!(apply(&store, (0..500).map(|key| claim(key, 1))).await, vec![Busy; 500]);
    assert_eq!(store.purge(1).await.unwrap().records, 0);
    other.batch_execute("COMMIT").await.unwrap();
    assert_works(&store).await;
}

#[tokio::test]
async fn a_row_that_vanishes_between_the_conflict_and_the_read_is_claimed_afresh() {
    for keys in [1, 3] {
        let database = Database::new().await;
        let store = database.store().await;
        // A rival's row appears just before the first insert of the key, and is gone just after it.
        let (key, rival) = (id_sql(0), insert_sql(0));
        let sql = format!(
            "CREATE SEQUENCE attempts;
             CREATE FUNCTION appear() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 IF nextval('attempts') = 1 THEN {rival}; END IF; RETURN NEW; END $$;
             CREATE FUNCTION vanish() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 DELETE FROM idem_records WHERE owner = ''; RETURN NULL; END $$;
             CREATE TRIGGER appear BEFORE INSERT ON idem_records FOR EACH ROW
                 WHEN (NEW.id = {key} AND NEW.owner <> '') EXECUTE FUNCTION appear();
             CREATE TRIGGER vanish AFTER INSERT ON idem_records
                 WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION vanish()"
        );
        database.execute(&sql).await;

        let outcomes = apply(&store, (0..keys).map(|key| claim(key, 1))).await;

        assert_eq!(outcomes, vec![ACQUIRED; keys as usize]);
        assert_eq!(database.value::<i64>("SELECT last_value FROM attempts").await, 2);
        assert_eq!(apply(&store, [complete(0, 1)]).await, [Applied]);
    }
}

#[tokio::test]
async fn responses_past_the_bound_of_one_call_are_busy() {
    let database = Database::new().await;
    let store = database.store().await;
    let large = Sealed(vec![9; 8 << 20].into());
    for key in 0..6 {
        let action =
            Action::Complete { token: token(1), response: large.clone(), keep_for: Duration::ZERO };
        apply(&store, [claim(key, 1), Command { id: id(key), action }]).await;
    }

    let outcomes = apply(&store, (0..7).map(|key| claim(key, 2))).await;

    assert_eq!(outcomes, [vec![Replay(large.clone()); 4], vec![Busy, Busy, ACQUIRED]].concat());
    assert_eq!(apply(&store, [claim(4, 2), claim(5, 2)]).await, vec![Replay(large); 2]);
}

#[tokio::test]
async fn purge_clears_the_renewed_leases_of_finished_records_only() {
    let database = Database::new().await;
    let store = database.store().await;
    apply(&store, (0..3).flat_map(|key| [claim(key, 1), renew(key, 1)])).await;
    apply(&store, [complete(0, 1), release(1, 1)]).await;
    let leases = "SELECT array_agg(id) FROM idem_records_leases";

    assert_eq!(store.purge(10).await.unwrap().records, 0);
    assert_eq!(database.value::<Vec<Vec<u8>>>(leases).await, [id(2).0]);
    database.clock.advance(DAY);
    assert_eq!(store.purge(10).await.unwrap().records, 2);
    assert_eq!(database.value::<Option<Vec<Vec<u8>>>>(leases).await, None);
}

#[tokio::test]
async fn purge_spares_a_lease_renewed_between_its_snapshot_and_its_lock() {
    let mut database = Database::new().await;
    let owner = database.store().await;
    apply(&owner, [claim(1, 1), renew(1, 1)]).await;
    // The purge's role stalls on reading a lease, for as long as the test holds a lock.
    let url = database.role().await;
    let sql = format!(
        "GRANT ALL ON ALL TABLES IN SCHEMA public TO {};
         CREATE FUNCTION stall() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
             WHILE NOT pg_try_advisory_xact_lock(1) LOOP PERFORM pg_sleep(0.01); END LOOP;
             RETURN true; END $$;
         ALTER TABLE idem_records_leases ENABLE ROW LEVEL SECURITY;
         CREATE POLICY stall ON idem_records_leases USING (stall());
         SELECT pg_advisory_lock(1)",
        database.name
    );
    let client = database.client().await;
    client.batch_execute(&sql).await.unwrap();
    let a_day_on = FakeClock::starting_at(database.clock.now().after(DAY));
    let purger = PostgresStore::builder().clock(a_day_on).connect(&url).await.unwrap();

    let renewal = async {
        let stalled = "SELECT EXISTS (SELECT FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event = 'PgSleep')";
        eventually("the purge stalls", async || value(&client, stalled).await).await;
        let action = Action::Renew { token: token(1), lease: 2 * DAY };
        assert_eq!(apply(&owner, [Command { id: id(1), action }]).await, [Applied]);
        client.batch_execute("SELECT pg_advisory_unlock(1)").await.unwrap();
    };
    let (purged, ()) = tokio::join!(purger.purge(10), renewal);

    assert_eq!(purged.unwrap().records, 0);
    assert_eq!(apply(&owner, [complete(1, 1)]).await, [Applied]);
}

#[tokio::test]
async fn plans_made_on_an_empty_table_do_not_scan_it_once_it_is_large() {
    let database = Database::new().await;
    drop(database.store().await);
    database.execute("ALTER TABLE idem_records SET (autovacuum_enabled = false)").await;
    database.execute("VACUUM ANALYZE idem_records, idem_records_leases").await;
    let store = database.store().await;
    let use_every_statement = async |key| {
        apply(&store, [claim(key, 1), claim(key + 1, 1), claim(key + 2, 1)]).await;
        apply(&store, [complete(key, 1), release(key + 1, 1), renew(key + 2, 1)]).await;
        apply(&store, [Command { id: id(key), action: Action::Forget }, complete(key + 2, 1)])
            .await;
        apply(&store, [claim_for(key + 3, 1, Duration::ZERO), claim(key + 3, 2)]).await;
        assert_works(&store).await;
    };
    for round in 0..8 {
        use_every_statement(round * 10).await;
    }
    apply(&store, (1000..21_000).map(|key| claim(key, 1))).await;
    use_every_statement(100).await;
    database.clock.advance(DAY);
    assert_eq!(store.purge(10).await.unwrap().records, 10);

    // A backend reports its counts as it ends.
    drop(store);
    let client = database.client().await;
    let count = async |sum| {
        let sql = format!("SELECT {sum} FROM pg_stat_user_tables WHERE relname = 'idem_records'");
        value::<i64>(&client, &sql).await
    };
    eventually("the purge is counted", async || count("n_tup_del").await == 9 * 2 + 10).await;
    assert_eq!(count("seq_tup_read").await, 0);
    let sql = "SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes";
    let read: i64 = value(&client, sql).await;
    assert!(read < 2000, "{read} index entries were read");
}

#[tokio::test]
async fn in_a_steady_state_a_record_takes_under_400_bytes_beyond_its_response() {
    const BATCH: u32 = 40;
    const BATCHES_HELD: u32 = 125;
    let database = Database::new().await;
    let (store, client) = (database.store().await, database.client().await);
    for batch in 0..3 * BATCHES_HELD {
        let keys = (batch * BATCH..(batch + 1) * BATCH).map(|key| key.wrapping_mul(0x9e37_79b9));
        database.clock.advance(DAY / BATCHES_HELD);
        store.purge(100).await.unwrap();
        apply(&store, keys.clone().map(|key| claim(key, 1))).await;
        apply(&store, keys.map(|key| complete(key, 1))).await;
        // Less often than the table's settings ask of autovacuum, which wakes only once a minute.
        if batch % (BATCHES_HELD / 10) == 0 {
            client.batch_execute("VACUUM idem_records").await.unwrap();
        }
    }
    let sql = "SELECT pg_total_relation_size('idem_records') / count(*) - 330 FROM idem_records";
    let overhead: i64 = value(&client, sql).await;
    assert!(overhead < 400, "each takes {overhead}");
}

#[tokio::test]
async fn calls_are_prepared_on_a_direct_connection_and_leave_nothing_behind_a_pooler() {
    for (server, expected) in [(DIRECT, "5 on"), (PGBOUNCER, "0 ")] {
        let database = Database::on(server, &[]).await;
        let store = database.store().await;
        let note = "CREATE TABLE sessions (state text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO sessions SELECT concat(count(*), ' ', current_setting('idem.is_set_up', true))
                FROM pg_prepared_statements WHERE statement LIKE 'CALL%';
                RETURN NULL; END $$;
            CREATE TRIGGER note AFTER INSERT ON idem_records FOR EACH ROW EXECUTE FUNCTION note()";
        database.execute(note).await;
        apply(&store, [claim(1, 1)]).await;
        assert_eq!(database.value::<String>("SELECT state FROM sessions").await, expected);
    }
}
