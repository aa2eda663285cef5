//! The demo as a process, over real sockets.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_idem-demo"));
    command
        .args(arguments.split_whitespace())
        .current_dir(folder)
        .env_remove("IDEM_SECRET")
        .kill_on_drop(true);
    command
}

struct Demo {
    process: Child,
    url: String,
}

impl Demo {
    async fn start(folder: &Path, flags: &str) -> Self {
        let mut process = command(folder, &format!("serve --listen 127.0.0.1:0 {flags}"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .unwrap();
        Self { process, url: line.strip_prefix("listening on ").unwrap().to_owned() }
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let client = Client::builder().no_proxy().build().unwrap();
        client
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .header("Cookie", "theme=dark; user=ana")
    }

    fn post(&self, path: &str, key: &str, body: Value) -> RequestBuilder {
        let request = self.request("POST", path).header("Idempotency-Key", key);
        request.header("Content-Type", "application/json").body(body.to_string())
    }

    async fn get(&self, path: &str) -> Value {
        send(self.request("GET", path)).await.json()
    }

    /// Sends a request whose response is held back, and hangs up once the handler's work shows at `path`.
    async fn abandon(&self, path: &str, body: Value, hold_millis: u32) {
        let before = self.get(path).await;
        let worked = async {
            while self.get(path).await == before {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            answer = send(self.post(path, "k", body).header("Sandbox-Delay-Ms", hold_millis)) => panic!("{answer:?}"),
            () = worked => {}
        }
    }
}

#[derive(Debug, PartialEq)]
struct Answer {
    status: u16,
    replayed: bool,
    body: String,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// Retries for as long as the server asks it to.
async fn send(request: RequestBuilder) -> Answer {
    for _ in 0..600 {
        let response = request.try_clone().unwrap().send().await.unwrap();
        if !response.headers().contains_key("Retry-After") {
            let (status, replayed) = (
                response.status().as_u16(),
                response.headers().contains_key("Idempotent-Replayed"),
            );
            return Answer { status, replayed, body: response.text().await.unwrap() };
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the request was never answered");
}

#[tokio::test]
async fn the_tour_goes_as_it_should() {
    let output = command(&std::env::temp_dir(), "").output().await.unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && shown.contains("3 payments"), "{output:?}");
}

#[tokio::test]
async fn every_route_runs_once_and_the_store_keeps_nothing_private() {
    let folder = tempfile::tempdir().unwrap();
    let demo = Demo::start(folder.path(), "--store sqlite:store.db").await;
    let twice = async |path: &str, key: &str, body: Value, status: u16| {
        let first = send(demo.post(path, key, body.clone())).await;
        assert_eq!((first.status, first.replayed), (status, false), "{path}: {first:?}");
        let again = send(demo.post(path, key, body)).await;
        assert_eq!(again, Answer { replayed: true, body: first.body.clone(), status }, "{path}");
        first
    };
    let text = |answer: Answer, member: &str| answer.json()[member].as_str().unwrap().to_owned();

    let id =
        text(twice("/v1/transactions", "private-key", json!({ "amount": 5 }), 201).await, "id");
    twice(&format!("/v1/transactions/{id}/confirm"), "k", json!({ "note": "=1+1, \"ok\"" }), 200)
        .await;
    let conflict =
        twice(&format!("/v1/transactions/{id}/dispute"), "k", json!({ "note": "late" }), 409).await;
    assert_eq!(
        conflict.json()["error"]["details"],
        json!({ "status": "CONFIRMED", "note": "=1+1, \"ok\"" })
    );
    let export = twice("/v1/transactions/export?status=CONFIRMED", "k", Value::Null, 200).await;
    assert_eq!(
        export.body,
        format!("id,amount,status,note\n{id},5,CONFIRMED,\"'=1+1, \"\"ok\"\"\"\n")
    );

    assert_eq!(
        send(demo.post("/v1/webhooks", "k", json!({ "url": "ftp://shop.example" }))).await.status,
        400
    );
    let hook =
        text(twice("/v1/webhooks", "k", json!({ "url": "https://shop.example" }), 201).await, "id");
    let secret = text(
        twice(&format!("/v1/webhooks/{hook}/rotate-secret"), "k", Value::Null, 200).await,
        "secret",
    );
    let delivery = text(
        twice(&format!("/v1/webhooks/{hook}/test"), "k", Value::Null, 202).await,
        "delivery_id",
    );
    twice(&format!("/v1/webhooks/{hook}/deliveries/{delivery}/retry"), "k", Value::Null, 202).await;
    twice(&format!("/v1/webhooks/{hook}/deliveries/none/retry"), "other", Value::Null, 404).await;
    assert_eq!(
        demo.get("/v1/webhooks").await,
        json!({ "data": [{ "id": hook, "url": "https://shop.example" }] })
    );

    for (path, body) in
        [("/v2/refunds", json!({ "amount": 5 })), ("/v2/organizations", json!({ "name": "n" }))]
    {
        let entry = twice(path, "k", body, 201).await.json();
        assert_eq!(demo.get(path).await, json!({ "data": [entry] }));
        assert_eq!(
            send(demo.request("GET", path).bearer_auth("demo_ana")).await.json(),
            json!({ "data": [] })
        );
        assert_eq!(send(demo.request("GET", path).bearer_auth("ana")).await.status, 401);
    }

    let stored = ["store.db", "store.db-wal"]
        .map(|name| std::fs::read(folder.path().join(name)).unwrap())
        .concat();
    let stored = String::from_utf8_lossy(&stored);
    assert!(
        stored.contains("idem_records")
            && ![&secret, "private-key", "shop.example"].iter().any(|text| stored.contains(text))
    );
}

#[tokio::test]
async fn a_kill_between_commit_and_response_repeats_nothing_on_v2() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = Demo::start(folder.path(), "").await;
    demo.abandon("/v2/refunds", json!({ "amount": 5 }), 600_000).await;
    demo.process.kill().await.unwrap();

    let demo = Demo::start(folder.path(), "").await;
    let retry = send(demo.post("/v2/refunds", "k", json!({ "amount": 5 }))).await;
    assert!(retry.replayed);
    assert_eq!(demo.get("/v2/refunds").await, json!({ "data": [retry.json()] }));
}

#[tokio::test]
async fn after_a_kill_the_request_runs_again_unless_the_route_is_at_most_once() {
    for (flags, status) in [("--lease 3s", 201), ("--lease 3s --at-most-once", 409)] {
        let folder = tempfile::tempdir().unwrap();
        let mut demo = Demo::start(folder.path(), flags).await;
        demo.abandon("/v1/sandbox/a", json!(1), 600_000).await;
        demo.process.kill().await.unwrap();

        let demo = Demo::start(folder.path(), flags).await;
        assert_eq!(send(demo.post("/v1/sandbox/a", "k", json!(2))).await.status, 422);
        let retry = send(demo.post("/v1/sandbox/a", "k", json!(1))).await;
        assert_eq!((retry.status, retry.replayed), (status, false));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_shutdown_saves_work_whose_client_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = Demo::start(folder.path(), "").await;
    demo.abandon("/v1/sandbox/a", json!(1), 2000).await;
    let terminate = format!("kill -TERM {}", demo.process.id().unwrap());
    assert!(Command::new("sh").args(["-c", &terminate]).status().await.unwrap().success());
    assert!(demo.process.wait().await.unwrap().success());
    assert!(
        send(Demo::start(folder.path(), "").await.post("/v1/sandbox/a", "k", json!(1)))
            .await
            .replayed
    );
}

#[tokio::test]
async fn a_start_that_fails_is_one_line_that_names_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    let secret = idem_http::generate_secret();
    for (store, secret, fix) in [
        ("mysql://localhost", secret.as_str(), "sqlite:PATH"),
        ("sqlite:missing/idem.db", &secret, "a folder that exists"),
        ("sqlite:idem.db", "short", "64 hex digits"),
    ] {
        let output = command(folder.path(), &format!("serve --store {store}"))
            .env("IDEM_SECRET", secret)
            .output()
            .await
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.lines().count() == 1 && message.contains(fix),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_checkout_whose_server_is_killed_is_finished_without_its_client() {
    let (folder, flags) = (tempfile::tempdir().unwrap(), "--lease 2s --finish-after 1s");
    let check_out = |demo: &Demo| demo.post("/v1/checkouts", "k", json!({ "amount": 5 }));
    let events_once = async |demo: &Demo, count| {
        for _ in 0..3000 {
            match demo.get("/v1/checkouts").await["data"].take() {
                Value::Array(events) if events.len() >= count => return events,
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        panic!("there were never {count} events");
    };
    let mut demo = Demo::start(folder.path(), flags).await;
    tokio::spawn(check_out(&demo).header("Sandbox-Stall-In", "receipt").send());
    events_once(&demo, 2).await;
    demo.process.kill().await.unwrap();

    let demo = Demo::start(folder.path(), flags).await;
    let events = events_once(&demo, 3).await;
    let late = send(check_out(&demo)).await;
    assert_eq!((late.status, late.replayed), (201, true));
    assert_eq!(
        late.json(),
        json!({ "id": events[0]["id"], "charge": events[1]["id"], "receipt": events[2]["id"] })
    );
}

#[tokio::test]
async fn only_the_sandbox_takes_a_body_past_axums_limit() {
    let folder = tempfile::tempdir().unwrap();
    let demo = Demo::start(folder.path(), "--store memory:").await;
    let body = json!({ "amount": 5, "padding": "x".repeat(3 << 20) });
    for (path, status) in
        [("/v1/transactions", 413), ("/v1/sandbox/a", 201), ("/v2/sandbox/a", 201)]
    {
        assert_eq!(send(demo.post(path, "k", body.clone())).await.status, status, "{path}");
    }
}
