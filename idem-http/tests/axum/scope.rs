use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use idem_http::{Caller, IdempotencyLayer, Key, KeyState, Route, ScopedKey};

use crate::support::*;

#[tokio::test]
async fn each_caller_method_and_route_has_its_own_keys() {
    let app = app(layer().await);
    let calls = || {
        let methods =
            ["POST", "PUT", "PATCH", "DELETE", "PURGE"].map(|method| keyed("k").method(method));
        methods.into_iter().chain([keyed("k").user(Some("ben")), keyed("k").uri("/things/1")])
    };
    for (run, (call, again)) in (1..).zip(calls().zip(calls())) {
        let first = call.send(&app).await.ran(run);
        again.send(&app).await.replays(&first);
    }
}

#[tokio::test]
async fn a_nested_routers_prefix_is_part_of_the_route_and_of_the_request() {
    let inner = app(layer().await);
    for app in [
        Router::new().nest("/v1/{shop}", inner.clone()).nest("/v2/{shop}", inner.clone()),
        Router::new().nest_service("/v1/{shop}", inner.clone()).nest_service("/v2/{shop}", inner),
    ] {
        let key = idem_http::generate_secret();
        let send = |uri| keyed(&key).uri(uri).send(&app);
        let first = send("/v1/a/things/1").await;
        send("/v1/a/things/%31").await.replays(&first);
        send("/v1/a/things/2").await.mismatches();
        send("/v1/b/things/1").await.mismatches();
        assert_ne!(send("/v2/a/things/1").await.body, first.body);
    }
}

#[tokio::test]
async fn renaming_a_parameter_or_moving_a_named_route_repeats_nothing() {
    let plain = layer().await;
    let named = plain.clone().route_name("things");
    for (key, layer, moved) in [("a", plain, "/things/{renamed}"), ("b", named, "/{kind}/{id}")] {
        let first = keyed(key).uri("/things/1").send(&app(layer.clone())).await;
        let later = Router::new().route(moved, counting()).route_layer(layer);
        keyed(key).uri("/things/1").send(&later).await.replays(&first);
    }
}

#[tokio::test]
async fn with_no_template_the_route_is_the_path() {
    let app = Router::new().fallback(counting()).layer(layer().await);
    let first = keyed("k").uri("/a/A").send(&app).await.ran(1);
    keyed("k").uri("/a/%41").send(&app).await.replays(&first);
    keyed("k").uri("/a%2FA").send(&app).await.ran(2);
}

#[tokio::test]
async fn an_unknown_or_blank_caller_gets_no_replay() {
    let app = app(IdempotencyLayer::new(engine().await, Caller::extension(|user: &User| user.0)));
    keyed("k").send(&app).await.ran(1);
    for user in [None, Some("")] {
        keyed("k").user(user).send(&app).await.refused(401, "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn a_shared_scope_needs_no_caller() {
    let app = app(IdempotencyLayer::new(engine().await, Caller::shared()));
    let first = keyed("k").send(&app).await;
    keyed("k").user(None).send(&app).await.replays(&first);
}

struct Session(String);

impl FromRequestParts<&'static str> for Session {
    type Rejection = StatusCode;

    async fn from_request_parts(
        head: &mut Parts,
        revoked: &&'static str,
    ) -> Result<Self, StatusCode> {
        let token = head
            .headers
            .get("session")
            .and_then(|token| token.to_str().ok())
            .filter(|token| token != revoked);
        token.map(|token| Self(token.to_owned())).ok_or(StatusCode::FORBIDDEN)
    }
}

#[tokio::test]
async fn the_applications_extractor_can_name_the_caller_and_revoke_it() {
    let engine = engine().await;
    let revoking = |token| {
        app(IdempotencyLayer::new(
            engine.clone(),
            Caller::extractor(token, |session: Session| session.0),
        ))
    };
    let (before, after) = (revoking("nobody"), revoking("ana"));
    let first = keyed("k").header("session", "ana").send(&before).await.ran(1);
    keyed("k").header("session", "ana").send(&before).await.replays(&first);
    keyed("k").header("session", "ben").send(&before).await.ran(2);
    keyed("k").header("session", "ana").send(&after).await.refused(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn an_operator_finds_a_key_by_its_caller_method_and_route() {
    let engine = engine().await;
    let app = app(IdempotencyLayer::new(engine.clone(), caller()));
    keyed("k").uri("/things/7").send(&app).await.ran(1);
    let key = |route: Route| ScopedKey::new(("user", "ana"), "POST", route, Key::new("k").unwrap());
    assert_eq!(engine.inspect(&key("/things".into())).await.unwrap(), None);
    assert_eq!(
        engine.inspect(&key("/things/{id}".into())).await.unwrap().unwrap().state,
        KeyState::Completed
    );
    assert!(engine.forget(&key("/things/{}".into())).await.unwrap());
    keyed("k").uri("/things/7").send(&app).await.ran(2);
}

#[tokio::test]
async fn a_requests_content_type_does_not_choose_its_route() {
    let app = app(layer().await);
    let send =
        |content_type| keyed("k").uri("/things/1").body("").content_type(content_type).send(&app);
    let first = send("application/json").await.ran(1);
    send("application/grpc").await.replays(&first);
}
