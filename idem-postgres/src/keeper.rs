//! The store's own thread and its one connection, which renews leases and looks in on stalled calls.
//!
//! Neither waits for the application's runtime, or for a caller to be polled.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use idem_core::{Command, Outcome, StoreError};
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::ask::{ask, is_writable};
use crate::error::{failed_with, no_answer, none_failed, not_sent, still_waiting};
use crate::pooler::greeted_pid;
use crate::records::Records;
use crate::session::Session;
use crate::source::{Driver, Source};

/// How long a renewal may keep other work waiting, if its caller never gives up on it.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(5);
/// How long a dropped renewal has to end by itself.
const GRACE: Duration = Duration::from_millis(250);
/// How long the server has to answer what needs no lock and no disk.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);
/// How long a cancel request has to reach the server.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);
/// How often a lost connection is opened again, so as to have it before the server fills up.
const REOPEN_EVERY: Duration = Duration::from_secs(1);
/// How long after a command that goes on. Then a database that has scaled to zero is left asleep.
const REOPEN_FOR: Duration = Duration::from_secs(3 * 60);
/// How long a backend is given to exit before another takes its place.
const EXIT_TIME: Duration = Duration::from_millis(100);

type Renewed = Result<Vec<Outcome>, StoreError>;

enum Job {
    Renew(Vec<Command>, oneshot::Sender<Renewed>),
    FindStalled(Option<i32>, oneshot::Sender<Option<Stalled>>),
}

/// The calls of this store that the server has been running for a while.
pub(crate) enum Stalled {
    /// Whether the backend that was asked about has one.
    OnBackend(bool),
    /// How many there are. Behind a pooler no connection has a backend of its own.
    InAll(usize),
}

impl Stalled {
    /// Whether the connection that was asked about, as one of `overdue`, waits for nothing.
    pub(crate) fn shows_silence(&self, overdue: usize) -> bool {
        match *self {
            Self::OnBackend(is_running) => !is_running,
            Self::InAll(running) => running < overdue,
        }
    }
}

/// When the store was last given a command.
#[derive(Debug, Default)]
struct LastUse(Mutex<Option<Instant>>);

impl LastUse {
    fn note(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    fn is_recent(&self, now: Instant) -> bool {
        self.0.lock().is_some_and(|at| now < at + REOPEN_FOR)
    }
}

/// Ends the thread, with its tasks and its connection, when it is dropped.
#[derive(Debug)]
pub(crate) struct Running {
    _stop: oneshot::Sender<()>,
}

#[derive(Clone, Debug)]
pub(crate) struct Keeper {
    jobs: mpsc::UnboundedSender<Job>,
    runtime: Handle,
    last_use: Arc<LastUse>,
}

impl Keeper {
    /// Returns once the connection is open.
    pub(crate) async fn start(
        source: Arc<Source>,
        records: Arc<Records>,
    ) -> Result<(Self, Running), String> {
        let (jobs, queue) = mpsc::unbounded_channel();
        let (stop, stopped) = oneshot::channel();
        let (report, started) = oneshot::channel();
        let last_use = Arc::<LastUse>::default();
        let mut worker = Worker {
            source,
            records,
            last_use: last_use.clone(),
            queue,
            client: None,
            abandoned: None,
        };
        let work = move || {
            let runtime = match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(Err(no_thread(error)))),
            };
            let serve = async {
                let opened = worker.connect().await;
                let _ = report.send(opened.map(|client| {
                    worker.client = Some(client);
                    Handle::current()
                }));
                worker.serve().await;
            };
            runtime.block_on(async {
                tokio::select! {
                    () = serve => {}
                    _ = stopped => {}
                }
            });
        };
        thread::Builder::new().name("idem-postgres".into()).spawn(work).map_err(no_thread)?;
        let runtime = started.await.map_err(no_thread)??;
        Ok((Self { jobs, runtime, last_use }, Running { _stop: stop }))
    }

    pub(crate) fn note_use(&self) {
        self.last_use.note();
    }

    pub(crate) async fn renew(&self, commands: Vec<Command>) -> Renewed {
        let (reply, renewed) = oneshot::channel();
        let _ = self.jobs.send(Job::Renew(commands, reply));
        renewed.await.map_err(|_| failed_with("its thread has ended; restart the process"))?
    }

    /// Asks about the connection that was greeted with `pid`. `None` if the server does not answer.
    pub(crate) async fn find_stalled(&self, pid: Option<i32>) -> Option<Stalled> {
        let (reply, stalled) = oneshot::channel();
        self.jobs.send(Job::FindStalled(pid, reply)).ok()?;
        stalled.await.ok()?
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(task);
    }
}

/// A backend that waits for its client is left out: its connection has gone silent. The role is reset
/// because only the one that logged in may see its own backends.
fn count_sql(tag: &str, backend: Option<i32>) -> String {
    let backend = backend.map_or(String::new(), |pid| format!("AND pid = {pid}"));
    format!(
        "SET LOCAL ROLE NONE;
         SELECT count(*) FROM pg_stat_activity
         WHERE starts_with(query, 'CALL {tag}') {backend}
           AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'
           AND query_start < clock_timestamp() - interval '250 milliseconds'"
    )
}

struct Worker {
    source: Arc<Source>,
    records: Arc<Records>,
    last_use: Arc<LastUse>,
    queue: mpsc::UnboundedReceiver<Job>,
    client: Option<Session>,
    /// Holds the connection of a renewal that could not be ended, until it answers. With its process id.
    abandoned: Option<(JoinHandle<()>, Option<i32>)>,
}

impl Worker {
    async fn serve(mut self) {
        loop {
            match timeout(REOPEN_EVERY, self.queue.recv()).await {
                Ok(Some(Job::Renew(commands, reply))) => self.renew(&commands, reply).await,
                Ok(Some(Job::FindStalled(_, reply))) if reply.is_closed() => {}
                Ok(Some(Job::FindStalled(pid, reply))) => {
                    let _ = reply.send(self.find_stalled(pid).await);
                }
                Ok(None) => return,
                Err(_) if self.last_use.is_recent(Instant::now()) => {
                    self.client = self.connect().await.ok()
                }
                Err(_) => {}
            }
        }
    }

    /// Takes the connection, or opens one if it is lost.
    async fn connect(&mut self) -> Result<Session, String> {
        if let Some(client) = self.client.take().filter(|client| !client.is_closed()) {
            return Ok(client);
        }
        self.records.begin_session(self.source.open(Driver::ThisRuntime).await?).await
    }

    async fn renew(&mut self, commands: &[Command], mut reply: oneshot::Sender<Renewed>) {
        if let Some((abandoned, pid)) = self.abandoned.take() {
            if !abandoned.is_finished()
                && !self.find_stalled(pid).await.is_some_and(|it| it.shows_silence(1))
            {
                self.abandoned = Some((abandoned, pid));
                return drop(reply.send(Err(still_waiting())));
            }
            abandoned.abort();
        }
        let mut first_error = None;
        while !reply.is_closed() {
            let client = match self.connect().await {
                Ok(client) => client,
                Err(reason) => {
                    return drop(reply.send(Err(first_error.unwrap_or(not_sent(reason)))));
                }
            };
            let answer = tokio::select! {
                biased;
                () = reply.closed() => None,
                answer = self.records.apply(&client, commands) => Some(answer),
                () = self.holding_others_up() => None,
            };
            let error = match answer {
                Some(Ok(outcomes)) => {
                    if none_failed(&outcomes) {
                        self.client = Some(client);
                    } else {
                        self.keep_if_writable(client).await;
                    }
                    return drop(reply.send(Ok(outcomes)));
                }
                Some(Err(error)) => error,
                None => {
                    let _ = reply.send(Err(failed_with(no_answer(RENEWAL_PATIENCE))));
                    return self.abandon(client).await;
                }
            };
            // This connection is seldom used, so it may have broken or turned read-only long ago.
            self.keep_if_writable(client).await;
            if self.client.is_some() || first_error.is_some() {
                let unsure = first_error.filter(StoreError::may_have_applied);
                return drop(reply.send(Err(unsure.unwrap_or(error))));
            }
            first_error = Some(error);
        }
    }

    async fn keep_if_writable(&mut self, client: Session) {
        match timeout(ANSWER_PATIENCE, is_writable(&client)).await {
            Ok(Ok(true)) => self.client = Some(client),
            _ => close(client).await,
        }
    }

    async fn holding_others_up(&self) {
        sleep(RENEWAL_PATIENCE).await;
        while self.queue.is_empty() {
            sleep(GRACE).await;
        }
    }

    /// Frees the backend of a renewal that nobody waits for.
    ///
    /// Unlike other calls it may be cancelled, even as it waits for a standby: that leaves only a longer
    /// lease, and the next renewal writes and waits again.
    async fn abandon(&mut self, client: Session) {
        let ends_within = async |time| timeout(time, client.batch_execute("")).await.is_ok();
        if ends_within(GRACE).await {
            self.client = Some(client);
            return;
        }
        // PgBouncer 1.18 can crash on this driver's cancel request, which does not wait to be hung up on.
        // Otherwise two are sent, as one that comes between two statements does nothing.
        for _ in 0..if client.is_direct { 2 } else { 0 } {
            let Ok(Ok(())) = timeout(CANCEL_PATIENCE, self.source.cancel(&client)).await else {
                break;
            };
            if ends_within(ANSWER_PATIENCE).await {
                // A late request could cut short the next commit's wait, which would pass for a success.
                return close(client).await;
            }
        }
        let pid = greeted_pid(&client).await;
        let answered = tokio::spawn(async move { drop(client.batch_execute("").await) });
        self.abandoned = Some((answered, pid));
    }

    async fn find_stalled(&mut self, pid: Option<i32>) -> Option<Stalled> {
        let client = self.connect().await.ok()?;
        let backend = pid.filter(|_| client.is_direct);
        let sql = count_sql(&self.records.tag, backend);
        let count = match timeout(ANSWER_PATIENCE, ask(&client, &sql)).await {
            Ok(Ok(count)) => count.and_then(|count| count.parse().ok()),
            // A server that will not say must not keep silent connections in their places for ever.
            Ok(Err(error)) if error.as_db_error().is_some() => None,
            _ => {
                close(client).await;
                return None;
            }
        };
        self.client = Some(client);
        let count = count.unwrap_or(0);
        Some(if backend.is_some() { Stalled::OnBackend(count > 0) } else { Stalled::InAll(count) })
    }
}

pub(crate) async fn close(client: Session) {
    drop(client);
    sleep(EXIT_TIME).await;
}

fn no_thread(error: impl std::error::Error) -> String {
    format!("its thread did not start: {error}; raise the limits on threads and open files")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_is_recent_for_less_than_the_five_minutes_after_which_databases_sleep() {
        let (last_use, before) = (LastUse::default(), Instant::now());
        last_use.note();
        assert!(last_use.is_recent(before + Duration::from_secs(60)));
        assert!(!last_use.is_recent(Instant::now() + Duration::from_secs(4 * 60)));
    }
}
