//! The descriptor through which the database is synced in the background.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use idem_core::Store;
use idem_sqlite::SqliteStore;
use rusqlite::Connection;
use rustix::fs::OFlags;
use tokio::time::sleep;

use crate::support::*;

/// SQLite opens its own so that they follow no link.
fn descriptors_for_syncing(path: &Path) -> usize {
    let flags_if_of_path = |descriptor: fs::DirEntry| {
        fs::read_link(descriptor.path()).ok().filter(|target| target == path)?;
        let info =
            fs::read_to_string(Path::new("/proc/self/fdinfo").join(descriptor.file_name())).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        u32::from_str_radix(flags.trim(), 8).ok().map(OFlags::from_bits_retain)
    };
    let all = fs::read_dir("/proc/self/fd").unwrap().flatten().filter_map(flags_if_of_path);
    all.filter(|flags| !flags.contains(OFlags::NOFOLLOW)).count()
}

async fn write_until_flushed(store: &SqliteStore, path: &Path) {
    let began = Instant::now();
    for first in (1000..).step_by(200) {
        store.apply((first..first + 200).map(|number| claim(number, 1)).collect()).await.unwrap();
        if first > 2000 && descriptors_for_syncing(&path.canonicalize().unwrap()) > 0 {
            return;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "it was never flushed");
    }
}

#[tokio::test]
async fn stores_that_come_and_go_share_one_descriptor_and_leave_the_applications_lock() {
    let (_folder, path, first) = claimed().await;
    let application = Connection::open(&path).unwrap();
    application.execute_batch("CREATE TABLE orders (id)").unwrap();
    for store in [first, SqliteStore::open(&path).await.unwrap()] {
        write_until_flushed(&store, &path).await;
    }
    sleep(Duration::from_millis(500)).await;

    assert_eq!(descriptors_for_syncing(&path.canonicalize().unwrap()), 1);
    let lock = format!(":{} ", fs::metadata(&path).unwrap().ino());
    let is_locked = |_| fs::read_to_string("/proc/locks").unwrap().contains(&lock);
    // The list is read in pieces, so a line can be missed while other tests take locks.
    assert!((0..20).any(is_locked));
}

#[tokio::test]
async fn a_file_that_was_flushed_can_be_moved_away_and_replaced() {
    let (folder, path, store) = claimed().await;
    let backup = folder.path().join("backup");
    Connection::open(&path).unwrap().execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    write_until_flushed(&store, &path).await;
    fs::rename(&path, folder.path().join("old")).unwrap();
    fs::rename(backup, &path).unwrap();

    let began = Instant::now();
    while !store.apply(vec![claim(1000, 2)]).await.is_ok_and(|it| it == [ACQUIRED]) {
        assert!(began.elapsed() < Duration::from_secs(60), "it never went on");
        sleep(Duration::from_millis(20)).await;
    }
}
