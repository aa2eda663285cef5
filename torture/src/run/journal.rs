//! Everything that the run has sent, seen and done.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use idem_http::Bytes;
use parking_lot::Mutex;

use super::sales::Sales;
use super::second_runs::{Run, Timeline};
use crate::bank::{Operation, Transfer};
use crate::control::{Event, Point, Span};

pub(super) type SharedJournal = Arc<Mutex<Journal>>;

/// A 201, without the headers that belong to one exchange.
#[derive(Debug, PartialEq)]
pub(super) struct Answer {
    pub(super) headers: Vec<(String, Vec<u8>)>,
    pub(super) body: Bytes,
}

/// A transfer, and each different answer that clients got for it.
pub(super) struct Answered {
    pub(super) transfer: Transfer,
    pub(super) answers: Vec<Answer>,
    /// Those that were given while the store was away. One is lost if its server dies before the store is back.
    pub(super) unsaved: Vec<Answer>,
}

#[derive(Default)]
pub(super) struct Journal {
    pub(super) started: usize,
    pub(super) transfers: BTreeMap<Operation, Answered>,
    /// Checkouts whose clients got no answer and have not tried again.
    pub(super) abandoned: BTreeMap<Operation, Transfer>,
    pub(super) late_clients: usize,
    pub(super) sales: Sales,
    pub(super) requests: usize,
    /// By server.
    pub(super) open_requests: BTreeMap<usize, usize>,
    pub(super) hang_ups: usize,
    pub(super) broken_connections: usize,
    pub(super) in_use: usize,
    pub(super) unavailable: usize,
    pub(super) failed_handlers: usize,
    pub(super) last_failure: Option<String>,
    pub(super) freezes: usize,
    /// The server that is being kept from the database after a crash.
    pub(super) lagging: Option<usize>,
    pub(super) timeline: Timeline,
    stale_saves: usize,
    finisher_runs: usize,
    kills: Vec<Option<Point>>,
    takeovers: usize,
    taken_over: HashSet<Operation>,
    replays: usize,
    first_seen_as_replay: usize,
}

impl Journal {
    pub(super) fn note_answer(&mut self, transfer: Transfer, answer: Answer, is_replay: bool) {
        self.replays += usize::from(is_replay);
        self.first_seen_as_replay +=
            usize::from(is_replay && !self.transfers.contains_key(&transfer.operation));
        let answers = &mut self.answers_to(transfer).answers;
        if !answers.contains(&answer) {
            answers.push(answer);
        }
    }

    pub(super) fn note_unsaved_answer(&mut self, transfer: Transfer, answer: Answer) {
        self.answers_to(transfer).unsaved.push(answer);
    }

    fn answers_to(&mut self, transfer: Transfer) -> &mut Answered {
        let unanswered = Answered { transfer, answers: Vec::new(), unsaved: Vec::new() };
        self.transfers.entry(transfer.operation).or_insert(unanswered)
    }

    /// Notes what a process reports, or gives it back if it is the reply to an order.
    pub(super) fn note_event(&mut self, life: usize, event: Event) -> Option<Event> {
        let life = &mut self.timeline.lives[life];
        match event {
            Event::Began { run, operation, is_takeover, at } => {
                let span = Span { from: at, until: Duration::MAX };
                life.runs.insert(run, Run { operation, span, failed: false });
                self.takeovers += usize::from(is_takeover);
                self.taken_over.extend(is_takeover.then_some(operation));
            }
            Event::Ended { run, failed, at } => {
                life.runs.entry(run).and_modify(|run| (run.span.until, run.failed) = (at, failed));
            }
            Event::Contact(span) => life.contacts.push(span),
            Event::StaleSave => self.stale_saves += 1,
            Event::Finishing => self.finisher_runs += 1,
            Event::Ready | Event::Holding(_) | Event::Released => return Some(event),
        }
        None
    }

    pub(super) fn note_kill(&mut self, aim: Option<Point>) {
        self.kills.push(aim);
    }

    pub(super) fn answered(&self) -> usize {
        self.transfers.len()
    }

    pub(super) fn has_open_request(&self, server: usize) -> bool {
        self.open_requests.get(&server).is_some_and(|open| *open > 0)
    }

    /// Whether the key has been answered, taken over or abandoned.
    pub(super) fn has_moved_on(&self, operation: Operation) -> bool {
        self.transfers.contains_key(&operation)
            || self.taken_over.contains(&operation)
            || self.abandoned.contains_key(&operation)
    }

    fn kills_at(&self, point: Point) -> usize {
        self.kills.iter().filter(|aim| **aim == Some(point)).count()
    }

    pub(super) fn checkout_figures(&self) -> [(&'static str, usize); 6] {
        [
            (
                "kills aimed between charge and receipt",
                self.kills_at(Point::Charged) + self.kills_at(Point::BeforeReceipt),
            ),
            ("charges", self.sales.charges.len()),
            ("charges that timed out", self.sales.timed_out.len()),
            ("abandoned before an order", self.abandoned.len()),
            ("abandoned after an order", self.late_clients),
            ("finisher runs", self.finisher_runs),
        ]
    }

    pub(super) fn figures(&self) -> Vec<(&'static str, usize)> {
        let kills_at = |point| self.kills_at(point);
        let unsaved = || self.transfers.values().filter(|it| !it.unsaved.is_empty());
        let is_replaced = |it: &&Answered| it.answers.iter().any(|stored| it.unsaved[0] != *stored);
        vec![
            ("operations", self.started),
            ("unanswered", self.started - self.answered() - self.abandoned.len()),
            ("requests", self.requests),
            ("kills", self.kills.len()),
            (
                "kills aimed inside a transaction",
                kills_at(Point::Written) + kills_at(Point::Committing),
            ),
            ("kills aimed between commit and answer", kills_at(Point::Committed)),
            ("freezes", self.freezes),
            ("database crashes", self.timeline.crashes.len()),
            ("runs", self.timeline.lives.iter().map(|life| life.runs.len()).sum()),
            ("takeovers", self.takeovers),
            ("stale saves refused", self.stale_saves),
            ("replays", self.replays),
            ("keys first answered by a replay", self.first_seen_as_replay),
            ("keys answered while the store was away", unsaved().count()),
            ("of those, run again", unsaved().filter(is_replaced).count()),
            ("hang-ups", self.hang_ups),
            ("broken connections", self.broken_connections),
            ("in use", self.in_use),
            ("unavailable", self.unavailable),
            ("failed handlers", self.failed_handlers),
        ]
    }
}
