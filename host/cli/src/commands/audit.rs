//! `assembly audit` and `flow audit`.

use std::collections::BTreeSet;

use lockgate_record::WorstCase;
use lockgate_runtime::{Audit, ProgramNeeds};

use super::assembly::{plan_cells, plan_time};
use crate::error::Error;
use crate::json::assembly::{AuditBudget, SlotRow, WorkflowAudit};
use crate::out::Out;
use crate::text::{self, indented, one_line};

/// What an audit is of.
pub struct Audited<'a> {
    /// The command that runs it, as far as the user has already given it.
    pub command: Vec<String>,
    pub slots: Vec<SlotRow<'a>>,
    pub worst_case: WorstCase,
}

pub fn print(audit: &Audit, audited: Audited, out: &Out) -> Result<(), Error> {
    let limits = &audit.limits;
    let data = WorkflowAudit {
        programs: &audit.programs,
        command: command_line(audit, &audited),
        slots: audited.slots,
        intelligences: &audit.intelligences,
        worst_case: audited.worst_case,
        budget: AuditBudget {
            tokens: limits.tokens,
            turns: limits.turns,
            stage_runs: limits.stages,
            seconds: limits.deadline.as_secs(),
        },
        allow_exec: &audit.allow_exec,
        allow_tool: &audit.allow_tool,
        allow_net: &audit.hosts,
        env: &audit.variables,
        optional_env: &audit.optional_variables,
        python_packages: &audit.python_packages,
    };
    out.answer(&data, || text(audit, &data))
}

/// `word` as a shell takes it. A comma needs no quotes, though the library would give it some.
fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || ",.+-_/:".contains(c));
    one_line(&if is_plain { word.into() } else { shlex::try_quote(word).unwrap_or_default() })
}

fn with_commas(names: &BTreeSet<String>) -> Option<String> {
    (!names.is_empty()).then(|| quoted(&Vec::from_iter(names.iter().map(String::as_str)).join(",")))
}

fn flags(flag: &str, values: &BTreeSet<String>) -> Vec<String> {
    values.iter().map(|value| format!("{flag} {}", quoted(value))).collect()
}

fn command_line(audit: &Audit, audited: &Audited) -> String {
    let mut words: Vec<String> = audited.command.iter().map(|word| quoted(word)).collect();
    words.extend(audited.slots.iter().map(|slot| quoted(&format!("--{}", slot.name)) + " PATH"));
    words.extend(flags("--env", &audit.variables));
    words.extend(flags("--allow-net", &audit.hosts));
    words.extend(with_commas(&audit.allow_exec).map(|names| format!("--allow-exec {names}")));
    words.extend(flags("--allow-tool", &audit.allow_tool));
    words.extend(audit.commits.then(|| "--allow-commit".into()));
    words.join(" ")
}

fn text(audit: &Audit, data: &WorkflowAudit) -> String {
    let slots = data.slots.iter().map(|slot| [format!("--{}", slot.name), slot.description.into()]);
    let intelligences = audit.intelligences.iter().map(|need| {
        let model = match (&need.model, &need.provider) {
            (None, _) => "not defined in the home".into(),
            (Some(model), None) => model.clone(),
            (Some(model), Some(provider)) => format!("{model} at {provider}"),
        };
        [need.name.clone(), model]
    });
    let [stage_runs, agent_rounds, time] = plan_cells(data.worst_case);
    let budget = &audit.limits;
    let cost = format!(
        "Stage runs {stage_runs}, agent rounds {agent_rounds}, time {time}.\n\
         The budgets end a run at {} tokens, {} model replies, {} stage runs or {}.",
        budget.tokens,
        budget.turns,
        budget.stages,
        plan_time(budget.deadline.as_secs()),
    );
    let optional =
        flags("--env", &audit.optional_variables).into_iter().map(|it| it + " (it has a default)");
    let variables: Vec<String> =
        flags("--env", &audit.variables).into_iter().chain(optional).collect();
    let is_native = audit.allow_exec.iter().any(|name| name.starts_with("python"));
    let packages = with_commas(&audit.python_packages).map(|names| {
        let how = match is_native {
            true => "Your own Python must have them. Or leave it out of --allow-exec, and add one to the sandbox:",
            false => "To add them to the sandbox's Python:",
        };
        format!(
            "These go by the names of the imports, so see that each is the package that you mean.\n{how}\n\
             lockgate plugin install python3 --with {names}"
        )
    });
    let natives = with_commas(&audit.allow_exec).map(|names| format!("--allow-exec {names}"));
    let sections = [
        ("Gates, hooks and programs", audit.programs.iter().map(program).collect()),
        ("Native programs", natives.unwrap_or_default()),
        ("Variables", variables.join("\n")),
        ("Hosts", flags("--allow-net", &audit.hosts).join("\n")),
        ("Python packages", packages.unwrap_or_default()),
        ("MCP tools", flags("--allow-tool", &audit.allow_tool).join("\n")),
        ("Slots", text::table(slots)),
        ("Intelligences", text::table(intelligences)),
        ("At worst", cost),
        ("To run it with all that it asks for", data.command.clone()),
    ];
    let sections = sections.map(|(heading, body): (&str, String)| {
        format!("{heading}:\n{}", indented(if body.is_empty() { "none" } else { &body }))
    });
    sections.join("\n\n")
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
        notes.iter().flatten().map(|note| indented(note).replace('\n', "\n  ") + "\n").collect();
    format!("{}\n{notes}", one_line(&format!("{} ({})", needs.path, needs.runs_on)))
}
