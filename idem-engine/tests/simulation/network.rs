//! One engine's way to the store, and all that goes wrong on it.

use std::future::pending;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use idem_core::{Command, Outcome, Profile, Sealed, Store, StoreError, async_trait};
use tokio::time::sleep;

use crate::history::{Grant, Weather};
use crate::sabotage;
use crate::world::{DEADLINE, World};

/// More than two leases.
pub(crate) const LATEST_ARRIVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    FailsBefore,
    /// Some or all of the batch takes effect.
    FailsAfter,
    /// Takes effect and is never answered.
    AnswerLost,
    /// Is answered around the deadline.
    Slow,
    Vanishes,
    /// Takes effect long after the engine has given up.
    Late,
    /// Is answered, and takes effect again later.
    Twice,
    Busy,
    /// Responses come back damaged.
    Garbled,
}

#[derive(Clone)]
pub(crate) struct Network {
    world: Arc<World>,
    engine: usize,
}

impl Network {
    pub(crate) fn new(world: Arc<World>, engine: usize) -> Self {
        Self { world, engine }
    }

    fn fault(&self) -> Fault {
        use Fault::*;
        let world = &self.world;
        match world.weather(self.engine) {
            Weather::Calm => None,
            Weather::Squall | Weather::Storm if world.chance(0.2) => None,
            Weather::Squall | Weather::Storm => world.choose(&[
                FailsBefore,
                FailsAfter,
                AnswerLost,
                Slow,
                Vanishes,
                Late,
                Twice,
                Busy,
                Garbled,
            ]),
            Weather::Cut => world.choose(&[FailsBefore, Vanishes]),
            Weather::Dead => Vanishes,
        }
    }

    async fn carry(&self, mut commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        let (world, fault) = (&self.world, self.fault());
        let broken = || Err(StoreError::new("the connection broke"));
        self.travel().await;
        match fault {
            Fault::FailsBefore => return broken(),
            Fault::FailsAfter => commands.truncate(world.number(1..=commands.len())),
            Fault::Vanishes => pending().await,
            Fault::Late => {
                self.deliver_later(commands.clone());
                pending().await
            }
            Fault::Twice => self.deliver_later(commands.clone()),
            _ => {}
        }

        let mut outcomes = Vec::new();
        for command in &commands {
            let busy = fault == Fault::Busy && world.chance(0.7);
            outcomes.push(if busy { Outcome::Busy } else { sabotage::apply(world, command).await });
        }

        match fault {
            Fault::FailsAfter => return broken(),
            Fault::AnswerLost => pending().await,
            Fault::Slow => sleep(DEADLINE / 2 + world.seconds(0.0..0.6)).await,
            Fault::Garbled => outcomes.iter_mut().for_each(garble),
            _ => {}
        }
        self.travel().await;
        let grants = self.grants(&commands, &outcomes);
        world.history.lock().grants.extend(grants);
        Ok(outcomes)
    }

    async fn travel(&self) {
        if self.world.chance(0.7) {
            sleep(self.world.seconds(0.0..0.03)).await;
        }
        self.world.freeze_if_dead(self.engine).await;
    }

    /// These have left the engine, so they arrive even if it dies.
    fn deliver_later(&self, commands: Vec<Command>) {
        let latest = self.world.choose(&[0.1, 3.0, LATEST_ARRIVAL.as_secs_f64()]);
        let (network, delay) = (self.clone(), self.world.seconds(0.0..latest));
        tokio::spawn(async move {
            sleep(delay).await;
            let mut outcomes = Vec::new();
            for command in &commands {
                outcomes.push(sabotage::apply(&network.world, command).await);
            }
            let grants = network.grants(&commands, &outcomes);
            network.world.history.lock().late_grants.extend(grants);
        });
    }

    fn grants(&self, commands: &[Command], outcomes: &[Outcome]) -> Vec<Grant> {
        let (engine, at) = (self.engine, self.world.now());
        (commands.iter().zip(outcomes))
            .filter(|(_, outcome)| matches!(outcome, Outcome::Acquired { .. }))
            .filter_map(|(command, _)| self.world.keys.iter().find(|(id, _)| *id == command.id))
            .map(|(_, key)| Grant { key: *key, engine, at })
            .collect()
    }
}

fn garble(outcome: &mut Outcome) {
    if let Outcome::Replay(Sealed(bytes)) = outcome {
        bytes.truncate(bytes.len() - 1);
    }
}

#[async_trait]
impl Store for Network {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        let carried = self.carry(commands.clone()).await;
        carried.or_else(|error| sabotage::hide_error(&self.world, &commands).ok_or(error))
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        match self.fault() {
            Fault::None => self.world.store.purge(limit).await,
            Fault::Vanishes => pending().await,
            _ => Err(StoreError::new("the connection broke")),
        }
    }

    fn profile(&self) -> Profile {
        Profile { durable: None, calls_in_flight: NonZeroUsize::new(self.world.calls_in_flight) }
    }
}
