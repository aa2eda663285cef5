//! Counts records.

use std::collections::BTreeMap;

use idem_core::Wanted;
use metrics::gauge;

use crate::admin::access::{Access, brief};
use crate::admin::error::AdminError;
use crate::admin::list::Coverage;
use crate::admin::summary::{State, Summary};

/// Without a router every path is a route, and the counts must not grow with the store.
const MOST_ROUTES: usize = 1000;

/// How many records are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u64; State::ALL.len()]);

impl Counts {
    /// How many are in `state`.
    pub fn of(&self, state: State) -> u64 {
        self.0[state as usize]
    }

    /// How many there are in all.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Counts one more.
    pub fn add(&mut self, state: State) {
        self.0[state as usize] += 1;
    }
}

/// What a store holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Every record.
    pub all: Counts,
    /// Those of each route, for up to a thousand routes.
    pub routes: BTreeMap<String, Counts>,
    /// Those of any further routes, and those whose route is not known.
    pub other_routes: Counts,
    /// The length of their responses and labels. The store's files are larger.
    pub bytes: u64,
    /// How many labels could be read.
    pub coverage: Coverage,
    oldest: [Option<Summary>; State::ALL.len()],
}

impl Stats {
    /// The unfinished operation whose key was first used longest ago, among those with a label.
    pub fn oldest_unfinished(&self) -> Option<&Summary> {
        self.oldest.iter().flatten().min_by_key(|summary| summary.created_at)
    }

    fn add(&mut self, summary: Summary) {
        let state = summary.state;
        self.all.add(state);
        let route = summary.key.as_ref().map(|key| key.route().as_str());
        if let Some(counts) = route.and_then(|route| self.routes.get_mut(route)) {
            counts.add(state);
        } else if let Some(route) = route.filter(|_| self.routes.len() < MOST_ROUTES) {
            self.routes.entry(route.to_owned()).or_default().add(state);
        } else {
            self.other_routes.add(state);
        }
        let oldest = &mut self.oldest[state as usize];
        if !state.is_finished()
            && summary.created_at.is_some()
            && oldest.as_ref().is_none_or(|oldest| summary.created_at < oldest.created_at)
        {
            *oldest = Some(summary);
        }
    }
}

pub(super) async fn of_all(access: &Access) -> Result<Stats, AdminError> {
    let mut stats = count(access, Wanted::All).await?;
    // The scan left journals out, and so the steps and the finisher.
    for oldest in stats.oldest.iter_mut().flatten() {
        if let Some((row, now)) = access.read(oldest.id).await? {
            let whole = Summary::read(&access.sealer, &row, now);
            (oldest.steps, oldest.finisher) = (whole.steps, whole.finisher);
        }
    }
    Ok(stats)
}

pub(super) async fn report_unfinished(access: &Access) -> Result<Counts, AdminError> {
    let stats = count(access, Wanted::Unfinished).await?;
    for state in State::ALL.into_iter().filter(|state| !state.is_finished()) {
        let oldest = stats.oldest[state as usize].as_ref();
        let age = oldest.and_then(|oldest| oldest.created_at?.elapsed().ok()).unwrap_or_default();
        gauge!("idem_unfinished", "state" => state.as_str()).set(stats.all.of(state) as f64);
        gauge!("idem_oldest_unfinished_seconds", "state" => state.as_str()).set(age);
    }
    Ok(stats.all)
}

async fn count(access: &Access, wanted: Wanted) -> Result<Stats, AdminError> {
    let has_journals = wanted == Wanted::Unfinished;
    let mut pages = access.pages(vec![brief(wanted, has_journals)]);
    let mut stats = Stats::default();
    while let Some(page) = pages.next().await? {
        for row in page.rows {
            let label = stats.coverage.open_label(access, &row);
            let mut summary = Summary::with_label(&access.sealer, &row, page.now, label);
            // Its journal may hold a step in doubt, which makes it unknown.
            if !has_journals
                && summary.state == State::Interrupted
                && let Some((row, now)) = access.read(row.id).await?
            {
                summary = Summary::read(&access.sealer, &row, now);
            }
            stats.bytes +=
                (row.response_bytes + row.record.label.map_or(0, |label| label.0.len())) as u64;
            stats.add(summary);
        }
    }
    Ok(stats)
}
