use std::env;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/redis");

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_accepts_loss_is_not_called_durable() {
    // `scripts/test` stops the servers in that folder, and removes it.
    let parent = env::var("IDEM_TEST_REDIS_FOLDER").expect("run the tests with scripts/test");
    let folder = tempfile::tempdir_in(parent).unwrap().keep();
    let started = Command::new(SCRIPT).arg("start").arg(folder).output().unwrap();
    assert!(started.status.success(), "{started:?}");
    let url = String::from_utf8(started.stdout).unwrap();

    let mut scene = Scene::new().await;
    for (accepts_loss, is_durable) in [(false, true), (true, false)] {
        scene.store = format!("{}?accept_loss={accepts_loss}", url.trim());
        scene.idem(&["migrate"]);
        assert_eq!(scene.idem(&["check"]).contains("and durable"), is_durable);
        let json: Value = serde_json::from_str(&scene.idem(&["check", "--json"])).unwrap();
        assert_eq!(json["durable"], is_durable);
    }
}
