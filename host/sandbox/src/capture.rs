//! What a guest prints.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::cli::{stderr, stdout};
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::limits::{Limit, MAX_PRINTED_BYTES};
use crate::state::State;

#[derive(Clone)]
pub(crate) struct Capture {
    printed: Arc<Mutex<Vec<u8>>>,
    most: usize,
}

impl Default for Capture {
    fn default() -> Self {
        Self::of_up_to(MAX_PRINTED_BYTES)
    }
}

impl Capture {
    pub fn of_up_to(most: usize) -> Self {
        Self { printed: Arc::default(), most }
    }

    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.printed.lock())
    }

    pub fn add(&self, bytes: &[u8]) -> Result<(), Limit> {
        let mut printed = self.printed.lock();
        let room = self.most - printed.len();
        printed.extend_from_slice(&bytes[..bytes.len().min(room)]);
        (bytes.len() <= room).then_some(()).ok_or_else(|| Limit::bytes("output", self.most as u64))
    }
}

pub(crate) fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    stdout::add_to_linker::<_, HasSelf<State>>(linker, |state| state)?;
    stderr::add_to_linker::<_, HasSelf<State>>(linker, |state| state)
}

impl stdout::Host for State {
    fn get_stdout(&mut self) -> wasmtime::Result<Resource<DynOutputStream>> {
        Ok(self.table.push(Box::new(self.stdout.clone()) as DynOutputStream)?)
    }
}

impl stderr::Host for State {
    fn get_stderr(&mut self) -> wasmtime::Result<Resource<DynOutputStream>> {
        Ok(self.table.push(Box::new(self.stderr.clone()) as DynOutputStream)?)
    }
}

#[async_trait::async_trait]
impl Pollable for Capture {
    async fn ready(&mut self) {}
}

impl OutputStream for Capture {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.add(&bytes).map_err(|limit| StreamError::Trap(limit.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(1 << 20)
    }
}
