//! The `lockgate` command: arguments in, text or JSON out.

mod commands;
mod describe;
mod error;
mod json;
mod logging;
mod out;
mod report;
mod scaffold;
mod terminal;
mod text;

use std::process::ExitCode;

use commands::{args, dispatch};

/// Compiling and instantiating guests is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    lockgate_runtime::serve_as_helper();
    let (out, parsed) = args::parse(std::env::args_os().collect());
    ExitCode::from(
        parsed.and_then(|cli| dispatch(cli, &out)).unwrap_or_else(|error| out.fail(&error)),
    )
}
