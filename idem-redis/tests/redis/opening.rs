//! URLs, prefixes, TLS and the application's own client.

use std::env;
use std::process::Command;

use idem_core::Store;
use idem_redis::RedisStore;

use crate::support::*;

#[tokio::test]
async fn prefixes_and_databases_keep_stores_apart() {
    let server = Servers::start("start", &[]);
    let second_database = RedisStore::connect(&format!("{}/1", server.url)).await.unwrap();
    for store in [server.store("").await, server.store("prefix=shop").await, second_database] {
        save(&store, [0]).await;
    }
    let client = redis::Client::open(&*server.url).unwrap();
    let store = RedisStore::builder().prefix("shop").client(&client).await.unwrap();
    expect(&store, [0], claim(2), replay("saved")).await;
    assert_ne!(store.profile(), server.store("").await.profile());
}

#[tokio::test]
async fn opening_an_existing_store_creates_nothing() {
    let server = Servers::start("start", &[]);
    let existing = async || RedisStore::builder().existing_only().connect(&server.url).await;
    assert!(existing().await.unwrap_err().to_string().contains("there is no store"));
    assert_eq!(server.ask::<usize>(".", "DBSIZE"), 0);
    assert_eq!(server.store("").await.profile(), existing().await.unwrap().profile());
    server.tell(".", "SET idem:store other");
    assert!(refusal(&server.url).await.contains("another `prefix`"));
}

#[tokio::test]
async fn a_wrong_url_is_explained_and_no_password_is_shown() {
    let server = Servers::start("start", &["--requirepass", "hunter2"]);
    let host = format!("127.0.0.1:{}", server.port("."));
    for (url, fix) in [
        (format!("redis://{host}"), "password"),
        (format!("redis://:hunter3@{host}"), "password"),
        (format!("redis://:hunter2@{host}/first"), "must look like"),
        (format!("redis://:hunter/2@{host}"), "percent-encoded"),
        (format!("redis://:hunter2@{host}/#insecure"), "must look like"),
        (format!("redis://:hunter2@{host}?hunter2"), "unknown option"),
        (format!("redis://:hunter2@{host}?accept_loss=hunter2"), "`true` or `false`"),
        (format!("redis://:hunter2@{host}?replicas=-1"), "whole number"),
        (format!("redis://:hunter2@{host},{host}"), "not in a cluster"),
        ("redis://".into(), "must look like"),
    ] {
        let error = refusal(&url).await;
        assert!(error.contains(fix) && !error.contains("hunter"), "{url}: {error}");
    }
    let store = RedisStore::connect(&format!("redis://:hunter2@{host}")).await.unwrap();
    assert!(!format!("{store:?}").contains("hunter"));
}

/// It runs itself again to name the authority, since only a new process can safely be given a variable.
#[tokio::test]
async fn tls_checks_the_authority_and_the_name() {
    if let Ok(url) = env::var("IDEM_TEST_REDISS_URL") {
        save(&RedisStore::connect(&url).await.unwrap(), [0]).await;
        assert!(refusal(&url.replace("127.0.0.1", "localhost")).await.contains("certificate"));
        return;
    }
    let server = Servers::start("tls", &[]);
    assert!(refusal(&server.url).await.contains("certificate"));
    let mut again = Command::new(env::current_exe().unwrap());
    again.arg("tls_checks_the_authority_and_the_name");
    again.env("IDEM_TEST_REDISS_URL", &server.url).env("SSL_CERT_FILE", server.path("ca.crt"));
    let output = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(output.contains("1 passed"), "{output}");
}

#[tokio::test]
async fn a_lost_identity_is_written_again_so_that_later_servers_keep_the_layout() {
    let server = Servers::start("start", &[]);
    let store = server.store("").await;
    save(&store, 0..256).await;
    server.tell(".", "DEL idem:store");
    store.purge(1).await.unwrap();

    // A new store would now be spread over 256 sets.
    server.tell(".", "ACL SETUSER default -info");
    expect(&server.store("accept_loss=true").await, 0..256, claim(2), replay("saved")).await;
}
