//! `wasi:cli`'s three standard streams.

use wasmtime::component::Resource;
use wasmtime_wasi::cli::WasiCliView;
use wasmtime_wasi::p2::bindings::cli::{stderr, stdin, stdout};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream};

use crate::state::GuestState;

impl stdin::Host for GuestState {
    fn get_stdin(&mut self) -> wasmtime::Result<Resource<DynInputStream>> {
        let handle = self.cli().get_stdin()?;
        let stream = self.table.delete(handle)?;
        Ok(self.table.push(self.inputs.watch_stdin(stream))?)
    }
}

impl stdout::Host for GuestState {
    fn get_stdout(&mut self) -> wasmtime::Result<Resource<DynOutputStream>> {
        Ok(self.table.push(Box::new(self.stdout.clone()) as DynOutputStream)?)
    }
}

impl stderr::Host for GuestState {
    fn get_stderr(&mut self) -> wasmtime::Result<Resource<DynOutputStream>> {
        Ok(self.table.push(Box::new(self.stderr.clone()) as DynOutputStream)?)
    }
}
