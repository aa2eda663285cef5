//! The scripts in `lua/`. Each touches one key, so it runs on any cluster, even while its slot moves.

use std::sync::LazyLock;

#[derive(Debug)]
pub(crate) struct Script {
    pub(crate) source: String,
    pub(crate) hash: String,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Role {
    /// It makes new records, which an unsafe server must not be given.
    pub(crate) creates_records: bool,
    /// What it wrote or read must reach the replicas before it counts.
    pub(crate) waits_for_replicas: bool,
    /// If it ran twice, the second answer would be as good as the first.
    pub(crate) is_safe_to_resend: bool,
}

const READS: Role =
    Role { creates_records: false, waits_for_replicas: false, is_safe_to_resend: true };
const APPLIES: Role = Role { waits_for_replicas: true, ..READS };
const SWAPS: Role = Role { is_safe_to_resend: false, ..APPLIES };

/// With no flags a full server runs the script and refuses only its first write, so claims still replay.
const READS_WHEN_FULL: &str = "";
const WRITES_WHEN_FULL: &str = "#!lua flags=allow-oom\n";
const REFUSED_WHEN_FULL: &str = "#!lua\n";

macro_rules! on_a_shard {
    ($name:ident, $flags:expr, $file:literal, $role:expr) => {
        pub(crate) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(&[$flags, include_str!("lua/shard.lua"), include_str!($file)], $role)
        });
    };
}

on_a_shard!(CLAIM, READS_WHEN_FULL, "lua/apply.lua", Role { creates_records: true, ..APPLIES });
on_a_shard!(APPLY, WRITES_WHEN_FULL, "lua/apply.lua", APPLIES);
on_a_shard!(INSERT, REFUSED_WHEN_FULL, "lua/swap.lua", Role { creates_records: true, ..SWAPS });
on_a_shard!(SWAP, WRITES_WHEN_FULL, "lua/swap.lua", SWAPS);
on_a_shard!(DUE, WRITES_WHEN_FULL, "lua/due.lua", READS);
on_a_shard!(CHECK, WRITES_WHEN_FULL, "lua/due.lua", Role { creates_records: true, ..READS });
on_a_shard!(PURGE, WRITES_WHEN_FULL, "lua/purge.lua", Role { is_safe_to_resend: false, ..READS });
on_a_shard!(SCAN, WRITES_WHEN_FULL, "lua/scan.lua", READS);

pub(crate) static IDENTIFY: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        &[WRITES_WHEN_FULL, include_str!("lua/identify.lua")],
        Role { creates_records: true, ..READS },
    )
});

impl Script {
    fn new(parts: &[&str], role: Role) -> Self {
        let source = parts.concat();
        Self { hash: redis::Script::new(&source).get_hash().into(), source, role }
    }
}
