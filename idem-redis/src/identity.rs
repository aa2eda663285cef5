//! The key that says which store a prefix holds, and how its records are laid out.

use idem_core::StoreError;
use redis::from_redis_value;

use crate::error::{malformed, refused};
use crate::link::{Call, Link, Servers};
use crate::routes::IDENTITY;
use crate::scripts::IDENTIFY;
use crate::shards::{Layout, required};

/// What the key starts with for each layout, in the order that `lua/identify.lua` takes. The id follows.
const FORMATS: [(&str, Layout); 2] = [("idem 2w ", Layout::Whole), ("idem 2 ", Layout::Spread)];

#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) id: String,
    pub(crate) layout: Layout,
    whole: Vec<u8>,
}

impl Identity {
    /// Writes the key again if it has been lost. A server that started without it could choose another
    /// layout, and would then not see the records of this one.
    pub(crate) async fn restore(&self, servers: &Servers, link: &mut Link) {
        let arguments = vec![self.whole.clone(); FORMATS.len()];
        // It is tried again with the next purge.
        let _ = link.send(servers, &[Call { place: IDENTITY, script: &IDENTIFY, arguments }]).await;
    }
}

pub(crate) async fn identify(
    servers: &Servers,
    link: &mut Link,
    prefix: &str,
    may_create: bool,
) -> Result<Identity, StoreError> {
    let id = rand::random::<u128>();
    let new = FORMATS.iter().filter(|_| may_create).map(|(format, _)| format!("{format}{id:032x}"));
    let call = Call { place: IDENTITY, script: &IDENTIFY, arguments: new.map(Vec::from).collect() };
    let reply = link.send(servers, &[call]).await?.pop().ok_or_else(malformed)?;
    let found: Vec<u8> = from_redis_value(required(reply)?).map_err(|_| malformed())?;
    let found = String::from_utf8_lossy(&found);
    let known = FORMATS.into_iter().find_map(|(format, layout)| {
        Some(Identity {
            id: found.strip_prefix(format)?.into(),
            layout,
            whole: found.as_bytes().into(),
        })
    });
    known.ok_or_else(|| {
        refused(if found.is_empty() {
            format!("there is no store with the prefix `{prefix}`; check the URL's database and `prefix`")
        } else {
            format!(
                "the key `{prefix}:store` is another program's or a newer idem's; \
                 choose another `prefix`, or upgrade"
            )
        })
    })
}
