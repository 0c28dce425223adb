//! The files under `/dev`, which belong to one guest and to no slot.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use wasmtime_wasi::p2::DynOutputStream;
use wasmtime_wasi::p2::pipe::SinkOutputStream;

use crate::fs::{File, FsResult, absolute};
use crate::inputs::STDIN;
use crate::state::{DEVICES, GuestState};

const NULL: &str = "/dev/null";
const STDOUT: &str = "/dev/stdout";
const STDERR: &str = "/dev/stderr";

#[derive(Clone)]
pub(super) enum Device {
    Null,
    Stdout,
    Stderr,
    Input(Arc<[u8]>),
}

impl Device {
    /// Returns what a guest reads from the device.
    pub fn content(&self) -> Arc<File> {
        File::from_bytes(if let Self::Input(bytes) = self { bytes.clone() } else { [].into() })
    }
}

impl GuestState {
    pub(super) fn device(&self, path: &str) -> Option<Device> {
        match path {
            NULL => Some(Device::Null),
            STDOUT | "/dev/fd/1" => Some(Device::Stdout),
            STDERR | "/dev/fd/2" => Some(Device::Stderr),
            STDIN | "/dev/fd/0" => {
                Some(Device::Input(self.inputs.get(STDIN).cloned().unwrap_or_default()))
            }
            _ => self.inputs.get(path).cloned().map(Device::Input),
        }
    }

    /// What the guest means by `path`. With a preopen for each slot, its libc spells `dev/notes`
    /// as `/dev/notes` too.
    pub(super) fn meant_by(&self, path: String) -> FsResult<String> {
        let is_in_dev = Path::new(&path).starts_with(DEVICES) && self.device(&path).is_none();
        match self.preopens.first() {
            Some((name, cwd)) if is_in_dev && name == "." => absolute(cwd, &path),
            _ => Ok(path),
        }
    }

    pub(super) fn stream_to(&self, device: &Device) -> FsResult<DynOutputStream> {
        match device {
            Device::Null => Ok(Box::new(SinkOutputStream)),
            Device::Stdout => Ok(Box::new(self.stdout.clone())),
            Device::Stderr => Ok(Box::new(self.stderr.clone())),
            Device::Input(_) => Err(ErrorKind::PermissionDenied.into()),
        }
    }
}
