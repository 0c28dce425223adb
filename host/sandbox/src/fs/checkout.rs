//! A real copy of a view, for a native command. Nothing else puts a guest's names on the host's
//! disk.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::mounts::Mounts;
use super::upper::FsNode;
use super::{FsError, FsResult, join};

impl Mounts {
    /// Copies what a guest can read of the mount `at` into the new folder `to`.
    pub fn check_out(&self, at: &str, to: &Path, cancel: &CancellationToken) -> FsResult<()> {
        let mount = self.table.iter().find(|mount| mount.at == at).ok_or(ErrorKind::NotFound)?;
        let mut folders = vec![(String::new(), to.to_owned())];
        while let Some((folder, copy)) = folders.pop() {
            fs::create_dir(&copy)?;
            let linked = mount.overlay.linked_folders(&folder);
            linked.iter().try_for_each(|(name, real)| symlink(real, copy.join(name)))?;
            for (name, node) in self.list(&join(at, &folder))? {
                let path = join(&folder, &name);
                let copy = copy.join(&name);
                match node {
                    _ if cancel.is_cancelled() => return Err(ErrorKind::Interrupted.into()),
                    _ if linked.iter().any(|(linked, _)| *linked == name) => {}
                    FsNode::Folder { .. } => folders.push((path, copy)),
                    FsNode::File(file) => {
                        match self.read(&join(at, &path), &file) {
                            Err(FsError::Secret { .. }) => continue,
                            read => read?,
                        }
                        let mut options = fs::File::options();
                        // Whatever its mode, the command must be able to read it, as a guest can.
                        let mode = file.mode().bits() | 0o400;
                        options.write(true).create_new(true).mode(mode);
                        io::copy(&mut file.reader(), &mut options.open(copy)?)?;
                    }
                    FsNode::Link(Some(target)) if mount.overlay.find(&path, true).is_ok() => {
                        symlink(target, copy)?
                    }
                    FsNode::Link(_) => {}
                }
            }
        }
        Ok(())
    }
}
