//! Saves a response inside the application's own transaction.

use idem_core::{Save, SaveError, Transaction};

use crate::KIND;
use crate::open::HAS_STORE;

const IS_THIS_STORE: &str = "SELECT EXISTS (SELECT 1 FROM idem_meta WHERE store_id = ?)";
/// Expiry is not checked: while the row is here under this token, nobody else has run.
const COMPLETE: &str = "UPDATE idem_records SET response = ?, lease_until = NULL, taken_over = 0
                        WHERE id = ? AND owner = ? AND response IS NULL";

/// Marks this crate's implementations of [`Transaction`]. It is always inferred.
#[derive(Debug)]
pub enum Sqlite {}

fn require<E>(holds: bool, otherwise: SaveError<E>) -> Result<(), SaveError<E>> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// The transaction should be `BEGIN IMMEDIATE`, and short: it holds the lock that the store needs too.
impl Transaction<Sqlite> for &rusqlite::Transaction<'_> {
    type Saved = Result<(), SaveError<rusqlite::Error>>;

    fn save(self, save: Option<Save>) -> Self::Saved {
        let Some(Save { location, id, token, response, .. }) = save else { return Ok(()) };
        let here = location.kind == KIND
            && self.prepare_cached(HAS_STORE)?.query_row([], |row| row.get(0))?
            && self.prepare_cached(IS_THIS_STORE)?.query_row([location.id], |row| row.get(0))?;
        require(here, SaveError::WrongDatabase)?;
        let saved = self.prepare_cached(COMPLETE)?.execute((&response.0[..], id.0, token.0))?;
        require(saved == 1, SaveError::LeaseLost)
    }
}

/// The transaction should come from `begin_with("BEGIN IMMEDIATE")`, and be short.
#[cfg(feature = "sqlx")]
impl<'a> Transaction<Sqlite> for &'a mut sqlx::Transaction<'_, sqlx::Sqlite> {
    type Saved = futures_util::future::BoxFuture<'a, Result<(), SaveError<sqlx::Error>>>;

    fn save(self, save: Option<Save>) -> Self::Saved {
        let connection: &'a mut sqlx::SqliteConnection = self;
        Box::pin(async move {
            let Some(Save { location, id, token, response, .. }) = save else { return Ok(()) };
            let here = location.kind == KIND
                && sqlx::query_scalar(HAS_STORE).fetch_one(&mut *connection).await?
                && sqlx::query_scalar(IS_THIS_STORE)
                    .bind(location.id)
                    .fetch_one(&mut *connection)
                    .await?;
            require(here, SaveError::WrongDatabase)?;
            let complete =
                sqlx::query(COMPLETE).bind(&response.0[..]).bind(&id.0[..]).bind(&token.0[..]);
            require(complete.execute(connection).await?.rows_affected() == 1, SaveError::LeaseLost)
        })
    }
}
