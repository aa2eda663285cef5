//! Applies a batch in one transaction, or in several if one of its commands fails.

use idem_core::{Action, Change, Command, Now, Outcome, StoreError, step};
use rusqlite::{Connection, ErrorCode};

use crate::database::{Database, Failure};
use crate::error::{advice, is_out_of_room};
use crate::files::Files;
use crate::room::{self, Room};
use crate::rows::Rows;

/// Once a batch has read this many bytes of responses, the rest of it is Busy.
const READ_BUDGET: usize = 32 << 20;

pub(crate) fn apply(
    database: &mut Database,
    files: &Files,
    commands: &[Command],
    now: &dyn Fn() -> Now,
) -> Result<Vec<Outcome>, StoreError> {
    let error = match apply_together(database, files, commands, now) {
        Ok(outcomes) => return Ok(outcomes),
        Err(Failure::Undone(error)) => error,
        Err(in_doubt) => return Err(in_doubt.into()),
    };
    // SQLite refuses all writes in a transaction that has met a corrupt page, so a savepoint would not do.
    match commands {
        [] => Ok(Vec::new()),
        [command] => Ok(vec![failed(&command.action, &error)]),
        _ => {
            let (first, second) = commands.split_at(commands.len() / 2);
            let mut outcomes = apply(database, files, first, now)?;
            outcomes.extend(apply(database, files, second, now)?);
            Ok(outcomes)
        }
    }
}

fn failed(action: &Action, error: &rusqlite::Error) -> Outcome {
    if is_out_of_room(error) {
        return room::refusal(action);
    }
    if error.sqlite_error_code() == Some(ErrorCode::TooBig) {
        return Outcome::Full;
    }
    let message = format!("the SQLite store failed on this key's record: {error}{}", advice(error));
    Outcome::Failed(StoreError::new(message).with_nothing_applied())
}

fn apply_together(
    database: &mut Database,
    files: &Files,
    commands: &[Command],
    now: &dyn Fn() -> Now,
) -> Result<Vec<Outcome>, Failure> {
    let mut outcomes = Vec::new();
    // Replays need no write lock, so claims are first tried without it.
    if commands.iter().all(|command| matches!(command.action, Action::Claim(_) | Action::Inspect)) {
        outcomes =
            database.read(|connection| run(connection, commands, now(), Mode::ReadUntilWrite))?;
    }
    let rest = &commands[outcomes.len()..];
    if !rest.is_empty() {
        let wanted = rest.iter().map(|command| room::cost(&command.action)).sum();
        let room =
            database.surveyor.room(&database.connection, files, wanted).map_err(Failure::Undone)?;
        outcomes.extend(
            match database.write(|connection| run(connection, rest, now(), Mode::Write(room)))? {
                Some(written) => written,
                None => database.read(|connection| run(connection, rest, now(), Mode::ReadOnly))?,
            },
        );
    }
    Ok(outcomes)
}

enum Mode {
    Write(Room),
    /// Stops before the first command that would write.
    ReadUntilWrite,
    /// Answers Busy to each command that would write.
    ReadOnly,
}

fn run(
    connection: &Connection,
    commands: &[Command],
    now: Now,
    mut mode: Mode,
) -> rusqlite::Result<Vec<Outcome>> {
    let mut rows = Rows::new(connection)?;
    let mut outcomes = Vec::with_capacity(commands.len());
    let mut bytes_read = 0;
    for Command { id, action } in commands {
        if bytes_read > READ_BUDGET {
            outcomes.push(Outcome::Busy);
            continue;
        }
        let stored = rows.get(*id)?;
        let stored = stored.as_ref();
        let record = stored.map(|stored| &stored.record);
        bytes_read +=
            record.and_then(|record| record.response()).map_or(0, |response| response.0.len());
        let (change, outcome) = step(record, action, now);
        // Nobody may be told of a response or a step that a power cut could still take back.
        let (is_new, is_unsynced) = match &change {
            Change::Keep => (false, stored.is_some_and(|stored| stored.is_unsynced)),
            Change::Append(entry) => {
                let found = rows.is_unsynced(*id, entry)?;
                (found.is_none(), found == Some(true))
            }
            _ => (true, false),
        };
        let writes = is_new || is_unsynced;
        // A takeover changes a row that is there already.
        let may_grow = is_new && !matches!((action, &change), (Action::Claim(_), Change::Put(_)));
        let refusal = match &mut mode {
            _ if !writes => None,
            Mode::ReadUntilWrite => break,
            Mode::ReadOnly => Some(Outcome::Busy),
            Mode::Write(room) if !may_grow => room.take(&Action::Inspect),
            Mode::Write(room) => room.take(action),
        };
        if writes && refusal.is_none() {
            match change {
                Change::Keep => rows.mark_synced(stored)?,
                Change::Put(record) => rows.put(*id, stored, &record)?,
                Change::Append(entry) => rows.append(*id, &entry)?,
                Change::Rewrite(rewrite) => rows.rewrite(*id, stored, &rewrite)?,
                Change::Delete => rows.delete(stored)?,
            }
        }
        outcomes.push(refusal.unwrap_or(outcome));
    }
    Ok(outcomes)
}
