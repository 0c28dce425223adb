//! The `assembly` commands.

mod audit;
mod check;
mod manage;
mod plan;

pub use audit::audit;
pub use check::check;
pub use manage::{install, link, list, new, remove, update};
pub use plan::plan;

use lockgate_assembly::{Job, Purpose};
use lockgate_runtime::Runtime;

use crate::commands::job_args::JobArgs;
use crate::error::Error;

fn checked(args: JobArgs, purpose: Purpose, runtime: &Runtime) -> Result<Job, Error> {
    let job = args.into_invocation().and_then(|invocation| runtime.check(invocation, purpose));
    job.map_err(Error::assembly_invalid)
}
