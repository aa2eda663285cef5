//! Serves a route behind README.md's first example, and retries a request to it over a socket.

mod readme;

use std::error::Error;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::{Extension, Router, routing::post};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

static RUNS: AtomicU32 = AtomicU32::new(0);

async fn refund() -> String {
    format!("refund {}", RUNS.fetch_add(1, Ordering::SeqCst) + 1)
}

/// Returns the response's body, and whether it is marked as a replay.
async fn send(server: SocketAddr, key: &str) -> Result<(String, bool), Box<dyn Error>> {
    let mut socket = TcpStream::connect(server).await?;
    let request = format!("POST /refunds HTTP/1.0\r\nIdempotency-Key: {key}\r\n\r\n");
    socket.write_all(request.as_bytes()).await?;
    let mut response = String::new();
    socket.read_to_string(&mut response).await?;

    assert!(response.starts_with("HTTP/1.0 200"), "{response}");
    let (head, body) = response.split_once("\r\n\r\n").ok_or("the response has no body")?;
    Ok((body.to_owned(), head.contains("idempotent-replayed: true")))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let routes = Router::new().route("/refunds", post(refund));
    let protected = readme::protect(routes, &"5e".repeat(32)).await?;
    let app = protected.layer(Extension(readme::ApiKey { id: 1 }));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let server = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());

    assert_eq!(send(server, "first").await?, ("refund 1".into(), false), "a new key runs");
    assert_eq!(send(server, "first").await?, ("refund 1".into(), true), "a retry is replayed");
    assert_eq!(send(server, "second").await?, ("refund 2".into(), false), "only new keys ran");
    Ok(())
}
