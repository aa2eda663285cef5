//! The key comes back from every failure, and shows in none.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use idem_client::{ErrorExt, Idempotency, ResponseExt};

use crate::script::Step::{Answer, Fail, Hang};
use crate::script::{OK, URL, scripted, status};

pub(crate) fn streamed(text: &'static str) -> reqwest::Body {
    let frames = stream::iter([Frame::data(Bytes::from(text))]).map(Ok::<_, Infallible>);
    reqwest::Body::wrap(StreamBody::new(frames))
}

#[tokio::test(start_paused = true)]
async fn every_failure_gives_the_key_back_and_does_not_print_it() {
    for step in [Hang, Fail, status(500), status(422)] {
        let (client, script) = scripted(Idempotency::new(), &[step]);
        let sent = client.post(URL).send().await;
        let error = sent.and_then(ResponseExt::error_for_status_with_key).unwrap_err();
        let key = error.idempotency_key().unwrap().as_str();
        assert!(script.seen().iter().all(|seen| seen.key() == Some(key)));
        let printed = format!("{error} {error:#} {error:?} {error:#?} {:?}", error.call_error());
        assert!(!printed.contains(key), "{printed}");
    }
}

#[tokio::test(start_paused = true)]
async fn debug_hides_the_key_in_the_request_and_in_a_response_that_echoes_it() {
    let echo = Answer(200, &[("idempotency-key", "order-17")], "");
    let (client, script) = scripted(Idempotency::new(), &[echo]);
    let response = client.post(URL).header("idempotency-key", "order-17").send().await.unwrap();
    let printed =
        format!("{response:?} {:?} {:?}", response.idempotency_key(), script.seen()[0].headers);
    assert!(!printed.contains("order-17"), "{printed}");
    assert_eq!(response.headers()["idempotency-key"], "order-17");
}

#[tokio::test(start_paused = true)]
async fn another_middlewares_error_is_not_retried() {
    let (client, script) = scripted(Idempotency::new(), &[Fail, OK]);
    assert!(!client.post(URL).send().await.unwrap_err().call_error().unwrap().is_timeout());
    assert_eq!(script.seen().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_request_has_one_attempt_and_the_whole_budget() {
    let (client, script) = scripted(Idempotency::new(), &[Hang, OK]);
    let error = client.post(URL).body(streamed("upload")).send().await.unwrap_err();
    assert_eq!(error.idempotency_key().unwrap().as_str(), script.seen()[0].key().unwrap());
    assert_eq!((script.seen().len(), script.elapsed()), (1, Duration::from_secs(120)));
}
