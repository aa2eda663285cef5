#![doc = include_str!("../README.md")]

// Each group imports only from the groups above it.
mod connect;
mod duration;
mod filters;
mod output;
mod progress;

mod proxy;
mod record;

mod commands;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;
use crate::output::{Escaped, is_closed_pipe};

/// The proxy's requests cross threads, where the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    match Cli::parse().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let line = error.to_string().lines().collect::<Vec<_>>().join(" ");
            let _ = writeln!(io::stderr(), "idem: {}", Escaped(&line));
            ExitCode::FAILURE
        }
    }
}
