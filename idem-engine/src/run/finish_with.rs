//! Names and schedules a run's finisher.

use idem_core::Effect;

use crate::journal::{Kind, NamedFinisher, Note};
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
    let (is_named, tries) = {
        let progress = &mut *recorder.progress.lock();
        progress.has_finisher = true;
        let journal = &progress.journal;
        (journal.finisher.as_ref().is_some_and(|named| named.name == name), journal.tries)
    };
    if !is_named {
        let content = &NamedFinisher::content(run.operation.policy.retention, &input);
        recorder
            .append(recorder.take_number(), Note { kind: Kind::Finisher, name, content })
            .await?;
    }
    // Once it has been tried, the finisher keeps its own schedule.
    if tries == 0 {
        recorder.schedule_finisher(Some(owner.context.limits.finish_after)).await?;
    }
    run.say(Effect::MayHappen);
    Ok(())
}
