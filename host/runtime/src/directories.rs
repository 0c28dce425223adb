//! The user's directories that a run is given, and what of them it must not see.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_assembly::{Job, Slot};
use lockgate_flowfile::INSTALLED_FOLDER;
use lockgate_home::{PLUGINS_FOLDER, SETTINGS_FILE};
use lockgate_sandbox::fs::{DiskQuota, File, FsError, LowerDir, Overlay};
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::{
    ProviderKeys, Revealed, Sharing, SharingRules, open_directory, open_file, real,
};

use crate::runtime::Runtime;

pub(crate) struct Directories {
    workspace: Option<Arc<LowerDir>>,
    slots: Vec<(Slot, Supplied)>,
}

enum Supplied {
    Folder(Arc<LowerDir>),
    File { name: String, file: Arc<File> },
}

/// A slot that the assembly declares and the caller supplies.
pub(crate) struct DeclaredSlot {
    pub variable: String,
    pub mount_point: String,
    /// The guest path in its variable.
    pub value: String,
    pub tree: Arc<Overlay>,
}

/// The paths that a run is given.
#[derive(Default)]
pub(crate) struct SharedPaths {
    pub workspace: Option<PathBuf>,
    pub slots: Vec<(Slot, PathBuf)>,
    pub assembly: Option<PathBuf>,
    /// Further paths for guests not to see.
    pub hidden: Vec<PathBuf>,
}

/// The real paths of Lockgate's own files and the workflow's.
pub(crate) struct OwnPaths {
    /// Nothing at or under these can be shared.
    pub closed: Vec<PathBuf>,
    /// These do not exist for guests, where they lie inside what is shared.
    pub absent: Vec<PathBuf>,
}

impl SharedPaths {
    pub fn of(job: &Job) -> Self {
        Self {
            workspace: job.workspace.clone(),
            slots: job.slots.clone(),
            assembly: Some(job.root.clone()),
            hidden: Vec::new(),
        }
    }

    pub fn own_paths(&self, runtime: &Runtime) -> OwnPaths {
        let home = &runtime.home;
        // The directory may be the assembly or the home itself, but nothing inside these.
        let of_assembly = self.assembly.iter().flat_map(|root| {
            ["ASSEMBLY.md", "flows", "skills", "subflows"].map(|name| root.join(name))
        });
        let of_home = [
            "assemblies",
            "batches",
            INSTALLED_FOLDER,
            PLUGINS_FOLDER,
            "runs",
            "config.yaml",
            SETTINGS_FILE,
        ]
        .map(|name| home.root.join(name));
        let ours = of_assembly.chain(of_home).chain([home.cache.clone()]);
        let closed: Vec<PathBuf> = ours.map(|path| real(&path)).collect();
        let whole =
            self.assembly.iter().chain(&self.hidden).chain([&home.root]).map(|path| real(path));
        let absent: Vec<PathBuf> = closed.iter().cloned().chain(whole).collect();
        OwnPaths { closed, absent }
    }

    /// Opens each path under the rules that hide ignored files, secrets and Lockgate's own.
    pub fn open(
        &self,
        runtime: &Runtime,
        revealed: &Revealed,
        keys: &ProviderKeys,
    ) -> Result<Directories, Diagnostic> {
        if self.workspace.is_none() && self.slots.is_empty() {
            return Ok(Directories { workspace: None, slots: Vec::new() });
        }
        let OwnPaths { closed, absent } = self.own_paths(runtime);
        let environment = &runtime.environment;
        let rules = SharingRules { closed: &closed, absent: &absent, revealed, keys, environment };
        let single_file = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            open_file(path, keys).map(|file| Supplied::File { name, file })
        };

        let workspace = self.workspace.as_deref().map(|path| {
            open_directory(path, Sharing::Workspace, &rules)
                .map_err(|error| unusable("in", path, error))
        });
        let slots = self.slots.iter().map(|(slot, path)| {
            let supplied = if path.is_dir() {
                open_directory(path, Sharing::ReadOnly, &rules).map(Supplied::Folder)
            } else {
                single_file(path)
            };
            Ok((slot.clone(), supplied.map_err(|error| unusable(&slot.name, path, error))?))
        });
        Ok(Directories {
            workspace: workspace.transpose()?,
            slots: slots.collect::<Result<_, _>>()?,
        })
    }
}

impl Directories {
    /// The view of the workspace.
    pub fn view(&self, quota: &Arc<DiskQuota>) -> Arc<Overlay> {
        self.workspace
            .clone()
            .map_or_else(|| Overlay::empty(quota), |base| Overlay::over(base, quota))
    }

    /// A view that is only read, so that it needs no room on a disk.
    pub fn view_to_read(&self) -> Arc<Overlay> {
        self.view(&DiskQuota::new(Path::new(""), u64::MAX, Arc::default()))
    }

    pub fn declared(&self, quota: &Arc<DiskQuota>) -> Result<Vec<DeclaredSlot>, FsError> {
        let declared = self.slots.iter().map(|(slot, supplied)| {
            let mount_point = format!("/slots/{}", slot.name);
            let (value, tree) = match supplied {
                Supplied::Folder(base) => (mount_point.clone(), Overlay::over(base.clone(), quota)),
                Supplied::File { name, file } => {
                    let tree = Overlay::empty(quota);
                    tree.add(name, file)?;
                    (format!("{mount_point}/{name}"), tree)
                }
            };
            Ok(DeclaredSlot { variable: slot.variable(), mount_point, value, tree })
        });
        declared.collect()
    }
}

fn unusable(flag: &str, path: &Path, error: anyhow::Error) -> Diagnostic {
    Diagnostic::new(
        Code::PathMissing,
        path.to_string_lossy(),
        format!("It cannot be shared: {error:#}. Give --{flag} another path."),
    )
}
