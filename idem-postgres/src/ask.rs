//! Asks the server a question that has one short answer.

use tokio_postgres::{Client, Error, SimpleQueryMessage};

pub(crate) async fn is_writable(client: &Client) -> Result<bool, Error> {
    Ok(ask(client, "SHOW transaction_read_only").await?.as_deref() == Some("off"))
}

/// Gives the first value that `sql` returns.
pub(crate) async fn ask(client: &Client, sql: &str) -> Result<Option<String>, Error> {
    Ok(client.simple_query(sql).await?.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(0).ok().flatten().map(String::from),
        _ => None,
    }))
}
