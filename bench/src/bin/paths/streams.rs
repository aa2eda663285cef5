//! Responses that reach their first caller part by part, on `memory:`.

use std::convert::Infallible;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::routing::post as on_post;
use futures_util::{StreamExt, stream};
use idem_bench::{PAYMENT, authenticated, pay_anew};

use crate::race::race;
use crate::requests::{BARE, new_layer, send};

pub(crate) async fn run() -> Result<()> {
    for (name, events, bytes) in [
        ("8 events of 100 B", 8, 100),
        ("10,000 events of 100 B", 10_000, 100),
        ("100 events of 50 kB", 100, 50_000),
    ] {
        let event = Bytes::from(format!("data: {}\n\n", "x".repeat(bytes - "data: \n\n".len())));
        let handler = async move || {
            let parts = stream::repeat(Ok::<_, Infallible>(event)).take(events);
            ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(parts))
        };
        let routes = Router::new().route("/payments", on_post(handler));
        let app = authenticated(routes.clone(), new_layer().await?).with_state(());
        let bare = routes.with_state(());
        let baseline = async || send(&bare, None, PAYMENT, false).await;

        race(&format!("stream of {name}"), async || pay_anew(&app).await, BARE, baseline).await?;
        send(&app, Some("used"), PAYMENT, false).await?;
        let replay = async || send(&app, Some("used"), PAYMENT, true).await;
        race(&format!("replay of {name}"), replay, BARE, baseline).await?;
    }
    Ok(())
}
