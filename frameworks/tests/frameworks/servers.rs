//! Puts each example on a loopback socket. A server ends with its test's runtime.

use std::future::pending;
use std::net::SocketAddr;

use idem_frameworks::Shop;
use idem_frameworks::rpc::refunds_server::RefundsServer;
use idem_http::{Engine, IdempotencyLayer};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tower::Layer;

use crate::examples;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Framework {
    Actix,
    Axum,
    Hyper,
    #[cfg(feature = "poem")]
    Poem,
    #[cfg(feature = "rocket")]
    Rocket,
    #[cfg(feature = "salvo")]
    Salvo,
    /// Through `Server::layer`.
    Tonic,
    /// Around one service.
    TonicService,
    #[cfg(feature = "warp")]
    Warp,
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let address = listener.local_addr().expect("an address");
    (listener, address)
}

impl Framework {
    pub(crate) fn speaks_grpc(self) -> bool {
        matches!(self, Self::Tonic | Self::TonicService)
    }

    /// Whether ids share a route. In gRPC they do, being part of the message.
    pub(crate) fn has_templates(self) -> bool {
        match self {
            Self::Hyper => false,
            #[cfg(feature = "warp")]
            Self::Warp => false,
            _ => true,
        }
    }

    /// Whether a header's value can be something other than UTF-8.
    pub(crate) fn has_binary_headers(self) -> bool {
        match self {
            #[cfg(feature = "rocket")]
            Self::Rocket => false,
            _ => true,
        }
    }

    pub(crate) async fn serve(
        self,
        engine: Engine,
        layer: IdempotencyLayer,
        shop: Shop,
    ) -> anyhow::Result<SocketAddr> {
        let (listener, address) = listen().await;
        match self {
            Self::Actix => {
                tokio::spawn(examples::actix::serve(
                    listener.into_std()?,
                    engine,
                    layer,
                    shop,
                    pending(),
                )?);
            }
            Self::Axum => {
                tokio::spawn(axum::serve(listener, examples::axum::app(layer, shop)).into_future());
            }
            Self::Hyper => {
                tokio::spawn(examples::hyper::serve(listener, layer, shop));
            }
            #[cfg(feature = "poem")]
            Self::Poem => {
                let acceptor = poem::listener::TcpAcceptor::from_tokio(listener)?;
                tokio::spawn(
                    poem::Server::new_with_acceptor(acceptor).run(examples::poem::app(layer, shop)),
                );
            }
            #[cfg(feature = "rocket")]
            Self::Rocket => return launch(examples::rocket::app(layer, shop)).await,
            #[cfg(feature = "salvo")]
            Self::Salvo => crate::salvo::serve(listener, examples::salvo::app(layer, shop)),
            Self::Tonic => {
                tokio::spawn(examples::tonic::serve(listener.into(), layer, shop));
            }
            Self::TonicService => {
                let service = layer.layer(RefundsServer::new(examples::tonic::Api(shop)));
                let service = InterceptedService::new(service, examples::tonic::authenticate);
                let server = tonic::transport::Server::builder().add_service(service);
                tokio::spawn(
                    server
                        .serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener)),
                );
            }
            #[cfg(feature = "warp")]
            Self::Warp => {
                tokio::spawn(examples::warp::serve(listener, layer, shop));
            }
        }
        Ok(address)
    }
}

/// Rocket binds its own socket.
#[cfg(feature = "rocket")]
async fn launch(app: rocket::Rocket<rocket::Build>) -> anyhow::Result<SocketAddr> {
    use rocket::config::{Config, LogLevel, Shutdown};

    let mut shutdown = Shutdown { ctrlc: false, ..Shutdown::default() };
    #[cfg(unix)]
    shutdown.signals.clear();
    let config = Config { port: 0, log_level: LogLevel::Off, shutdown, ..Config::default() };
    let (bound, address) = tokio::sync::oneshot::channel();
    let report = rocket::fairing::AdHoc::on_liftoff("address", move |rocket| {
        let _ = bound.send(SocketAddr::new(rocket.config().address, rocket.config().port));
        Box::pin(async {})
    });
    tokio::spawn(app.configure(config).attach(report).launch());
    Ok(address.await?)
}
