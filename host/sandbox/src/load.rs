//! Turning wasm into a linked guest, without running any of it.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine};
use wasmtime_wasi::p2::bindings::CommandIndices;

use crate::bindings::exports::lockgate::agent::{model, tools};
use crate::bindings::exports::lockgate::plugin::judgement;
use crate::builtin::Builtin;
use crate::cache::Cache;
use crate::guest::{Guest, World};
use crate::imports::check_interfaces;
use crate::load_error::LoadError;
use crate::pool::{self, FreePlaces, Pooled};
use crate::state::GuestState;
use crate::{adapter, host, precompiled};

/// How long a busy guest runs before the host looks at its clock.
const EPOCH: Duration = Duration::from_millis(10);

/// This stack is enough for Python to reach its own limit on recursion.
const STACK_BYTES: usize = 8 << 20;

/// The engine, its host functions and its compile cache.
pub struct Sandbox {
    linker: Linker<GuestState>,
    pool: Option<(Linker<GuestState>, FreePlaces)>,
    cache: Cache,
    /// The guests that are loaded, by cache key. Many stages may hold one gate, and the shell goes
    /// by several names.
    linked: Mutex<HashMap<Vec<u8>, Guest>>,
}

impl Sandbox {
    pub fn new(cache: &Path) -> anyhow::Result<Self> {
        let engine = ticking_engine(&config())?;
        let cache = Cache::open(cache, &engine)
            .with_context(|| format!("the cache {} cannot be used", cache.display()))?;
        Ok(Self { linker: host::linker(&engine)?, pool: None, cache, linked: Mutex::default() })
    }

    /// Makes a sandbox with a pool for `places` instances, which pays off over many calls. There is no pool
    /// if the process's address space is limited or too small.
    pub fn with_pool(cache: &Path, places: u32) -> anyhow::Result<Self> {
        let reserve = || ticking_engine(config().allocation_strategy(pool::config(places))).ok();
        let engine = pool::is_affordable().then(reserve).flatten();
        let pool =
            engine.as_ref().map(host::linker).transpose()?.zip(Some(FreePlaces::new(places)));
        Ok(Self { pool, ..Self::new(cache)? })
    }

    /// Compiles a component or a WASI 0.1 module into the cache. Nothing bounds the time or the
    /// memory that this takes, so a stranger's wasm needs a process of its own.
    pub fn compile(&self, wasm: &[u8]) -> Result<Guest, LoadError> {
        if !wasm.starts_with(b"\0asm") {
            return Err(LoadError::Invalid(anyhow::anyhow!(
                "it does not start as a .wasm file does"
            )));
        }
        check_interfaces(wasm)?;
        self.compile_keyed(&key_of_file(wasm), || as_component(wasm))
    }

    /// The guest, if some process has compiled `wasm` with [`Self::compile`].
    pub fn compiled(&self, wasm: &[u8]) -> Option<Result<Guest, LoadError>> {
        self.cached(&key_of_file(wasm))
    }

    /// Loads a guest that ships with Lockgate. This blocks, for seconds if it has to compile, which
    /// it says by calling `on_compile` first.
    pub fn builtin(&self, builtin: Builtin, on_compile: impl FnOnce()) -> Result<Guest, LoadError> {
        let key = key_of(builtin);
        let unpacked = || {
            let compiled = precompiled::entry(precompiled::IN_THIS_BINARY, &key)?;
            self.cache.put(&hex::encode(&key), &compiled).ok()?;
            // There is nothing if this processor cannot run that code.
            self.cached(&key)
        };
        self.cached(&key).or_else(unpacked).unwrap_or_else(|| {
            on_compile();
            self.compile_keyed(&key, || {
                as_component(&builtin.wasm().map_err(|error| LoadError::Invalid(error.into()))?)
            })
        })
    }

    /// The built-in, if this process has loaded it. This never blocks.
    pub fn loaded(&self, builtin: Builtin) -> Option<Guest> {
        self.linked.lock().get(&key_of(builtin)).cloned()
    }

    fn cached(&self, key: &[u8]) -> Option<Result<Guest, LoadError>> {
        if let Some(guest) = self.linked.lock().get(key) {
            return Some(Ok(guest.clone()));
        }
        let name = hex::encode(key);
        let guest = self.link(&name, &self.cache.get(self.linker.engine(), &name)?);
        Some(guest.inspect(|guest| _ = self.linked.lock().insert(key.into(), guest.clone())))
    }

    fn compile_keyed(
        &self,
        key: &[u8],
        wasm: impl FnOnce() -> Result<Vec<u8>, LoadError>,
    ) -> Result<Guest, LoadError> {
        let name = hex::encode(key);
        let _compiling = self.cache.lock(&name).map_err(|error| LoadError::Cache(error.into()))?;
        self.cached(key).unwrap_or_else(|| {
            let component = Component::from_binary(self.linker.engine(), &wasm()?)
                .map_err(|error| LoadError::Invalid(error.into()))?;
            let compiled = component.serialize().map_err(|error| LoadError::Cache(error.into()))?;
            self.cache.put(&name, &compiled).map_err(LoadError::Cache)?;
            self.link(&name, &component)
        })
    }

    fn link(&self, name: &str, component: &Component) -> Result<Guest, LoadError> {
        let pre = self.linker.instantiate_pre(component);
        let pre = pre.map_err(|error| LoadError::Imports(anyhow::anyhow!("{error}")))?;
        let shape = component.component_type();
        let imports = |interface: &str| {
            shape.imports(pre.engine()).any(|(name, _)| name.starts_with(interface))
        };
        let decides = imports("lockgate:agent/decisions@");
        let streams = imports("lockgate:agent/progress@");
        let has_tools = tools::GuestIndices::new(&pre).is_ok();
        let worlds = [
            (World::Command, CommandIndices::new(&pre).is_ok() && !decides && !streams),
            (World::Gate, judgement::GuestIndices::new(&pre).is_ok() && !decides && !streams),
            (World::Tool, has_tools && !decides && !streams),
            (World::Control, has_tools && !streams),
            (World::Provider, model::GuestIndices::new(&pre).is_ok() && !decides),
        ];
        let worlds = worlds.into_iter().filter_map(|(world, fits)| fits.then_some(world)).collect();
        Ok(Guest { pre, pooled: self.pooled(name), worlds })
    }

    /// The cache's entry `name`, if it fits the pool.
    fn pooled(&self, name: &str) -> Option<Pooled> {
        let (linker, places) = self.pool.as_ref()?;
        let pre = linker.instantiate_pre(&self.cache.get(linker.engine(), name)?).ok()?;
        Some(Pooled { pre, places: places.clone() })
    }
}

/// Compiles the built-ins for most processors of the Rust target `target`. With the feature
/// `precompiled`, a build takes the result from the file that `$LOCKGATE_PRECOMPILED` names.
pub fn precompile_builtins(target: &str) -> anyhow::Result<Vec<u8>> {
    let engine = precompiled::portable_engine(config(), target)?;
    let entries = Builtin::all().map(|builtin| {
        let wasm = as_component(&builtin.wasm()?)?;
        Ok((key_of(builtin), engine.precompile_component(&wasm)?))
    });
    precompiled::pack(entries.collect::<anyhow::Result<_>>()?)
}

fn key_of_file(wasm: &[u8]) -> Vec<u8> {
    let version = wasmparser::Parser::is_core_wasm(wasm).then_some(adapter::VERSION);
    Sha256::digest(wasm).into_iter().chain(version).collect()
}

/// The prefix keeps a workflow's file that holds a stamp's text from naming its entry.
fn key_of(builtin: Builtin) -> Vec<u8> {
    [b"builtin".as_slice(), &Sha256::digest(builtin.stamp())].concat()
}

fn as_component(wasm: &[u8]) -> Result<Vec<u8>, LoadError> {
    if wasmparser::Parser::is_core_wasm(wasm) {
        return adapter::to_component(wasm);
    }
    Ok(wasm.to_vec())
}

fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None);
    config.max_wasm_stack(STACK_BYTES).async_stack_size(STACK_BYTES + (2 << 20));
    // Both serve only backtraces, and cost time in every compile and load.
    config.generate_address_map(false).native_unwind_info(false);
    config
}

/// An engine whose epoch moves on for as long as it is in use.
fn ticking_engine(config: &Config) -> anyhow::Result<Engine> {
    let engine = Engine::new(config)?;
    let weak = engine.weak();
    std::thread::Builder::new().name("epoch".into()).spawn(move || {
        while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
            std::thread::sleep(EPOCH);
        }
    })?;
    Ok(engine)
}
