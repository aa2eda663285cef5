//! Authentication and an accept loop, for the examples that are a bare tower service: hyper and warp.

use std::convert::Infallible;
use std::io;

use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tower::{BoxError, Service};

use crate::Account;

/// Leaves the [`Account`] on the request, or answers 401. It is for `ValidateRequestHeaderLayer`.
pub fn authenticate<B: Default>(request: &mut Request<Incoming>) -> Result<(), Response<B>> {
    let Some(account) = Account::authenticate(request.headers().get(AUTHORIZATION)) else {
        return Err(empty(StatusCode::UNAUTHORIZED));
    };
    request.extensions_mut().insert(account);
    Ok(())
}

/// A response with no body.
pub fn empty<B: Default>(status: StatusCode) -> Response<B> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// Serves HTTP/1, with a task for each connection.
pub async fn serve<S, B>(listener: TcpListener, service: S) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    loop {
        let (socket, _) = listener.accept().await?;
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
