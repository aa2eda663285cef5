//! Gets each call to the server that holds its key, over connections that one caller has to itself.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::join_all;
use idem_core::StoreError;
use idem_core::remote::Missed;
use redis::Value;
use tokio::time::timeout;

use crate::connection::{Broken, Connection, Request};
use crate::error::{failed, malformed, refused};
use crate::routes::{IDENTITY, Node, Routes, SHARDS};
use crate::safety::{Demands, EVICTS};
use crate::scripts::Script;

/// Enough for a few servers that are down, a redirection of each kind and a script that is not loaded.
const MOST_HOPS: usize = 10;
/// The errors that a script can only get before its first write.
const BEFORE_ANY_WRITE: [&str; 9] = [
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "NOREPLICAS",
    "READONLY",
    "TRYAGAIN",
    "WRONGTYPE",
];

/// The servers, and the store's keys on them.
#[derive(Debug)]
pub(crate) struct Servers {
    pub(crate) routes: Routes,
    pub(crate) demands: Demands,
    /// By place.
    keys: Vec<String>,
}

impl Servers {
    pub(crate) fn new(routes: Routes, demands: Demands, prefix: &str) -> Self {
        let mut keys: Vec<_> = (0..SHARDS).map(|shard| format!("{prefix}:{shard:02x}")).collect();
        keys.insert(IDENTITY, format!("{prefix}:store"));
        Self { routes, demands, keys }
    }
}

pub(crate) struct Call {
    pub(crate) place: usize,
    pub(crate) script: &'static Script,
    pub(crate) arguments: Vec<Vec<u8>>,
}

/// A call that has not been answered yet.
#[derive(Clone, Copy)]
struct Pending {
    call: usize,
    with_source: bool,
    asks: Option<Node>,
}

#[derive(Debug, Default)]
pub(crate) struct Link {
    connections: HashMap<Node, Connection>,
    /// While other servers have calls too, one that takes longer than this counts as down. Its calls are
    /// reported as not applied, so this is only for those that do no harm if they were.
    pub(crate) straggler_patience: Option<Duration>,
}

/// What came of one pipeline.
enum Trip {
    Answered(Connection, Vec<Result<Value, StoreError>>),
    NotSent(StoreError),
    /// An idle connection turned out to be closed, as after a restart.
    Stale,
    Unknown(StoreError),
}

enum Next {
    Answer(Result<Value, Missed>),
    Again(Pending),
}

/// Doubts a server unless it has answered, so that a call which is dropped at its deadline does too.
struct DoubtOnDrop<'a>(&'a Routes, Option<Node>);

impl Drop for DoubtOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(node) = self.1 {
            self.0.doubt(node);
        }
    }
}

impl Link {
    /// Answers each call. After an error, any of them may have taken effect.
    pub(crate) async fn send(
        &mut self,
        servers: &Servers,
        calls: &[Call],
    ) -> Result<Vec<Result<Value, Missed>>, StoreError> {
        let routes = &servers.routes;
        let mut answers = vec![None; calls.len()];
        let mut attempts: Vec<_> =
            (0..calls.len()).map(|call| Pending { call, with_source: false, asks: None }).collect();
        let mut down = HashMap::<Node, StoreError>::new();
        let mut perhaps_ran = Vec::new();
        for _ in 0..MOST_HOPS {
            let (mut default_node, mut by_node) = (None, BTreeMap::<Node, Vec<Pending>>::new());
            for attempt in attempts.drain(..) {
                let node =
                    match (attempt.asks.or(routes.owner(calls[attempt.call].place)), &default_node)
                    {
                        (Some(node), _) => Ok(node),
                        (None, Some(default_node)) => Result::clone(default_node),
                        (None, None) => default_node
                            .insert(routes.default_node(|it| down.contains_key(&it)).await)
                            .clone(),
                    };
                match node.and_then(|node| down.get(&node).cloned().map_or(Ok(node), Err)) {
                    Ok(node) => by_node.entry(node).or_default().push(attempt),
                    Err(error) => answers[attempt.call] = Some(Err(Missed::Failed(error))),
                }
            }
            let has_others = by_node.len() > 1 || answers.iter().any(Option::is_some);
            let patience = self.straggler_patience.filter(|_| has_others);
            let trips = by_node.iter().map(|(&node, attempts)| {
                let trip = travel(servers, node, self.connections.remove(&node), calls, attempts);
                async move {
                    let Some(patience) = patience else { return trip.await };
                    let silent = |_| Trip::NotSent(refused("a node of the cluster is silent"));
                    timeout(patience, trip).await.unwrap_or_else(silent)
                }
            });
            let trips = join_all(trips).await;
            for ((node, sent), trip) in by_node.into_iter().zip(trips) {
                match trip {
                    Trip::Answered(connection, replies) => {
                        self.connections.insert(node, connection);
                        for (attempt, reply) in sent.into_iter().zip(replies) {
                            match heed(routes, node, calls[attempt.call].place, attempt, reply)? {
                                Next::Answer(answer) => answers[attempt.call] = Some(answer),
                                Next::Again(again) => attempts.push(again),
                            }
                        }
                    }
                    Trip::NotSent(error) => {
                        down.insert(node, error);
                        attempts.extend(sent);
                    }
                    Trip::Stale => {
                        perhaps_ran.extend(sent.iter().map(|attempt| attempt.call));
                        attempts.extend(sent);
                    }
                    Trip::Unknown(error) => return Err(error),
                }
            }
            if attempts.is_empty() {
                break;
            }
        }
        let lost =
            || Err(Missed::Failed(refused("no server would take its key; check the cluster")));
        let answers: Vec<_> = answers.into_iter().map(|it| it.unwrap_or_else(lost)).collect();
        for call in perhaps_ran {
            if let Err(Missed::Failed(error)) = &answers[call] {
                return Err(StoreError::new(error.to_string()));
            }
        }
        Ok(answers)
    }
}

async fn travel(
    servers: &Servers,
    node: Node,
    idle: Option<Connection>,
    calls: &[Call],
    attempts: &[Pending],
) -> Trip {
    let mut doubt = DoubtOnDrop(&servers.routes, Some(node));
    let was_idle = idle.is_some();
    let mut connection = match idle {
        Some(connection) => connection,
        None => match Connection::open(servers.routes.info(node), servers.demands).await {
            Ok(connection) => connection,
            Err(error) => return Trip::NotSent(error),
        },
    };
    let request = |&Pending { call, with_source, asks }: &Pending| {
        let Call { place, script, arguments } = &calls[call];
        let key = &servers.keys[*place];
        Request { script, key, arguments, with_source, is_asking: asks.is_some() }
    };
    let requests: Vec<_> = attempts.iter().map(request).collect();
    match connection.run(&requests).await {
        Ok(replies) => {
            doubt.1 = None;
            Trip::Answered(connection, replies)
        }
        Err(Broken::Closed(_))
            if was_idle && requests.iter().all(|it| it.script.role.is_safe_to_resend) =>
        {
            Trip::Stale
        }
        Err(Broken::Closed(error) | Broken::Failed(error)) => Trip::Unknown(error),
    }
}

/// Makes of a reply an answer or another attempt, unless it leaves in doubt what happened.
fn heed(
    routes: &Routes,
    node: Node,
    place: usize,
    attempt: Pending,
    reply: Result<Value, StoreError>,
) -> Result<Next, StoreError> {
    let error = match reply {
        Ok(Value::ServerError(error)) => error,
        reply => {
            if reply.is_ok() && attempt.asks.is_none() && routes.owner(place).is_none() {
                routes.learn(place, node);
            }
            return Ok(Next::Answer(reply.map_err(Missed::Failed)));
        }
    };
    let (code, details) = (error.code(), error.details().unwrap_or_default());
    let other = || routes.named_by(node, details).ok_or_else(malformed);
    let missed = match code {
        "NOSCRIPT" => return Ok(Next::Again(Pending { with_source: true, ..attempt })),
        "ASK" => return Ok(Next::Again(Pending { asks: Some(other()?), ..attempt })),
        "MOVED" => {
            routes.learn(place, other()?);
            return Ok(Next::Again(Pending { asks: None, ..attempt }));
        }
        "OOM" => Missed::Full,
        "EVICTS" => Missed::Failed(refused(EVICTS)),
        _ if BEFORE_ANY_WRITE.contains(&code) => {
            routes.doubt(node);
            Missed::Failed(refused(format!("{code} {details}")))
        }
        _ => return Err(failed(format!("{code} {details}"))),
    };
    Ok(Next::Answer(Err(missed)))
}
