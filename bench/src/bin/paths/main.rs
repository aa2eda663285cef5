//! `paths [GROUP] [POSTGRES_URL]`: times each way into idem beside a baseline, in one process.
//!
//! The groups are `fingerprints`, `requests`, `streams`, `saves`, `finishers` and `client`; `all` is the default.

mod client;
mod fingerprints;
mod finishers;
mod race;
mod requests;
mod saves;
mod streams;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (group, postgres) = (arguments.next().unwrap_or("all".into()), arguments.next());
    let wanted = |name| group == "all" || group == name;
    if postgres.is_none() && (wanted("saves") || wanted("finishers")) {
        eprintln!("Postgres is not measured: give the URL of a scratch database after the group");
    }
    // Not the temporary folder, which may be in memory.
    let folder = tempfile::tempdir_in(".")?;
    let sqlite = folder.path().join("bench.db");

    println!("| path | baseline | baseline µs | idem µs | added µs | idem / baseline |");
    println!("| --- | --- | ---: | ---: | ---: | ---: |");
    if wanted("fingerprints") {
        fingerprints::run().await?;
    }
    if wanted("requests") {
        requests::run().await?;
    }
    if wanted("streams") {
        streams::run().await?;
    }
    if wanted("saves") {
        saves::run(&sqlite, postgres.as_deref()).await?;
    }
    if wanted("finishers") {
        finishers::run("memory", "memory:").await?;
        finishers::run("SQLite", &format!("sqlite:{}", sqlite.display())).await?;
        if let Some(url) = &postgres {
            finishers::run("Postgres", url).await?;
        }
    }
    if wanted("client") {
        client::run().await?;
    }
    Ok(())
}
