//! The `assembly` commands.

mod check;
mod new;
mod plan;

pub use check::check;
pub use new::new;
pub use plan::{cells as plan_cells, plan, time as plan_time};

use lockgate_assembly::{Job, Purpose};
use lockgate_runtime::{Runtime, assembly_plan};

use super::audit::{self, Audited};
use super::formats::not_an_assembly;
use super::job_args::JobArgs;
use super::run::block_on;
use crate::error::Error;
use crate::json::assembly::SlotRow;
use crate::out::Out;
use crate::terminal::watching;

fn checked(args: JobArgs, purpose: Purpose, runtime: &Runtime, out: &Out) -> Result<Job, Error> {
    let invocation =
        not_an_assembly(&args.target, runtime, out).and_then(|()| args.into_invocation());
    invocation.and_then(|it| runtime.check(it, purpose)).map_err(Error::assembly_invalid)
}

pub fn audit(args: JobArgs, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let request = args.request.clone().unwrap_or("REQUEST".into());
    let mut command =
        vec!["lockgate".into(), "run".into(), "start".into(), args.target.clone(), request];
    let job = checked(args, Purpose::Plan, runtime, out)?;
    let needs_directory =
        job.reachable().filter_map(|(node, _)| node.stage()).any(|it| it.workdir.is_some());
    let directory = job.workspace.as_ref().map(|it| it.to_string_lossy().into());
    command.extend(
        directory
            .or(needs_directory.then(|| "DIR".into()))
            .into_iter()
            .flat_map(|it| ["--in".into(), it]),
    );
    let audit =
        watching(out, |observer| block_on(async { Ok(runtime.audit(&job, observer).await?) }))?;
    let slots = job
        .assembly
        .slots
        .iter()
        .map(|slot| SlotRow { name: &slot.name, description: &slot.description });
    audit::print(
        &audit,
        Audited { command, slots: slots.collect(), worst_case: assembly_plan(&job).total() },
        out,
    )
}
