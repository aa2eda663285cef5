//! What a journal's entries say. This is a stored format, and must keep decoding.
//!
//! An entry is a byte for its [`Kind`], a name with its length in one byte, and then its content.

use std::time::Duration;

use bytes::{Buf, Bytes};
use foldhash::HashMap;
use idem_core::{Entry, Fingerprint, RecordId, Retention, Timestamp};

use crate::seal::{Binding, Purpose, Sealer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// A step has run. The content is its result as JSON, or nothing if that could not be kept.
    Finished = 1,
    /// An at-most-once step is about to run.
    Started = 2,
    /// An at-most-once step that started is known to have had no effect.
    Undone = 3,
    /// A finisher is named. The content is the retention as eight bytes of microseconds, big-endian, and
    /// then its input as JSON.
    Finisher = 4,
    /// The finisher is about to run.
    Tried = 5,
    /// An operator has given the finisher all of its tries again.
    Revived = 6,
}

/// One entry, opened. Its name is at most 255 bytes long.
#[derive(Clone, Copy)]
pub(crate) struct Note<'a> {
    pub(crate) kind: Kind,
    pub(crate) name: &'a str,
    pub(crate) content: &'a [u8],
}

impl Note<'_> {
    pub(crate) fn seal(
        &self,
        sealer: &Sealer,
        id: RecordId,
        fingerprint: Fingerprint,
        number: u32,
    ) -> Entry {
        let head = [self.kind as u8, self.name.len() as u8];
        let binding = Binding { id, fingerprint, purpose: Purpose::Entry(number) };
        Entry { number, sealed: sealer.seal(binding, &[&head, self.name.as_bytes(), self.content]) }
    }
}

/// What all of a record's entries add up to.
#[derive(Default)]
pub(crate) struct Journal {
    /// With the number of each one's latest entry.
    pub(crate) steps: HashMap<String, (u32, StepState)>,
    pub(crate) finisher: Option<NamedFinisher>,
    /// How often the finisher has been run.
    pub(crate) tries: u32,
    pub(crate) next_number: u32,
    pub(crate) bytes: usize,
}

#[derive(Clone)]
pub(crate) enum StepState {
    /// Empty if the result could not be kept.
    Finished(Bytes),
    /// It is at-most-once, and may or may not have had its effect.
    Started,
}

#[derive(Clone)]
pub(crate) struct NamedFinisher {
    pub(crate) name: String,
    pub(crate) retention: Retention,
    pub(crate) input: Bytes,
}

impl NamedFinisher {
    pub(crate) fn content(retention: Retention, input: &[u8]) -> Vec<u8> {
        [&retention.expiry(Timestamp(0)).0.to_be_bytes(), input].concat()
    }

    fn decode(name: String, mut content: Bytes) -> Option<Self> {
        let retention = match Timestamp(content.try_get_i64().ok()?) {
            Timestamp::NEVER => Retention::Forever,
            Timestamp(micros) => Duration::from_micros(micros.try_into().ok()?).into(),
        };
        Some(Self { name, retention, input: content })
    }
}

impl Journal {
    /// `None` if any entry cannot be read, since it may be that of any step.
    pub(crate) fn open(
        sealer: &Sealer,
        id: RecordId,
        fingerprint: Fingerprint,
        entries: &[Entry],
    ) -> Option<Self> {
        let mut journal = Self::default();
        for Entry { number, sealed } in entries {
            let binding = Binding { id, fingerprint, purpose: Purpose::Entry(*number) };
            journal.read(*number, sealer.open(binding, sealed)?)?;
            journal.next_number = number.checked_add(1)?;
            journal.bytes += sealed.0.len();
        }
        Some(journal)
    }

    fn read(&mut self, number: u32, mut entry: Bytes) -> Option<()> {
        let (kind, len) = (entry.try_get_u8().ok()?, usize::from(entry.try_get_u8().ok()?));
        let name = str::from_utf8(entry.get(..len)?).ok()?.to_owned();
        entry.advance(len);
        let kinds = [
            Kind::Finished,
            Kind::Started,
            Kind::Undone,
            Kind::Finisher,
            Kind::Tried,
            Kind::Revived,
        ];
        match kinds.into_iter().find(|known| *known as u8 == kind)? {
            Kind::Finished => _ = self.steps.insert(name, (number, StepState::Finished(entry))),
            // A step's result stands, whatever is said of it afterwards.
            _ if kind <= Kind::Undone as u8 && self.has_finished(&name) => {}
            Kind::Started => _ = self.steps.insert(name, (number, StepState::Started)),
            Kind::Undone => _ = self.steps.remove(&name),
            Kind::Finisher => self.finisher = Some(NamedFinisher::decode(name, entry)?),
            Kind::Tried => self.tries += 1,
            Kind::Revived => self.tries = 0,
        }
        Some(())
    }

    pub(crate) fn has_unknown_outcome(&self) -> bool {
        self.steps.values().any(|(_, state)| matches!(state, StepState::Started))
    }

    fn has_finished(&self, name: &str) -> bool {
        matches!(self.steps.get(name), Some((_, StepState::Finished(_))))
    }
}
