//! A thousand calls to the real layer, through a proxy that loses responses.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::post;
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use idem_client::{Idempotency, ResponseExt};
use serde_json::json;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::layer::{DIALECTS, layer, serve};
use crate::socket::{client, header, listen, read_message};

const SEED: u64 = 0x1DE4_0000;
const CALLS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Loss {
    /// Both sides are hung up on as soon as the request is passed on.
    MidRun,
    BeforeHead,
    InHead,
    AfterHead,
}

#[derive(Default)]
struct Proxy {
    /// One generator to a call, so that its fate does not depend on the order of the others.
    dice: Mutex<HashMap<u64, Rng>>,
    losses: Mutex<HashMap<Loss, usize>>,
}

impl Proxy {
    async fn start(self: Arc<Self>, upstream: String) -> String {
        let (listener, url) = listen().await;
        tokio::spawn(async move {
            loop {
                let (socket, _) = listener.accept().await.unwrap();
                tokio::spawn(self.clone().relay(BufReader::new(socket), upstream.clone()));
            }
        });
        url
    }

    async fn relay(self: Arc<Self>, mut caller: BufReader<TcpStream>, upstream: String) {
        let Some(request) = read_message(&mut caller).await else { return };
        let (loss, mut dice) = self.roll(header(&request, "x-call").unwrap().parse().unwrap());
        let address = upstream.trim_start_matches("http://");
        let mut server = BufReader::new(TcpStream::connect(address).await.unwrap());
        server.write_all(request.as_bytes()).await.unwrap();
        if loss == Some(Loss::MidRun) {
            return;
        }
        let response = read_message(&mut server).await.unwrap();
        let head = response.find("\r\n\r\n").unwrap() + 4;
        let delivered = match loss {
            None => response.len(),
            Some(Loss::MidRun | Loss::BeforeHead) => 0,
            Some(Loss::InHead) => dice.usize(1..head),
            Some(Loss::AfterHead) => dice.usize(head..response.len()),
        };
        caller.write_all(&response.as_bytes()[..delivered]).await.unwrap();
    }

    /// Half of all attempts are lost.
    fn roll(&self, call: u64) -> (Option<Loss>, Rng) {
        let mut all = self.dice.lock().unwrap();
        let mut dice = all.entry(call).or_insert_with(|| Rng::with_seed(SEED + call)).fork();
        let losses = [Loss::MidRun, Loss::BeforeHead, Loss::InHead, Loss::AfterHead];
        let loss = losses.get(dice.usize(..2 * losses.len())).copied();
        if let Some(loss) = loss {
            *self.losses.lock().unwrap().entry(loss).or_default() += 1;
        }
        (loss, dice)
    }
}

type Runs = Arc<Mutex<Vec<u64>>>;

async fn pay(runs: State<Runs>, Path(call): Path<u64>) -> String {
    runs.lock().unwrap().push(call);
    format!("paid {call}")
}

/// Makes every call and checks its answer. Gives the calls that ran, sorted, and the count of replays.
async fn make_calls(app: Router<Runs>, calls: u64, proxy: Arc<Proxy>) -> (Vec<u64>, usize) {
    let runs = Runs::default();
    let url = proxy.start(serve(app.with_state(runs.clone())).await).await;
    let clients =
        [Idempotency::new(), Idempotency::new().key_in_field("idempotencyKey")].map(client);
    let call = async |call: u64| {
        let dialect = DIALECTS[call as usize % 4];
        let response = clients[call as usize / 4 % 2]
            .post(format!("{url}/{dialect}/{call}"))
            .header("x-call", call)
            .header("connection", "close")
            .json(&json!({ "amount": call }))
            .send()
            .await
            .unwrap();
        let is_replay = response.is_replay();
        assert_eq!(response.text().await.unwrap(), format!("paid {call}"));
        usize::from(is_replay)
    };
    let replays: Vec<_> = stream::iter(0..calls).map(call).buffer_unordered(32).collect().await;
    let mut runs = runs.lock().unwrap().clone();
    runs.sort_unstable();
    (runs, replays.iter().sum())
}

#[tokio::test]
async fn a_thousand_calls_run_a_thousand_times_though_half_of_all_responses_are_lost() {
    let mut app = Router::new();
    for dialect in DIALECTS {
        let route = post(pay).route_layer(layer(dialect).await.key_in_body());
        app = app.route(&format!("/{dialect}/{{call}}"), route);
    }
    let proxy = Arc::<Proxy>::default();
    let (runs, replays) = make_calls(app, CALLS, proxy.clone()).await;
    assert_eq!(runs, Vec::from_iter(0..CALLS));
    assert!(replays > 300, "{replays} replays");
    let losses = proxy.losses.lock().unwrap();
    assert!(losses.len() == 4 && losses.values().all(|&count| count > 150), "{losses:?}");
}

#[tokio::test]
async fn a_server_that_ignores_the_key_runs_calls_again() {
    let app = Router::new().route(
        "/{dialect}/{call}",
        post(|runs, Path((_, call)): Path<(String, u64)>| pay(runs, Path(call))),
    );
    let (runs, replays) = make_calls(app, 50, Arc::default()).await;
    assert!(runs.len() > 50 && replays == 0, "{} runs", runs.len());
}
