//! `flow list`, `flow check` and `flow plan`.

use clap::Subcommand;
use lockgate_runtime::Home;

use crate::error::Error;
use crate::out::Out;

// INTERFACE: to be implemented.
#[derive(Subcommand)]
pub enum ReadCommand {}

pub fn dispatch(command: ReadCommand, _home: &Home, _out: &Out) -> Result<(), Error> {
    match command {}
}
