//! What a guest prints.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::limits::{Limit, MAX_PRINTED_BYTES};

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
