//! `assembly check`.

use lockgate_assembly::Purpose;
use lockgate_home::Plugins;
use lockgate_runtime::Runtime;
use serde_json::{Value, json};

use crate::args::CheckArgs;
use crate::error::Error;
use crate::out::{self, Out};

pub fn check(args: CheckArgs, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let CheckArgs { job, paging, script } = args;
    if let Some(path) = script.as_ref().filter(|path| !path.exists()) {
        let message = format!("the script {} does not exist", path.display());
        return Err(Error::dependency("script-invalid", message));
    }
    let target = job.target.clone();
    let job = super::checked(
        job,
        if script.is_some() { Purpose::ScriptedRun } else { Purpose::Run },
        runtime,
    )?;
    let hash = job.assembly.snapshot.hash();
    let positions: Vec<usize> = (0..job.row_count()).collect();
    // A cursor holds the hash, so it is no good once the assembly has changed.
    let page = paging.of(&positions, |position| format!("{position}:{}", &hash[..12]))?;
    let first = page.rows.first().copied().unwrap_or(0);
    let stages = job.rows(first..first + page.rows.len());
    page.print(out, json!({ "target": target, "hash": hash, "stages": stages }), || {
        let heading = ["STAGE", "TYPE", "INPUT", "OUTPUT", "MODEL"].map(String::from);
        let table = out::table([heading].into_iter().chain(stages.iter().map(cells)));
        format!("{table}\n\n{} is well formed.", out::one_line(&target))
    })?;
    if !out.json {
        for fault in lockgate_runtime::unrunnable_programs(
            &job,
            &Plugins::of(runtime.home()).map_err(Error::home)?,
        ) {
            out::note(&format!(
                "It will not start here, though: {}\n  {}",
                out::one_line(&fault.path),
                fault.sentence
            ));
        }
    }
    Ok(())
}

fn cells(row: &Value) -> [String; 5] {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let names =
        |key: &str| Some(row[key].as_array()?.iter().map(text).collect::<Vec<_>>().join(", "));
    let indent = if row.get("max_subflow_calls").is_some() { "" } else { "  " };
    let has_agent = matches!(row["type"].as_str(), Some("STAGE" | "CHOOSE" | "ASSEMBLY"));
    [
        format!("{indent}{}", text(&row["stage"])),
        text(&row["type"]),
        names("possible_inputs")
            .map(|names| format!("some of {names}"))
            .or(names("input"))
            .unwrap_or_default(),
        names("possible_outputs").unwrap_or(text(&row["output"])),
        if has_agent { text(&row["options"]["model"]["value"]) } else { String::new() },
    ]
}
