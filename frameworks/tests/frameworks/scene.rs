//! A server under test, with its engine and its script.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use idem_frameworks::Account;
use idem_http::{Caller, Engine, IdempotencyLayer};
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::client::{Answer, CALL, Call, IN_USE};
use crate::servers::{Framework, listen};
use crate::shop::{Script, Step};

/// Turns a hang into a failure.
pub(crate) async fn patiently<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(120), future).await.expect("the test hung")
}

pub(crate) async fn engine() -> Engine {
    // A loaded machine must not look like a slow store.
    Engine::builder().deadline(Duration::from_secs(15)).connect("memory:").await.expect("an engine")
}

pub(crate) fn layer(engine: &Engine) -> IdempotencyLayer {
    IdempotencyLayer::new(
        engine.clone(),
        Caller::extension(|account: &Account| ("account", account.id)),
    )
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leaving {
    Close,
    Reset,
}

pub(crate) struct Scene {
    pub(crate) framework: Framework,
    pub(crate) address: SocketAddr,
    pub(crate) engine: Engine,
    pub(crate) script: Arc<Script>,
}

impl Scene {
    pub(crate) async fn start(framework: Framework) -> Self {
        Self::with(framework, layer).await
    }

    pub(crate) async fn with(
        framework: Framework,
        layer: impl FnOnce(&Engine) -> IdempotencyLayer,
    ) -> Self {
        let (engine, script) = (engine().await, Arc::<Script>::default());
        let address = framework.serve(engine.clone(), layer(&engine), script.shop()).await;
        Self { framework, address: address.expect("a server"), engine, script }
    }

    async fn send_to(&self, address: SocketAddr, call: Call) -> anyhow::Result<Answer> {
        match self.framework.speaks_grpc() {
            true => patiently(call.over_grpc(address)).await,
            false => patiently(call.over_http(address)).await,
        }
    }

    pub(crate) async fn try_send(&self, call: Call) -> anyhow::Result<Answer> {
        self.send_to(self.address, call).await
    }

    pub(crate) async fn send(&self, call: Call) -> Answer {
        self.try_send(call).await.expect("an answer")
    }

    /// Sends [`CALL`] until its key is no longer in use.
    pub(crate) async fn settled(&self) -> Answer {
        patiently(async {
            loop {
                let answer = self.send(CALL).await;
                if !answer.is_refusal(IN_USE) {
                    return answer;
                }
                sleep(Duration::from_millis(10)).await;
            }
        })
        .await
    }

    /// Sends [`CALL`] through a relay, and cuts the connection while the handler is held.
    pub(crate) async fn abandon(&self, leaving: Leaving) {
        let (relay, relay_address) = listen().await;
        let mut server = TcpStream::connect(self.address).await.expect("a connection");
        self.script.next(Step::Hold);
        tokio::select! {
            answer = self.send_to(relay_address, CALL) => panic!("answered while held: {answer:?}"),
            ended = async { copy_bidirectional(&mut relay.accept().await?.0, &mut server).await } => {
                panic!("the relay ended: {ended:?}")
            }
            () = self.script.holding.notified() => {}
        }
        if leaving == Leaving::Reset {
            server.set_zero_linger().expect("a socket option");
        }
        drop(server);
        // Nothing says when the server has noticed. Too short a pause weakens a test but cannot fail it.
        sleep(Duration::from_millis(100)).await;
    }
}
