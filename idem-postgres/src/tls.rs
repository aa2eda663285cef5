//! `sslmode` and `sslrootcert`, with the meanings that libpq gives them.

use std::env::home_dir;
use std::error::Error;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "disable" => Ok(Self::Disable),
            "prefer" => Ok(Self::Prefer),
            "require" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" => Ok(Self::VerifyFull),
            _ => Err(format!(
                "`sslmode={name}` is not supported; use disable, prefer, require, verify-ca or verify-full"
            )),
        }
    }
}

/// Gives the driver's mode, which only says whether to use TLS, and a connector that checks the rest.
pub(crate) fn connector(
    mode: Option<Mode>,
    sslrootcert: Option<&str>,
) -> Result<(SslMode, MakeRustlsConnect), String> {
    let default = if sslrootcert == Some("system") { Mode::VerifyFull } else { Mode::Prefer };
    let mode = mode.unwrap_or(default);
    // Deprecated for lacking post-quantum key exchange. The alternative, aws-lc, is a far heavier build.
    #[allow(deprecated)]
    let provider = ring::default_provider();
    let verifier = Verifier {
        roots: roots(mode, sslrootcert)?,
        check_name: mode == Mode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    let mode = match mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
    };
    Ok((mode, MakeRustlsConnect::new(config)))
}

/// The authorities to trust, or `None` to accept any certificate.
fn roots(mode: Mode, sslrootcert: Option<&str>) -> Result<Option<RootCertStore>, String> {
    let default = home_dir().map(|home| home.join(".postgresql/root.crt"));
    match (mode, sslrootcert, default.filter(|path| path.exists())) {
        (Mode::VerifyFull, Some("system"), _) => system_roots().map(Some),
        (_, Some("system"), _) => {
            Err("`sslrootcert=system` proves nothing without the host name; use `sslmode=verify-full`"
                .into())
        }
        (Mode::Disable, ..) | (Mode::Prefer | Mode::Require, None, None) => Ok(None),
        (_, Some(path), _) => file_roots(path.as_ref()).map(Some),
        (_, None, Some(path)) => file_roots(&path).map(Some),
        (Mode::VerifyCa | Mode::VerifyFull, None, None) => {
            Err("this `sslmode` needs an authority to trust; add `sslrootcert=FILE` or `sslrootcert=system`"
                .into())
        }
    }
}

fn system_roots() -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(
            "`sslrootcert=system` found no certificates; install them, or name a file".into()
        );
    }
    Ok(roots)
}

fn file_roots(path: &Path) -> Result<RootCertStore, String> {
    let read = || -> Result<_, Box<dyn Error>> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_file_iter(path)? {
            roots.add(certificate?)?;
        }
        if roots.is_empty() { Err("it holds no certificate".into()) } else { Ok(roots) }
    };
    read().map_err(|error| {
        format!("cannot read {}: {error}; set `sslrootcert` to a PEM file", path.display())
    })
}

#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)?;
            if self.check_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
