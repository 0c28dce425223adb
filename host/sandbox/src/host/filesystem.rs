//! `wasi:filesystem`, on the mount table.
//!
//! The traits are those that wasmtime-wasi generates, so handles carry its resource types. A handle
//! is only an index, and the table holds our own types behind it.

use std::io::{self, ErrorKind};
use std::time::{Duration, SystemTime};

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    DirectoryEntryStream, ErrorCode, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{
    self, DynInputStream, DynOutputStream, FsResult as WasiResult, StreamError,
};

use super::descriptor::{OpenPath, identity, kind, stat};
use super::file_streams::{FileReader, MAX_CHUNK_BYTES};
use crate::fs::{FsError, FsNode, FsResult, LINK_LEAVES, NO_LINKS, absolute};
use crate::limits::Limit;
use crate::state::GuestState;

type Handle = Resource<Descriptor>;

/// This bounds the entries of all the listings that a guest holds open, since each is in the host's
/// memory.
const MAX_LISTED: usize = 500_000;

struct OpenListing {
    folder: String,
    entries: std::vec::IntoIter<DirectoryEntry>,
    len: usize,
}

fn retype<T: 'static, U: 'static>(handle: Resource<T>) -> Resource<U> {
    Resource::new_own(handle.rep())
}

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

impl GuestState {
    fn opened(&self, handle: &Handle) -> WasiResult<&OpenPath> {
        Ok(self.table.get(&Resource::new_borrow(handle.rep()))?)
    }

    fn on_handle<T>(
        &self,
        handle: &Handle,
        act: impl FnOnce(&OpenPath) -> FsResult<T>,
    ) -> WasiResult<T> {
        let open = self.opened(handle)?;
        act(open).map_err(|error| self.to_wasi(&open.path, error))
    }

    fn on_path<T>(
        &self,
        folder: &Handle,
        path: &str,
        act: impl FnOnce(&str) -> FsResult<T>,
    ) -> WasiResult<T> {
        // As on Linux, `notes.txt/` names no file.
        let must_be_folder = path.ends_with('/') || path.ends_with("/.");
        let path = self.on_handle(folder, |folder| self.meant_by(absolute(&folder.path, path)?))?;
        if must_be_folder && matches!(self.mounts.node(&path, true), Ok((_, FsNode::File(_)))) {
            return Err(ErrorCode::NotDirectory.into());
        }
        act(&path).map_err(|error| self.to_wasi(&path, error))
    }

    fn to_wasi(&self, path: &str, error: FsError) -> p2::FsError {
        self.mounts.note_failure(path, &error);
        match error {
            FsError::Limit(limit) => p2::FsError::trap(limit),
            FsError::ReadOnly => ErrorCode::ReadOnly.into(),
            // A listing cannot show that such a file is secret, so a search tells by this code.
            FsError::Secret { secret, .. } if !secret.is_known_by_name => {
                ErrorCode::NotPermitted.into()
            }
            FsError::Denied(_) | FsError::Hidden { .. } | FsError::Secret { .. } => {
                ErrorCode::Access.into()
            }
            FsError::Io(error) => match code_for(&error) {
                Some(code) => code.into(),
                // The host's own trouble, such as a full disk, must not become a verdict.
                None => p2::FsError::trap(error),
            },
        }
    }

    /// Finds what is at `path`, among the mounts and the guest's devices.
    pub(super) fn node(&self, path: &str, follow: bool) -> FsResult<(String, FsNode)> {
        match self.device(path) {
            Some(device) => Ok((path.into(), FsNode::File(device.content()))),
            None => self.mounts.node(path, follow),
        }
    }

    /// A stream that writes at `offset`, or one that appends.
    fn output(&self, file: &Handle, offset: Option<u64>) -> WasiResult<DynOutputStream> {
        self.on_handle(file, |open| match &open.device {
            Some(device) => self.stream_to(device),
            None => Ok(Box::new(open.writer(offset)?)),
        })
    }

    fn remove(&self, path: &str, folder: bool) -> FsResult<()> {
        self.mounts.remove(path, folder)?;
        self.mounts.touch_holder(path, &self.clock)
    }

    fn touch(&self, path: &str, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        let accessed = self.time_of(accessed)?;
        let modified = self.time_of(modified)?;
        if accessed.or(modified).is_none() || self.device(path).is_some() {
            return Ok(());
        }
        if let FsNode::File(_) = self.mounts.node(path, true)?.1 {
            let (file, _) = self.mounts.write(path)?;
            file.set_accessed(accessed.unwrap_or(file.accessed()));
            file.set_modified(modified.unwrap_or(file.modified()));
        } else if let Some(modified) = modified {
            self.mounts.set_folder_time(path, modified)?;
        }
        Ok(())
    }

    fn time_of(&self, time: NewTimestamp) -> FsResult<Option<SystemTime>> {
        match time {
            NewTimestamp::NoChange => Ok(None),
            NewTimestamp::Now => Ok(Some(self.clock.time())),
            NewTimestamp::Timestamp(time) => {
                let fraction = Duration::from_nanos(time.nanoseconds.into());
                let since = Duration::from_secs(time.seconds).checked_add(fraction);
                let time = since.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
                Ok(Some(time.ok_or(ErrorKind::InvalidInput)?))
            }
        }
    }
}

fn code_for(error: &io::Error) -> Option<ErrorCode> {
    Some(match error.kind() {
        ErrorKind::NotFound => ErrorCode::NoEntry,
        ErrorKind::AlreadyExists => ErrorCode::Exist,
        ErrorKind::PermissionDenied => ErrorCode::Access,
        ErrorKind::NotADirectory => ErrorCode::NotDirectory,
        ErrorKind::IsADirectory => ErrorCode::IsDirectory,
        ErrorKind::DirectoryNotEmpty => ErrorCode::NotEmpty,
        ErrorKind::InvalidFilename => ErrorCode::NameTooLong,
        ErrorKind::InvalidInput => ErrorCode::Invalid,
        _ => return None,
    })
}

impl preopens::Host for GuestState {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        let preopens = self.preopens.iter();
        preopens
            .map(|(name, path)| {
                Ok((retype(self.table.push(OpenPath::folder(path))?), name.clone()))
            })
            .collect()
    }
}

impl types::Host for GuestState {
    fn convert_error_code(&mut self, error: p2::FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<p2::IoError>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref().and_then(code_for))
    }
}

impl types::HostDirectoryEntryStream for GuestState {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> WasiResult<Option<DirectoryEntry>> {
        let listing = self.table.get_mut::<OpenListing>(&retype(stream))?;
        let entry = listing.entries.next();
        let plain = entry.as_ref().filter(|entry| entry.type_ != DescriptorType::SymbolicLink);
        self.just_listed = plain.and_then(|entry| absolute(&listing.folder, &entry.name).ok());
        Ok(entry)
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.listed -= self.table.delete::<OpenListing>(retype(stream))?.len;
        Ok(())
    }
}

impl types::HostDescriptor for GuestState {
    async fn open_at(
        &mut self,
        folder: Handle,
        path_flags: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> WasiResult<Handle> {
        if path.ends_with('/') && how.contains(OpenFlags::CREATE) {
            return Err(ErrorCode::IsDirectory.into());
        }
        let open = self.on_path(&folder, &path, |path| {
            if let Some(device) = self.device(path) {
                self.inputs.note_device(path);
                return Ok(Some(OpenPath::device(path, device, flags)));
            }
            match self.mounts.node(path, false) {
                Ok((_, FsNode::Link(_))) if !follows(path_flags) => Ok(None),
                found => {
                    let found = match found {
                        Ok((_, FsNode::Link(_))) => self.mounts.node(path, true),
                        found => found,
                    };
                    OpenPath::new(&self.mounts, &self.clock, path, found, how, flags).map(Some)
                }
            }
            .inspect_err(|error| {
                if how.contains(OpenFlags::CREATE) {
                    self.inputs.note_refusal(path, error);
                }
            })
        })?;
        let open = open.ok_or(ErrorCode::Loop)?;
        self.inputs.note_use(&open.path, &open.node);
        Ok(retype(self.table.push(open)?))
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        Ok(self.table.delete::<OpenPath>(retype(handle)).map(drop)?)
    }

    fn read_via_stream(
        &mut self,
        file: Handle,
        offset: u64,
    ) -> WasiResult<Resource<DynInputStream>> {
        let file = self.on_handle(&file, |open| open.file().cloned())?;
        Ok(self.table.push(Box::new(FileReader { file, offset }) as DynInputStream)?)
    }

    fn write_via_stream(
        &mut self,
        file: Handle,
        offset: u64,
    ) -> WasiResult<Resource<DynOutputStream>> {
        Ok(self.table.push(self.output(&file, Some(offset))?)?)
    }

    fn append_via_stream(&mut self, file: Handle) -> WasiResult<Resource<DynOutputStream>> {
        Ok(self.table.push(self.output(&file, None)?)?)
    }

    async fn read(
        &mut self,
        file: Handle,
        length: u64,
        offset: u64,
    ) -> WasiResult<(Vec<u8>, bool)> {
        self.on_handle(&file, |open| {
            let file = open.file()?;
            let bytes = file.read_at(offset, length.min(MAX_CHUNK_BYTES as u64) as usize)?;
            Ok((bytes, offset >= file.size()))
        })
    }

    async fn write(&mut self, file: Handle, bytes: Vec<u8>, offset: u64) -> WasiResult<u64> {
        let count = bytes.len() as u64;
        match self.output(&file, Some(offset))?.write(bytes.into()) {
            Ok(()) => Ok(count),
            Err(StreamError::Trap(error)) => Err(p2::FsError::trap(error)),
            Err(_) => Err(ErrorCode::Io.into()),
        }
    }

    async fn set_size(&mut self, file: Handle, size: u64) -> WasiResult<()> {
        self.on_handle(&file, |open| match open.device {
            Some(_) => Ok(()),
            None => open.writer(None)?.resize(size),
        })
    }

    async fn read_directory(
        &mut self,
        folder: Handle,
    ) -> WasiResult<Resource<DirectoryEntryStream>> {
        let entries = self.on_handle(&folder, |open| self.mounts.list(&open.path))?.into_iter();
        let len = entries.len();
        self.listed += len;
        if self.listed > MAX_LISTED {
            let limit = Limit::count("the entries of open folders", MAX_LISTED as u64);
            return Err(p2::FsError::trap(limit));
        }
        let entries = entries.map(|(name, node)| DirectoryEntry { type_: kind(&node), name });
        let entries = entries.collect::<Vec<_>>().into_iter();
        let folder = self.opened(&folder)?.path.clone();
        Ok(retype(self.table.push(OpenListing { folder, entries, len })?))
    }

    async fn create_directory_at(&mut self, folder: Handle, path: String) -> WasiResult<()> {
        self.on_path(&folder, &path, |path| {
            self.mounts.make_folder(path)?;
            self.mounts.set_folder_time(path, self.clock.time())?;
            self.mounts.touch_holder(path, &self.clock)
        })
    }

    async fn remove_directory_at(&mut self, folder: Handle, path: String) -> WasiResult<()> {
        self.on_path(&folder, &path, |path| self.remove(path, true))
    }

    async fn unlink_file_at(&mut self, folder: Handle, path: String) -> WasiResult<()> {
        self.on_path(&folder, &path, |path| self.remove(path, false))
    }

    async fn rename_at(
        &mut self,
        folder: Handle,
        from: String,
        to_folder: Handle,
        to: String,
    ) -> WasiResult<()> {
        let from = self.on_path(&folder, &from, |path| Ok(path.to_owned()))?;
        let to = self.on_path(&to_folder, &to, |path| Ok(path.to_owned()))?;
        let touch = |path| self.mounts.touch_holder(path, &self.clock);
        let moved = self.mounts.rename(&from, &to).and_then(|()| touch(&from).and(touch(&to)));
        moved.map_err(|error| {
            let error = self.to_wasi(&format!("{from} -> {to}"), error);
            // The two codes tell a guest whether the source may not move or the target may not be
            // made.
            let is_denied = error.downcast_ref() == Some(&ErrorCode::Access);
            if is_denied && self.mounts.is_pinned(&from) {
                ErrorCode::NotPermitted.into()
            } else {
                error
            }
        })
    }

    async fn stat(&mut self, handle: Handle) -> WasiResult<DescriptorStat> {
        Ok(stat(&self.opened(&handle)?.node, &self.clock))
    }

    async fn stat_at(
        &mut self,
        folder: Handle,
        flags: PathFlags,
        path: String,
    ) -> WasiResult<DescriptorStat> {
        self.on_path(&folder, &path, |path| {
            let (path, node) = self.node(path, follows(flags))?;
            self.inputs.note_use(&path, &node);
            Ok(stat(&node, &self.clock))
        })
    }

    async fn get_type(&mut self, handle: Handle) -> WasiResult<DescriptorType> {
        Ok(kind(&self.opened(&handle)?.node))
    }

    async fn get_flags(&mut self, handle: Handle) -> WasiResult<DescriptorFlags> {
        Ok(self.opened(&handle)?.flags)
    }

    async fn is_same_object(&mut self, one: Handle, other: Handle) -> wasmtime::Result<bool> {
        Ok(self.opened(&one)?.path == self.opened(&other)?.path)
    }

    async fn metadata_hash(&mut self, handle: Handle) -> WasiResult<MetadataHashValue> {
        Ok(identity(&self.opened(&handle)?.path))
    }

    async fn metadata_hash_at(
        &mut self,
        folder: Handle,
        flags: PathFlags,
        path: String,
    ) -> WasiResult<MetadataHashValue> {
        let just_listed = self.just_listed.take();
        self.on_path(&folder, &path, |path| match just_listed.as_deref() == Some(path) {
            true => Ok(identity(path)),
            false => Ok(identity(&self.node(path, follows(flags))?.0)),
        })
    }

    async fn set_times(
        &mut self,
        handle: Handle,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> WasiResult<()> {
        self.on_handle(&handle, |open| self.touch(&open.path, accessed, modified))
    }

    async fn set_times_at(
        &mut self,
        folder: Handle,
        _flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> WasiResult<()> {
        self.on_path(&folder, &path, |path| self.touch(path, accessed, modified))
    }

    async fn readlink_at(&mut self, folder: Handle, path: String) -> WasiResult<String> {
        self.on_path(&folder, &path, |path| match self.node(path, false)?.1 {
            FsNode::Link(target) => match self.mounts.node(path, true) {
                Err(denied @ FsError::Denied(_)) => Err(denied),
                _ => target.ok_or(FsError::Denied(LINK_LEAVES)),
            },
            _ => Err(ErrorKind::InvalidInput.into()),
        })
    }

    async fn symlink_at(
        &mut self,
        folder: Handle,
        _target: String,
        path: String,
    ) -> WasiResult<()> {
        self.on_path(&folder, &path, |_| Err(FsError::Denied(NO_LINKS)))
    }

    async fn link_at(
        &mut self,
        _old_folder: Handle,
        _flags: PathFlags,
        _old_path: String,
        folder: Handle,
        path: String,
    ) -> WasiResult<()> {
        self.on_path(&folder, &path, |_| Err(FsError::Denied(NO_LINKS)))
    }

    // Scratch files do not outlive the run, so there is nothing to sync or to tune.
    async fn sync(&mut self, _: Handle) -> WasiResult<()> {
        Ok(())
    }

    async fn sync_data(&mut self, _: Handle) -> WasiResult<()> {
        Ok(())
    }

    async fn advise(&mut self, _: Handle, _: u64, _: u64, _: Advice) -> WasiResult<()> {
        Ok(())
    }
}
