//! `LOCKGATE_LOG`: what Lockgate does, as lines on stderr.

use lockgate_source::Environment;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::Error;

const VARIABLE: &str = "LOCKGATE_LOG";

/// Starts to log at the level that the variable names, if it is set.
pub fn start(environment: &Environment) -> Result<(), Error> {
    let Some(level) = environment.get(VARIABLE).filter(|level| !level.is_empty()) else {
        return Ok(());
    };
    let level: LevelFilter = level.to_string_lossy().parse().map_err(|_| {
        let message = format!("error: ${VARIABLE} must be error, warn, info, debug or trace");
        Error::request("value-invalid", message)
    })?;
    // Other crates' lines are never shown, since they can quote headers and files.
    let own_lines = Targets::new().with_target("lockgate", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(own_lines).init();
    Ok(())
}
