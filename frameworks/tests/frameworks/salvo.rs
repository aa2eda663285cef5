//! What is particular to the salvo example, which lends the request to another task.

use std::sync::Arc;

use salvo::conn::tcp::TcpAcceptor;
use salvo::prelude::*;

use crate::client::{CALL, Call, MISMATCH};
use crate::examples;
use crate::scene::{engine, layer};
use crate::servers::listen;
use crate::shop::{Script, receipt};

pub(crate) fn serve(listener: tokio::net::TcpListener, router: Router) {
    tokio::spawn(Server::new(TcpAcceptor::try_from(listener).expect("an acceptor")).serve(router));
}

#[handler]
async fn outer(req: &mut Request, depot: &mut Depot, res: &mut Response, ctrl: &mut FlowCtrl) {
    let length = req.payload().await.expect("a body").len();
    depot.insert("length", length);
    res.headers.append("x-before", length.into());
    ctrl.call_next(req, depot, res).await;
    let after = format!("{} {:?}", req.uri().path(), depot.get::<usize>("length").ok());
    res.headers.append("x-after", after.parse().expect("a header"));
}

#[tokio::test]
async fn an_outer_hoop_may_read_the_body_and_gets_its_request_and_depot_back() {
    let (listener, address) = listen().await;
    let app = examples::salvo::app(layer(&engine().await), Arc::<Script>::default().shop());
    serve(listener, Router::new().hoop(outer).push(app));

    assert_eq!(CALL.over_http(address).await.unwrap().body, receipt(1, CALL.id, CALL.body));
    Call { body: b"{}", ..CALL }.over_http(address).await.unwrap().assert_refusal(MISMATCH);

    let replay = Call { body: br#"{"amount":500}"#, ..CALL }.over_http(address).await.unwrap();
    assert!(replay.is_replay());
    assert_eq!(replay.values("x-before"), [b"14"]);
    assert_eq!(replay.values("x-after"), [b"/v1/payments/7/refunds Some(14)"]);
}
