//! Runs scripts on shards, each of which tells the time by the clock of the server that holds it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use idem_core::remote::{Missed, Timekeeper};
use idem_core::{Clock, Now, RecordId, StoreError, Timestamp};
use redis::Value;

use crate::error::{OnceAMinute, malformed, refused};
use crate::link::{Call, Link, Servers};
use crate::routes::SHARDS;
use crate::scripts::{CHECK, Script};

/// The bytes of records that one reply may hold, beyond its first record.
pub(crate) const REPLY_BYTES: usize = 16 << 20;

/// How a store's records are divided among sorted sets. It is chosen when the store is created.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    /// All in one, so that a batch is one run of a script.
    Whole,
    /// By the first byte of their ids, so that a cluster can share them out.
    Spread,
}

#[derive(Debug)]
pub(crate) struct Shards {
    pub(crate) servers: Servers,
    /// One for each shard.
    clocks: Vec<Timekeeper>,
    stepped: OnceAMinute,
    pub(crate) passed_over: OnceAMinute,
}

/// What a script answered, and the time that it acted by.
pub(crate) struct Reply {
    pub(crate) now: Now,
    pub(crate) values: std::vec::IntoIter<Value>,
}

/// A call of `script`, to which [`Shards::run`] adds what `lua/shard.lua` takes first.
pub(crate) fn call(
    shard: usize,
    script: &'static Script,
    arguments: impl IntoIterator<Item = Vec<u8>>,
) -> Call {
    Call { place: shard, script, arguments: [Vec::new()].into_iter().chain(arguments).collect() }
}

pub(crate) fn number(value: usize) -> Vec<u8> {
    value.to_string().into()
}

/// For a call that has no use for an answer in part.
pub(crate) fn required<T>(answer: Result<T, Missed>) -> Result<T, StoreError> {
    answer.map_err(|missed| match missed {
        Missed::Failed(error) => error,
        Missed::Busy | Missed::Full => refused("the server is full; raise its `maxmemory`"),
    })
}

impl Shards {
    pub(crate) fn new(servers: Servers, layout: Layout, clock: Option<&Arc<dyn Clock>>) -> Self {
        let count = match layout {
            Layout::Whole => 1,
            Layout::Spread => SHARDS,
        };
        let clocks = (0..count).map(|_| Timekeeper::new(clock.cloned())).collect();
        Self {
            servers,
            clocks,
            stepped: OnceAMinute::default(),
            passed_over: OnceAMinute::default(),
        }
    }

    pub(crate) fn all(&self) -> Range<usize> {
        0..self.clocks.len()
    }

    pub(crate) fn of(&self, id: &RecordId) -> usize {
        usize::from(id.0[0]) % self.clocks.len()
    }

    /// Reaches every shard. That checks each server, and takes the reading that a clock's step is told from.
    pub(crate) async fn check(&self, link: &mut Link) -> Result<(), StoreError> {
        let checks = self.all().map(|shard| call(shard, &CHECK, [])).collect();
        self.run(link, checks).await?.into_iter().try_for_each(|reply| required(reply).map(drop))
    }

    pub(crate) async fn run(
        &self,
        link: &mut Link,
        mut calls: Vec<Call>,
    ) -> Result<Vec<Result<Reply, Missed>>, StoreError> {
        let (sent, mut asked) = (Instant::now(), Vec::with_capacity(calls.len()));
        for call in &mut calls {
            let time = self.clocks[call.place].ask(sent);
            let waits = self.servers.demands.replicas > 0;
            let [custom, latest] =
                [time.custom, time.latest].map(|it| it.unwrap_or(0).to_be_bytes());
            call.arguments[0] =
                [&[waits.into(), time.custom.is_some().into()][..], &custom, &latest].concat();
            asked.push(time);
        }
        let answers = link.send(&self.servers, &calls).await?;
        let (answered, mut replies) = (Instant::now(), Vec::with_capacity(calls.len()));
        for ((call, asked), answer) in calls.iter().zip(asked).zip(answers) {
            let mut values = match answer {
                Ok(Value::Array(values)) => values.into_iter(),
                Ok(_) => return Err(malformed()),
                Err(missed) => {
                    replies.push(Err(missed));
                    continue;
                }
            };
            let Some(Value::Int(reading)) = values.next() else { return Err(malformed()) };
            let (now, step) = self.clocks[call.place].observe(asked, Timestamp(reading), answered);
            // Every shard on a server notices the same step of its clock.
            if let Some(step) = step.filter(|_| self.stepped.is_due()) {
                tracing::warn!("{step}");
            }
            replies.push(Ok(Reply { now, values }));
        }
        Ok(replies)
    }
}

impl Reply {
    pub(crate) fn count(&mut self) -> Result<usize, StoreError> {
        match self.values.next() {
            Some(Value::Int(count)) => count.try_into().map_err(|_| malformed()),
            _ => Err(malformed()),
        }
    }
}
