//! What is particular to gRPC.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use idem_frameworks::rpc::NewRefund;
use idem_frameworks::rpc::refunds_client::RefundsClient;
use idem_frameworks::rpc::refunds_server::RefundsServer;
use idem_http::{Caller, IdempotencyLayer};
use tonic::Code;
use tonic::body::Body;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::client::{CALL, IN_USE, OUTCOME_UNKNOWN, Status};
use crate::examples::tonic::Api;
use crate::scene::{Scene, engine, patiently};
use crate::servers::{Framework, listen};
use crate::shop::{Script, Step, receipt};

const KEPT: [Code; 4] = [Code::Ok, Code::NotFound, Code::AlreadyExists, Code::FailedPrecondition];

#[derive(Clone, Copy, Debug)]
enum Place {
    /// A response of headers alone, which is how tonic fails a unary call.
    Headers,
    Trailers,
}

/// Serves a method that always ends with `code`, and says which run it is in the field `x-run`.
async fn serve(
    code: Code,
    place: Place,
    settings: fn(IdempotencyLayer) -> IdempotencyLayer,
) -> SocketAddr {
    let runs = Arc::new(AtomicUsize::new(0));
    let method = tower::service_fn(move |_: Request<idem_http::Body<Body>>| {
        let mut fields = HeaderMap::new();
        let status = tonic::Status::with_details(code, "100% naïve", Bytes::from_static(b"\xff"));
        status.add_header(&mut fields).expect("a status");
        fields.insert("x-run", HeaderValue::from(runs.fetch_add(1, SeqCst) + 1));
        fields.append("x-tag", HeaderValue::from_static("one"));
        fields.append("x-tag", HeaderValue::from_static("two"));

        let mut response = Response::new(Body::empty());
        match place {
            Place::Headers => *response.headers_mut() = fields,
            Place::Trailers => {
                let message: &[u8] = if code == Code::Ok { b"\0\0\0\0\x04\x0a\x02ok" } else { b"" };
                let body = Full::<Bytes>::from(message).with_trailers(async { Some(Ok(fields)) });
                *response.body_mut() = Body::new(body);
            }
        }
        response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let layer = settings(IdempotencyLayer::new(engine().await, Caller::shared()));
    let (listener, address) = listen().await;
    tokio::spawn(
        Server::builder().layer(layer).serve_with_incoming(method, TcpIncoming::from(listener)),
    );
    address
}

#[tokio::test]
async fn a_call_is_kept_by_its_grpc_status_in_headers_or_trailers() {
    let failures = (1..=16).map(Code::from_i32);
    let cases = failures.flat_map(|code| [(code, Place::Headers), (code, Place::Trailers)]);
    for (code, place) in cases.chain([(Code::Ok, Place::Trailers)]) {
        let address = serve(code, place, |layer| layer).await;
        let first = patiently(CALL.over_grpc(address)).await.unwrap();
        let retry = patiently(CALL.over_grpc(address)).await.unwrap();
        assert_eq!(retry.status, Status::Grpc(code));
        assert_eq!(retry.body, if code == Code::Ok { "ok" } else { "100% naïve" });
        assert_eq!(retry.values("x-tag"), [b"one", b"two"], "{code:?} in {place:?}");
        // That is how tonic says that it would not encode a successful handler's reply.
        let is_unencoded = code == Code::OutOfRange && matches!(place, Place::Trailers);
        match KEPT.contains(&code) || is_unencoded {
            true => retry.assert_replay_of(&first),
            false => assert_eq!(retry.values("x-run"), [b"2"], "{code:?} in {place:?}"),
        }
    }
}

#[tokio::test]
async fn on_an_at_most_once_route_only_a_status_that_leaves_doubt_blocks_the_key() {
    use Code::*;
    let doubtful =
        [Cancelled, Unknown, DeadlineExceeded, Unimplemented, Internal, Unavailable, DataLoss];
    for code in (1..=16).map(Code::from_i32).filter(|code| !KEPT.contains(code)) {
        let address = serve(code, Place::Headers, IdempotencyLayer::at_most_once).await;
        patiently(CALL.over_grpc(address)).await.unwrap();
        let retry = patiently(CALL.over_grpc(address)).await.unwrap();
        match doubtful.contains(&code) {
            true => retry.assert_refusal(OUTCOME_UNKNOWN),
            false => assert_eq!(retry.values("x-run"), [b"2"], "{code:?}"),
        }
    }
}

#[tokio::test]
async fn a_run_outlives_a_call_that_is_cancelled_on_a_live_connection() {
    let scene = Scene::start(Framework::Tonic).await;
    let mut client = RefundsClient::connect(format!("http://{}", scene.address)).await.unwrap();
    let mut request =
        tonic::Request::new(NewRefund { id: CALL.id.into(), details: CALL.body.into() });
    *request.metadata_mut() = tonic::metadata::MetadataMap::from_headers(CALL.headers().unwrap());
    scene.script.next(Step::Hold);
    tokio::select! {
        answer = client.refund_payment(request) => panic!("answered while held: {answer:?}"),
        () = patiently(scene.script.holding.notified()) => {}
    }
    // Time for the stream's reset to arrive. Too little weakens the test but cannot fail it.
    tokio::time::sleep(Duration::from_millis(100)).await;

    scene.send(CALL).await.assert_refusal(IN_USE);
    scene.script.release.notify_one();
    assert_eq!(scene.settled().await.body, receipt(1, CALL.id, CALL.body));
    assert_eq!(scene.script.runs(), 1);
}

#[tokio::test]
async fn a_reply_that_tonic_will_not_encode_never_runs_again() {
    let script = Arc::<Script>::default();
    let service = RefundsServer::new(Api(script.shop())).max_encoding_message_size(4);
    let layer = IdempotencyLayer::new(engine().await, Caller::shared());
    let (listener, address) = listen().await;
    let server = Server::builder().layer(layer).add_service(service);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    script.next(Step::Answer(201));
    for is_replay in [false, true] {
        let answer = patiently(CALL.over_grpc(address)).await.unwrap();
        assert_eq!(
            (answer.status, answer.is_replay()),
            (Status::Grpc(Code::OutOfRange), is_replay)
        );
    }
    assert_eq!(script.runs(), 1);
}
