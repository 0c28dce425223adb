//! What a guest holds after opening a path.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::SystemTime;

use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, MetadataHashValue, OpenFlags,
};

use super::devices::Device;
use super::file_streams::FileWriter;
use crate::clock::Clock;
use crate::fs::{File, FsError, FsNode, FsResult, Mounts};

/// An open file, folder or device. A folder is held by its path, so its rights are always those of
/// the mount table.
#[derive(Clone)]
pub(super) struct OpenPath {
    pub path: String,
    pub node: FsNode,
    pub flags: DescriptorFlags,
    pub device: Option<Device>,
    writer: Option<FileWriter>,
}

impl OpenPath {
    pub fn folder(path: &str) -> Self {
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        Self::of(path, FsNode::NEW_FOLDER, flags)
    }

    pub fn device(path: &str, device: Device, flags: DescriptorFlags) -> Self {
        let node = FsNode::File(device.content());
        Self { device: Some(device), ..Self::of(path, node, flags) }
    }

    fn of(path: &str, node: FsNode, flags: DescriptorFlags) -> Self {
        Self { path: path.into(), node, flags, device: None, writer: None }
    }

    /// Opens `path`, where [`Mounts::node`] has `found` that, with links followed.
    pub fn new(
        mounts: &Mounts,
        clock: &Clock,
        path: &str,
        found: FsResult<(String, FsNode)>,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Self> {
        let truncates = how.contains(OpenFlags::TRUNCATE);
        let writes = truncates || flags.contains(DescriptorFlags::WRITE);
        let creates = how.contains(OpenFlags::CREATE) && !how.contains(OpenFlags::DIRECTORY);
        let (path, existing) = match found {
            Ok(_) if creates && how.contains(OpenFlags::EXCLUSIVE) => {
                return Err(ErrorKind::AlreadyExists.into());
            }
            Ok((path, FsNode::File(file))) if !how.contains(OpenFlags::DIRECTORY) => {
                (path, Some(file))
            }
            Ok((_, FsNode::File(_))) => return Err(ErrorKind::NotADirectory.into()),
            Ok(_) if writes => return Err(ErrorKind::IsADirectory.into()),
            Ok((path, _)) => return Ok(Self::folder(&path)),
            Err(FsError::Io(error)) if creates && error.kind() == ErrorKind::NotFound => {
                (path.into(), None)
            }
            Err(error) => return Err(error),
        };
        if let Some(file) = existing.as_ref().filter(|_| !truncates) {
            mounts.read(&path, file)?;
            if !writes {
                return Ok(Self::of(&path, FsNode::File(file.clone()), flags));
            }
        }
        let (file, quota) = mounts.write(&path)?;
        if existing.is_none() {
            mounts.touch_holder(&path, clock)?;
        }
        let writer = FileWriter { file: file.clone(), offset: None, quota, clock: clock.clone() };
        if truncates || existing.is_none() {
            writer.resize(0)?;
        }
        Ok(Self { writer: Some(writer), ..Self::of(&path, FsNode::File(file), flags) })
    }

    pub fn file(&self) -> FsResult<&Arc<File>> {
        match &self.node {
            FsNode::File(file) => Ok(file),
            _ => Err(ErrorKind::IsADirectory.into()),
        }
    }

    /// A writer at `offset`, or one that appends.
    pub fn writer(&self, offset: Option<u64>) -> FsResult<FileWriter> {
        let writer = self.writer.clone().ok_or(FsError::ReadOnly)?;
        Ok(FileWriter { offset, ..writer })
    }
}

pub(super) fn kind(node: &FsNode) -> DescriptorType {
    match node {
        FsNode::File(_) => DescriptorType::RegularFile,
        FsNode::Folder { .. } => DescriptorType::Directory,
        FsNode::Link(_) => DescriptorType::SymbolicLink,
    }
}

/// A node's size, and when it was last changed and read.
/// A folder that the host made is as new as the call.
pub(super) fn size_and_times(node: &FsNode, clock: &Clock) -> (u64, SystemTime, SystemTime) {
    match node {
        FsNode::File(file) => (file.size(), file.modified(), file.accessed()),
        FsNode::Folder { modified: Some(time), .. } => (0, *time, *time),
        FsNode::Folder { .. } | FsNode::Link(_) => (0, clock.start(), clock.start()),
    }
}

pub(super) fn stat(node: &FsNode, clock: &Clock) -> DescriptorStat {
    let (size, modified, accessed) = size_and_times(node, clock);
    let datetime = |time: SystemTime| {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Some(Datetime { seconds: since.as_secs(), nanoseconds: since.subsec_nanos() })
    };
    DescriptorStat {
        type_: kind(node),
        link_count: 1,
        size,
        data_access_timestamp: datetime(accessed),
        data_modification_timestamp: datetime(modified),
        status_change_timestamp: datetime(modified),
    }
}

/// Stands in for an inode number, and is the same on every machine.
pub(super) fn identity(path: &str) -> MetadataHashValue {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    MetadataHashValue { lower: hasher.finish(), upper: 0 }
}
