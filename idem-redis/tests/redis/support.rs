//! Throwaway servers, and the words that the tests share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs, process};

use bytes::Bytes;
use idem_core::{
    Action, CallerTag, Claim, Command, Fingerprint, Outcome, RecordId, Retention, Scan, Sealed,
    Store, Token,
};
use idem_redis::RedisStore;
use redis::FromRedisValue;
use tempfile::TempDir;

pub(crate) const HOUR: Duration = Duration::from_secs(60 * 60);
pub(crate) const ACQUIRED: Outcome = Outcome::Acquired { takeover: false };
pub(crate) const UNSYNCED: &[&str] = &["--appendfsync", "no"];

pub(crate) struct Servers {
    folder: TempDir,
    pub(crate) url: String,
}

impl Servers {
    /// `kind` is a command of `scripts/redis`.
    pub(crate) fn start(kind: &str, settings: &[&str]) -> Self {
        let parent =
            env::var_os("IDEM_TEST_REDIS_FOLDER").map_or_else(env::temp_dir, PathBuf::from);
        let mut servers = Self { folder: TempDir::new_in(parent).unwrap(), url: String::new() };
        servers.url = servers.script(kind, ".", settings);
        servers
    }

    pub(crate) fn script(&self, command: &str, server: &str, settings: &[&str]) -> String {
        let mut script =
            process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/redis"));
        let output = script.arg(command).arg(self.path(server)).args(settings).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn port(&self, server: &str) -> u16 {
        fs::read_to_string(self.path(server).join("port")).unwrap().trim().parse().unwrap()
    }

    pub(crate) fn ask<T: FromRedisValue>(&self, server: &str, line: &str) -> T {
        let client = redis::Client::open(("127.0.0.1", self.port(server))).unwrap();
        let words: Vec<_> = line.split(' ').collect();
        redis::Cmd::new().arg(words).query(&mut client.get_connection().unwrap()).unwrap()
    }

    pub(crate) fn tell(&self, server: &str, line: &str) {
        self.ask(server, line)
    }

    pub(crate) fn url_with(&self, options: &str) -> String {
        format!("{}{}{options}", self.url, if self.url.contains('?') { '&' } else { '?' })
    }

    pub(crate) async fn store(&self, options: &str) -> RedisStore {
        RedisStore::connect(&self.url_with(options)).await.unwrap()
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.script("stop", ".", &[]);
    }
}

pub(crate) async fn refusal(url: &str) -> String {
    RedisStore::connect(url).await.unwrap_err().to_string()
}

/// Keys that follow each other are in different shards of a cluster.
pub(crate) fn id(key: u16) -> RecordId {
    let mut id = [0xff; 32];
    id[..2].copy_from_slice(&key.to_le_bytes());
    RecordId(id)
}

pub(crate) fn token(owner: u8) -> Token {
    Token([owner; 16])
}

pub(crate) fn sealed(bytes: impl Into<Bytes>) -> Sealed {
    Sealed(bytes.into())
}

pub(crate) fn claim(owner: u8) -> Action {
    Action::Claim(Claim {
        fingerprint: Fingerprint([7; 32]),
        token: token(owner),
        lease: HOUR,
        retention: Retention::For(HOUR),
        take_over: true,
        caller: CallerTag::default(),
        label: None,
    })
}

pub(crate) fn complete(owner: u8, response: impl Into<Bytes>) -> Action {
    Action::Complete { token: token(owner), response: sealed(response), keep_for: Duration::ZERO }
}

pub(crate) fn replay(response: &'static str) -> Outcome {
    Outcome::Replay(sealed(response))
}

pub(crate) fn each(keys: impl IntoIterator<Item = u16>, action: &Action) -> Vec<Command> {
    keys.into_iter().map(|key| Command { id: id(key), action: action.clone() }).collect()
}

#[track_caller]
pub(crate) fn all_are(outcomes: &[Outcome], expected: &Outcome) {
    assert!(!outcomes.is_empty());
    assert_eq!(outcomes.iter().find(|outcome| *outcome != expected), None, "not {expected:?}");
}

pub(crate) async fn expect(
    store: &RedisStore,
    keys: impl IntoIterator<Item = u16>,
    action: Action,
    expected: Outcome,
) {
    all_are(&store.apply(each(keys, &action)).await.unwrap(), &expected);
}

/// Claims and completes each key.
pub(crate) async fn save(store: &RedisStore, keys: impl IntoIterator<Item = u16> + Clone) {
    expect(store, keys.clone(), claim(1), ACQUIRED).await;
    expect(store, keys, complete(1, "saved"), Outcome::Applied).await;
}

/// The ids on all of a scan's pages, none of which may come twice.
pub(crate) async fn scanned(store: &RedisStore, mut scan: Scan) -> BTreeSet<RecordId> {
    let mut ids = BTreeSet::new();
    loop {
        let page = store.scan(scan.clone()).await.unwrap();
        assert!(page.rows.len() <= scan.limit);
        assert!(page.rows.iter().all(|row| ids.insert(row.id)));
        let Some(next) = page.next else { return ids };
        scan.from = Some(next);
    }
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < Duration::from_secs(120), "it never came true");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
