//! The shell as the agent's `bash` tool.

use std::sync::{Arc, Mutex};

use bashkit::ExecOptions;
use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::path::SlotPath;
use lockgate_sdk::programs::{self, native_programs};
use lockgate_sdk::tool::{Guest, ToolOutput, ToolSpec, call_time};
use lockgate_sdk::tools::{MAX_BYTES, MAX_LINES, spec};
use serde_json::{Value, json};

use crate::fault::{self, CANNOT_RUN, Caller, NOT_FOUND};
use crate::{Shell, session};

impl Guest for Shell {
    fn describe() -> Vec<ToolSpec> {
        let properties = json!({
            "command": { "type": "string" },
            "timeout": { "type": "number", "description": "In seconds" },
        });
        vec![spec("bash", &description(), properties, &["command"]).writing()]
    }

    fn call(_name: String, arguments: String) -> Result<ToolOutput, String> {
        fault::watch(Caller::Agent);
        let mut arguments = Arguments::parse(&arguments)?;
        let command = script_of(arguments.required(&["command", "cmd", "script"])?)?;
        let folder: Option<String> =
            arguments.optional(&["cwd", "workdir", "working_directory", "directory"])?;
        let seconds: Option<f64> = arguments.optional(&["timeout", "timeout_seconds"])?;
        let milliseconds: Option<f64> = arguments.optional(&["timeout_ms"])?;
        let tokens: Option<usize> = arguments.optional(&["max_output_tokens"])?;
        // The call lasts until the command ends, which is at least as long as this asks for.
        arguments.optional::<f64>(&["yield_time_ms"])?;
        arguments.always(&["run_in_background", "is_background"], false)?;
        arguments.finish()?;
        if let Some(limit) = milliseconds.or(seconds.map(|it| it * 1000.0)).filter(|it| *it > 0.0) {
            call_time::set_limit(limit as u64);
        }
        let printed = Arc::new(Mutex::new(Vec::new()));
        let sink = printed.clone();
        // An interpreter may trust the agent's own folders, as a gate's must not.
        let mut builder = session::builder().env("LOCKGATE_AGENT", "1");
        if let Some(folder) = folder {
            let folder = existing_folder(&folder)?;
            builder = builder.cwd(&folder).env("PWD", folder);
        }
        let code = session::run(builder, &command, ExecOptions::new(), move |bytes| {
            sink.lock().expect("there is one thread").extend_from_slice(bytes);
        });
        let most = tokens.map_or(MAX_BYTES, |tokens| tokens.saturating_mul(4).min(MAX_BYTES));
        let shown =
            tail(&String::from_utf8_lossy(&printed.lock().expect("there is one thread")), most);
        match code {
            0 if shown.is_empty() => Ok(String::from("[No output.]").into()),
            0 => Ok(shown.into()),
            CANNOT_RUN | NOT_FOUND => Err(format!("{shown}[Exit code {code}.]")),
            code => Ok(ToolOutput { failed: true, ..format!("{shown}[Exit code {code}.]").into() }),
        }
    }
}

/// Some models send a command as the list of its words.
fn script_of(command: Value) -> Result<String, String> {
    let wrong = || "`command` must be a string.".to_owned();
    let quoted = |word: &Value| Some(format!("'{}'", word.as_str()?.replace('\'', r"'\''")));
    match command {
        Value::String(script) => Ok(script),
        Value::Array(words) => match words.as_slice() {
            [Value::String(script)] => Ok(script.clone()),
            [shell, flag, Value::String(script)]
                if (shell == "bash" || shell == "sh") && (flag == "-c" || flag == "-lc") =>
            {
                Ok(script.clone())
            }
            words => Ok(words
                .iter()
                .map(quoted)
                .collect::<Option<Vec<_>>>()
                .ok_or_else(wrong)?
                .join(" ")),
        },
        _ => Err(wrong()),
    }
}

fn existing_folder(written: &str) -> Result<String, String> {
    let folder = SlotPath::new(written).resolve()?;
    let folder = folder.canonicalize().ok().filter(|folder| folder.is_dir());
    Ok(folder
        .ok_or_else(|| format!("`cwd` is {written}, which is no folder."))?
        .display()
        .to_string())
}

fn description() -> String {
    let added: String = programs::interpreters().iter().map(|name| format!("{name}, ")).collect();
    let native = match native_programs::granted().join(", ") {
        names if names.is_empty() => "It has no network, git, compiler or other program.".into(),
        names => format!(
            "It also runs these real programs, with the project's installed dependencies: {names}. \
            What they write at a git-ignored path stays for their next call, but only they can see \
            it. It has no network and no other program."
        ),
    };
    format!(
        "Run a command in a fresh bash, in $PWD. It has {added}grep, rg, sed, awk, jq, diff, patch, \
        find, xargs, tar, bc and coreutils, and runs .wasm files. {native}"
    )
}

/// The end of `text`, where errors and totals are.
fn tail(text: &str, most_bytes: usize) -> String {
    let by_bytes = text.ceil_char_boundary(text.len().saturating_sub(most_bytes));
    let by_lines = text.rmatch_indices('\n').nth(MAX_LINES).map_or(0, |(at, _)| at + 1);
    match by_bytes.max(by_lines) {
        0 => text.into(),
        start => format!("[The first {start} bytes are left out.]\n{}", &text[start..]),
    }
}
