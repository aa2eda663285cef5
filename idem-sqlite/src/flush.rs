//! Syncs the database file in the background, for which SQLite has no call.
//!
//! That takes a descriptor of our own, and closing one would drop every lock that SQLite holds on the file
//! in this process, the application's included. So each file's descriptor stays open until the file is deleted.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

static KEPT: Mutex<Vec<Arc<File>>> = Mutex::new(Vec::new());

pub(crate) struct Flusher {
    path: PathBuf,
    file: Option<Arc<File>>,
}

impl Flusher {
    pub(crate) fn of(path: &Path) -> Self {
        Self { path: path.into(), file: None }
    }

    /// An error needs no handling. Linux reports it to SQLite's descriptor too, at its next sync.
    pub(crate) fn flush(&mut self) {
        self.file = self.file.take().or_else(|| kept_open(&self.path).ok());
        let _ = self.file.as_deref().map(File::sync_data);
    }
}

impl Drop for Flusher {
    fn drop(&mut self) {
        self.file = None;
        close_deleted(&mut KEPT.lock());
    }
}

pub(crate) fn is_kept(descriptor: RawFd) -> bool {
    KEPT.lock().iter().any(|file| file.as_raw_fd() == descriptor)
}

fn kept_open(path: &Path) -> io::Result<Arc<File>> {
    let inode = |file: Metadata| (file.dev(), file.ino());
    let (wanted, mut kept) = (inode(fs::metadata(path)?), KEPT.lock());
    close_deleted(&mut kept);
    if let Some(file) = kept.iter().find(|file| file.metadata().map(inode).ok() == Some(wanted)) {
        return Ok(Arc::clone(file));
    }
    let file = Arc::new(File::open(path)?);
    kept.push(Arc::clone(&file));
    Ok(file)
}

fn close_deleted(kept: &mut Vec<Arc<File>>) {
    let is_deleted = |file: &File| file.metadata().is_ok_and(|file| file.nlink() == 0);
    kept.retain(|file| Arc::strong_count(file) > 1 || !is_deleted(file));
}
