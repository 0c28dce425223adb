//! `assembly check`.

use lockgate_assembly::{CheckRow, CheckRowKind, Purpose};
use lockgate_home::Plugins;
use lockgate_runtime::{RunOptions, Runtime, StartError};

use crate::commands::args::AssemblyCheckArgs;
use crate::commands::run::block_on;
use crate::error::Error;
use crate::json::assembly::AssemblyCheck;
use crate::out::{self, Out};
use crate::text;

pub fn check(args: AssemblyCheckArgs, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let AssemblyCheckArgs { job, paging, script } = args;
    if let Some(path) = script.as_ref().filter(|path| !path.exists()) {
        let message = format!("the script {} does not exist", path.display());
        return Err(Error::dependency("script-invalid", message));
    }
    let target = job.target.clone();
    let job = super::checked(
        job,
        if script.is_some() { Purpose::ScriptedRun } else { Purpose::Run },
        runtime,
        out,
    )?;
    block_on(async {
        match runtime.vet_assembly(&job, &RunOptions::default()).await {
            Err(StartError::Refused(faults)) => Ok(Err(Error::assembly_invalid(faults))),
            vetted => vetted.map(Ok),
        }
    })??;
    let hash = job.assembly.snapshot.hash();
    let positions: Vec<usize> = (0..job.row_count()).collect();
    // A cursor holds the hash, so it is no good once the assembly has changed.
    let page = paging.of(&positions, |position| format!("{position}:{}", &hash[..12]))?;
    let first = page.rows.first().copied().unwrap_or(0);
    let stages = job.rows(first..first + page.rows.len());
    page.print(out, AssemblyCheck { target: &target, hash: &hash, stages: &stages }, || {
        let heading = ["STAGE", "TYPE", "INPUT", "OUTPUT", "MODEL"].map(String::from);
        let table = text::table([heading].into_iter().chain(stages.iter().map(cells)));
        format!("{table}\n\n{} is well formed.", text::one_line(&target))
    })?;
    if !out.json {
        for fault in lockgate_runtime::unrunnable_programs(
            &job,
            &Plugins::of(runtime.home()).map_err(Error::home)?,
        ) {
            out::note(&format!(
                "It will not start here, though: {}\n  {}",
                text::one_line(&fault.path),
                fault.sentence
            ));
        }
    }
    Ok(())
}

fn cells(row: &CheckRow) -> [String; 5] {
    use CheckRowKind::{Assembly, Choose, Descend, Fanout, Flow, Stage};
    let indent = if matches!(row.kind, Flow { .. } | Descend { .. }) { "" } else { "  " };
    let input = match &row.kind {
        Stage { possible_inputs: Some(names), .. } => format!("some of {}", names.join(", ")),
        Stage { input, .. } | Assembly { input, .. } | Fanout { input, .. } => input.join(", "),
        _ => String::new(),
    };
    let output = match &row.kind {
        Fanout { possible_outputs: Some(names), .. } => Some(names.join(", ")),
        Stage { output, .. } | Assembly { output, .. } | Fanout { output, .. } => output.clone(),
        _ => None,
    };
    let model = match &row.kind {
        Stage { options, .. } | Assembly { options, .. } | Choose { options } => {
            options.model.as_ref().map(|model| model.value.clone())
        }
        _ => None,
    };
    let stage = format!("{indent}{}", row.stage);
    [stage, row.kind.to_string(), input, output.unwrap_or_default(), model.unwrap_or_default()]
}
