//! Runs a Lockgate batch on many machines. Temporal queues, retries and cancels the work, and an object
//! store holds all that is not an id.

mod activity;
mod archive;
mod job;
mod store;
mod submit;
mod worker;
mod workflow;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use lockgate_runtime::{Environment, Home, Runtime, StopHandle};
use temporalio_client::{Client, ClientOptions, Connection};

const PATIENCE: Duration = Duration::from_secs(3);
/// A worker waits out a store that is down, since a run that it cannot upload is paid for again.
const WORKERS_PATIENCE: Duration = Duration::from_mins(4);

/// Runs a Lockgate batch on many machines, on Temporal
#[derive(Parser)]
#[command(
    version,
    after_help = "The Temporal server is the one that $TEMPORAL_ADDRESS and Temporal's other settings name."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take items from the queue and run them, with this machine's own keys, grants and limits
    Worker {
        #[command(flatten)]
        places: Places,
        #[command(flatten)]
        options: worker::WorkerArgs,
    },
    /// Have the workers run a workflow on each item of a file. The same command goes on after any interruption
    Submit {
        #[command(flatten)]
        places: Places,
        #[command(flatten)]
        options: submit::SubmitArgs,
    },
}

#[derive(Args)]
struct Places {
    /// The object store: a folder that all the machines have, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "PLACE")]
    store: String,
    /// The Temporal task queue
    #[arg(long, value_name = "NAME", default_value = "lockgate")]
    queue: String,
    /// Where settings and runs are kept [default: $BOT_HOME, or ~/.local/share/bot]
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,
}

fn main() -> ExitCode {
    lockgate_runtime::serve_as_helper();
    let command = Cli::parse().command;
    // This fails only when a TLS provider is installed already, which is just as good.
    #[expect(deprecated, reason = "the other provider adds minutes of C to every build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match lockgate_runtime::block_on(run(command)).map_err(anyhow::Error::from).flatten() {
        Ok(code) => code.into(),
        Err(error) => {
            submit::say(&format!("error: {error:#}"));
            2.into()
        }
    }
}

async fn run(command: Command) -> anyhow::Result<u8> {
    let (Command::Worker { places, .. } | Command::Submit { places, .. }) = &command;
    let environment = Environment::from_iter(std::env::vars_os());
    let home = Home::locate(places.home.clone(), &environment)?;
    let runtime = Runtime::builder().home(home).environment(environment).build()?;
    let store = store::Store::open(&places.store, PATIENCE)?;
    store.list("is-it-there").await?;
    let (connection, options) = ClientOptions::load_from_config(Default::default())
        .map_err(|error| anyhow::anyhow!("Temporal's settings cannot be read: {error}"))?;
    let connection = Connection::connect(connection).await;
    let connection = connection.map_err(|error| {
        anyhow::anyhow!("no Temporal server answers; set $TEMPORAL_ADDRESS: {error}")
    })?;
    let client = Client::new(connection, options)?;
    let stop = StopHandle::default();
    stop.raise_on_signals()?;
    match command {
        Command::Worker { places, options } => {
            let store = store::Store::open(&places.store, WORKERS_PATIENCE)?;
            worker::work(options, &places.queue, client, store, runtime, stop).await
        }
        Command::Submit { places, options } => {
            submit::submit(options, &places.queue, client, store, runtime, stop).await
        }
    }
}
