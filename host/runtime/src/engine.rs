//! Turning wasm into guests, for all the runs of one runtime.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use lockgate_home::{PluginKind, Plugins};
use lockgate_sandbox::plugin::{Offer, ToolSpec};
use lockgate_sandbox::{Builtin, Guest, LoadError, Sandbox, check_interfaces};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::helper::{Helper, HelperError};
use crate::limits::DEFAULT_COMPILE_TIME;
use crate::observer::Observer;

pub(crate) const MAX_WASM_BYTES: usize = 128 << 20;
/// The size of the pool of instances. Each place adds to the time of a start, and an agent holds one
/// while it waits for its model.
const PLACES: u32 = 32;
const PLACES_FOR_A_BATCH: u32 = 256;

/// All that a built-in's tools depend on.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ToolSetting {
    pub builtin: String,
    pub offer: Offer,
    pub interpreters: Vec<String>,
    pub native_programs: Vec<String>,
}

/// The sandbox with its compile cache. Each method blocks while it compiles.
pub(crate) struct Engine {
    pub sandbox: Sandbox,
    pub described: Mutex<HashMap<ToolSetting, Vec<ToolSpec>>>,
    cache: PathBuf,
    helper: Helper,
}

impl Engine {
    pub fn new(cache: &Path, helper: Helper, is_for_batch: bool) -> anyhow::Result<Self> {
        let places = if is_for_batch { PLACES_FOR_A_BATCH } else { PLACES };
        let sandbox = Sandbox::with_pool(cache, places)?;
        Ok(Self { sandbox, described: Mutex::default(), cache: cache.into(), helper })
    }

    pub fn builtin(&self, builtin: Builtin, observer: &dyn Observer) -> anyhow::Result<Guest> {
        Ok(self.sandbox.builtin(builtin, || {
            tracing::info!(guest = builtin.name(), "compiling a built-in");
            observer.compiling(builtin.name());
        })?)
    }

    /// Loads wasm that does not ship with Lockgate. If it is not in the cache, this calls
    /// `on_compile` and has a helper process compile it within `time`.
    pub fn foreign(
        &self,
        wasm: &[u8],
        time: Duration,
        cancel: &CancellationToken,
        on_compile: impl FnOnce(),
    ) -> Result<Guest, HelperError> {
        let cached = || {
            let loaded = self.sandbox.compiled(wasm)?;
            Some(loaded.map_err(|error| HelperError::Rejected(error.to_string())))
        };
        if let Some(loaded) = cached() {
            return loaded;
        }
        on_compile();
        let start = Instant::now();
        self.helper.compile(wasm, &self.cache, time, cancel)?;
        tracing::info!(bytes = wasm.len(), time = ?start.elapsed(), "compiled a guest");
        cached().ok_or_else(|| std::io::Error::other("the compile cache cannot be read"))?
    }

    /// Loads the operator's plugin of this name, or else the built-in.
    pub fn plugin(
        &self,
        plugins: &Plugins,
        name: &str,
        observer: &dyn Observer,
    ) -> anyhow::Result<Guest> {
        let Some(plugin) = plugins.installed.get(name) else {
            let builtin =
                Builtin::named(name).with_context(|| format!("there is no plugin `{name}`"))?;
            return self.builtin(builtin, observer);
        };
        let guest = plugins.wasm_of(plugin).and_then(|wasm| {
            // The cache may have it from a release that had those interfaces.
            if plugin.kind != PluginKind::Interpreter {
                check_interfaces(&wasm)?;
            }
            self.plugin_wasm(name, &wasm, observer)
        });
        guest.map_err(|error| {
            let advice = if is_outdated(&error) { "" } else { ", so add it again or remove it" };
            error.context(format!("the plugin `{name}` cannot be used{advice}"))
        })
    }

    /// Loads `wasm`, which is or is about to be the operator's plugin `name`.
    pub fn plugin_wasm(
        &self,
        name: &str,
        wasm: &[u8],
        observer: &dyn Observer,
    ) -> anyhow::Result<Guest> {
        let on_compile = || observer.compiling(name);
        match self.foreign(wasm, DEFAULT_COMPILE_TIME, &CancellationToken::new(), on_compile) {
            Ok(guest) => Ok(guest),
            Err(HelperError::Rejected(reason)) => bail!(reason),
            Err(error) => bail!("compiling it {error}"),
        }
    }
}

/// Whether `error` is that of a plugin which must be rebuilt for today's interfaces.
pub(crate) fn is_outdated(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(LoadError::Retired))
}
