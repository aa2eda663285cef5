//! What a full memory store does.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use idem_core::{Action, Claim, Command, Fingerprint, Outcome, RecordId, Sealed, Store, Token};
use idem_memory::MemoryStore;
use idem_testkit::FakeClock;

const HOUR: Duration = Duration::from_secs(3600);
const OWNER: Token = Token([1; 16]);
const ACQUIRED: Outcome = Outcome::Acquired { takeover: false };

async fn apply(store: &MemoryStore, id: u8, action: Action) -> Outcome {
    store.apply(vec![Command { id: RecordId([id; 32]), action }]).await.unwrap().remove(0)
}

async fn claim(store: &MemoryStore, id: u8) -> Outcome {
    let claim = Claim {
        fingerprint: Fingerprint([0; 32]),
        token: OWNER,
        lease: HOUR,
        retention: HOUR.into(),
        take_over: true,
    };
    apply(store, id, Action::Claim(claim)).await
}

#[tokio::test]
async fn it_refuses_new_keys_completes_claimed_ones_and_evicts_nothing() {
    let clock = FakeClock::new();
    let store = MemoryStore::from_url("memory:?capacity=1KiB").unwrap().clock(clock.clone());
    let response = Sealed(vec![7; 2000].into());
    assert_eq!([claim(&store, 1).await, claim(&store, 2).await], [ACQUIRED, ACQUIRED]);
    for id in [1, 2] {
        assert_eq!(
            apply(&store, id, Action::Complete { token: OWNER, response: response.clone() }).await,
            Outcome::Applied
        );
        assert_eq!(claim(&store, 3).await, Outcome::Full);
        assert_eq!(claim(&store, 1).await, Outcome::Replay(response.clone()));
    }

    clock.advance(HOUR);
    assert_eq!(store.purge(10).await.unwrap(), 2);
    assert_eq!(claim(&store, 3).await, ACQUIRED);
}

#[tokio::test]
async fn a_released_key_gives_its_room_back() {
    let store = MemoryStore::new().capacity(1);
    for id in 0..100 {
        assert_eq!([claim(&store, id).await, claim(&store, 200).await], [ACQUIRED, Outcome::Full]);
        apply(&store, id, Action::Release { token: OWNER }).await;
    }
}
