//! Works through one batch with the shared driver, and finds a way round locks, damage and standbys.

use idem_core::remote::{self, Answer, Lane, Missed, Remote, lanes, round};
use idem_core::{Command, Entry, Outcome, RecordId, StoreError};

use crate::failure::Failure;
use crate::procedures::Procedures;
use crate::session::Session;
use crate::write::Write;

/// Enough to halve the largest batch down to one command at fault, and about a second in all.
const MOST_SETBACKS: usize = 12;

pub(crate) async fn apply(
    client: &Session,
    procedures: &Procedures,
    commands: &[Command],
) -> Result<Vec<Outcome>, StoreError> {
    let mut outcomes = vec![Outcome::Busy; commands.len()];
    let mut batch: Vec<_> = commands.iter().zip(&mut outcomes).collect();
    let mut lanes = lanes(&mut batch);

    let (mut width, mut setbacks) = (lanes.len(), 0);
    let mut read_only = None;
    while !lanes.is_empty() && setbacks < MOST_SETBACKS {
        width = width.min(lanes.len());
        let sent = &mut lanes[..width];
        let result = match &read_only {
            None => round(&mut Calls { client, procedures }, sent).await,
            Some(error) => round_without_writing(client, procedures, sent, error).await,
        };
        match result {
            Ok(()) => {}
            Err(Failure::Unknown(error)) => return Err(error),
            Err(Failure::ReadOnly(error)) if read_only.is_none() => read_only = Some(error),
            Err(Failure::ReadOnly(error) | Failure::Refused(error)) => {
                let unanswered: usize = lanes.iter().map(Lane::unanswered).sum();
                if unanswered == commands.len() {
                    return Err(error);
                }
                lanes.iter_mut().for_each(|lane| lane.fail(&error));
            }
            // Halving finds the command at fault, and lets the rest through.
            Err(Failure::Locked | Failure::Corrupt(_)) if width > 1 => {
                setbacks += 1;
                width = width.div_ceil(2);
            }
            // An insert met another that is not committing.
            Err(Failure::Locked) => {
                setbacks += 1;
                lanes[0].give_up();
                width = lanes.len();
            }
            Err(Failure::Corrupt(error)) => {
                lanes[0].fail(&error);
                width = lanes.len();
            }
        }
        lanes.retain(|lane| lane.first().is_some());
    }
    // An error has the connection checked, and another may reach a server that takes writes.
    let all_failed = || outcomes.iter().all(|outcome| matches!(outcome, Outcome::Failed(_)));
    read_only.filter(|_| all_failed()).map_or(Ok(outcomes), Err)
}

async fn round_without_writing(
    client: &Session,
    procedures: &Procedures,
    lanes: &mut [Lane<'_, '_>],
    read_only: &StoreError,
) -> Result<(), Failure> {
    let commands: Vec<_> = lanes.iter().filter_map(Lane::first).collect();
    for (lane, answer) in lanes.iter_mut().zip(procedures.look(client, &commands).await?) {
        lane.settle_without_writing(answer, read_only);
    }
    Ok(())
}

struct Calls<'a> {
    client: &'a Session,
    procedures: &'a Procedures,
}

impl Remote for Calls<'_> {
    type Error = Failure;

    async fn apply(
        &mut self,
        commands: &[&Command],
        entries: &[(&RecordId, &Entry)],
    ) -> Result<Vec<Answer>, Failure> {
        self.procedures.apply(self.client, commands, entries).await
    }

    async fn swap(
        &mut self,
        writes: Vec<remote::Write<'_>>,
    ) -> Result<Vec<Result<(), Missed>>, Failure> {
        let writes: Vec<_> = writes.into_iter().map(Write::from).collect();
        self.procedures.swap(self.client, &writes).await
    }
}
