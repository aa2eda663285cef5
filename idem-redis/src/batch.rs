//! Works through one batch with the shared driver: one script for each shard, all in one round trip.

use std::collections::BTreeMap;
use std::mem::take;

use idem_core::remote::{Answer, Found, Missed, Remote, Write, lanes, round};
use idem_core::{Action, Change, Command, Entry, Now, Outcome, RecordId, StoreError};
use redis::Value;

use crate::error::{damaged, malformed};
use crate::link::Link;
use crate::member;
use crate::scripts::{APPLY, CLAIM, INSERT, SWAP, Script};
use crate::shards::{REPLY_BYTES, Shards, call, number};

/// The codes of `lua/apply.lua`.
const WRITTEN: i64 = -1;
const FULL: i64 = -2;
/// A script holds up the whole server while it runs, and Lua passes only a few thousand arguments.
const MOST_PARTS: usize = 256;

pub(crate) async fn apply(
    shards: &Shards,
    link: &mut Link,
    commands: &[Command],
) -> Result<Vec<Outcome>, StoreError> {
    let mut outcomes = vec![Outcome::Busy; commands.len()];
    let mut batch: Vec<_> = commands.iter().zip(&mut outcomes).collect();
    let mut lanes = lanes(&mut batch);
    while !lanes.is_empty() {
        round(&mut Scripts { shards, link }, &mut lanes).await?;
        lanes.retain(|lane| lane.first().is_some());
    }
    match outcomes.first() {
        Some(Outcome::Failed(error))
            if outcomes.iter().all(|it| matches!(it, Outcome::Failed(_))) =>
        {
            Err(error.clone())
        }
        _ => Ok(outcomes),
    }
}

struct Scripts<'a> {
    shards: &'a Shards,
    link: &'a mut Link,
}

/// One command or write, and the arguments that it adds to its shard's script.
struct Part<const N: usize> {
    id: RecordId,
    /// It may make a new record, so a full server must refuse it.
    creates_records: bool,
    arguments: [Vec<u8>; N],
}

impl Scripts<'_> {
    /// Runs `others` or `admitting` on each shard, and gives each part's value. `first` makes each
    /// call's first argument, if it has one, from how many parts it has.
    async fn run<const N: usize>(
        &mut self,
        [others, admitting]: [&'static Script; 2],
        mut parts: Vec<Part<N>>,
        first: impl Fn(usize) -> Option<Vec<u8>>,
    ) -> Result<Vec<Result<(Value, Now), Missed>>, StoreError> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (at, part) in parts.iter().enumerate() {
            groups.entry((self.shards.of(&part.id), part.creates_records)).or_default().push(at);
        }
        let groups: Vec<_> = groups
            .iter()
            .flat_map(|(&key, group)| group.chunks(MOST_PARTS).map(move |group| (key, group)))
            .collect();
        let mut calls = Vec::with_capacity(groups.len());
        for &((shard, creates_records), group) in &groups {
            let mut call =
                call(shard, if creates_records { admitting } else { others }, first(group.len()));
            for &at in group {
                call.arguments.extend(parts[at].arguments.iter_mut().map(take));
            }
            calls.push(call);
        }
        let mut values = vec![Err(Missed::Busy); parts.len()];
        for ((_, group), mut reply) in
            groups.into_iter().zip(self.shards.run(self.link, calls).await?)
        {
            for &at in group {
                values[at] = match &mut reply {
                    Ok(reply) => Ok((reply.values.next().ok_or_else(malformed)?, reply.now)),
                    Err(missed) => Err(missed.clone()),
                };
            }
        }
        Ok(values)
    }
}

impl Remote for Scripts<'_> {
    type Error = StoreError;

    async fn apply(
        &mut self,
        commands: &[&Command],
        entries: &[(&RecordId, &Entry)],
    ) -> Result<Vec<Answer>, StoreError> {
        let part = |command: &Command| {
            let from = entries.partition_point(|(id, _)| **id < command.id);
            let entries = entries[from..].iter().take_while(|(id, _)| **id == command.id);
            Part {
                id: command.id,
                creates_records: matches!(command.action, Action::Claim(_)),
                arguments: [member::command(command, entries.map(|&(_, entry)| entry))],
            }
        };
        let parts = commands.iter().map(|command| part(command)).collect();
        let share = |parts| Some(number(REPLY_BYTES / commands.len() * parts));
        let mut values = self.run([&APPLY, &CLAIM], parts, share).await?;

        // Records that went over their script's share are asked for again, as far as the bound allows.
        let received = values.iter().map(|value| match value {
            Ok((Value::BulkString(record), _)) => record.len() as i64,
            _ => 0,
        });
        let (mut large, mut bytes) = (Vec::new(), received.sum::<i64>());
        for (at, value) in values.iter().enumerate() {
            if let Ok((Value::Int(size @ 0..), _)) = value
                && bytes < REPLY_BYTES as i64
            {
                large.push(at);
                bytes += size;
            }
        }
        if !large.is_empty() {
            let parts = large.iter().map(|&at| part(commands[at])).collect();
            let again = self.run([&APPLY, &CLAIM], parts, |_| Some(number(usize::MAX))).await?;
            large.into_iter().zip(again).for_each(|(at, value)| values[at] = value);
        }

        let answer = |(command, value): (&&Command, Result<_, Missed>)| {
            let (value, now) = value?;
            let damaged = || Missed::Failed(damaged(&command.id));
            match value {
                Value::Int(WRITTEN) => Ok((Found::Written, now)),
                Value::Int(FULL) => Err(Missed::Full),
                Value::Int(_) => Err(Missed::Busy),
                Value::BulkString(bytes) if bytes.is_empty() => Ok((Found::Read(None), now)),
                Value::BulkString(bytes) => {
                    Ok((Found::Read(Some(member::record(bytes).ok_or_else(damaged)?)), now))
                }
                _ => Err(damaged()),
            }
        };
        Ok(commands.iter().zip(values).map(answer).collect())
    }

    async fn swap(
        &mut self,
        writes: Vec<Write<'_>>,
    ) -> Result<Vec<Result<(), Missed>>, StoreError> {
        let values =
            self.run([&SWAP, &INSERT], writes.iter().map(change).collect(), |_| None).await?;
        let written = |value: Result<_, _>| match value? {
            (Value::Int(1), _) => Ok(()),
            _ => Err(Missed::Busy),
        };
        Ok(values.into_iter().map(written).collect())
    }
}

/// A write as `lua/swap.lua` takes it.
fn change(Write { command: Command { id, .. }, from, change }: &Write) -> Part<4> {
    let (to, mode, entries) = match change {
        Change::Keep => (from.as_ref(), "fill", &[][..]),
        Change::Delete => (None, "fill", &[][..]),
        Change::Put(to) => (Some(to), "fill", &[][..]),
        Change::Append(entry) => (from.as_ref(), "fill", std::slice::from_ref(entry)),
        Change::Rewrite(to) => (
            Some(&to.record),
            if to.keeps_journal { "overwrite" } else { "replace" },
            &to.entries[..],
        ),
    };
    let seen =
        from.as_ref().map_or_else(|| member::start(b'r', id), |from| member::state(id, from));
    let mut journal = Vec::new();
    member::put_entries(&mut journal, id, entries);
    let to = to.map(|to| member::whole(id, to)).unwrap_or_default();
    Part { id: *id, creates_records: from.is_none(), arguments: [seen, to, mode.into(), journal] }
}
