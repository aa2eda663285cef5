//! The bytes that the store keeps. They are a stored format, so never edit what is expected here.

use idem_core::{Action, Claim, Clock, Entry, Outcome, Timestamp};
use idem_redis::RedisStore;

use crate::support::*;

#[derive(Debug)]
struct Stopped;

impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        Timestamp(1 << 48)
    }
}

#[tokio::test]
async fn records_entries_and_marks_keep_their_bytes() {
    let server = Servers::start("start", &[]);
    let store = RedisStore::builder().clock(Stopped).connect(&server.url).await.unwrap();
    let Action::Claim(plain) = claim(1) else { unreachable!() };
    let labelled = Action::Claim(Claim { label: Some(sealed("label")), ..plain });
    expect(&store, [0], labelled, ACQUIRED).await;
    expect(&store, [0], complete(1, "saved"), Outcome::Applied).await;
    expect(&store, [1], claim(1), ACQUIRED).await;
    let entry = Entry { number: 3, sealed: sealed("step") };
    expect(&store, [1], Action::Append { token: token(1), entry }, Outcome::Applied).await;
    let schedule = Action::Schedule { token: token(1), after: Some(HOUR) };
    expect(&store, [1], schedule, Outcome::Applied).await;

    let (done, running) = (&id(0).0[..], &id(1).0[..]);
    let in_an_hour = &b"\0\x01\0\0\xd6\x93\xa4\0"[..];
    let expected: [&[&[u8]]; _] = [
        &[b"e", in_an_hour, done],
        &[b"f", running],
        &[b"j", running, b"\0", b"\0\0\0\x03", b"\0", b"step"],
        &[
            b"r",
            done,
            b"\x04",
            &[1; 16],
            &[7; 32],
            in_an_hour,
            &[0; 16],
            b"\0\0\0\x06label",
            b"saved",
        ],
        &[b"r", running, b"\x02", &[1; 16], &[7; 32], &in_an_hour.repeat(3), b"\0\0\0\0"],
        &[b"v"],
    ];
    let members: Vec<Vec<u8>> = server.ask(".", "ZRANGE idem:00 0 -1");
    assert_eq!(members, expected.map(<[_]>::concat));
    assert!(server.ask::<String>(".", "GET idem:store").starts_with("idem 2w "));
}
