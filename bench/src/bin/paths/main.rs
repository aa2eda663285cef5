//! `paths [GROUP] [POSTGRES_URL]`: times each way into idem beside a baseline, in one process.
//!
//! The groups are `fingerprints`, `requests`, `saves` and `client`; `all` is the default.

mod client;
mod fingerprints;
mod race;
mod requests;
mod saves;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let group = arguments.next().unwrap_or("all".into());
    let wanted = |name| group == "all" || group == name;
    println!("| path | baseline | baseline µs | idem µs | added µs | idem / baseline |");
    println!("| --- | --- | ---: | ---: | ---: | ---: |");
    if wanted("fingerprints") {
        fingerprints::run().await?;
    }
    if wanted("requests") {
        requests::run().await?;
    }
    if wanted("saves") {
        saves::run(arguments.next()).await?;
    }
    if wanted("client") {
        client::run().await?;
    }
    Ok(())
}
