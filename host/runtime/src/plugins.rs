//! The operator's plugins. Each is `plugins/NAME.json` in the home, which pins `plugins/SHA256.wasm`.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use lockgate_sandbox::{Builtin, Guest, Sandbox, World};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::budget::DEFAULT_COMPILE_TIME;
use crate::guests::MAX_WASM_BYTES;
use crate::helper;
use crate::home::{Home, written_beside};
use crate::log::Observer;

pub(crate) const PLUGINS_FOLDER: &str = "plugins";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PluginKind {
    Provider,
    Tool,
    Control,
    /// A WASI command that runs the scripts whose shebang has its name.
    Interpreter,
}

impl PluginKind {
    pub(crate) fn has_tools(self) -> bool {
        matches!(self, Self::Tool | Self::Control)
    }
}

impl std::fmt::Display for PluginKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plugin {
    pub kind: PluginKind,
    pub sha256: String,
}

#[derive(Clone)]
pub struct Plugins {
    pub installed: BTreeMap<String, Plugin>,
    home: Home,
}

impl Plugins {
    pub fn of(home: &Home) -> anyhow::Result<Self> {
        Self::read(home, |name, path, error| {
            bail!("{} is damaged ({error}); run `lockgate plugin remove {name}`", path.display())
        })
    }

    fn read(
        home: &Home,
        mut on_damaged: impl FnMut(&str, &Path, serde_json::Error) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let mut plugins = Self { installed: BTreeMap::new(), home: home.clone() };
        let entries = match fs::read_dir(plugins.path("")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(plugins),
            entries => entries.context("the home's plugins cannot be listed")?,
        };
        for entry in entries {
            let path = entry?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let Some(name) = file.strip_suffix(".json").filter(|name| is_name(name)) else {
                continue;
            };
            match serde_json::from_slice(&fs::read(&path)?) {
                Ok(plugin) => _ = plugins.installed.insert(name.into(), plugin),
                Err(error) => on_damaged(name, &path, error)?,
            }
        }
        Ok(plugins)
    }

    /// The built-ins, and what each is.
    pub fn builtins() -> impl Iterator<Item = (&'static str, PluginKind)> {
        let providers = Builtin::PROVIDERS.map(|builtin| (builtin.name(), PluginKind::Provider));
        providers.into_iter().chain([
            (Builtin::Files.name(), PluginKind::Tool),
            (Builtin::Shell.name(), PluginKind::Tool),
            (Builtin::Control.name(), PluginKind::Control),
            ("sh", PluginKind::Interpreter),
            ("bash", PluginKind::Interpreter),
        ])
    }

    /// Compiles the built-ins and the added plugins, unless the cache has them.
    pub fn warm(&self, home: &Home, observer: &dyn Observer) -> anyhow::Result<()> {
        let sandbox = Sandbox::new(&home.cache)?;
        let builtins = Builtin::PROVIDERS.into_iter().chain(Builtin::TOOLS);
        for builtin in builtins.chain(Builtin::PROGRAMS).chain([Builtin::Scripted]) {
            sandbox.builtin(builtin, || observer.compiling(builtin.name()))?;
        }
        self.installed.keys().try_for_each(|name| self.load(name, &sandbox, observer).map(drop))
    }

    /// Whether `name` is a plugin of this kind, added or built in.
    pub(crate) fn has(&self, name: &str, kind: PluginKind) -> bool {
        self.installed.get(name).is_some_and(|plugin| plugin.kind == kind)
            || Self::builtins().any(|builtin| builtin == (name, kind))
    }

    /// Checks `file` and copies it into the home, in place of any plugin of that name. Returns the name.
    pub fn add(
        &mut self,
        file: &Path,
        name: Option<&str>,
        observer: &dyn Observer,
    ) -> anyhow::Result<String> {
        let name =
            name.map_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy(), Into::into);
        ensure!(
            is_name(&name),
            "{name:?} cannot be a plugin's name; give --name letters, digits, `.`, `_` and `-`"
        );
        let unusable = || format!("{} cannot be added", file.display());
        let found = fs::metadata(file).with_context(unusable)?;
        ensure!(
            found.is_file() && found.len() <= MAX_WASM_BYTES as u64,
            "{}: it must be a file of at most 128 MiB",
            unusable()
        );
        let wasm = fs::read(file).with_context(unusable)?;
        let guest = self.compiled(&name, &wasm, &Sandbox::new(&self.home.cache)?, observer);
        let kind = guest.and_then(|guest| kind_of(&guest)).with_context(unusable)?;
        if let Some((_, own)) = Self::builtins().find(|(builtin, _)| *builtin == name) {
            ensure!(
                own == kind || own.has_tools() && kind.has_tools(),
                "`{name}` is a built-in {own}, and this {kind} cannot replace it; give --name another"
            );
        }
        if let Some(old) = self.installed.get(&*name).filter(|old| old.kind != kind) {
            bail!("`{name}` is a {} already; remove that first, or give --name another", old.kind);
        }
        let plugin = Plugin { kind, sha256: hex::encode(Sha256::digest(&wasm)) };
        self.home.make_folder(PLUGINS_FOLDER)?;
        // The pin goes last, so that it never names a file that is not there.
        for (file, bytes) in [
            (format!("{}.wasm", plugin.sha256), wasm),
            (format!("{name}.json"), serde_json::to_vec(&plugin)?),
        ] {
            written_beside(&self.path(&file), bytes)?.persist(self.path(&file))?;
        }
        let replaced = self.installed.insert(name.to_string(), plugin);
        replaced.iter().for_each(|old| self.discard(old));
        Ok(name.into())
    }

    /// Returns `None` if no such plugin was added, and `Some(None)` if its pin was damaged.
    pub fn remove(home: &Home, name: &str) -> anyhow::Result<Option<Option<Plugin>>> {
        let mut is_damaged = false;
        let mut plugins = Self::read(home, |damaged, _, _| {
            is_damaged |= damaged == name;
            Ok(())
        })?;
        let plugin = plugins.installed.remove(name);
        if plugin.is_none() && !is_damaged {
            return Ok(None);
        }
        fs::remove_file(plugins.path(&format!("{name}.json")))?;
        plugin.iter().for_each(|old| plugins.discard(old));
        Ok(Some(plugin))
    }

    fn discard(&self, old: &Plugin) {
        if self.installed.values().all(|plugin| plugin.sha256 != old.sha256) {
            // A file that no pin names is never read.
            let _ = fs::remove_file(self.path(&format!("{}.wasm", old.sha256)));
        }
    }

    /// The added plugin of this name, or else the built-in. This blocks while it compiles.
    pub(crate) fn load(
        &self,
        name: &str,
        sandbox: &Sandbox,
        observer: &dyn Observer,
    ) -> anyhow::Result<Guest> {
        let Some(Plugin { sha256, .. }) = self.installed.get(name) else {
            let builtin =
                Builtin::named(name).with_context(|| format!("there is no plugin `{name}`"))?;
            return Ok(sandbox.builtin(builtin, || observer.compiling(builtin.name()))?);
        };
        let load = || {
            let wasm = fs::read(self.path(&format!("{sha256}.wasm")))?;
            ensure!(
                hex::encode(Sha256::digest(&wasm)) == *sha256,
                "its file has changed since it was added"
            );
            self.compiled(name, &wasm, sandbox, observer)
        };
        load().with_context(|| {
            format!("the plugin `{name}` cannot be used, so add it again or remove it")
        })
    }

    fn compiled(
        &self,
        name: &str,
        wasm: &[u8],
        sandbox: &Sandbox,
        observer: &dyn Observer,
    ) -> anyhow::Result<Guest> {
        let on_compile = || observer.compiling(name);
        match helper::load(
            wasm,
            sandbox,
            &self.home.cache,
            DEFAULT_COMPILE_TIME,
            &Default::default(),
            on_compile,
        ) {
            Ok(Ok(guest)) => Ok(guest),
            Ok(Err(objection)) => bail!(objection),
            Err(unfinished) => bail!("compiling it {unfinished}"),
        }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.home.root.join(PLUGINS_FOLDER).join(file)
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

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
