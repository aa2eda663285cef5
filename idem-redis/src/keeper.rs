//! The store's own thread, which renews leases and follows the sentinels without the application's runtime.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use idem_core::{Command, Outcome, StoreError};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use crate::batch;
use crate::error::{cannot_open, failed, reason_of};
use crate::pool::Pool;
use crate::shards::Shards;

/// A node that is silent for this long must not cost the leases on the other nodes their renewal.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(1);

/// The thread ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Keeper {
    shards: Arc<Shards>,
    pool: Arc<Pool>,
    runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl Keeper {
    /// Returns once its connections are open, so as to have them before a server runs out.
    pub(crate) async fn start(shards: Arc<Shards>) -> Result<Self, StoreError> {
        let (stop, stopped) = oneshot::channel();
        let (report, started) = oneshot::channel();
        let pool = Arc::new(Pool::new());
        let on_the_thread = (shards.clone(), pool.clone());
        let work = move || match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                runtime.spawn(async move {
                    let (shards, pool) = on_the_thread;
                    let checked = pool.lend(async |link| shards.check(link).await).await;
                    let checked = checked.map_err(|error| cannot_open(reason_of(&error)));
                    let _ = report.send(checked.map(|()| Handle::current()));
                    shards.servers.routes.follow_sentinels().await;
                });
                let _ = runtime.block_on(stopped);
            }
            Err(error) => drop(report.send(Err(no_thread(error)))),
        };
        thread::Builder::new().name("idem-redis".into()).spawn(work).map_err(no_thread)?;
        let runtime = started.await.map_err(no_thread)??;
        Ok(Self { shards, pool, runtime, _stop: stop })
    }

    pub(crate) async fn renew(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        let (mut reply, renewed) = oneshot::channel();
        let (shards, pool) = (self.shards.clone(), self.pool.clone());
        self.runtime.spawn(async move {
            let renew = pool.lend(async |link| {
                link.straggler_patience = Some(STRAGGLER_PATIENCE);
                batch::apply(&shards, link, &commands).await
            });
            tokio::select! {
                outcomes = renew => drop(reply.send(outcomes)),
                () = reply.closed() => {}
            }
        });
        renewed.await.map_err(|_| failed("its thread has ended; restart the process"))?
    }
}

fn no_thread(error: impl std::error::Error) -> StoreError {
    cannot_open(format!(
        "its thread did not start: {error}; raise the limits on threads and open files"
    ))
}
