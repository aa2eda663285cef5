//! `idem list`: finds records.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use idem_http::admin::State;

use crate::connect::{StoreOptions, judge_secrets};
use crate::duration;
use crate::filters::{ScopeOptions, unsearched};
use crate::output::{Lines, note};
use crate::progress::Progress;
use crate::record::{Json, age, scope, short_id};

/// A longer table is aligned in blocks of about this many rows, so that memory stays constant.
const ALIGNED_ROWS: usize = 5000;

const EXAMPLES: &str = "\
Examples:
  idem list --key order-17
  idem list --state unknown --older-than 5m
  idem list --caller user --caller 42 --method POST --route '/v1/orders/{id}' --key order-17";

/// Find records. Any filter will do alone, and a whole scope needs no scan
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Options {
    #[command(flatten)]
    scope: ScopeOptions,
    /// How far the operation has come
    #[arg(long, value_parser = states())]
    state: Option<State>,
    /// Only keys that were first used at least this long ago, such as 5m
    #[arg(long, value_name = "AGE", value_parser = duration::parse)]
    older_than: Option<Duration>,
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::as_str)).try_map(|name| {
        State::ALL.into_iter().find(|state| state.as_str() == name).ok_or("no such state")
    })
}

pub(super) async fn run(options: Options, store: &StoreOptions, is_json: bool) -> Result<()> {
    let mut filter = options.scope.filter();
    if let Some(state) = options.state {
        filter = filter.state(state);
    }
    if let Some(age) = options.older_than {
        filter = filter.older_than(age);
    }
    let admin = store.connect().await?;
    let (mut listing, mut progress) = (admin.list(filter.clone()), Progress::of(&admin));
    let (mut lines, mut found, mut printed) = (Lines::default(), 0, 0);
    while let Some(page) = progress.during(listing.next_page()).await? {
        for record in &page {
            if is_json {
                lines.json(&Json::from(record))?;
            } else {
                if found == 0 {
                    lines.row(["ID", "STATE", "AGE", "METHOD", "ROUTE", "CALLER", "KEY"]);
                }
                lines.row(
                    [short_id(record), record.state.to_string(), age(record)]
                        .into_iter()
                        .chain(scope(record)),
                );
            }
            found += 1;
        }
        if found - printed >= if is_json { 1 } else { ALIGNED_ROWS } {
            progress.aside(|| lines.print())?;
            printed = found;
        }
    }
    drop(progress);
    lines.print()?;
    judge_secrets(listing.coverage())?;
    if found == 0 && !is_json {
        note("No record matches.");
    }
    unsearched(&filter, listing.coverage()).into_iter().for_each(note);
    Ok(())
}
