//! Merges the flags, the environment and the file, and fills in the defaults.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use humantime::format_duration;
use idem_http::{EngineSettings, LayerSettings};
use tracing::level_filters::LevelFilter;

use super::address::{Address, AuthUrl};
use super::file::{AT_MOST_ONCE, File, RouteSettings, check_key_header};
use super::headers::{Trust, is_ours};
use super::options::{Options, Own};
use super::routes::Routes;
use crate::connect::StoreOptions;

const MINUTE: Duration = Duration::from_secs(60);

pub(super) struct Config {
    pub(super) listen: String,
    pub(super) metrics_listen: Option<String>,
    pub(super) upstream: Address,
    pub(super) upstream_http2: bool,
    pub(super) upstream_timeout: Duration,
    pub(super) drain_timeout: Duration,
    pub(super) auth_url: Option<AuthUrl>,
    pub(super) trust: Trust,
    pub(super) log_level: LevelFilter,
    pub(super) log_json: bool,
    pub(super) engine: EngineSettings,
    pub(super) defaults: RouteSettings,
    pub(super) routes: Routes,
    pub(super) route_settings: Vec<RouteSettings>,
}

impl Config {
    pub(super) fn read(options: Options, store: &StoreOptions) -> Result<Self> {
        let file = options.config.as_deref().map(File::read).transpose()?.unwrap_or_default();
        let File { own, mut engine, mut defaults, routes, route_settings } = file;
        if engine.store().is_none() {
            engine = engine.with("store", "sqlite:idem.db")?;
        }
        for (name, text) in overrides(&options, store)? {
            if EngineSettings::NAMES.contains(&name.as_str()) {
                engine = engine.with(&name, &text)?;
            } else {
                check_key_header(&name, &text).map_err(anyhow::Error::msg)?;
                defaults.layer = defaults.layer.with(&name, &text)?;
                defaults.names_at_most_once |= name == AT_MOST_ONCE;
            }
        }
        let own = options.own.or(own);
        let trust = trust(&own)?;
        defaults.shared_caller = own.shared_caller == Some(true);
        Ok(Self {
            listen: own.listen.map_or_else(|| "127.0.0.1:8080".into(), |it| it.0),
            metrics_listen: own.metrics_listen.map(|it| it.0),
            upstream: own
                .upstream
                .context("no service is named; give --upstream http://HOST:PORT")?,
            upstream_http2: own.upstream_http2 == Some(true),
            upstream_timeout: own.upstream_timeout.map_or(MINUTE, |it| it.0),
            drain_timeout: own.drain_timeout.map_or(MINUTE, |it| it.0),
            auth_url: own.auth_url,
            trust,
            log_level: own.log_level.unwrap_or(LevelFilter::INFO),
            log_json: own.log_json == Some(true),
            engine,
            defaults,
            routes,
            route_settings,
        })
    }
}

/// The engine's and the layer's settings from outside the file. Later ones outrank earlier ones.
fn overrides(options: &Options, store: &StoreOptions) -> Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    for &name in EngineSettings::NAMES.iter().chain(LayerSettings::NAMES) {
        let variable = format!("IDEM_{}", name.to_ascii_uppercase());
        if let Some(text) = env::var_os(&variable).filter(|text| !text.is_empty()) {
            all.push((
                name.into(),
                text.into_string().map_err(|_| anyhow!("{variable} is not UTF-8"))?,
            ));
        }
    }
    all.extend(store.url().ok().map(|url| ("store".into(), url.into())));
    all.extend(store.plaintext.then(|| ("plaintext".into(), "true".into())));
    all.extend(options.lease.map(|lease| ("lease".into(), format_duration(lease).to_string())));
    ensure!(
        options.set.iter().all(|(name, _)| name != "secret"),
        "anyone on the machine can read a command line; put the secret in IDEM_SECRET"
    );
    all.extend(options.set.iter().cloned());
    Ok(all)
}

fn trust(own: &Own) -> Result<Trust> {
    let is_shared = own.shared_caller == Some(true);
    let trusts_caller = match (&own.auth_url, &own.caller_header, is_shared) {
        (None, None, false) => bail!(
            "say how to know who is calling, so that nobody gets another's response: --auth-url URL \
             with --caller-header NAME, --caller-header NAME if a gateway in front sets it, or \
             --shared-caller if there is no authentication"
        ),
        (None, None, true) | (Some(_), Some(_), false) => false,
        (None, Some(_), false) => true,
        (Some(_), None, false) => {
            bail!("give --caller-header, the header in which the auth URL names the caller")
        }
        (_, _, true) => bail!(
            "--shared-caller contradicts --auth-url and --caller-header; give one way, and put \
             `shared_caller = true` in any route that has no authentication"
        ),
    };
    if let Some(name) = &own.caller_header {
        ensure!(
            !is_ours(name),
            "headers that begin with `Idem-` are the proxy's; name another caller header"
        );
        ensure!(
            !matches!(name.as_str(), "authorization" | "cookie"),
            "`{name}` holds a credential, which changes when it is refreshed; use --auth-url with a \
             header that holds the caller's id"
        );
    }
    Ok(Trust {
        caller_header: own.caller_header.clone(),
        caller: trusts_caller,
        forwarded: own.trust_forwarded.unwrap_or(trusts_caller),
    })
}
