//! A loopback proxy that counts round trips, and whose connections can go silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use crate::support::with_option;

pub(crate) struct Proxy {
    pub(crate) url: String,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    opened: AtomicUsize,
    closed: AtomicUsize,
    /// The first so many connections pass nothing on.
    silenced: AtomicUsize,
    round_trips: AtomicUsize,
}

impl Proxy {
    pub(crate) async fn before(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let proxy =
            Self { url: with_option(url.as_str(), "sslmode=disable"), counts: Arc::default() };
        let counts = proxy.counts.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&server).await.unwrap();
                let (counts, number) = (counts.clone(), counts.opened.fetch_add(1, SeqCst));
                tokio::spawn(async move {
                    let _ = relay(client, server, number, &counts).await;
                    counts.closed.fetch_add(1, SeqCst);
                });
            }
        });
        proxy
    }

    /// From now on the open connections swallow what they are sent. New ones work.
    pub(crate) fn silence(&self) {
        self.counts.silenced.store(self.opened(), SeqCst);
    }

    pub(crate) fn opened(&self) -> usize {
        self.counts.opened.load(SeqCst)
    }

    pub(crate) fn closed(&self) -> usize {
        self.counts.closed.load(SeqCst)
    }

    /// How many there have been since this was last called.
    pub(crate) fn round_trips(&self) -> usize {
        self.counts.round_trips.swap(0, SeqCst)
    }
}

async fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    number: usize,
    counts: &Counts,
) -> std::io::Result<()> {
    let (mut request, mut reply) = (vec![0; 65536], vec![0; 65536]);
    let mut asking = false;
    loop {
        let (bytes, to, is_request) = tokio::select! {
            length = client.read(&mut request) => (&request[..length?], &mut server, true),
            length = server.read(&mut reply) => (&reply[..length?], &mut client, false),
        };
        if bytes.is_empty() {
            return Ok(());
        }
        counts.round_trips.fetch_add((is_request && !asking).into(), SeqCst);
        asking = is_request;
        if number >= counts.silenced.load(SeqCst) {
            to.set_nodelay(true)?;
            to.write_all(bytes).await?;
        }
    }
}
