//! Routes for trying failures with curl. `Sandbox-*` request headers say how to answer.

pub(crate) mod counts;
pub(crate) mod delay;
mod setting;
pub(crate) mod steps;

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use idem_http::Attempt;
use serde_json::{Value, json};

use crate::database::new_id;
use crate::error::{Error, Result};
use crate::sandbox::counts::Counts;
use crate::sandbox::setting::setting;
use crate::sandbox::steps::{FINISHER, Plan, Trouble};

const NOTE: &str = "This response was made by one run of the handler. Send the same request with the same key, \
                    and these bytes come back with the same run and id, marked Idempotent-Replayed: true.";

pub(crate) fn routes<S>(runs: Counts) -> Router<S> {
    let methods = get(count).post(run).put(run).patch(run).delete(run);
    Router::new().route("/{name}", methods).with_state(runs)
}

async fn count(State(runs): State<Counts>, Path(name): Path<String>) -> Json<Value> {
    Json(json!({ "runs": runs.get(&name) }))
}

async fn run(
    State(runs): State<Counts>,
    Path(name): Path<String>,
    attempt: Attempt,
    asked: HeaderMap,
    _body: Bytes,
) -> Result<Response> {
    let mut answer = json!({ "run": runs.add(&name), "id": new_id("sbx"), "note": NOTE });
    if asked.contains_key("sandbox-derive") {
        answer["takeover"] = attempt.is_takeover().into();
        answer["derived"] = attempt.derived_key("sandbox").into();
    }
    if let Some(names) = setting::<String>(&asked, "sandbox-steps")? {
        let plan = Plan {
            counter: name.clone(),
            steps: names.split(',').map(|name| name.trim().to_owned()).collect(),
        };
        let trouble = Trouble {
            fail_in: setting(&asked, "sandbox-fail-in")?,
            stall_in: setting(&asked, "sandbox-stall-in")?,
        };
        if asked.contains_key("sandbox-finish") {
            attempt.finish_with(FINISHER, &plan).await?;
        }
        answer["steps"] = steps::run(&attempt, &runs, &plan, &trouble).await?;
    }
    assert!(!asked.contains_key("sandbox-panic"), "the request asked for a panic");

    let status = setting(&asked, "sandbox-status")?.unwrap_or(StatusCode::CREATED);
    let headers: Option<HeaderMap> = asked.get_all("sandbox-header").iter().map(header).collect();
    let headers =
        headers.ok_or_else(|| Error::invalid("Write `Sandbox-Header` as `Name: value`."))?;
    let body = match (setting(&asked, "sandbox-events")?, setting(&asked, "sandbox-bytes")?) {
        (Some(count), _) => {
            ([(CONTENT_TYPE, "text/event-stream")], events(count, runs, name)).into_response()
        }
        (None, Some(length)) => {
            ([(CONTENT_TYPE, "application/octet-stream")], random_bytes(length)).into_response()
        }
        (None, None) => Json(answer).into_response(),
    };
    Ok((status, headers, body).into_response())
}

fn header(line: &HeaderValue) -> Option<(HeaderName, HeaderValue)> {
    let mut halves = line.as_bytes().splitn(2, |&byte| byte == b':');
    Some((halves.next()?.try_into().ok()?, halves.next()?.trim_ascii().try_into().ok()?))
}

fn events(count: u32, runs: Counts, name: String) -> Body {
    let spaced = stream::iter(0..count).then(async |index| {
        if index > 0 {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    });
    Body::from_stream(spaced.map(move |()| {
        runs.add(&format!("{name}.events"));
        Ok::<_, Infallible>(format!("data: {}\n\n", new_id("evt")))
    }))
}

fn random_bytes(length: usize) -> Body {
    const CHUNK: usize = 64 << 10;
    Body::from_stream(stream::iter((0..length).step_by(CHUNK).map(move |start| {
        let mut chunk = vec![0_u8; CHUNK.min(length - start)];
        rand::fill(&mut chunk[..]);
        Ok::<_, Infallible>(chunk)
    })))
}
