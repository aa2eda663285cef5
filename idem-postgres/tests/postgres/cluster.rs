//! A server of one test's own, to crash or to configure.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::variable;

pub(crate) struct Cluster {
    folder: TempDir,
    pub(crate) url: String,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        let folder = TempDir::new_in(variable("IDEM_TEST_CLUSTERS")).unwrap();
        let mut cluster = Self { folder, url: String::new() };
        cluster.url = cluster.run("start");
        cluster
    }

    /// Runs a command of `scripts/postgres`, and gives what it printed.
    pub(crate) fn run(&self, command: &str) -> String {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres");
        let output = Command::new(script).arg(command).arg(self.folder.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Replaces a file in the data folder, and restarts the server.
    pub(crate) fn configure(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join("data").join(file), text).unwrap();
        self.run("restart");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.run("stop");
    }
}
