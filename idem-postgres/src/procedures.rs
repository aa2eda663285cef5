//! Calls the procedures in `sql/`, each in one round trip.

use std::collections::HashSet;
use std::time::Duration;

use idem_core::remote::{Answer, Found, Missed};
use idem_core::{
    Action, Command, Entry, Now, Phase, Purged, Record, RecordId, Retention, Sealed, StoreError,
    Timestamp,
};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row};

use crate::clock::{Asked, Timekeeper};
use crate::error::damaged;
use crate::failure::Failure;
use crate::schema::{CLOCK, Names, REPLY_BYTES};
use crate::session::{Parameter, Session};
use crate::state;
use crate::write::Write;

#[derive(Debug)]
pub(crate) struct Procedures {
    apply: String,
    claim_one: String,
    complete_one: String,
    append_one: String,
    swap: String,
    purge: String,
    pub(crate) scan: String,
    pub(crate) time: Timekeeper,
}

impl Procedures {
    pub(crate) fn new(names: &Names, time: Timekeeper) -> Self {
        let call =
            |suffix, arguments: &str| format!("CALL {}({arguments})", names.qualified(suffix));
        let from =
            |first, last| (first..=last).map(|n: u8| format!("${n}")).collect::<Vec<_>>().join(",");
        Self {
            apply: call("_apply", &format!("$1,NULL,NULL,NULL,{}", from(2, 20))),
            claim_one: call("_apply_one", "$1,NULL,NULL,NULL,$2,$3,$4,$5,$6,$7,$8,NULL"),
            complete_one: call("_apply_one", "$1,NULL,NULL,$5,$2,$3,$4,NULL,NULL,$6,NULL,NULL"),
            append_one: call("_apply_one", "$1,NULL,NULL,$4,NULL,$2,$3,NULL,NULL,NULL,NULL,$5"),
            swap: call("_swap", &format!("NULL,{}", from(1, 14))),
            purge: call("_purge", "NULL,NULL,$1,$2"),
            scan: call("_scan", &format!("$1,NULL,NULL,NULL,NULL,NULL,{}", from(2, 9))),
            time,
        }
    }

    /// The calls that requests make.
    pub(crate) fn frequent(&self) -> [&str; 5] {
        [&self.apply, &self.claim_one, &self.complete_one, &self.append_one, &self.swap]
    }

    pub(crate) async fn now(&self, client: &Client) -> Result<Now, Failure> {
        let asked = self.time.ask();
        let reading = match asked.custom {
            Some(reading) => reading,
            None => {
                let row = client.query_typed(&format!("SELECT {CLOCK}"), &[]).await?.pop();
                row.ok_or_else(malformed)?.try_get(0)?
            }
        };
        Ok(self.time.observe(asked, Timestamp(reading)))
    }

    /// Takes commands in order of id, no id twice. Gives what each one found, and the store's time.
    /// An Append adds all of `entries` that have its id.
    pub(crate) async fn apply(
        &self,
        client: &Session,
        commands: &[&Command],
        entries: &[(&RecordId, &Entry)],
    ) -> Result<Vec<Answer>, Failure> {
        let asked = self.time.ask();
        let row = match commands {
            [Command { id, action: Action::Claim(claim) }] => {
                let parameters: [Parameter; _] = [
                    (&asked.custom, Type::INT8),
                    (&asked.latest, Type::INT8),
                    (&&id.0[..], Type::BYTEA),
                    (&&claim.token.0[..], Type::BYTEA),
                    (&&claim.fingerprint.0[..], Type::BYTEA),
                    (&micros(claim.lease), Type::INT8),
                    (&retention_micros(claim.retention), Type::INT8),
                    (&bytes(claim.label.as_ref()), Type::BYTEA),
                ];
                call(client, &self.claim_one, &parameters).await?
            }
            [Command { id, action: Action::Complete { token, response, keep_for } }] => {
                let parameters: [Parameter; _] = [
                    (&asked.custom, Type::INT8),
                    (&asked.latest, Type::INT8),
                    (&&id.0[..], Type::BYTEA),
                    (&&token.0[..], Type::BYTEA),
                    (&&response.0[..], Type::BYTEA),
                    (&micros(*keep_for), Type::INT8),
                ];
                call(client, &self.complete_one, &parameters).await?
            }
            [Command { id, action: Action::Append { token, entry } }] if entries.len() == 1 => {
                let parameters: [Parameter; _] = [
                    (&asked.custom, Type::INT8),
                    (&&id.0[..], Type::BYTEA),
                    (&&token.0[..], Type::BYTEA),
                    (&&entry.sealed.0[..], Type::BYTEA),
                    (&i64::from(entry.number), Type::INT8),
                ];
                call(client, &self.append_one, &parameters).await?
            }
            _ => return self.apply_many(client, commands, entries, asked).await,
        };
        let found = match (row.try_get("written")?, row.try_get("state")?) {
            (Some(true), _) => Ok(Found::Written),
            (_, None) => Ok(Found::Read(None)),
            (_, Some(state)) => read(state, row.try_get("sealed")?, 0),
        };
        let now = self.time.observe(asked, Timestamp(row.try_get("now_at")?));
        Ok(vec![found.map(|found| (found, now))])
    }

    /// Like [`apply`](Self::apply), but only reads each command's record.
    pub(crate) async fn look(
        &self,
        client: &Session,
        commands: &[&Command],
    ) -> Result<Vec<Answer>, Failure> {
        let inspect = |command: &&Command| Command { id: command.id, action: Action::Inspect };
        let inspections: Vec<_> = commands.iter().map(inspect).collect();
        self.apply(client, &inspections.iter().collect::<Vec<_>>(), &[]).await
    }

    async fn apply_many(
        &self,
        client: &Session,
        commands: &[&Command],
        entries: &[(&RecordId, &Entry)],
        asked: Asked,
    ) -> Result<Vec<Answer>, Failure> {
        let mut claims: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = Default::default();
        let mut completes: (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = Default::default();
        let mut appends: (Vec<_>, Vec<_>) = Default::default();
        let mut releases: (Vec<_>, Vec<_>) = Default::default();
        let mut reads = Vec::new();
        for Command { id, action } in commands {
            let id = &id.0[..];
            match action {
                Action::Claim(claim) => claims.extend([(
                    id,
                    &claim.fingerprint.0[..],
                    &claim.token.0[..],
                    micros(claim.lease),
                    retention_micros(claim.retention),
                    bytes(claim.label.as_ref()),
                )]),
                Action::Append { token, .. } => appends.extend([(id, &token.0[..])]),
                Action::Complete { token, response, keep_for } => {
                    completes.extend([(id, &token.0[..], &response.0[..], micros(*keep_for))]);
                }
                Action::Release { token } => releases.extend([(id, &token.0[..])]),
                Action::Renew { .. }
                | Action::Lapse { .. }
                | Action::Schedule { .. }
                | Action::Inspect
                | Action::Forget
                | Action::Swap(_) => reads.push(id),
            }
        }
        let entries = entry_columns(entries.iter().copied());
        let parameters: [Parameter; _] = [
            (&asked.custom, Type::INT8),
            (&asked.latest, Type::INT8),
            (&or_null(claims.0), Type::BYTEA_ARRAY),
            (&or_null(claims.1), Type::BYTEA_ARRAY),
            (&or_null(claims.2), Type::BYTEA_ARRAY),
            (&or_null(claims.3), Type::INT8_ARRAY),
            (&or_null(claims.4), Type::INT8_ARRAY),
            (&or_null(claims.5), Type::BYTEA_ARRAY),
            (&or_null(appends.0), Type::BYTEA_ARRAY),
            (&or_null(appends.1), Type::BYTEA_ARRAY),
            (&or_null(entries.0), Type::BYTEA_ARRAY),
            (&or_null(entries.1), Type::INT8_ARRAY),
            (&or_null(entries.2), Type::BYTEA_ARRAY),
            (&or_null(completes.0), Type::BYTEA_ARRAY),
            (&or_null(completes.1), Type::BYTEA_ARRAY),
            (&or_null(completes.2), Type::BYTEA_ARRAY),
            (&or_null(completes.3), Type::INT8_ARRAY),
            (&or_null(releases.0), Type::BYTEA_ARRAY),
            (&or_null(releases.1), Type::BYTEA_ARRAY),
            (&or_null(reads), Type::BYTEA_ARRAY),
        ];
        let row = call(client, &self.apply, &parameters).await?;

        let position = |id: &[u8]| {
            commands.binary_search_by(|command| command.id.0[..].cmp(id)).map_err(|_| malformed())
        };
        let now = self.time.observe(asked, Timestamp(row.try_get("now_at")?));
        let mut found: Vec<_> = commands.iter().map(|_| Ok((Found::Read(None), now))).collect();
        for id in array(&row, "written")?.into_iter().flatten() {
            found[position(id)?] = Ok((Found::Written, now));
        }
        let mut bytes_before = 0;
        for (state, response) in array(&row, "states")?.into_iter().zip(array(&row, "responses")?) {
            let state = state.ok_or_else(malformed)?;
            let id = state.get(..size_of::<RecordId>()).ok_or_else(malformed)?;
            found[position(id)?] = read(state, response, bytes_before).map(|it| (it, now));
            bytes_before += response.map_or(0, <[u8]>::len);
        }
        Ok(found)
    }

    /// Says of each change whether it was made.
    pub(crate) async fn swap(
        &self,
        client: &Session,
        writes: &[Write],
    ) -> Result<Vec<Result<(), Missed>>, Failure> {
        fn column<'a, T>(writes: &'a [Write], get: impl Fn(&'a Record) -> T) -> Vec<Option<T>> {
            writes.iter().map(|write| write.to.as_ref().map(&get)).collect()
        }
        let ids: Vec<_> = writes.iter().map(|write| &write.id.0[..]).collect();
        let states: Vec<_> = writes
            .iter()
            .map(|it| it.from.as_ref().map(|from| state::encode(it.id, from)))
            .collect();
        let kinds: Vec<_> = writes.iter().map(|write| write.kind).collect();
        let leases = column(writes, |to| match to.phase {
            Phase::InFlight { lease_until, .. } => Some(lease_until.0),
            Phase::Completed(_) => None,
        });
        let takeovers =
            column(writes, |to| matches!(to.phase, Phase::InFlight { taken_over: true, .. }));
        let entries = writes.iter().flat_map(|it| it.entries.iter().map(|entry| (&it.id, entry)));
        let entries = entry_columns(entries);
        let parameters: [Parameter; _] = [
            (&ids, Type::BYTEA_ARRAY),
            (&states, Type::BYTEA_ARRAY),
            (&kinds, Type::TEXT_ARRAY),
            (&column(writes, |to| &to.owner.0[..]), Type::BYTEA_ARRAY),
            (&leases, Type::INT8_ARRAY),
            (&column(writes, |to| &to.fingerprint.0[..]), Type::BYTEA_ARRAY),
            (&column(writes, |to| to.expires_at.0), Type::INT8_ARRAY),
            (&takeovers, Type::BOOL_ARRAY),
            (&column(writes, |to| bytes(to.response())), Type::BYTEA_ARRAY),
            (&column(writes, |to| bytes(to.label.as_ref())), Type::BYTEA_ARRAY),
            (&column(writes, |to| to.finish_at().map(|at| at.0)), Type::INT8_ARRAY),
            (&or_null(entries.0), Type::BYTEA_ARRAY),
            (&or_null(entries.1), Type::INT8_ARRAY),
            (&or_null(entries.2), Type::BYTEA_ARRAY),
        ];
        let row = call(client, &self.swap, &parameters).await?;
        let written: HashSet<_> = array(&row, "written")?.into_iter().flatten().collect();
        Ok(ids.iter().map(|id| written.contains(id).then_some(()).ok_or(Missed::Busy)).collect())
    }

    pub(crate) async fn purge(&self, client: &Session, limit: usize) -> Result<Purged, Failure> {
        // The clock is read first, so that a step is noticed before anything is deleted.
        let ended_by = self.now(client).await?.earliest;
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let parameters: [Parameter; _] = [(&ended_by.0, Type::INT8), (&limit, Type::INT8)];
        let row = call(client, &self.purge, &parameters).await?;
        let records = usize::try_from(row.try_get::<_, i64>("purged")?).map_err(|_| malformed())?;
        let ids = array(&row, "unfinished")?.into_iter().flatten();
        Ok(Purged { records, unfinished: ids.filter_map(state::id).collect() })
    }
}

pub(crate) async fn call(
    client: &Session,
    sql: &str,
    parameters: &[Parameter<'_>],
) -> Result<Row, Failure> {
    client.call(sql, parameters).await?.pop().ok_or_else(malformed)
}

/// `bytes_before` counts the responses that come earlier in the reply.
fn read(state: &[u8], response: Option<&[u8]>, bytes_before: usize) -> Result<Found, Missed> {
    match state::decode(state, response) {
        Some(Some(record)) => Ok(Found::Read(Some(record))),
        Some(None) if bytes_before >= REPLY_BYTES => Err(Missed::Busy),
        _ => Err(Missed::Failed(damaged(state.get(..size_of::<RecordId>()).unwrap_or(state)))),
    }
}

pub(crate) fn array<'a>(row: &'a Row, column: &str) -> Result<Vec<Option<&'a [u8]>>, Failure> {
    Ok(row.try_get::<_, Option<_>>(column)?.unwrap_or_default())
}

fn bytes(sealed: Option<&Sealed>) -> Option<&[u8]> {
    sealed.map(|sealed| &sealed.0[..])
}

fn entry_columns<'a>(
    entries: impl Iterator<Item = (&'a RecordId, &'a Entry)>,
) -> (Vec<&'a [u8]>, Vec<i64>, Vec<&'a [u8]>) {
    entries.map(|(id, entry)| (&id.0[..], i64::from(entry.number), &entry.sealed.0[..])).collect()
}

/// Postgres handles NULL faster than an empty array.
fn or_null<T>(values: Vec<T>) -> Option<Vec<T>> {
    Some(values).filter(|values| !values.is_empty())
}

pub(crate) fn micros(duration: Duration) -> i64 {
    Timestamp(0).after(duration).0
}

fn retention_micros(retention: Retention) -> i64 {
    retention.expiry(Timestamp(0)).0
}

pub(crate) fn malformed() -> Failure {
    Failure::Unknown(StoreError::new(
        "the Postgres store's reply is malformed; undo any change made by hand to its tables or procedures",
    ))
}
