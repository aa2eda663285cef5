//! Makes a large store, one command to a process so that a fill has the store to itself.
//!
//! - `records open URL` creates or upgrades the store, and prints the seconds that took.
//! - `records first-release URL` creates it as version 0.1.0 did.
//! - `records labelled URL COUNT` fills it, and prints one of the keys. So does `unlabelled`.
//! - `records interrupted URL` adds one job that failed after its first step.
//! - `records label-bytes` prints the size of one of those labels, sealed.

use std::time::Instant;

use anyhow::{Result, bail};
use idem_bench::bulk::{self, Records};
use idem_bench::operations::key;
use idem_bench::{engine, interrupt};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["open", url] => {
            let start = Instant::now();
            let _engine = engine().connect(url).await?;
            println!("{}", start.elapsed().as_secs_f64());
        }
        ["first-release", url] => bulk::create_first_release(url).await?,
        [kind @ ("labelled" | "unlabelled"), url, count] => {
            let count: u32 = count.parse()?;
            let mut records = Records::new(count).await?;
            records.are_labelled = kind == "labelled";
            bulk::fill(url, &records).await?;
            println!("{}", key((count / 2).into()));
        }
        ["interrupted", url] => interrupt(&engine().connect(url).await?, &key(0), None).await?,
        ["label-bytes"] => println!("{}", Records::new(1).await?.label_bytes()?),
        _ => bail!(
            "usage: records open|first-release|interrupted URL, [un]labelled URL COUNT or label-bytes"
        ),
    }
    Ok(())
}
