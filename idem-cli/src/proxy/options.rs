//! The proxy's flags. Its own settings have the same names in the environment and in the file.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::Args;
use hyper::header::HeaderName;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tracing::level_filters::LevelFilter;

use super::address::{Address, AuthUrl};
use crate::duration;

const EXAMPLES: &str = "\
Flags outrank the environment, which outranks the file. The default store is sqlite:idem.db.

Examples:
  idem proxy --upstream http://127.0.0.1:3000 --auth-url /whoami --caller-header X-User-Id
  idem proxy --config idem.toml --check";

/// Make a service in any language safe to retry, as a reverse proxy in front of it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    #[command(flatten)]
    pub(super) own: Own,
    /// How long a dead proxy blocks the keys that it held [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub(super) lease: Option<Duration>,
    /// Any setting of the engine or the layer, such as dialect=stripe; can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub(super) set: Vec<(String, String)>,
    /// A TOML file with any of these settings, and routes with their own
    #[arg(long, value_name = "FILE", env = "IDEM_CONFIG")]
    pub(super) config: Option<PathBuf>,
    /// Validate the settings and exit, without connecting to anything
    #[arg(long)]
    pub(super) check: bool,
}

/// The settings that are neither the engine's nor the layer's.
#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Own {
    /// Where to listen [default: 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT", env = "IDEM_LISTEN")]
    #[serde(deserialize_with = "parsed")]
    pub(super) listen: Option<Listen>,
    /// The service: http://HOST:PORT, https://HOST or unix:PATH
    #[arg(long, value_name = "URL", env = "IDEM_UPSTREAM")]
    #[serde(deserialize_with = "parsed")]
    pub(super) upstream: Option<Address>,
    /// Ask this URL, or this path on the upstream, who sent a request with a key
    #[arg(long, value_name = "URL", env = "IDEM_AUTH_URL", hide_env_values = true)]
    #[serde(deserialize_with = "parsed")]
    pub(super) auth_url: Option<AuthUrl>,
    /// The header that names the caller: in the auth URL's response, or else set by a gateway in front
    #[arg(long, value_name = "NAME", env = "IDEM_CALLER_HEADER")]
    #[serde(deserialize_with = "parsed")]
    pub(super) caller_header: Option<HeaderName>,
    /// Put all callers in one scope, for a service without authentication
    #[arg(long, env = "IDEM_SHARED_CALLER", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    pub(super) shared_caller: Option<bool>,
    /// When the client gets 504 [default: 60s]
    #[arg(long, value_name = "DURATION", env = "IDEM_UPSTREAM_TIMEOUT")]
    #[serde(deserialize_with = "parsed")]
    pub(super) upstream_timeout: Option<Timeout>,
    /// Speak HTTP/2 to the upstream for every request, and not only for gRPC
    #[arg(long, env = "IDEM_UPSTREAM_HTTP2", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    pub(super) upstream_http2: Option<bool>,
    /// Believe X-Forwarded-*, which a gateway in front must then set [default: with --caller-header alone]
    #[arg(long, env = "IDEM_TRUST_FORWARDED", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    pub(super) trust_forwarded: Option<bool>,
    /// How long to wait for running requests after SIGTERM [default: 60s]
    #[arg(long, value_name = "DURATION", env = "IDEM_DRAIN_TIMEOUT")]
    #[serde(deserialize_with = "parsed")]
    pub(super) drain_timeout: Option<Timeout>,
    /// Serve /health, /ready and /metrics here [default: off]
    #[arg(long, value_name = "HOST:PORT", env = "IDEM_METRICS_LISTEN")]
    #[serde(deserialize_with = "parsed")]
    pub(super) metrics_listen: Option<Listen>,
    /// off, error, warn, info or debug [default: info]
    #[arg(long, value_name = "LEVEL", env = "IDEM_LOG_LEVEL")]
    #[serde(deserialize_with = "parsed")]
    pub(super) log_level: Option<LevelFilter>,
    /// Write logs as JSON, as --json does
    #[arg(long, env = "IDEM_LOG_JSON", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    pub(super) log_json: Option<bool>,
}

impl Own {
    pub(super) fn or(self, file: Self) -> Self {
        Self {
            listen: self.listen.or(file.listen),
            upstream: self.upstream.or(file.upstream),
            auth_url: self.auth_url.or(file.auth_url),
            caller_header: self.caller_header.or(file.caller_header),
            shared_caller: self.shared_caller.or(file.shared_caller),
            upstream_timeout: self.upstream_timeout.or(file.upstream_timeout),
            upstream_http2: self.upstream_http2.or(file.upstream_http2),
            trust_forwarded: self.trust_forwarded.or(file.trust_forwarded),
            drain_timeout: self.drain_timeout.or(file.drain_timeout),
            metrics_listen: self.metrics_listen.or(file.metrics_listen),
            log_level: self.log_level.or(file.log_level),
            log_json: self.log_json.or(file.log_json),
        }
    }
}

#[derive(Clone)]
pub(super) struct Listen(pub(super) String);

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit_once(':') {
            Some((host, port))
                if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
            {
                Ok(Self(text.into()))
            }
            _ => {
                Err("write HOST:PORT, such as 127.0.0.1:8080, or 0.0.0.0:8080 for every interface")
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Timeout(pub(super) Duration);

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let duration = duration::parse(text).ok().filter(|it| !it.is_zero());
        duration.map(Self).ok_or("write a duration above zero with its unit, such as 500ms or 60s")
    }
}

fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    String::deserialize(from)?.parse().map(Some).map_err(D::Error::custom)
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.replace('-', "_"), value.into()))
}
