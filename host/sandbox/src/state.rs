//! Everything that one instance can reach.

use bytes::Bytes;
use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::call::Call;
use crate::capture::Capture;
use crate::clock::Clock;
use crate::fs::{Mounts, RunningCall};
use crate::inputs::{Inputs, STDIN};
use crate::limits::{Limiter, MAX_HANDLES};
use crate::net::{MAX_HEADER_BYTES, Network};
use crate::plugin::Imports;
use crate::programs::Parent;

/// The folder of a guest's devices. A guest that has a preopen for each slot needs one for this
/// too.
pub(crate) const DEVICES: &str = "/dev";

pub(crate) struct GuestState {
    pub table: ResourceTable,
    pub mounts: Mounts,
    /// Each preopen's name, and the guest path that it opens.
    pub preopens: Vec<(String, String)>,
    /// The number of entries in the listings that the guest holds open.
    pub listed: usize,
    /// The entry that a listing last gave. A libc asks for its identity next, which needs no new look.
    pub just_listed: Option<String>,
    pub clock: Clock,
    pub inputs: Inputs,
    pub stdout: Capture,
    /// This is the same capture as `stdout`, so that their order is kept, unless the guest is in a
    /// pipe.
    pub stderr: Capture,
    pub parent: Option<Parent>,
    pub limiter: Limiter,
    pub network: Network,
    pub imports: Imports,
    _running: Vec<RunningCall>,
    wasi: WasiCtx,
    http: WasiHttpCtx,
}

impl GuestState {
    pub fn new(call: &Call, arguments: &[String]) -> Self {
        let printed = Capture::default();
        Self::with_streams(call, arguments, Inputs::new(), [printed.clone(), printed])
    }

    pub fn with_streams(
        call: &Call,
        arguments: &[String],
        inputs: Inputs,
        [stdout, stderr]: [Capture; 2],
    ) -> Self {
        let mut random = ChaCha20Rng::from_seed(call.entropy.seed);
        let stdin = inputs.get(STDIN).cloned().unwrap_or_default();
        let wasi = WasiCtx::builder()
            .args(arguments)
            .stdin(MemoryInputPipe::new(Bytes::from_owner(stdin)))
            .envs(&call.env)
            .initial_cwd(&call.cwd)
            .insecure_random_seed(rand::RngExt::random(&mut random))
            .insecure_random(ChaCha20Rng::from_rng(&mut random))
            .secure_random(random)
            .max_random_size(1 << 20)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADER_BYTES);
        let clock = Clock::starting_at(call.entropy.clock_ms);
        inputs.note_clock(&clock);
        let mounts = call.mount_table();
        Self {
            table,
            _running: mounts.begin_call(),
            mounts,
            preopens: vec![("/".into(), "/".into())],
            listed: 0,
            just_listed: None,
            clock,
            inputs,
            stdout,
            stderr,
            parent: Parent::of(call),
            limiter: Limiter::new(&call.memory),
            network: Network::new(call.hosts.clone(), call.journal.clone()),
            imports: Imports::default(),
            wasi,
            http,
        }
    }

    pub fn preopen_each_mount(&mut self, cwd: &str) {
        let paths = self.mounts.table.iter().map(|mount| mount.at.as_str()).chain([DEVICES]);
        let named = paths.map(|path| (path.into(), path.into()));
        self.preopens = [(".".into(), cwd.into())].into_iter().chain(named).collect();
    }
}

impl WasiView for GuestState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for GuestState {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.network }
    }
}
