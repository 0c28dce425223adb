//! The host functions that guests import. Each interface works on one instance's [`GuestState`].

mod agent;
mod clocks;
mod decisions;
mod descriptor;
mod devices;
mod file_streams;
mod filesystem;
mod gaps;
mod modes;
mod programs;
mod stdio;

use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::cli::{stderr, stdin, stdout};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};
use wasmtime_wasi::p2::bindings::sockets::{ip_name_lookup, tcp_create_socket, udp_create_socket};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsCtxView, WasiSocketsView};

use crate::bindings::EveryPlugin;
use crate::fs::DeniedAccess;
use crate::state::GuestState;

/// Links every interface that a guest can import.
pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<GuestState>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    EveryPlugin::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    // These replace what wasmtime-wasi put there.
    linker.allow_shadowing(true);
    types::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    preopens::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    wall_clock::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    monotonic_clock::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    stdin::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    stdout::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    stderr::add_to_linker::<_, HasSelf<GuestState>>(&mut linker, |state| state)?;
    tcp_create_socket::add_to_linker::<_, WasiSockets>(&mut linker, denied_sockets)?;
    udp_create_socket::add_to_linker::<_, WasiSockets>(&mut linker, denied_sockets)?;
    ip_name_lookup::add_to_linker::<_, WasiSockets>(&mut linker, denied_sockets)?;
    Ok(linker)
}

/// Records that a socket was asked for, and returns the sockets' state, which refuses everything.
fn denied_sockets(state: &mut GuestState) -> WasiSocketsCtxView<'_> {
    state.mounts.journal.note_denial(DeniedAccess::new("a socket", "guests have no sockets"));
    state.sockets()
}
