//! Tells whether the files at the store's path are the ones that it has open.
//!
//! Here they are only looked up, never opened: closing any descriptor of a file would drop every lock
//! that SQLite holds on it in this process.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The database, its log and the log's index, as they were when the store opened them.
#[derive(Clone)]
pub(crate) struct Files {
    paths: [PathBuf; 3],
    identities: [Identity; 3],
    last_log_len: u64,
}

/// What is at a file's path now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Found {
    Same(Stamp),
    Another(Stamp),
    Nothing,
}

/// Changes when a file is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    pub(crate) len: u64,
    modified: Option<SystemTime>,
}

#[derive(Clone, Copy, PartialEq)]
struct Identity {
    #[cfg(unix)]
    inode: (u64, u64),
    /// An inode's number is used again once its file has gone.
    created: Option<SystemTime>,
}

impl Identity {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            #[cfg(unix)]
            inode: (file.dev(), file.ino()),
            created: file.created().ok(),
        }
    }
}

fn look_up(path: &Path) -> Option<(Identity, Stamp)> {
    let file = fs::metadata(path).ok()?;
    Some((Identity::of(&file), Stamp { len: file.len(), modified: file.modified().ok() }))
}

/// Leaves out the time of the last write. Once that has been asked for, Linux gives the next write an exact
/// time, and so the next commit has to sync the inode too, which can double its cost.
///
/// With another C library, `std` gives no time of creation, and the two identities would differ.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn look_up_log(path: &Path) -> Option<(Identity, Stamp)> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
    let wanted = StatxFlags::INO | StatxFlags::SIZE | StatxFlags::BTIME;
    // Some sandboxes forbid the call.
    let Ok(file) = statx(CWD, path, AtFlags::empty(), wanted) else { return look_up(path) };
    let born =
        std::time::Duration::new(file.stx_btime.tv_sec.unsigned_abs(), file.stx_btime.tv_nsec);
    let has_birth = StatxFlags::from_bits_retain(file.stx_mask).contains(StatxFlags::BTIME);
    let identity = Identity {
        inode: (makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino),
        created: SystemTime::UNIX_EPOCH.checked_add(born).filter(|_| has_birth),
    };
    Some((identity, Stamp { len: file.stx_size, modified: None }))
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
use look_up as look_up_log;

/// The paths of a database's log and the log's index.
pub(crate) fn companions(database: &Path) -> [PathBuf; 2] {
    ["-wal", "-shm"].map(|suffix| beside(database, suffix))
}

/// If `database` is a link, this is beside its target, as SQLite's own files are.
pub(crate) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = fs::canonicalize(database).unwrap_or_else(|_| database.into()).into_os_string();
    path.push(suffix);
    path.into()
}

impl Files {
    pub(crate) fn at(database: &Path) -> io::Result<Self> {
        let [log, index] = companions(database);
        let found = [fs::metadata(database)?, fs::metadata(&log)?, fs::metadata(&index)?];
        Ok(Self {
            paths: [database.into(), log, index],
            identities: found.each_ref().map(Identity::of),
            last_log_len: found[1].len(),
        })
    }

    pub(crate) fn database(&self) -> &Path {
        &self.paths[0]
    }

    pub(crate) fn folder(&self) -> &Path {
        self.paths[1].parent().unwrap_or(self.database())
    }

    /// The database, the log and the index, in that order.
    pub(crate) fn look(&self) -> [Found; 3] {
        let [database, log, index] = &self.paths;
        let found = [look_up(database), look_up_log(log), look_up(index)];
        std::array::from_fn(|at| match found[at] {
            Some((identity, stamp)) if identity == self.identities[at] => Found::Same(stamp),
            Some((_, stamp)) => Found::Another(stamp),
            None => Found::Nothing,
        })
    }

    /// Of the database and the log.
    pub(crate) fn lengths(&self) -> (u64, u64) {
        let len = |path| fs::metadata(path).map_or(0, |file| file.len());
        (len(&self.paths[0]), len(&self.paths[1]))
    }

    pub(crate) fn last_log_len(&self) -> u64 {
        self.last_log_len
    }

    pub(crate) fn note_log_len(&mut self, len: u64) {
        self.last_log_len = len;
    }

    /// Removes our log and index from beside another database, which SQLite would apply them to.
    pub(crate) fn remove_companions(&self) -> io::Result<()> {
        let companions = self.paths.iter().zip(self.look()).skip(1);
        companions.filter(|(_, found)| matches!(found, Found::Same(_))).try_for_each(|(path, _)| {
            fs::remove_file(path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
        })
    }

    /// Whether this process still has open one of the files that have gone. A new connection would
    /// share that connection's index, or its log.
    pub(crate) fn is_any_lost_one_open(&self) -> bool {
        let files = self.identities.into_iter().zip(self.look());
        let lost: Vec<_> = files
            .filter_map(|(identity, found)| (!matches!(found, Found::Same(_))).then_some(identity))
            .collect();
        let is_lost = |descriptor: fs::DirEntry| {
            #[cfg(target_os = "linux")]
            if descriptor.file_name().to_string_lossy().parse().is_ok_and(crate::flush::is_kept) {
                return false;
            }
            fs::metadata(descriptor.path()).is_ok_and(|file| lost.contains(&Identity::of(&file)))
        };
        let descriptors = fs::read_dir("/proc/self/fd").or_else(|_| fs::read_dir("/dev/fd"));
        !lost.is_empty() && descriptors.map_or(true, |all| all.flatten().any(is_lost))
    }
}
