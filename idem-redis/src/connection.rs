//! One connection to one server, which sends a pipeline of scripts and keeps an eye on the server's settings.

use std::time::{Duration, Instant};

use idem_core::StoreError;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionInfo, Pipeline, RedisResult, Value};

use crate::error::{failed, refused};
use crate::safety::{Demands, Verdict};
use crate::scripts::Script;

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// For a caller with no deadline of its own.
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);
const REPLICA_PATIENCE_MILLIS: u32 = 2000;
/// How long what a server said of its settings is believed.
const TRUST: Duration = Duration::from_secs(1);

/// One run of a script.
pub(crate) struct Request<'a> {
    pub(crate) script: &'a Script,
    pub(crate) key: &'a str,
    pub(crate) arguments: &'a [Vec<u8>],
    /// The server does not know the script by its hash.
    pub(crate) with_source: bool,
    /// The key is moving to this server.
    pub(crate) is_asking: bool,
}

/// Why a pipeline gave no answers. Any part of it may have run.
pub(crate) enum Broken {
    /// Another connection might do.
    Closed(StoreError),
    Failed(StoreError),
}

#[derive(Debug)]
pub(crate) struct Connection {
    inner: MultiplexedConnection,
    demands: Demands,
    checked: Instant,
    /// Why the server must be given no new records.
    danger: Option<String>,
}

pub(crate) async fn dial(info: ConnectionInfo) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_PATIENCE))
        .set_response_timeout(Some(ANSWER_PATIENCE));
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    let client = Client::open(info.set_tcp_settings(tcp))?;
    client.get_multiplexed_async_connection_with_config(&config).await
}

impl Connection {
    pub(crate) async fn open(info: ConnectionInfo, demands: Demands) -> Result<Self, StoreError> {
        let address = info.addr().to_string();
        let open = async {
            let fix = "check that it is running there, the user and password, and that the scheme is \
                       `rediss` if it uses TLS";
            let unreachable = |error| format!("{error}; {fix}");
            let inner = dial(info).await.map_err(unreachable)?;
            let mut connection = Self { inner, demands, checked: Instant::now(), danger: None };
            let mut questions = Pipeline::new();
            demands.ask(&mut questions);
            let replies = connection.exchange(&questions).await.map_err(unreachable)?;
            if let Some(Value::ServerError(error)) = replies.first()
                && error.code() == "NOAUTH"
            {
                return Err("it needs a password; write `redis://USER:PASSWORD@HOST`".into());
            }
            connection.heed(&mut replies.into_iter())?;
            Ok(connection)
        };
        open.await
            .map_err(|why: String| refused(format!("cannot use the server at {address}: {why}")))
    }

    /// Answers each request, in one round trip. One that was held back has an error.
    pub(crate) async fn run(
        &mut self,
        requests: &[Request<'_>],
    ) -> Result<Vec<Result<Value, StoreError>>, Broken> {
        let mut pipeline = Pipeline::with_capacity(requests.len() + 3);
        let checks = self.danger.is_some() || self.checked.elapsed() >= TRUST;
        if checks {
            self.demands.ask(&mut pipeline);
        }
        let danger = self.danger.clone();
        let held_back =
            |request: &Request| danger.as_ref().filter(|_| request.script.role.creates_records);
        let sent = || requests.iter().filter(|request| held_back(request).is_none());
        for request in sent() {
            if request.is_asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(request.command());
        }
        let replicas = self.demands.replicas;
        let waits = replicas > 0 && sent().any(|request| request.script.role.waits_for_replicas);
        if waits {
            pipeline.cmd("WAIT").arg(replicas).arg(REPLICA_PATIENCE_MILLIS);
        }

        let mut replies = match self.exchange(&pipeline).await {
            Ok(replies) => replies.into_iter(),
            Err(error) if error.is_timeout() => return Err(Broken::Failed(failed(error))),
            Err(error) => return Err(Broken::Closed(failed(error))),
        };
        if checks {
            self.heed(&mut replies).map_err(|why| Broken::Closed(failed(why)))?;
        }
        if let Some(danger) = &self.danger
            && sent().any(|request| request.script.role.creates_records)
        {
            return Err(Broken::Failed(failed(danger)));
        }
        let answers: Vec<_> = requests
            .iter()
            .map(|request| match held_back(request) {
                Some(danger) => Err(refused(danger)),
                None => Ok(replies.nth(request.is_asking.into()).unwrap_or_default()),
            })
            .collect();
        // A server that only sent every request elsewhere has nothing to confirm.
        if waits && answers.iter().any(|answer| matches!(answer, Ok(Value::Array(_)))) {
            confirm(replies.next(), replicas).map_err(Broken::Failed)?;
        }
        Ok(answers)
    }

    async fn exchange(&mut self, pipeline: &Pipeline) -> RedisResult<Vec<Value>> {
        self.inner.send_packed_commands(pipeline, 0, pipeline.len()).await
    }

    fn heed(&mut self, replies: &mut impl Iterator<Item = Value>) -> Result<(), String> {
        self.checked = Instant::now();
        self.danger = match self.demands.judge(replies) {
            Verdict::Safe => None,
            Verdict::Unsafe(danger) => Some(danger),
            Verdict::Unusable(why) => return Err(why),
        };
        Ok(())
    }
}

impl Request<'_> {
    fn command(&self) -> Cmd {
        let (name, script) = match self.with_source {
            true => ("EVAL", &self.script.source),
            false => ("EVALSHA", &self.script.hash),
        };
        let bytes: usize = self.arguments.iter().map(Vec::len).sum();
        let mut command =
            Cmd::with_capacity(4 + self.arguments.len(), 8 + script.len() + self.key.len() + bytes);
        command.arg(name).arg(script).arg("1").arg(self.key).arg(self.arguments);
        command
    }
}

fn confirm(waited: Option<Value>, replicas: u16) -> Result<(), StoreError> {
    let why = match waited {
        Some(Value::Int(confirmed)) if confirmed >= replicas.into() => return Ok(()),
        Some(Value::Int(confirmed)) => {
            format!("{confirmed} of {replicas} replicas confirmed a write")
        }
        Some(Value::ServerError(error)) => {
            format!("the server does not wait for replicas ({error})")
        }
        _ => "the server does not wait for replicas".into(),
    };
    Err(failed(format!("{why}; bring the replicas back, or lower `replicas` in the URL")))
}
