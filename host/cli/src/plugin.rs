//! The `plugin` commands.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use lockgate_runtime::{Home, Plugin, PluginKind, Plugins, list_intelligences};
use serde_json::{Value, json};

use crate::error::Error;
use crate::out::{self, Out};
use crate::run::watching;

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Check a .wasm file and copy it into the home, in place of any plugin of its name
    Add {
        file: PathBuf,
        /// What to call it [default: the file's name, less .wasm]
        #[arg(long)]
        name: Option<String>,
    },
    /// List the added and the built-in plugins
    List,
    /// Take an added plugin out of the home
    Remove { name: String },
}

pub fn dispatch(command: PluginCommand, home: &Home, out: &Out) -> Result<(), Error> {
    match command {
        PluginCommand::Add { file, name } => add(&file, name.as_deref(), home, out),
        PluginCommand::List => list(home, out),
        PluginCommand::Remove { name } => remove(&name, home, out),
    }
}

fn add(file: &Path, name: Option<&str>, home: &Home, out: &Out) -> Result<(), Error> {
    let mut plugins = Plugins::of(home).map_err(Error::home)?;
    let count = plugins.installed.len();
    let added = watching(out, |observer| plugins.add(file, name, observer));
    let name =
        added.map_err(|error| Error::request("plugin-invalid", format!("error: {error:#}")))?;
    let Plugin { kind, sha256 } = &plugins.installed[&name];
    let verb = if plugins.installed.len() > count { "Added" } else { "Replaced" };
    let effect = match kind {
        _ if Plugins::builtins().any(|(builtin, _)| builtin == name) => {
            "It takes the built-in's place until you remove it.".into()
        }
        PluginKind::Provider => format!(
            "Use it:\n  lockgate intelligence set NAME --provider PROVIDER --plugin {name} --base-url URL --model MODEL"
        ),
        PluginKind::Tool | PluginKind::Control => "Every agent now has its tools.".into(),
        PluginKind::Interpreter => {
            format!("It runs the scripts that start with `#!/usr/bin/env {name}`.")
        }
    };
    out.answer(row(&name, *kind, Some(sha256)), || {
        format!("{verb} the {kind} plugin `{name}` (SHA-256 {sha256}).\n{effect}")
    })
}

fn list(home: &Home, out: &Out) -> Result<(), Error> {
    let installed = Plugins::of(home).map_err(Error::home)?.installed;
    let builtins = Plugins::builtins().filter(|(name, _)| !installed.contains_key(*name));
    let added =
        installed.iter().map(|(name, plugin)| (name.as_str(), plugin.kind, Some(&plugin.sha256)));
    let all: Vec<_> = added.chain(builtins.map(|(name, kind)| (name, kind, None))).collect();
    out.answer(all.iter().map(|&(name, kind, sha256)| row(name, kind, sha256)).collect(), || {
        let cells = all.iter().map(|&(name, kind, sha256)| {
            [name.into(), kind.to_string(), sha256.cloned().unwrap_or("built in".into())]
        });
        out::table([["NAME", "KIND", "SHA-256"].map(String::from)].into_iter().chain(cells))
    })
}

fn remove(name: &str, home: &Home, out: &Out) -> Result<(), Error> {
    let removed =
        Plugins::of(home).and_then(|mut plugins| plugins.remove(name)).map_err(Error::home)?;
    let missing = || format!("No plugin `{name}` has been added. See `lockgate plugin list`.");
    let Plugin { kind, sha256 } =
        removed.ok_or_else(|| Error::nothing_found("plugin-missing", missing()))?;
    out.answer(row(name, kind, Some(&sha256)), || {
        let intelligences = list_intelligences(home).unwrap_or_default().into_iter();
        let stranded = intelligences
            .filter(|row| row.plugin_is_missing && row.plugin.as_deref() == Some(name));
        let notes = stranded.map(|row| format!("\nThe intelligence `{}` needs it.", row.name));
        format!("{name}  removed{}", notes.collect::<String>())
    })
}

fn row(name: &str, kind: PluginKind, sha256: Option<&String>) -> Value {
    json!({ "name": name, "kind": kind, "builtIn": sha256.is_none(), "sha256": sha256 })
}
