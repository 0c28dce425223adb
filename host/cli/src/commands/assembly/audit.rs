//! `assembly audit`.

use lockgate_assembly::{Job, Purpose};
use lockgate_record::WorstCase;
use lockgate_runtime::{Audit, ProgramNeeds, Runtime, assembly_plan};

use super::plan;
use crate::commands::job_args::JobArgs;
use crate::commands::run::block_on;
use crate::error::Error;
use crate::json::assembly::{AssemblyAudit, AuditBudget, SlotRow};
use crate::out::Out;
use crate::terminal::watching;
use crate::text::{self, indented, one_line};

pub fn audit(args: JobArgs, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let job = super::checked(args, Purpose::Plan, runtime)?;
    let audit =
        watching(out, |observer| block_on(async { Ok(runtime.audit(&job, observer).await?) }))?;
    let worst = assembly_plan(&job).total();
    let limits = &audit.limits;
    let slots = job.assembly.slots.iter();
    let data = AssemblyAudit {
        programs: &audit.programs,
        allow_exec: &audit.allow_exec,
        slots: slots
            .map(|slot| SlotRow { name: &slot.name, description: &slot.description })
            .collect(),
        intelligences: &audit.intelligences,
        worst_case: worst,
        budget: AuditBudget {
            tokens: limits.tokens,
            turns: limits.turns,
            stage_runs: limits.stages,
            seconds: limits.deadline.as_secs(),
        },
    };
    out.answer(data, || text(&job, &audit, worst))
}

fn text(job: &Job, audit: &Audit, worst: WorstCase) -> String {
    let slots = job.assembly.slots.iter();
    let slots = slots.map(|slot| [format!("--{}", slot.name), slot.description.clone()]);
    let intelligences = audit.intelligences.iter().map(|need| {
        let model = match (&need.model, &need.provider) {
            (None, _) => "not defined in the home".into(),
            (Some(model), None) => model.clone(),
            (Some(model), Some(provider)) => format!("{model} at {provider}"),
        };
        [need.name.clone(), model]
    });
    let [stage_runs, agent_rounds, time] = plan::cells(worst);
    let budget = &audit.limits;
    let cost = format!(
        "Stage runs {stage_runs}, agent rounds {agent_rounds}, time {time}.\n\
         The budgets end a run at {} tokens, {} model replies, {} stage runs or {}.",
        budget.tokens,
        budget.turns,
        budget.stages,
        plan::time(budget.deadline.as_secs()),
    );
    let sections = [
        ("Gates, hooks and programs", audit.programs.iter().map(program).collect()),
        ("Native programs", native_programs(audit)),
        ("Slots", text::table(slots)),
        ("Intelligences", text::table(intelligences)),
        ("At worst", cost),
    ];
    let sections = sections.map(|(heading, body): (&str, String)| {
        format!("{heading}:\n{}", indented(if body.is_empty() { "none" } else { &body }))
    });
    sections.join("\n\n")
}

fn native_programs(audit: &Audit) -> String {
    let names = Vec::from_iter(audit.allow_exec.iter().map(String::as_str)).join(",");
    // A comma needs no quotes, though the library would give it some.
    let is_plain = names.chars().all(|c| c.is_ascii_alphanumeric() || ",.+-_".contains(c));
    let word =
        if is_plain { names.as_str().into() } else { shlex::try_quote(&names).unwrap_or_default() };
    if names.is_empty() { String::new() } else { one_line(&format!("--allow-exec {word}")) }
}

fn program(needs: &ProgramNeeds) -> String {
    let labelled = |label: &str, names: Vec<&str>| {
        (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")))
    };
    // `wasi:io/poll@0.2.0` and its like are many, so each package is named once.
    let mut packages: Vec<&str> =
        needs.imports.iter().flat_map(|name| name.split('/').next()).collect();
    packages.dedup();
    let notes = [
        labelled(
            "calls commands that the shell lacks",
            needs.lacking_commands.iter().map(String::as_str).collect(),
        ),
        labelled("imports", packages),
        needs.uses_network.then(|| "can make HTTP requests, which need --allow-net".into()),
        needs.problem.as_ref().map(|problem| format!("will not run. {problem}")),
    ];
    let notes: String =
        notes.iter().flatten().map(|note| format!("  {}\n", one_line(note))).collect();
    format!("{}\n{notes}", one_line(&format!("{} ({})", needs.path, needs.runs_on)))
}
