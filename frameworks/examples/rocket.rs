//! Rocket, on the neutral entry point: `cargo run -p idem-frameworks --features rocket --example rocket`
//!
//! A fairing cannot answer in a handler's place, and a body that was read cannot be put back. So the
//! glue is a data guard, and a handler does its work inside [`Idempotent::run`].

use std::convert::Infallible;
use std::io::Cursor;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use idem_frameworks::{Account, Shop, address, drain};
use idem_http::{Admission, Attempt, Body, Caller, Engine, IdempotencyLayer};
use rocket::data::{self, Data, FromData, Limits};
use rocket::http::Status;
use rocket::response::{self, Responder};
use rocket::{Build, Config, Request, Response, Rocket, State, post, routes};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let engine = Engine::builder().connect("memory:").await?;
    let caller = Caller::extension(|account: &Account| ("account", account.id));
    let app = app(IdempotencyLayer::new(engine.clone(), caller), Shop::numbering());

    let address = address()?;
    let config = Config { address: address.ip(), port: address.port(), ..Config::default() };
    let launched = app.configure(config).launch().await;
    drain(&engine).await;
    launched?;
    Ok(())
}

pub(crate) fn app(layer: IdempotencyLayer, shop: Shop) -> Rocket<Build> {
    let bases = ["/v1/payments", "/v1/orders", "/v2/payments", "/v2/orders"];
    let rocket = rocket::build().manage(layer).manage(shop);
    bases.into_iter().fold(rocket, |rocket, base| rocket.mount(base, routes![refund]))
}

#[post("/<id>/refunds", data = "<call>")]
async fn refund(shop: &State<Shop>, id: &str, call: Idempotent) -> Result<Answer, Status> {
    call.run(async |attempt, body| match shop.refund(attempt, id.to_owned(), body).await {
        Ok(reply) => reply.into(),
        Err(status) => idem_frameworks::hyper_server::empty(status),
    })
    .await
}

/// An authenticated request whose key and body have been read.
struct Idempotent(Admission<Full<Bytes>>);

#[rocket::async_trait]
impl<'r> FromData<'r> for Idempotent {
    type Error = ();

    async fn from_data(request: &'r Request<'_>, data: Data<'r>) -> data::Outcome<'r, Self> {
        match Self::admit(request, data).await {
            Ok(call) => data::Outcome::Success(call),
            Err(status) => data::Outcome::Error((status, ())),
        }
    }
}

impl Idempotent {
    async fn admit(request: &Request<'_>, data: Data<'_>) -> Result<Self, Status> {
        let account = Account::authenticate(request.headers().get_one("authorization"));
        let mut neutral = http::Request::builder()
            .method(request.method().as_str())
            .uri(request.uri().to_string())
            .extension(account.ok_or(Status::Unauthorized)?);
        for header in request.headers().iter() {
            neutral = neutral.header(header.name().as_str(), header.value().as_bytes());
        }

        let limit = request.limits().get("json").unwrap_or(Limits::JSON);
        let body = data.open(limit).into_bytes().await.or(Err(Status::BadRequest))?;
        if !body.is_complete() {
            return Err(Status::PayloadTooLarge);
        }
        let neutral = neutral.body(Full::from(body.value)).or(Err(Status::BadRequest))?;

        let layer =
            request.rocket().state::<IdempotencyLayer>().ok_or(Status::InternalServerError)?;
        Ok(Self(layer.admit(neutral, request.route().map(|route| route.uri.path())).await))
    }

    /// Rocket gives each request a task and finishes it when the client has gone, so `work` can borrow.
    async fn run<F>(self, work: impl FnOnce(Attempt, Bytes) -> F) -> Result<Answer, Status>
    where
        F: Future<Output = http::Response<Bytes>>,
    {
        let handler = async |request: http::Request<Body<Full<Bytes>>>| {
            let (mut head, body) = request.into_parts();
            let attempt = head.extensions.remove().ok_or(Status::InternalServerError)?;
            Ok::<_, Status>(work(attempt, bytes(body).await).await)
        };
        Ok(Answer(match self.0 {
            Admission::Pass(request) => handler(request).await?,
            Admission::Refused(refusal) => refusal,
            Admission::Keyed(keyed) => {
                let handler =
                    async |request| Ok::<_, Status>(handler(request).await?.map(Full::new));
                let (head, body) = keyed.run_in_place(handler).await?.into_parts();
                http::Response::from_parts(head, bytes(body).await)
            }
        }))
    }
}

async fn bytes(body: Body<Full<Bytes>>) -> Bytes {
    let Ok::<_, Infallible>(collected) = body.collect().await;
    collected.to_bytes()
}

struct Answer(http::Response<Bytes>);

impl<'r> Responder<'r, 'static> for Answer {
    fn respond_to(self, _: &'r Request<'_>) -> response::Result<'static> {
        let (head, body) = self.0.into_parts();
        let mut response = Response::build();
        for (name, value) in &head.headers {
            // Rocket's headers are text.
            response.raw_header_adjoin(
                name.to_string(),
                String::from_utf8_lossy(value.as_ref()).into_owned(),
            );
        }
        response
            .status(Status::new(head.status.as_u16()))
            .sized_body(body.len(), Cursor::new(body))
            .ok()
    }
}
