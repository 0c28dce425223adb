//! The work on the home's plugins that needs the engine: adding one, and compiling them all.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use lockgate_home::{PluginKind, Plugins};
use lockgate_sandbox::fs::{Access, DiskQuota, Mount, Overlay};
use lockgate_sandbox::{Builtin, Guest, World, check_interfaces};
use lockgate_sandbox::{Call, Entropy, Preopens};

use crate::engine::{MAX_WASM_BYTES, is_outdated};
use crate::observer::Observer;
use crate::runtime::Runtime;

const TRIAL_TIME: Duration = Duration::from_mins(5);
const TRIAL_DISK_BYTES: u64 = 64 << 20;

impl Runtime {
    /// Runs the interpreter in `file` with `arguments`, in a sandbox that has only an empty `/tmp`. If it
    /// does not exit 0, the inner error has what it printed.
    pub async fn try_interpreter(
        &self,
        file: &Path,
        arguments: &[String],
        observer: &dyn Observer,
    ) -> anyhow::Result<Result<(), String>> {
        let name = arguments.first().map_or("", String::as_str);
        let guest = self.engine()?.plugin_wasm(name, &std::fs::read(file)?, observer)?;
        let scratch = tempfile::tempdir()?;
        let tmp =
            Overlay::empty(&DiskQuota::new(scratch.path(), TRIAL_DISK_BYTES, Default::default()));
        let mut call = Call::bare(Entropy::fresh(), TRIAL_TIME, Default::default());
        call.mounts.push(Mount::new("/tmp", &tmp, Access::Write));
        call.env.push(("PWD".into(), "/tmp".into()));
        let ended = guest.run(&call, arguments, Preopens::Root).await;
        Ok(match ended.result {
            Ok(0) => Ok(()),
            Ok(_) => Err(String::from_utf8_lossy(&ended.printed).into()),
            Err(halt) => {
                Err(format!("{}The interpreter {halt}.", String::from_utf8_lossy(&ended.printed)))
            }
        })
    }

    /// Checks the plugin in `file` and adds it to `plugins`, in place of any of its name. Returns
    /// that name. This blocks while it compiles.
    pub fn add_plugin(
        &self,
        plugins: &mut Plugins,
        file: &Path,
        name: Option<&str>,
        observer: &dyn Observer,
    ) -> anyhow::Result<String> {
        let name = Plugins::name_for(file, name)?;
        let unusable = || format!("{} cannot be added", file.display());
        let found = fs::metadata(file).with_context(unusable)?;
        ensure!(
            found.is_file() && found.len() <= MAX_WASM_BYTES as u64,
            "{}: it must be a file of at most 128 MiB",
            unusable()
        );
        let wasm = fs::read(file).with_context(unusable)?;
        check_interfaces(&wasm).with_context(unusable)?;
        let guest = self.engine()?.plugin_wasm(&name, &wasm, observer);
        let kind = guest.and_then(|guest| kind_of(&guest)).with_context(unusable)?;
        plugins.add(&name, kind, wasm)?;
        Ok(name)
    }

    /// Compiles the built-ins and the home's plugins, unless the cache has them. This blocks.
    /// It returns a sentence for each plugin that it passed over, because that must be rebuilt.
    pub fn warm(&self, observer: &dyn Observer) -> anyhow::Result<Vec<String>> {
        let plugins = Plugins::of(&self.home)?;
        let engine = self.engine()?;
        let builtins = Builtin::PROVIDERS.into_iter().chain(Builtin::TOOLS);
        for builtin in builtins.chain(Builtin::PROGRAMS).chain([Builtin::Scripted]) {
            engine.builtin(builtin, observer)?;
        }
        let mut passed_over = Vec::new();
        for name in plugins.installed.keys() {
            match engine.plugin(&plugins, name, observer) {
                Err(error) if is_outdated(&error) => passed_over.push(format!("{error:#}")),
                loaded => drop(loaded?),
            }
        }
        Ok(passed_over)
    }
}

fn kind_of(guest: &Guest) -> anyhow::Result<PluginKind> {
    let kinds = [
        (World::Provider, PluginKind::Provider),
        (World::Tool, PluginKind::Tool),
        (World::Control, PluginKind::Control),
        (World::Command, PluginKind::Interpreter),
    ];
    match kinds.into_iter().find(|(world, _)| guest.implements(*world)) {
        Some((_, kind)) => Ok(kind),
        None if guest.implements(World::Gate) => {
            bail!("it is a gate, so put it in a stage's folder as gate.wasm")
        }
        None => bail!("it is not a provider, a tool, a control tool or a WASI command"),
    }
}
