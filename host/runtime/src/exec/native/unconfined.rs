//! `--unsafe-exec`: a native command, on a throwaway copy of the view. Nothing here confines it.

use std::fs::{self, File, TryLockError};
use std::io::Seek;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::Context;
use lockgate_record::WORKSPACE;
use lockgate_sandbox::fs::{Listed, Listing, Mount};
use lockgate_sandbox::programs::{Finished, Inputs, stdin_of};
use lockgate_sandbox::{Call, Limit, MAX_PRINTED_BYTES};
use lockgate_source::Environment;
use lockgate_workspace::{DependencyKind, SlotCopy, WorkingCopy, dependencies_in, real};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::context::RunContext;
use crate::native::{python_hook, python_path};

const POLL: Duration = Duration::from_millis(10);

/// Runs the command `argv`. The error is a [`Limit`] if it prints too much.
/// Dropping the future kills the command, and deletes the copy.
pub(crate) async fn run(
    context: &RunContext,
    call: Call,
    argv: &[String],
    inputs: &Inputs,
) -> anyhow::Result<Finished> {
    let (program, arguments) = argv.split_first().context("it has no program")?;
    let cwd = Path::new(&call.cwd).strip_prefix(WORKSPACE).map(Path::to_owned);
    let cwd = cwd.ok().context("a native command runs only inside the workspace")?;
    let _turn = match &context.workspace {
        Some(workspace) => Some(take_turn(workspace).await?),
        None => None,
    };
    let root = context.workspace.as_deref().map(real);
    let copy = check_out(call, root.clone()).await.context("the view cannot be copied")?;
    let at = |name: &str| copy.path().join(name);
    let environment = &context.runtime.environment;
    let workspace = at("workspace");
    let cwd = workspace.join(cwd);
    // Files and not pipes, which a process that it leaves behind would hold open.
    let printed = [File::create_new(at("stdout"))?, File::create_new(at("stderr"))?];
    fs::write(at("stdin"), stdin_of(inputs))?;
    let mut stdin = File::open(at("stdin"))?;
    fs::create_dir(at("python"))?;
    root.iter().try_for_each(|root| python_hook(&at("python"), root, &workspace))?;
    let output = fs::read_dir(at("output")).ok().and_then(|mut files| files.next()?.ok());
    let child =
        Command::new(if program.contains('/') { cwd.join(program) } else { program.into() })
            .args(arguments)
            .env_clear()
            .envs(context.granted.unconfined.env.iter().cloned())
            .envs(context.granted.env.iter().cloned())
            .envs(
                cargo_target(environment, &workspace, &cwd)
                    .map(|target| ("CARGO_TARGET_DIR", target)),
            )
            .env("PYTHONPATH", python_path(&at("python"), environment.get("PYTHONPATH")))
            .envs([("PWD", cwd.clone()), ("INPUT", at("input"))])
            .envs(output.map(|file| ("OUTPUT", file.path())))
            .current_dir(&cwd)
            .stdin(stdin.try_clone()?)
            .stdout(printed[0].try_clone()?)
            .stderr(printed[usize::from(!inputs.is_output_joined())].try_clone()?)
            .process_group(0)
            .spawn();
    let mut group = Group(child.context("it cannot be started")?);
    let status = loop {
        let status = group.0.try_wait()?;
        if printed[0].metadata()?.len() + printed[1].metadata()?.len() > MAX_PRINTED_BYTES as u64 {
            return Err(Limit::bytes("output", MAX_PRINTED_BYTES as u64).into());
        } else if let Some(status) = status {
            break status;
        }
        tokio::time::sleep(POLL).await;
    };
    drop(group);
    inputs.note_stdin_read(stdin.stream_position()?);
    let code = status.code().unwrap_or(128 + status.signal().unwrap_or_default()) as u8;
    Ok(Finished { code, stdout: fs::read(at("stdout"))?, stderr: fs::read(at("stderr"))? })
}

/// Copies of one directory share its dependency folders, so two builds at once, even of two runs,
/// could each test the other's code.
async fn take_turn(workspace: &Path) -> std::io::Result<File> {
    let folder = File::open(workspace)?;
    // On a filesystem with no locks there is nothing to wait for.
    while let Err(TryLockError::WouldBlock) = folder.try_lock() {
        tokio::time::sleep(POLL).await;
    }
    Ok(folder)
}

/// Copies the view, `$INPUT` and `$OUTPUT` into a new folder. The user's own dependency folders, which
/// are under `root`, are linked into it.
async fn check_out(call: Call, root: Option<PathBuf>) -> anyhow::Result<TempDir> {
    let abandoned = call.cancel.child_token();
    let _on_drop = abandoned.clone().drop_guard();
    let copy = move || {
        let scratch = TempDir::with_prefix("lockgate-")?;
        let mut copy = WorkingCopy::create(scratch.path().into())?;
        let is_copied =
            |mount: &&Mount| [WORKSPACE, "/input", "/output"].contains(&mount.at.as_str());
        for Mount { at, overlay, .. } in call.mounts.iter().filter(is_copied) {
            let listing = overlay.listing(overlay.lower_listing(&abandoned)?.into(), |_| true)?;
            let mut dependencies = Vec::from_iter(
                root.iter().flat_map(|root| dependencies_in(overlay, &listing, root, &[])),
            );
            // Only Cargo can be told to keep its output apart from the user's.
            dependencies
                .retain(|it| it.kind != DependencyKind::Build || it.real.ends_with("target"));
            copy.update(&SlotCopy {
                folder: &at[1..],
                overlay,
                listing: &listing,
                dependencies: &dependencies,
            })?;
            dependencies
                .iter()
                .try_for_each(|it| copy.link(&format!("{}/{}", &at[1..], it.path), &it.real))?;
            note_all_read(&call, at, &listing);
        }
        Ok(scratch)
    };
    tokio::task::spawn_blocking(copy).await?
}

/// A replay runs the command again, so it must be able to name any file that has changed.
fn note_all_read(call: &Call, at: &str, listing: &Listing) {
    let mounts = call.mount_table();
    let paths = listing.lower.entries().keys().chain(listing.changes().keys());
    for (path, listed) in paths.filter_map(|path| Some((path, listing.get(path)?))) {
        let path = format!("{at}/{path}");
        mounts.content_at(&path);
        if let Listed::Folder = listed {
            mounts.note_listing(&path);
        }
    }
    mounts.note_listing(at);
}

/// Cargo goes by times, so in a shared folder the user's next build would take this one's for its own.
fn cargo_target(environment: &Environment, workspace: &Path, cwd: &Path) -> Option<PathBuf> {
    let above = cwd.ancestors().take_while(|folder| folder.starts_with(workspace));
    let linked = above.map(|folder| folder.join("target")).find(|target| target.is_symlink());
    let target = environment.get("CARGO_TARGET_DIR").map(PathBuf::from).or(linked)?;
    // Without its link resolved the path would differ each time, and Cargo would build afresh.
    Some(real(&target).join("lockgate"))
}

/// A process group, killed when dropped.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // These fail only if there is nothing left to kill or to wait for.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
