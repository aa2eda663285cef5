//! The shared handler behind idem on the given store, or bare if the store is `none`.

use idem_bench::app::{payments, serve, store_url};
use idem_bench::{authenticated, engine, layer};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let app = match store_url()?.as_str() {
        "none" => payments(),
        url => authenticated(payments(), layer(engine().connect(url).await?)),
    };
    Ok(serve(app).await?)
}
