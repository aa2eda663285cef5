//! The routes, and how idem protects each.

mod checkouts;
mod ledger;
mod transactions;
mod webhooks;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use idem_http::{Caller, Dialect, Engine, IdempotencyLayer, Retention};
use tower::layer::layer_fn;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::validate_request::ValidateRequestHeaderLayer;

use crate::auth::{Account, authenticate};
use crate::database::Database;
use crate::options::Options;
use crate::sandbox::{self, counts::Counts, delay::Delayed};

const LONGEST_SANDBOX_BODY: usize = 8 << 20;

pub(crate) fn router(engine: Engine, database: Database, options: &Options) -> Router {
    let idem = IdempotencyLayer::new(
        engine,
        Caller::extension(|account: &Account| (account.kind, account.id.clone())),
    );

    let v1 = idem.clone().retention(options.retention);
    let v1_sandbox = v1.clone().dialect(options.dialect.clone()).wait(options.wait);
    let v1_sandbox = if options.at_most_once { v1_sandbox.at_most_once() } else { v1_sandbox };
    let v2 = idem.dialect(Dialect::conflict()).retention(Retention::Forever);
    let v2_by_body = v2.clone().key_in_body().ignore_fields(["/metadata"]);

    let runs = Counts::default();
    sandbox::steps::register_finisher(&v1_sandbox, runs.clone());
    checkouts::register_finisher(&v1, database.clone());

    // Layers go in tuples, outermost first. axum boxes each call of `layer` and clones it for every request.
    let protect = |routes: Router<Database>, idem| routes.route_layer((idem, layer_fn(Delayed)));
    let sandbox = |idem| {
        let limit = DefaultBodyLimit::max(LONGEST_SANDBOX_BODY);
        sandbox::routes(runs.clone()).route_layer((idem, layer_fn(Delayed), limit))
    };
    Router::new()
        .nest(
            "/v1",
            protect(
                transactions::routes().merge(webhooks::routes()).merge(checkouts::routes()),
                v1,
            ),
        )
        .nest("/v1/sandbox", sandbox(v1_sandbox))
        .nest(
            "/v2",
            protect(ledger::name_routes(), v2)
                .merge(protect(ledger::money_routes(), v2_by_body.clone())),
        )
        .nest("/v2/sandbox", sandbox(v2_by_body))
        // A layer that is added later runs earlier, so authentication comes before idem.
        .layer((CatchPanicLayer::new(), ValidateRequestHeaderLayer::custom(authenticate)))
        .with_state(database)
}
