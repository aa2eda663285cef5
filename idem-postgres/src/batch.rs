//! Works through one batch. Each round sends the first unanswered command of every id.

use idem_core::{Action, Change, Clock, Command, Outcome, Record, StoreError, Timestamp, step};
use tokio_postgres::Client;

use crate::error::Failure;
use crate::procedures::{Found, Procedures, Swap};

/// Enough to halve the largest batch down to one blocked command, and about a second in all.
const MOST_LOCK_TIMEOUTS: usize = 12;

/// The unanswered commands of one id, in order, each with the place for its outcome.
struct Lane<'a, 'b>(&'a mut [(&'b Command, &'b mut Outcome)]);

impl<'b> Lane<'_, 'b> {
    fn next(&self) -> Option<&'b Command> {
        self.0.first().map(|&(command, _)| command)
    }

    fn answer(&mut self, outcome: Outcome) {
        if let Some((_, place)) = self.0.split_off_first_mut() {
            **place = outcome;
        }
    }

    /// Leaves the rest `Busy`, so that none overtakes the one that must be sent again.
    fn give_up(&mut self) {
        self.0 = &mut [];
    }

    /// Answers all that `found` decides, and stops at a command that needs another write.
    fn settle(&mut self, found: Found, now: Timestamp) -> Option<(Swap, Outcome)> {
        let record = match (found, &self.next()?.action) {
            (Found::Read(record), _) => record,
            (Found::Written, claim @ Action::Claim(_)) => {
                let (change, outcome) = step(None, claim, now);
                self.answer(outcome);
                after(change)
            }
            (Found::Written, _) => {
                self.answer(Outcome::Applied);
                return None;
            }
            (Found::LeftOut, _) => {
                self.give_up();
                return None;
            }
        };
        loop {
            let Command { id, action } = self.next()?;
            match step(record.as_ref(), action, now) {
                (Change::Keep, outcome) => self.answer(outcome),
                (change, outcome) => {
                    let lease_only = matches!(action, Action::Renew { .. });
                    // With no record this is a Claim, which the next round inserts.
                    let swap = Swap { id: *id, from: record?, to: after(change), lease_only };
                    return Some((swap, outcome));
                }
            }
        }
    }
}

fn after(change: Change) -> Option<Record> {
    match change {
        Change::Put(record) => Some(record),
        Change::Keep | Change::Delete => None,
    }
}

pub(crate) async fn apply(
    client: &Client,
    procedures: &Procedures,
    clock: Option<&dyn Clock>,
    commands: &[Command],
) -> Result<Vec<Outcome>, StoreError> {
    let mut outcomes = vec![Outcome::Busy; commands.len()];
    let mut by_id: Vec<_> = commands.iter().zip(&mut outcomes).collect();
    by_id.sort_by_key(|&(command, _)| &command.id);
    let mut lanes: Vec<_> = by_id.chunk_by_mut(|a, b| a.0.id == b.0.id).map(Lane).collect();

    let (mut width, mut lock_timeouts) = (lanes.len(), 0);
    while !lanes.is_empty() && lock_timeouts < MOST_LOCK_TIMEOUTS {
        width = width.min(lanes.len());
        match round(client, procedures, clock.map(Clock::now), &mut lanes[..width]).await {
            Ok(()) => {}
            Err(Failure::Other(error)) => return Err(error),
            // An insert met another that is not committing. Halving finds it, and lets the rest through.
            Err(Failure::Locked) => {
                lock_timeouts += 1;
                if width == 1 {
                    lanes[0].give_up();
                    width = lanes.len();
                } else {
                    width = width.div_ceil(2);
                }
            }
        }
        lanes.retain(|lane| lane.next().is_some());
    }
    Ok(outcomes)
}

async fn round(
    client: &Client,
    procedures: &Procedures,
    now: Option<Timestamp>,
    lanes: &mut [Lane<'_, '_>],
) -> Result<(), Failure> {
    let commands: Vec<_> = lanes.iter().filter_map(Lane::next).collect();
    let (now, found) = procedures.apply(client, &commands, now).await?;

    let (mut swaps, mut waiting) = (Vec::new(), Vec::new());
    for (lane, found) in lanes.iter_mut().zip(found) {
        if let Some((swap, outcome)) = lane.settle(found, now) {
            swaps.push(swap);
            waiting.push((lane, outcome));
        }
    }
    if swaps.is_empty() {
        return Ok(());
    }
    let written = procedures.swap(client, &swaps).await?;
    for ((lane, outcome), written) in waiting.into_iter().zip(written) {
        if written { lane.answer(outcome) } else { lane.give_up() }
    }
    Ok(())
}
