//! What a full memory store does.

#![allow(clippy::unwrap_used)]

use std::ops::Range;
use std::time::Duration;

use idem_core::{
    Action, CallerTag, Claim, Command, Entry, Fingerprint, Outcome, RecordId, Sealed, Store, Token,
};
use idem_memory::MemoryStore;
use idem_testkit::FakeClock;

const HOUR: Duration = Duration::from_secs(3600);
const OWNER: Token = Token([1; 16]);
const ACQUIRED: Outcome = Outcome::Acquired { takeover: false };

async fn apply(store: &MemoryStore, id: u8, action: Action) -> Outcome {
    store.apply(vec![Command { id: RecordId([id; 32]), action }]).await.unwrap().remove(0)
}

async fn complete(store: &MemoryStore, id: u8, response: &Sealed) -> Outcome {
    let (response, keep_for) = (response.clone(), Duration::ZERO);
    apply(store, id, Action::Complete { token: OWNER, response, keep_for }).await
}

async fn claim(store: &MemoryStore, id: u8) -> Outcome {
    claim_as(1, store, id).await
}

async fn claim_as(caller: u32, store: &MemoryStore, id: u8) -> Outcome {
    let claim = Claim {
        fingerprint: Fingerprint([0; 32]),
        token: OWNER,
        lease: HOUR,
        retention: HOUR.into(),
        take_over: true,
        caller: CallerTag(caller),
        label: None,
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
        assert_eq!(complete(&store, id, &response).await, Outcome::Applied);
        assert_eq!(claim(&store, 3).await, Outcome::Full);
        assert_eq!(claim(&store, 1).await, Outcome::Replay(response.clone()));
    }

    clock.advance(HOUR);
    assert_eq!(store.purge(10).await.unwrap().records, 2);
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

#[tokio::test]
async fn a_caller_that_fills_its_share_leaves_room_for_another() {
    let store = MemoryStore::new().capacity(1 << 20);
    let response = Sealed(vec![7; 100_000].into());
    let mut stored = 0;
    while claim(&store, stored).await == ACQUIRED {
        assert_eq!(complete(&store, stored, &response).await, Outcome::Applied);
        stored += 1;
    }
    assert_eq!(stored, 9);
    assert_eq!(claim_as(2, &store, 200).await, ACQUIRED);
    assert_eq!(complete(&store, 200, &response).await, Outcome::Applied);
}

#[tokio::test]
async fn long_responses_to_keys_claimed_together_overflow_by_a_bounded_amount() {
    let store = MemoryStore::new().capacity(16 << 20);
    let (long, short) = (Sealed(vec![7; 8 << 20].into()), Sealed(vec![7; 1000].into()));
    for id in 0..200 {
        assert_eq!(claim(&store, id).await, ACQUIRED);
    }
    let mut stored = 0;
    for id in 0..200 {
        match complete(&store, id, &long).await {
            Outcome::Full => assert_eq!(complete(&store, id, &short).await, Outcome::Applied),
            _ => stored += 1,
        }
    }
    assert_eq!(stored, 7);
    assert_eq!(claim_as(2, &store, 200).await, ACQUIRED);
    assert_eq!(complete(&store, 200, &long).await, Outcome::Applied);
}

#[tokio::test]
async fn a_caller_that_overflowed_is_served_again_once_older_records_have_expired() {
    let clock = FakeClock::new();
    let store = MemoryStore::new().capacity(64 << 10).clock(clock.clone());
    for id in [1, 2] {
        assert_eq!(claim(&store, id).await, ACQUIRED);
        complete(&store, id, &Sealed(vec![7; 30_000].into())).await;
        clock.advance(HOUR / 3);
    }
    assert_eq!(claim(&store, 3).await, Outcome::Full);
    clock.advance(HOUR / 3);
    assert_eq!((store.purge(10).await.unwrap().records, claim(&store, 3).await), (1, ACQUIRED));
}

/// Appends to each of ten records until the store is full, and gives the bytes that it took.
async fn fill_with_steps(store: &MemoryStore, numbers: Range<u32>, bytes: usize) -> usize {
    let (sealed, mut stored) = (Sealed(vec![7; bytes].into()), 0);
    for (number, id) in numbers.flat_map(|number| (0..10).map(move |id| (number, id))) {
        let entry = Entry { number, sealed: sealed.clone() };
        if apply(store, id, Action::Append { token: OWNER, entry }).await == Outcome::Full {
            break;
        }
        stored += bytes;
    }
    stored
}

#[tokio::test]
async fn steps_overflow_by_a_bounded_amount_and_leave_room_to_note_that_a_step_ran() {
    let store = MemoryStore::new().capacity(1 << 20);
    for id in 0..10 {
        assert_eq!(claim(&store, id).await, ACQUIRED);
    }
    let long = fill_with_steps(&store, 0..1000, 16_000).await;
    assert!((50 << 20..65 << 20).contains(&long), "{long} bytes");
    let short = fill_with_steps(&store, 1000..31_000, 500).await;
    assert!((50 << 20..80 << 20).contains(&short), "{short} bytes");
    assert_eq!(complete(&store, 0, &Sealed(vec![7; 16_000].into())).await, Outcome::Applied);
}
