//! Running one granted program on a copy of its caller's slots.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use lockgate_confine::{
    Bounds, Command, Confinement, DiskUse, Ending, Launch, Launcher, Place, Printed, Project,
    Source, Tier, Toolchain, Watch,
};
use lockgate_record::WORKSPACE;
use lockgate_sandbox::fs::{Access, Listing, Mount};
use lockgate_workspace::{
    Dependency, DependencyKind, GitHistory, PackJob, ProviderKeys, Repository, SlotCopy,
    dependencies_in,
};
use parking_lot::Mutex;

use super::copies::{CommandsCopy, Copies, copy_folder_of};
use super::installed::fingerprint;
use super::layout::{Layout, OWN, RealPaths};
use super::paths::PathMap;
use super::python::{python_hook, python_path};

/// A caller's variables that are not passed on as they are.
const NOT_PASSED: [&str; 4] = ["LOCKGATE_AGENT", "PATH", "PWD", "PYTHONPATH"];

pub(crate) struct Machine {
    /// The names of the granted programs.
    pub programs: Vec<String>,
    pub confinement: Confinement,
    /// The hash of the repository's branches and tags, if commands have its history.
    pub refs_sha256: Option<String>,
    pub copies: Copies,
    /// The workspace's folder in a copy.
    pub(super) workspace_folder: String,
    pub(super) launcher: Launcher,
    pub(super) toolchain: Toolchain,
    pub(super) project: Project,
    pub(super) repository: Option<Repository>,
    /// The history is made when a command first needs it.
    pub(super) history: Mutex<Option<Arc<GitHistory>>>,
    pub(super) history_cache: PathBuf,
    pub(super) fingerprints: Mutex<BTreeMap<String, String>>,
}

/// One of the caller's slots, as it is when a command starts.
pub(crate) struct SlotView {
    pub mount: Mount,
    pub listing: Listing,
    /// Its folder in a copy.
    pub folder: String,
    pub dependencies: Vec<Dependency>,
}

impl SlotView {
    pub fn new(mount: Mount, listing: Listing) -> Self {
        Self { folder: copy_folder_of(&mount.at), mount, listing, dependencies: Vec::new() }
    }

    pub fn to_copy(&self) -> SlotCopy<'_> {
        let Self { mount, listing, folder, dependencies } = self;
        SlotCopy { folder, overlay: &mount.overlay, listing, dependencies }
    }
}

/// A command, in its caller's terms.
pub(crate) struct NativeRequest<'a> {
    pub argv: &'a [String],
    pub env: &'a [(String, String)],
    pub cwd: &'a str,
    pub inputs: Vec<(u16, Vec<u8>)>,
    pub joins_output: bool,
    pub slots: &'a [SlotView],
    pub bounds: Bounds,
    pub keys: &'a ProviderKeys,
    pub should_stop: &'a dyn Fn() -> bool,
}

/// A command that is ready to run.
pub(crate) struct ReadyCommand {
    pub launch: Launch,
    paths: PathMap,
}

impl ReadyCommand {
    /// Returns a function that puts guest paths into what the command prints.
    pub fn translation(&mut self) -> impl Fn(Vec<u8>) -> Vec<u8> + Send + use<> {
        let paths = std::mem::take(&mut self.paths);
        move |printed| paths.to_guest(printed)
    }
}

impl Machine {
    /// Says where in a copy the workspace goes, and which dependency folders it has.
    pub fn place_workspace(&self, slot: &mut SlotView) {
        let Some(root) = &self.project.workspace else { return };
        slot.folder = self.workspace_folder.clone();
        let Project { readable, hidden, .. } = &self.project;
        slot.dependencies = dependencies_in(&slot.mount.overlay, &slot.listing, root, readable);
        // A link in a stranger's project could lead anywhere.
        slot.dependencies.retain(|Dependency { real, .. }| {
            real.canonicalize().is_ok_and(|it| it == *real)
                && !hidden.iter().any(|it| it.starts_with(real))
        });
    }

    /// The fingerprint of `program`, and of each folder of packages in `slots`, by name.
    pub fn installed(&self, program: &str, slots: &[SlotView]) -> BTreeMap<String, String> {
        let folders = slots.iter().flat_map(|slot| &slot.dependencies);
        let folders = folders.filter(|it| it.kind != DependencyKind::Build);
        let names = folders.map(|it| format!("{}/", it.path)).chain([program.into()]);
        names.map(|name| (name.clone(), self.fingerprint(&name))).collect()
    }

    /// `name` is a granted program's, or a dependency folder's path with a `/` after it.
    pub(super) fn fingerprint(&self, name: &str) -> String {
        let path = match name.strip_suffix('/') {
            Some(folder) => self.project.workspace.as_ref().map(|root| root.join(folder)),
            None => self.toolchain.program(name).map(Into::into),
        };
        let take = || path.as_deref().map(fingerprint).unwrap_or_default();
        self.fingerprints.lock().entry(name.into()).or_insert_with(take).clone()
    }

    /// Brings `copy` up to date with the request's slots, and describes the launch.
    pub fn ready(
        &self,
        copy: &mut CommandsCopy,
        request: NativeRequest,
    ) -> anyhow::Result<ReadyCommand> {
        for slot in request.slots {
            copy.files.update(&slot.to_copy()).context("its files cannot be copied")?;
        }
        copy.disk.allowance_bytes =
            request.slots.iter().map(|slot| slot.listing.disk_bytes()).sum();
        let tier = self.confinement.tier;
        let own = |name: &str| format!("{OWN}/{name}");
        let home = Layout::path_of(&copy.files, tier, &own("home"));
        let mut layout =
            Layout::new(&copy.files, self.confinement, self.toolchain.places(tier, &home));
        let view = request.slots.iter().find(|slot| slot.mount.at == WORKSPACE);
        let view = view.zip(self.real_paths());
        for slot in request.slots {
            match &view {
                Some((_, real)) if slot.mount.at == WORKSPACE => {
                    layout.add_workspace(real, &slot.to_copy(), slot.mount.access)?
                }
                _ => _ = layout.add_folder(&slot.mount.at, slot.mount.access)?,
            }
        }
        layout.add_folder(&own("home"), Access::Write)?;
        let tmp = layout.add_folder(&own("tmp"), Access::Write)?;
        let hook = layout.add_folder(&own("python"), Access::Read)?;
        let history =
            view.as_ref().map(|(slot, _)| self.history(slot, &request)).transpose()?.flatten();
        let objects = history.as_ref().map(|history| match tier {
            Tier::Namespaces => Place::new(own("history"), Source::Read(history.objects())),
            Tier::Landlock => Place::readable(history.objects()),
        });
        if copy.furnished.is_none() {
            let in_copy = |name: &str| copy.files.path().join(copy_folder_of(&own(name)));
            if let Some((slot, real)) = &view {
                python_hook(&in_copy("python"), real.workspace, &layout.workspace)?;
                if let Some((history, objects)) = history.as_ref().zip(objects.as_ref()) {
                    copy.files.add_git(
                        &copy_folder_of(WORKSPACE),
                        history,
                        &objects.at,
                        &slot.to_copy(),
                    )?;
                }
            }
            copy.furnished = Some(self.toolchain.furnish(tier, &in_copy("home"))?);
        }
        layout.places.extend(objects);
        for slot in request.slots.iter().filter(|slot| slot.mount.at != WORKSPACE) {
            layout.screen_off(&slot.mount.at)?;
        }

        let mut env = self.variables(&request, &layout, &hook);
        let furnished = copy.furnished.iter().flatten().cloned();
        for (name, path) in furnished.chain([("HOME", home), ("TMPDIR", tmp)]) {
            env.entry(name.into()).or_insert(path.into());
        }
        let (name, arguments) = request.argv.split_first().context("it has no program")?;
        let cwd = PathBuf::from(layout.paths.to_native(request.cwd));
        let program = self
            .toolchain
            .program(name)
            .map_or_else(|| cwd.join(name), |it| self.in_copy(it, &layout));
        env.insert("PWD".into(), cwd.clone().into());
        let command = Command {
            program,
            arguments: arguments.iter().map(|word| layout.paths.to_native(word)).collect(),
            env: env.into_iter().collect(),
            cwd,
            inputs: request.inputs,
            joins_output: request.joins_output,
        };
        let launch =
            Launch { tier, command: Some(command), places: layout.places, bounds: request.bounds };
        let paths = layout.paths;
        request.slots.iter().for_each(|slot| copy.files.watch(&slot.to_copy()));
        Ok(ReadyCommand { launch, paths })
    }

    /// Runs a command to its end. This blocks.
    pub fn run(&self, command: ReadyCommand, watch: Watch) -> anyhow::Result<Ending> {
        self.launcher.run(command.launch, watch)
    }

    fn real_paths(&self) -> Option<RealPaths<'_>> {
        let workspace = self.project.workspace.as_deref()?;
        Some(RealPaths {
            workspace,
            top: self.repository.as_ref().map_or(workspace, Repository::top),
        })
    }

    /// Where the command has the host's `path`, which may be in the workspace.
    fn in_copy(&self, path: &Path, layout: &Layout) -> PathBuf {
        let inside = self.project.workspace.as_ref().and_then(|root| path.strip_prefix(root).ok());
        inside.map_or(path.into(), |inside| layout.workspace.join(inside))
    }

    /// The toolchain's variables and the caller's. None of the operator's is among them.
    fn variables(
        &self,
        request: &NativeRequest,
        layout: &Layout,
        hook: &Path,
    ) -> BTreeMap<OsString, OsString> {
        let usual = [("LANG", "C.UTF-8"), ("USER", "sandbox"), ("LOGNAME", "sandbox")];
        let mut env: BTreeMap<OsString, OsString> =
            usual.map(|(name, it)| (name.into(), it.into())).into();
        env.extend(self.toolchain.env.iter().map(|(name, value)| (name.into(), value.clone())));
        // A command's temporary files are its own, unless its caller names another place than `$TMP`.
        let is_passed = |(name, value): &&(String, String)| {
            !NOT_PASSED.contains(&name.as_str()) && (name != "TMPDIR" || value != "/tmp")
        };
        let passed = request.env.iter().filter(is_passed);
        env.extend(passed.map(|(name, value)| (name.into(), layout.paths.to_native(value).into())));

        let callers =
            |wanted: &str| request.env.iter().find(|(name, _)| name == wanted).map(|it| &it.1);
        let is_in_a_slot = |folder: &&str| {
            !folder.starts_with('/')
                || request.slots.iter().any(|it| Path::new(folder).starts_with(&it.mount.at))
        };
        let added =
            callers("PATH").into_iter().flat_map(|path| path.split(':')).filter(is_in_a_slot);
        let found =
            self.toolchain.search_path.iter().map(|folder| self.in_copy(folder, layout).into());
        let folders: Vec<OsString> =
            added.map(|it| layout.paths.to_native(it).into()).chain(found).collect();
        env.insert("PATH".into(), folders.join(":".as_ref()));
        let modules =
            callers("PYTHONPATH").map(|path| OsString::from(layout.paths.to_native(path)));
        env.insert("PYTHONPATH".into(), python_path(hook, modules.as_deref()));
        env
    }

    /// The history that commands have, if `git` is granted and the workspace is in a repository.
    fn history(
        &self,
        view: &SlotView,
        request: &NativeRequest,
    ) -> anyhow::Result<Option<Arc<GitHistory>>> {
        let Some(repository) = &self.repository else { return Ok(None) };
        let mut history = self.history.lock();
        if history.is_none() {
            let cache = (self.history_cache.as_path(), &*request.keys.sha256());
            let pack = |job: PackJob| self.pack(job, request);
            let made = repository.history(
                &view.mount.overlay,
                &view.listing.lower,
                cache,
                request.should_stop,
                pack,
            );
            *history = Some(made.context("git's history cannot be shown")?.into());
        }
        Ok(history.clone())
    }

    /// Has the real `git` pack the history. It is confined too, since it reads a stranger's objects.
    fn pack(&self, job: PackJob, request: &NativeRequest) -> anyhow::Result<()> {
        let tier = self.confinement.tier;
        let mut places = self.toolchain.places(tier, job.folder);
        places.extend(job.objects.iter().map(Place::readable));
        places.push(Place::new(job.folder, Source::Write(job.folder.into())));
        let env = self.toolchain.env.iter().map(|(name, value)| (name.into(), value.clone()));
        let path = std::env::join_paths(&self.toolchain.search_path)?;
        let command = Command {
            program: self.toolchain.program("git").context("git is not granted")?.into(),
            arguments: job.arguments.iter().map(|word| word.to_string()).collect(),
            env: env.chain([("PATH".into(), path)]).collect(),
            cwd: job.folder.into(),
            inputs: vec![(0, job.stdin)],
            joins_output: true,
        };
        let printed = Mutex::<Printed>::default();
        let disk = &mut DiskUse::of(job.folder.into());
        let watch = Watch { printed: &printed, disk, should_stop: request.should_stop };
        match self
            .launcher
            .run(Launch { tier, command: Some(command), places, bounds: request.bounds }, watch)?
        {
            Ending::Exited { code: 0, .. } => Ok(()),
            Ending::Exited { .. } => {
                bail!("{}", String::from_utf8_lossy(&printed.lock().stdout).trim())
            }
            Ending::NotStarted(why) | Ending::NotConfined(why) => bail!("{why}"),
            Ending::Passed(_) => bail!("packing it passed --max-disk or --max-total-memory"),
            Ending::Stopped => bail!("the call was stopped"),
        }
    }
}
