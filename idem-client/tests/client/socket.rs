//! Loopback sockets that speak just enough HTTP/1.1 to misbehave at a chosen byte.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use idem_client::{ClientWithMiddleware, Idempotency};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub(crate) fn client(options: Idempotency) -> ClientWithMiddleware {
    let short = Duration::from_millis(1);
    options.backoff(short, short).wrap(reqwest::Client::builder().no_proxy().build().unwrap())
}

/// A listener and its URL.
pub(crate) async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// One request or response, or `None` if the peer hangs up first.
pub(crate) async fn read_message(socket: &mut BufReader<TcpStream>) -> Option<String> {
    let mut message = String::new();
    read_until(socket, &mut message, "\r\n\r\n").await?;
    if header(&message, "transfer-encoding").is_some() {
        read_until(socket, &mut message, "\r\n0\r\n\r\n").await?;
    } else if let Some(length) = header(&message, "content-length") {
        socket.take(length.parse().unwrap()).read_to_string(&mut message).await.ok()?;
    }
    Some(message)
}

async fn read_until(socket: &mut BufReader<TcpStream>, text: &mut String, end: &str) -> Option<()> {
    while !text.ends_with(end) {
        socket.read_line(text).await.ok().filter(|&read| read > 0)?;
    }
    Some(())
}

pub(crate) fn header<'a>(message: &'a str, name: &str) -> Option<&'a str> {
    message.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

/// Bytes to write, and what to do after them.
#[derive(Clone)]
pub(crate) enum Reply {
    Close(String),
    Stall(String),
}

/// `head` is a status and any headers. The body is `missing` bytes shorter than it says.
pub(crate) fn message(head: &str, body: &str, missing: usize) -> String {
    let length = body.len() + missing;
    format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

pub(crate) fn whole(head: &str, body: &str) -> Reply {
    Reply::Close(message(head, body, 0))
}

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// The last reply repeats.
    pub(crate) async fn start(replies: &[Reply]) -> Self {
        let (listener, url) = listen().await;
        let server = Self { url, requests: Arc::default() };
        let (requests, replies) = (server.requests.clone(), replies.to_vec());
        tokio::spawn(async move {
            let mut stalled = Vec::new();
            loop {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let Some(request) = read_message(&mut socket).await else { continue };
                let reply = &replies[requests.lock().unwrap().len().min(replies.len() - 1)];
                requests.lock().unwrap().push(request);
                let (Reply::Close(bytes) | Reply::Stall(bytes)) = reply;
                // The client may have given up on this attempt.
                if socket.write_all(bytes.as_bytes()).await.is_ok()
                    && matches!(reply, Reply::Stall(_))
                {
                    stalled.push(socket);
                }
            }
        });
        server
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// The key that every request so far has carried.
    pub(crate) fn only_key(&self) -> idem_client::Key {
        let requests = self.requests();
        let key = header(&requests[0], "idempotency-key");
        assert!(requests.iter().all(|request| header(request, "idempotency-key") == key));
        idem_client::Key::new(key.unwrap()).unwrap()
    }
}
