//! The client middleware beside plain reqwest, over loopback.

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::serve::ListenerExt;
use idem_bench::PAYMENT;
use idem_client::Idempotency;
use tokio::net::TcpListener;

use crate::race::race;

pub(crate) async fn run() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let echo =
        Router::new().route("/", post(async |body: Bytes| body)).layer(DefaultBodyLimit::disable());
    tokio::spawn(
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), echo).into_future(),
    );

    let plain = reqwest::Client::builder().no_proxy().build()?;
    let retrying = Idempotency::new().wrap(plain.clone());
    for (path, body) in
        [("client, 250 B", Bytes::from(PAYMENT)), ("client, 5 MB", vec![7; 5_000_000].into())]
    {
        let call = async || {
            Ok(retrying
                .post(&url)
                .body(body.clone())
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await
                .map(drop)?)
        };
        let baseline = async || {
            Ok(plain
                .post(&url)
                .body(body.clone())
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await
                .map(drop)?)
        };
        race(path, call, "plain reqwest", baseline).await?;
    }
    Ok(())
}
