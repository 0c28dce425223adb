//! WASI streams over files. They never wait, so a small file call stays on the guest's thread.

use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::clock::Clock;
use crate::fs::{DiskQuota, File, FsError, FsResult};

/// The most that one read or write moves, which bounds what a guest can make the host allocate.
pub(super) const MAX_CHUNK_BYTES: usize = 1 << 20;

pub(super) struct FileReader {
    pub file: Arc<File>,
    pub offset: u64,
}

#[derive(Clone)]
pub(super) struct FileWriter {
    pub file: Arc<File>,
    /// Where the next write goes. With `None`, writes append.
    pub offset: Option<u64>,
    pub quota: Arc<DiskQuota>,
    pub clock: Clock,
}

impl FileWriter {
    pub fn put(&mut self, bytes: &[u8]) -> FsResult<()> {
        self.file.write(self.offset, bytes, &self.quota)?;
        self.file.set_modified(self.clock.time());
        self.offset = self.offset.map(|offset| offset + bytes.len() as u64);
        Ok(())
    }

    pub fn resize(&self, len: u64) -> FsResult<()> {
        self.file.resize(len, &self.quota)?;
        self.file.set_modified(self.clock.time());
        Ok(())
    }
}

#[async_trait::async_trait]
impl Pollable for FileReader {
    async fn ready(&mut self) {}
}

impl InputStream for FileReader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if self.offset >= self.file.size() {
            return Err(StreamError::Closed);
        }
        let bytes = self.file.read_at(self.offset, size.min(MAX_CHUNK_BYTES));
        let bytes = bytes.map_err(|error| StreamError::LastOperationFailed(error.into()))?;
        self.offset += bytes.len() as u64;
        Ok(bytes.into())
    }
}

#[async_trait::async_trait]
impl Pollable for FileWriter {
    async fn ready(&mut self) {}
}

impl OutputStream for FileWriter {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        // A full budget or a full disk ends the guest, so that neither can become a verdict.
        self.put(&bytes).map_err(|error| match error {
            FsError::Limit(limit) => StreamError::Trap(limit.into()),
            error => StreamError::Trap(error.into()),
        })
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_CHUNK_BYTES)
    }
}
