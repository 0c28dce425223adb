//! The `plugin` commands.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use lockgate_home::{Plugin, PluginKind, Plugins, RemovedPlugin};
use lockgate_runtime::Runtime;

use super::python::{self, PYTHON_NAMES, package};
use crate::error::Error;
use crate::json::NewFolder;
use crate::json::home::{PluginRow, PluginsWarmed};
use crate::out::{self, Out};
use crate::scaffold::{GuestProject, Language, ProjectKind};
use crate::terminal::watching;
use crate::text;

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Write a small project that builds a gate, a program stage, a provider or a tool
    New {
        kind: ProjectKind,
        /// A new or empty folder [default: my-KIND]
        folder: Option<PathBuf>,
        /// The language to write it in
        #[arg(long, default_value = "rust")]
        lang: Language,
    },
    /// Build an interpreter and add it. This needs Python 3.10 or later, and a network for pip
    Install {
        #[arg(value_parser = PYTHON_NAMES)]
        interpreter: String,
        /// Add these pure-Python packages, each a name or NAME==VERSION. Those of earlier installs stay
        #[arg(long = "with", value_name = "PACKAGE[,PACKAGE]", value_delimiter = ',', value_parser = package)]
        packages: Vec<String>,
    },
    /// Check a .wasm file and copy it into the home, in place of any plugin of its name
    Add {
        /// The .wasm file
        file: PathBuf,
        /// What to call it [default: the file's name, less .wasm]
        #[arg(long)]
        name: Option<String>,
    },
    /// List the added and the built-in plugins
    List,
    /// Put the built-ins and the added plugins into the compile cache now, as for a CI image
    Warm,
    /// Take an added plugin out of the home
    Remove {
        /// Its name in `plugin list`
        name: String,
    },
}

pub fn dispatch(command: PluginCommand, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    match command {
        PluginCommand::New { kind, folder, lang } => new(kind, folder, lang, out),
        PluginCommand::Install { packages, .. } => python::install(&packages, runtime, out),
        PluginCommand::Add { file, name } => add(&file, name.as_deref(), runtime, out),
        PluginCommand::List => list(runtime, out),
        PluginCommand::Warm => warm(runtime, out),
        PluginCommand::Remove { name } => remove(&name, runtime, out),
    }
}

fn new(
    kind: ProjectKind,
    folder: Option<PathBuf>,
    language: Language,
    out: &Out,
) -> Result<(), Error> {
    let name = kind.name();
    let project = GuestProject::new(kind, language).ok_or_else(|| {
        Error::request(
            "value-invalid",
            format!("error: a {name} can be made with --lang rust or js"),
        )
    })?;
    // With a `./` in front, the shell takes the build script as a path.
    let folder = Path::new(".").join(folder.unwrap_or(format!("my-{name}").into()));
    let folder: PathBuf = folder.components().collect();
    project.write(&folder).map_err(|error| {
        let folder = folder.display();
        let message =
            format!("error: no project can be made in {folder}: {error}. Name a new folder.");
        Error::request("folder-invalid", message)
    })?;
    let quoted = |inside: &str| {
        shlex::try_quote(&folder.join(inside).to_string_lossy()).unwrap_or_default().into_owned()
    };
    let source = quoted(project.source);
    let build = quoted("build.sh");
    let wasm = quoted(&format!("{name}.wasm"));
    let next = match kind {
        ProjectKind::Gate => format!(
            "Try it on a file, here:\n\n  \
             echo 'See `src/nowhere.c`.' > answer.md\n  \
             lockgate gate try {wasm} answer.md --in .\n\n\
             To use it, copy gate.wasm into a stage's folder."
        ),
        ProjectKind::Stage => format!(
            "Try it as the last stage of a new assembly:\n\n  \
             lockgate assembly new my-bot\n  \
             mkdir my-bot/flows/main/02-count\n  \
             printf -- '---\\n---\\n' > my-bot/flows/main/02-count/STAGE.md\n  \
             cp {wasm} my-bot/flows/main/02-count\n  \
             lockgate run start ./my-bot/main 'What is a gate?' --script my-bot/sample/replies.json"
        ),
        ProjectKind::Tool => format!(
            "Add it:\n\n  lockgate plugin add {wasm} --name words\n\n\
             Every agent of an assembly then has `count_words`, and so has each agent of a flow file that lists it."
        ),
        ProjectKind::Provider => format!(
            "Add it, and try it on a Chat Completions server:\n\n  \
             lockgate plugin add {wasm} --name mine\n  \
             lockgate intelligence set mine --provider mine --plugin mine --base-url URL --model MODEL\n  \
             lockgate intelligence test mine"
        ),
    };
    out.answer(NewFolder { path: &folder.to_string_lossy() }, || {
        let needs = project.needs;
        format!("Made a {name} in {source}. Build it, which needs {needs}:\n\n  {build}\n\n{next}")
    })
}

fn invalid(error: anyhow::Error) -> Error {
    Error::request("plugin-invalid", format!("error: {error:#}"))
}

fn add(file: &Path, name: Option<&str>, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let mut plugins = Plugins::of(runtime.home()).map_err(Error::home)?;
    let count = plugins.installed.len();
    let name = watching(out, |observer| runtime.add_plugin(&mut plugins, file, name, observer))
        .map_err(invalid)?;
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
    out.answer(PluginRow::new(&name, *kind, Some(sha256)), || {
        format!("{verb} the {kind} plugin `{name}` (SHA-256 {sha256}).\n{effect}")
    })
}

fn list(runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let installed = Plugins::of(runtime.home()).map_err(Error::home)?.installed;
    let builtins = Plugins::builtins().filter(|(name, _)| !installed.contains_key(*name));
    let added = installed
        .iter()
        .map(|(name, plugin)| (name.as_str(), plugin.kind, Some(plugin.sha256.as_str())));
    let all: Vec<_> = added.chain(builtins.map(|(name, kind)| (name, kind, None))).collect();
    out.answer(
        all.iter()
            .map(|&(name, kind, sha256)| PluginRow::new(name, kind, sha256))
            .collect::<Vec<_>>(),
        || {
            let cells = all.iter().map(|&(name, kind, sha256)| {
                [name.into(), kind.to_string(), sha256.unwrap_or("built in").into()]
            });
            text::table([["NAME", "KIND", "SHA-256"].map(String::from)].into_iter().chain(cells))
        },
    )
}

fn warm(runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let warmed = watching(out, |observer| runtime.warm(observer));
    let passed_over = warmed.map_err(Error::home)?;
    passed_over.iter().for_each(|sentence| out::note(&format!("Warning: {sentence}.")));
    let other = if passed_over.is_empty() { "" } else { "other " };
    let cache = runtime.home().cache.to_string_lossy();
    out.answer(PluginsWarmed { cache: &cache }, || {
        format!("Every {other}plugin is compiled, in {cache}.")
    })
}

fn remove(name: &str, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let removed = Plugins::remove(runtime.home(), name).map_err(Error::home)?;
    let missing = || format!("No plugin `{name}` has been added. See `lockgate plugin list`.");
    let removed = removed.ok_or_else(|| Error::nothing_found("plugin-missing", missing()))?;
    let data = match &removed {
        RemovedPlugin::Whole(Plugin { kind, sha256 }) => PluginRow::new(name, *kind, Some(sha256)),
        RemovedPlugin::Damaged => PluginRow::damaged(name),
    };
    out.answer(data, || {
        let intelligences = runtime.intelligences().unwrap_or_default().into_iter();
        let stranded = intelligences
            .filter(|row| row.plugin_is_missing && row.plugin.as_deref() == Some(name));
        let notes = stranded.map(|row| format!("\nThe intelligence `{}` needs it.", row.name));
        format!("{name}  removed{}", notes.collect::<String>())
    })
}
