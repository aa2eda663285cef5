//! Names and schedules a run's finisher.

use std::sync::atomic::Ordering::SeqCst;

use idem_core::{Effect, Ending};

use crate::journal::{Kind, NamedFinisher, Note};
use crate::operation::Source;
use crate::run::recorder::Recorder;
use crate::run::state::Run;
use crate::run::step_error::StepProblem;
use crate::run::steps::{check_name, fitting};

/// Records the finisher's name and input, and then has the store hold the record for it.
pub(crate) async fn finish_with(
    run: &Run,
    name: &str,
    input: Result<Vec<u8>, serde_json::Error>,
) -> Result<(), StepProblem> {
    let input = fitting(input).ok_or(StepProblem::Unrecordable)?;
    let Some(owner) = &run.owner else { return Ok(()) };
    if run.operation.policy.at_most_once {
        return Err(StepProblem::AtMostOnce);
    } else if !owner.context.finisher_names.lock().contains(name) {
        return Err(StepProblem::UnknownFinisher);
    }
    check_name(name)?;

    let recorder = Recorder::of(run).await?;
    let limits = &owner.context.limits;
    let (is_named, has_given_up) = {
        let journal = &recorder.progress.lock().journal;
        let is_named = journal.finisher.as_ref().is_some_and(|named| named.name == name);
        let is_stuck = journal.tries > 0 && journal.has_unknown_outcome();
        (is_named, is_stuck || journal.tries >= limits.finisher_tries)
    };
    if !is_named {
        let content = &NamedFinisher::content(run.operation.policy.retention, &input);
        recorder
            .append(recorder.take_number(), Note { kind: Kind::Finisher, name, content })
            .await?;
    }
    // A running finisher keeps its own schedule, and one that has given up is left to an operator.
    if matches!(run.operation.source, Source::Client(_)) && !has_given_up {
        recorder.progress.lock().has_scheduled_finisher = true;
        recorder.schedule_finisher(Some(limits.finish_after)).await?;
    }
    run.say(Effect::MayHappen);
    Ok(())
}

/// Notes what it means for the finisher that the run ends so, with no result.
pub(super) fn note_unfinished(run: &Run, ending: Ending) {
    let expects_retry = match ending {
        Ending::Result | Ending::Rejected => false,
        // This is how a job turns its input down.
        Ending::Failed => run.effect() != Some(Effect::NothingHappened),
        Ending::Deferred | Ending::Stopped => true,
    };
    run.expects_retry.store(expects_retry, SeqCst);
    if run.has_scheduled_finisher() {
        run.leave(|leftovers| leftovers.postpones_finisher = true);
    }
}

/// For a run that has released its key. If it turned its request down and there is no step to follow up, a
/// finisher would only do what the client has been told was refused.
pub(crate) fn call_off_a_needless_finisher(run: &Run) {
    let is_clients = matches!(run.operation.source, Source::Client(_));
    let may_have_finisher = run.takeover || run.has_scheduled_finisher();
    if is_clients && may_have_finisher && !run.expects_retry.load(SeqCst) {
        run.leave(|leftovers| leftovers.is_turned_down = true);
    }
}
