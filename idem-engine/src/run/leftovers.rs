//! Writes what a run left unwritten, and calls off or postpones its finisher, while it still has its lease.

use futures_util::future::join_all;
use idem_core::{Action, Command, Entry, Outcome, Token};
use tokio::time::timeout;

use crate::lease::table::Leftovers;
use crate::operation::{Operation, Refused};
use crate::run::context::Context;
use crate::run::recorder::read_journal;
use crate::run::step_error::StepProblem;
use crate::store::backoff::Backoff;

/// Waits for a store that is away as long as a step would.
pub(super) async fn write(
    context: &Context,
    operation: &Operation,
    token: Token,
    leftovers: &Leftovers,
) {
    let tries = async {
        let mut backoff = Backoff::new(operation.id, 10, 500);
        while try_once(context, operation, token, leftovers).await.is_none() {
            backoff.pause().await;
        }
    };
    let _ = timeout(context.limits.max_run, tries).await;
}

/// `None` if the store did not answer. Every command here can be repeated.
async fn try_once(
    context: &Context,
    operation: &Operation,
    token: Token,
    leftovers: &Leftovers,
) -> Option<()> {
    let appends = leftovers.entries.iter().map(|entry| append(context, operation, token, entry));
    join_all(appends).await.into_iter().collect::<Option<()>>()?;

    // Only the store knows whether a step's own transaction committed.
    let is_needless = leftovers.is_turned_down
        && match read_journal(context, operation, token).await {
            Ok((journal, finish_at)) => finish_at.is_some() && journal.steps.is_empty(),
            Err(StepProblem::Store(Refused::Store(_))) => return None,
            Err(_) => false,
        };
    if is_needless || leftovers.postpones_finisher {
        let after = (!is_needless).then_some(context.limits.finish_after);
        send(context, operation, Action::Schedule { token, after }).await?;
    }
    Some(())
}

async fn append(
    context: &Context,
    operation: &Operation,
    token: Token,
    [whole, bare]: &[Entry; 2],
) -> Option<()> {
    let action = |entry: &Entry| Action::Append { token, entry: entry.clone() };
    if send(context, operation, action(whole)).await? == Outcome::Full {
        send(context, operation, action(bare)).await?;
    }
    Some(())
}

async fn send(context: &Context, operation: &Operation, action: Action) -> Option<Outcome> {
    let command = Command { id: operation.id, action };
    Some(context.store.send_patiently(&command).await.ok()?.outcome)
}
