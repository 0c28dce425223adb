//! The operator's plugins. Each is `plugins/NAME.json` in the home, which pins `plugins/SHA256.wasm`.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use lockgate_record::sha256_of;
use lockgate_sandbox::Builtin;
use serde::{Deserialize, Serialize};

use crate::home::{Home, PLUGINS_FOLDER, written_beside};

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
    pub fn has_tools(self) -> bool {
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

pub enum RemovedPlugin {
    Whole(Plugin),
    /// The plugin's pin could not be read, so nothing is known of it.
    Damaged,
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

    /// Whether `name` is a plugin of this kind, added or built in.
    pub fn has(&self, name: &str, kind: PluginKind) -> bool {
        self.installed.get(name).is_some_and(|plugin| plugin.kind == kind)
            || Self::builtins().any(|builtin| builtin == (name, kind))
    }

    /// The name that a plugin from `file` gets: `name`, or else the file's own less its extension.
    pub fn name_for(file: &Path, name: Option<&str>) -> anyhow::Result<String> {
        let name =
            name.map_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy(), Into::into);
        ensure!(
            is_name(&name),
            "{name:?} cannot be a plugin's name; give --name letters, digits, `.`, `_` and `-`"
        );
        Ok(name.into())
    }

    /// Copies `wasm` into the home, in place of any plugin of that name. The caller has checked
    /// that it is a plugin of this `kind`, and has the name from [`Self::name_for`].
    pub fn add(&mut self, name: &str, kind: PluginKind, wasm: Vec<u8>) -> anyhow::Result<()> {
        if let Some((_, own)) = Self::builtins().find(|(builtin, _)| *builtin == name) {
            ensure!(
                own == kind || own.has_tools() && kind.has_tools(),
                "`{name}` is a built-in {own}, and this {kind} cannot replace it; give --name another"
            );
        }
        if let Some(old) = self.installed.get(name).filter(|old| old.kind != kind) {
            bail!("`{name}` is a {} already; remove that first, or give --name another", old.kind);
        }
        let plugin = Plugin { kind, sha256: sha256_of(wasm.as_slice())? };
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
        Ok(())
    }

    /// Returns `None` if no such plugin was added.
    pub fn remove(home: &Home, name: &str) -> anyhow::Result<Option<RemovedPlugin>> {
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
        Ok(Some(plugin.map_or(RemovedPlugin::Damaged, RemovedPlugin::Whole)))
    }

    fn discard(&self, old: &Plugin) {
        if self.installed.values().all(|plugin| plugin.sha256 != old.sha256) {
            // A file that no pin names is never read.
            let _ = fs::remove_file(self.path(&format!("{}.wasm", old.sha256)));
        }
    }

    /// Reads the wasm of an added plugin, and checks it against its pin.
    pub fn wasm_of(&self, Plugin { sha256, .. }: &Plugin) -> anyhow::Result<Vec<u8>> {
        let wasm = fs::read(self.path(&format!("{sha256}.wasm")))?;
        ensure!(sha256_of(wasm.as_slice())? == *sha256, "its file has changed since it was added");
        Ok(wasm)
    }

    fn path(&self, file: &str) -> PathBuf {
        self.home.root.join(PLUGINS_FOLDER).join(file)
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
