//! `idem check`: whether the store and the secrets are fit for use.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::connect::{GIVE_ALL_SECRETS, StoreOptions};
use crate::output::{records, report};
use crate::progress::with_progress;

pub(super) async fn run(store: &StoreOptions, is_json: bool) -> Result<()> {
    let admin = store.connect().await?;
    let checked = with_progress(&admin, admin.check()).await?;
    let (all, unreadable, stale) =
        (records(checked.records), checked.unreadable, checked.not_under_first);
    ensure!(unreadable == 0, "these secrets do not open {unreadable} of {all}; {GIVE_ALL_SECRETS}");

    let kind = admin.location().map_or("", |location| location.kind);
    // Without this option, the Redis store refuses a server that does not sync each write.
    let accepts_loss =
        kind == "redis" && store.url()?.trim().split(['?', '&']).any(|it| it == "accept_loss=true");
    let mut text = if accepts_loss {
        format!(
            "The {kind} store is reachable and current, and takes writes. Its URL has \
             `accept_loss=true`, so a crash may lose the latest responses.\n"
        )
    } else {
        format!("The {kind} store is reachable, current and durable, and takes writes.\n")
    };
    text += &match (checked.records, stale) {
        (0, _) => "It is empty, so there was nothing to try the secrets on.".into(),
        (_, 0) => format!("It holds {all}, all readable with the first secret."),
        _ => format!(
            "It holds {all}, all readable. `idem reseal` would move {stale} to the first secret."
        ),
    };
    let json = json!({
        "kind": kind,
        "durable": !accepts_loss,
        "records": checked.records,
        "not_under_first_secret": stale,
    });
    report(is_json, json, text)
}
