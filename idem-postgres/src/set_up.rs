//! Finds the store in its database, or creates it.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, IsolationLevel};

use crate::error::describe;
use crate::schema::{DURABLE, Names, VERSION, quote};

/// One lock for every store in a database, since two may need the same new schema. It spells "idem".
const SET_UP_LOCK: i64 = 0x6964_656d;

/// Why the store cannot be used, and the fix.
pub(crate) struct Unusable(pub(crate) String);

impl From<Error> for Unusable {
    fn from(error: Error) -> Self {
        let fix = match error.code() {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                "; grant this role the right, or have a migration run `Builder::setup_sql`"
            }
            Some(&SqlState::DUPLICATE_TABLE | &SqlState::DUPLICATE_FUNCTION) => {
                "; drop it if it is left over, or choose another name with `Builder::table`"
            }
            Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => "; connect to the primary",
            _ => "",
        };
        Self(format!("{}{fix}", describe(&error)))
    }
}

pub(crate) async fn current_schema(client: &Client) -> Result<String, Unusable> {
    let row = client.query_typed_one("SELECT current_schema()::text", &[]).await?;
    row.try_get::<_, Option<String>>(0)?.ok_or_else(|| {
        Unusable(
            "this role may use no schema on its search path; name one with `Builder::schema`"
                .into(),
        )
    })
}

/// Returns the store's id.
pub(crate) async fn find_or_create(client: &mut Client, names: &Names) -> Result<String, Unusable> {
    if look(client, names).await? != Present::Store {
        create(client, names).await?;
    }
    let meta = format!("SELECT version, store_id FROM {}", names.qualified("_meta"));
    let meta = client.query_typed_one(&meta, &[]).await?;
    let version: i32 = meta.try_get(0)?;
    if version != VERSION {
        let found = format!("its schema is version {version} and this idem reads {VERSION}");
        return Err(Unusable(format!("{found}; upgrade idem")));
    }
    check_writable(client, names).await?;
    Ok(meta.try_get(1)?)
}

#[derive(PartialEq)]
enum Present {
    Nothing,
    Schema,
    Store,
}

/// Reads the catalog as a table: its caches may not yet show what another server has just created.
async fn look(client: &Client, names: &Names) -> Result<Present, Error> {
    let sql = "SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = $2 || '_meta')
               FROM pg_namespace n WHERE nspname = $1";
    let parameters = [(&names.schema as _, Type::TEXT), (&names.table as _, Type::TEXT)];
    Ok(match client.query_typed_opt(sql, &parameters).await? {
        None => Present::Nothing,
        Some(row) if row.try_get(0)? => Present::Store,
        Some(_) => Present::Schema,
    })
}

async fn create(client: &mut Client, names: &Names) -> Result<(), Error> {
    // At a higher level, the look after the lock would not see what the lock's last holder created.
    let transaction =
        client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start().await?;
    let lock = format!(
        "SET LOCAL idle_in_transaction_session_timeout = '5s';
         SELECT {DURABLE}, pg_advisory_xact_lock({SET_UP_LOCK})"
    );
    transaction.batch_execute(&lock).await?;
    let present = look(transaction.client(), names).await?;
    if present == Present::Nothing {
        transaction.batch_execute(&format!("CREATE SCHEMA {}", quote(&names.schema))).await?;
    }
    if present != Present::Store {
        transaction.batch_execute(&names.set_up_sql()).await?;
    }
    transaction.commit().await
}

/// So that a replica or a missing grant fails now, and not at the first request.
async fn check_writable(client: &Client, names: &Names) -> Result<(), Unusable> {
    let sql = "SELECT current_setting('transaction_read_only')::boolean,
                      bool_and(has_table_privilege($1, it) AND has_table_privilege($2, it))
               FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) it";
    let (records, leases) = (names.qualified(""), names.qualified("_leases"));
    let row = client.query_typed_one(sql, &[(&records, Type::TEXT), (&leases, Type::TEXT)]).await?;
    if row.try_get(0)? {
        return Err(Unusable("the database is read-only; connect to the primary".into()));
    }
    if !row.try_get::<_, bool>(1)? {
        return Err(Unusable(format!(
            "this role cannot write to it; grant SELECT, INSERT, UPDATE and DELETE on {records} and {leases}"
        )));
    }
    Ok(())
}
