//! Telling the two formats' targets apart, so that a command which is given the other names the right one.

use std::path::Path;

use lockgate_runtime::Runtime;
use lockgate_source::{Code, Diagnostic};

use crate::out::Out;

pub fn is_assembly(target: &str, runtime: &Runtime) -> bool {
    lockgate_assembly::is_assembly(target, &runtime.home().root)
}

/// A fault, if an assembly's command has been given a flow file.
pub fn not_an_assembly(target: &str, runtime: &Runtime, out: &Out) -> Result<(), Vec<Diagnostic>> {
    let is_part_of_assembly =
        Path::new(target).file_stem().is_some_and(|it| it == "ASSEMBLY" || it == "FLOW");
    if is_assembly(target, runtime) || is_part_of_assembly || !runtime.catalogue(None).has(target) {
        return Ok(());
    }
    let verb = out.operation.strip_prefix("assembly.").unwrap_or("run");
    Err(vec![redirect(
        Code::AssemblyUnknown,
        target,
        "a flow file",
        &format!("flow {verb}"),
        target,
    )])
}

/// A fault, if a flow's command has been given an assembly.
pub fn not_a_flow(target: &str, runtime: &Runtime, out: &Out) -> Option<Diagnostic> {
    let folder = target.strip_suffix("/ASSEMBLY.md").unwrap_or(target);
    let spellings = [folder.to_owned(), format!("./{folder}")];
    let spelt = spellings.into_iter().find(|it| is_assembly(it, runtime))?;
    let command = match out.operation.strip_prefix("flow.") {
        Some(verb @ ("check" | "plan" | "audit")) => format!("assembly {verb}"),
        _ => "run start".into(),
    };
    Some(redirect(Code::UnknownFlow, target, "an assembly", &command, &spelt))
}

fn redirect(code: Code, typed: &str, what: &str, command: &str, target: &str) -> Diagnostic {
    let target = shlex::try_quote(target).unwrap_or_default();
    Diagnostic::new(code, typed, format!("That is {what}. Use:\nlockgate {command} {target}"))
}
