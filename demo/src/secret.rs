//! Finds the sealing secret. A real service would take it from its secret manager.

use std::io::Write;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub(crate) fn load(data: &Path) -> Result<String> {
    if let Some(secret) = env::var_os("IDEM_SECRET") {
        return Ok(secret.to_string_lossy().into_owned());
    }
    let path = data.with_added_extension("secret");
    read_or_make(&path)
        .with_context(|| format!("set IDEM_SECRET, or let the demo keep one in {}", path.display()))
}

fn read_or_make(path: &Path) -> Result<String> {
    if !path.exists() {
        // Written aside and then moved, so that servers that start together all read the one that won.
        let mut file = NamedTempFile::new_in(path.with_file_name("."))?;
        writeln!(file, "{}", idem_http::generate_secret())?;
        file.as_file().sync_all()?;
        let _ = file.persist_noclobber(path);
    }
    Ok(fs::read_to_string(path)?)
}
