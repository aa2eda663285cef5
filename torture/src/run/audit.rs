//! Compares what clients were told with what the database holds.

use std::collections::BTreeMap;

use super::journal::{Answered, Journal};
use super::second_runs::Unexplained;
use crate::bank::{ACCOUNTS, Entry, Operation};

/// Each case, described.
#[derive(Default)]
pub(super) struct Violations {
    /// One for each row that a key has beyond its first, and each row that nobody asked for.
    duplicates: Vec<String>,
    /// Keys with an answer that is not one of their ledger rows, or not the transfer that was sent.
    lost: Vec<String>,
    differing_responses: Vec<String>,
    /// Accounts that do not hold what they would after each transfer was made once.
    wrong_balances: Vec<String>,
    second_runs: Unexplained,
    /// The further kinds that checkouts have.
    pub(super) of_sales: Vec<(&'static str, Vec<String>)>,
}

impl Violations {
    pub(super) fn kinds(&self) -> Vec<(&'static str, &[String])> {
        let mut kinds = vec![
            ("duplicates", &self.duplicates[..]),
            ("lost", &self.lost),
            ("differing responses", &self.differing_responses),
            ("wrong balances", &self.wrong_balances),
            ("overlaps without a cause", &self.second_runs.overlaps),
            ("second runs without a cause", &self.second_runs.repeats),
        ];
        kinds.extend(self.of_sales.iter().map(|(name, cases)| (*name, &cases[..])));
        kinds
    }
}

/// With `once_per_run`, as on a store that has no save, each run of a key may leave a row.
pub(super) fn audit(
    journal: &Journal,
    ledger: impl IntoIterator<Item = Entry>,
    balances: &[[i64; 2]],
    once_per_run: bool,
) -> Violations {
    let mut rows_of = BTreeMap::<Operation, Vec<Entry>>::new();
    for entry in ledger {
        rows_of.entry(entry.transfer.operation).or_default().push(entry);
    }

    let mut runs_of = BTreeMap::<Operation, usize>::new();
    for run in journal.timeline.lives.iter().flat_map(|life| life.runs.values()) {
        *runs_of.entry(run.operation).or_default() += 1;
    }

    let mut found =
        Violations { second_runs: journal.timeline.unexplained(), ..Violations::default() };
    let mut due: BTreeMap<i64, i64> = (0..ACCOUNTS).map(|account| (account, 0)).collect();
    for (operation, Answered { transfer, answers, unsaved }) in &journal.transfers {
        let rows = rows_of.remove(operation).unwrap_or_default();
        let runs = runs_of.get(operation).copied().unwrap_or_default();
        let allowed = if once_per_run { runs.min(rows.len()).max(1) } else { 1 };
        found
            .duplicates
            .extend(rows.iter().skip(allowed).map(|row| format!("{row:?} repeats its key")));
        let is_booked = |body| {
            serde_json::from_slice(body)
                .is_ok_and(|told: Entry| told.transfer == *transfer && rows.contains(&told))
        };
        if let Some(answer) = answers.iter().chain(unsaved).find(|answer| !is_booked(&answer.body))
        {
            found.lost.push(format!("{transfer:?} got {:?}; its rows are {rows:?}", answer.body));
        }
        // A response that was not stored can differ only from that of a later run, which needs its own cause.
        let mut all: Vec<_> = answers.iter().collect();
        all.extend(unsaved.iter().filter(|it| !answers.contains(it)));
        if answers.len() > 1 || all.len() > runs.max(1) {
            found.differing_responses.push(format!("{transfer:?} got {all:?}"));
        }
        for (account, change) in transfer.changes().repeat(allowed) {
            *due.entry(account).or_default() += change;
        }
    }
    found.duplicates.extend(rows_of.values().flatten().map(|row| format!("{row:?} was not sent")));

    let held: BTreeMap<i64, i64> = balances.iter().map(|&row| row.into()).collect();
    for (account, due) in due {
        let held = held.get(&account);
        if held != Some(&due) {
            found.wrong_balances.push(format!("account {account} holds {held:?}, not {due}"));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bank::Transfer;
    use crate::control::Event;
    use crate::run::journal::Answer;

    const SENT: Transfer = Transfer { operation: 1, payer: 0, payee: 1, amount: 5 };
    const FIRST: Entry = Entry { id: 10, transfer: SENT };
    const SECOND: Entry = Entry { id: 11, transfer: SENT };

    /// Counts duplicates, lost, differing responses and wrong balances.
    fn violations(told: &[Entry], ledger: &[Entry], moved: i64) -> [usize; 4] {
        let mut journal = Journal::default();
        for entry in told {
            let body = serde_json::to_vec(entry).unwrap().into();
            journal.note_answer(SENT, Answer { headers: Vec::new(), body }, false);
        }
        let mut balances: Vec<_> = (0..ACCOUNTS).map(|account| [account, 0]).collect();
        (balances[0][1], balances[1][1]) = (-moved, moved);
        let found = audit(&journal, ledger.to_vec(), &balances, false);
        std::array::from_fn(|kind| found.kinds()[kind].1.len())
    }

    #[test]
    fn one_row_and_equal_answers_pass() {
        assert_eq!(violations(&[FIRST, FIRST], &[FIRST], 5), [0, 0, 0, 0]);
    }

    #[test]
    fn a_second_row_or_an_unasked_one_is_a_duplicate() {
        assert_eq!(violations(&[FIRST], &[FIRST, SECOND], 10), [1, 0, 0, 2]);
        assert_eq!(violations(&[], &[FIRST], 0), [1, 0, 0, 0]);
    }

    #[test]
    fn an_answer_without_its_own_row_is_lost() {
        assert_eq!(violations(&[FIRST], &[], 0), [0, 1, 0, 2]);
        assert_eq!(violations(&[FIRST], &[SECOND], 5), [0, 1, 0, 0]);
    }

    #[test]
    fn an_unsaved_answer_may_differ_only_if_its_key_ran_again() {
        let answer = |entry| Answer {
            headers: Vec::new(),
            body: serde_json::to_vec(&entry).unwrap().into(),
        };
        let mut journal = Journal::default();
        journal.timeline.lives.push(Default::default());
        journal.note_unsaved_answer(SENT, answer(FIRST));
        journal.note_answer(SENT, answer(SECOND), false);
        for (run, differing) in [(0, 1), (1, 0)] {
            let began =
                Event::Began { run, operation: 1, is_takeover: run > 0, at: Default::default() };
            journal.note_event(0, began);
            assert_eq!(
                audit(&journal, [FIRST, SECOND], &[], true).differing_responses.len(),
                differing
            );
        }
    }

    #[test]
    fn two_answers_for_one_key_differ() {
        assert_eq!(violations(&[FIRST, SECOND], &[FIRST], 5), [0, 1, 1, 0]);
    }
}
