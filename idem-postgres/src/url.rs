//! `postgres:` URLs. The driver reads all but the TLS options, which it does not know in full.

use std::time::Duration;

use deadpool_postgres::Manager;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::connections::Source;
use crate::error::describe;
use crate::tls::{self, Mode};

/// Short enough that a dead first host leaves time to try the next within a call's deadline.
const TIMEOUT_PER_HOST: Duration = Duration::from_secs(2);

/// Gives the source, and how long the URL's own `connect_timeout` asks start-up to wait.
pub(crate) fn parse(url: &str) -> Result<(Source, Duration), String> {
    let host_at = url.find('@').unwrap_or(0);
    // The driver takes all before the first `@` as credentials. Any other would turn a password or an
    // option into a host, and so show it in an error or send it elsewhere.
    let is_in_option =
        url[..host_at].split_once('?').is_some_and(|(_, options)| options.contains('='));
    if !(url.starts_with("postgres://") || url.starts_with("postgresql://"))
        || url.matches('@').count() > 1
        || is_in_option
    {
        return Err("its URL is malformed; write `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, \
                    with any other `@` as `%40`, and `?` in a password as `%3F`"
            .into());
    }
    let query_at = url[host_at..].find('?').map_or(url.len(), |at| host_at + at);
    let (address, query) = url.split_at(query_at);

    let (mut mode, mut roots, mut others) = (None, None, Vec::new());
    for option in query.trim_start_matches('?').split('&').filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = percent_decode_str(value).decode_utf8_lossy();
        match &*percent_decode_str(name).decode_utf8_lossy() {
            "sslmode" => mode = Some(value.parse()?),
            "sslrootcert" => roots = Some(value).filter(|value| !value.is_empty()),
            _ => others.push(option),
        }
    }
    let mut config: Config = format!("{address}?{}", others.join("&"))
        .parse()
        .map_err(|error| format!("{}; correct or remove that part of the URL", describe(&error)))?;

    let hosts = config.get_hosts();
    let is_tcp = |host: &Host| matches!(host, Host::Tcp(_));
    if !hosts.iter().any(is_tcp) && config.get_hostaddrs().is_empty() {
        // libpq never uses TLS on a Unix socket.
        (mode, roots) = (Some(Mode::Disable), None);
    }
    let host_count = u32::try_from(hosts.len().max(1)).unwrap_or(u32::MAX);
    if host_count > 1 && config.get_connect_timeout().is_none() {
        config.connect_timeout(TIMEOUT_PER_HOST);
    }
    let patience = config.get_connect_timeout().copied().unwrap_or_default();

    let (mode, tls) = tls::connector(mode, roots.as_deref())?;
    let mut manager = |mode| Box::new(Manager::new(config.ssl_mode(mode).clone(), tls.clone()));
    let plaintext = (mode == SslMode::Prefer).then(|| manager(SslMode::Disable));
    Ok((Source::Url { manager: manager(mode), plaintext }, patience.saturating_mul(host_count)))
}
