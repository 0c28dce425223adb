//! Real repositories, made and inspected by git itself.

mod commit;
mod diff;
mod land;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use lockgate_sandbox::fs::{DiskQuota, File, LowerDir, Overlay, Revealed, Sharing};
use tempfile::TempDir;

use super::{Ignores, LetterCase, Proposal, Repository, RunBranch};

struct Project {
    top: PathBuf,
    scratch: TempDir,
}

impl Project {
    /// With `files` committed, if there are any.
    fn new(files: &[(&str, &str)]) -> Self {
        let scratch = TempDir::new().unwrap();
        let project = Self { top: scratch.path().canonicalize().unwrap().join("project"), scratch };
        fs::create_dir(&project.top).unwrap();
        project.git("init -q -b main");
        project.git("config user.name Ada");
        project.git("config user.email ada@localhost");
        files.iter().for_each(|(path, text)| project.write(path, text));
        if !files.is_empty() {
            project.commit_all();
        }
        project
    }

    fn git(&self, words: &str) -> String {
        let mut git = std::process::Command::new("git");
        git.current_dir(&self.top).env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
        let done =
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(words.split(' ')).output().unwrap();
        assert!(done.status.success(), "git {words}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    fn commit_all(&self) {
        self.git("add -A");
        self.git("commit -q -m work");
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn make_executable(&self, path: &str) {
        fs::set_permissions(self.top.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A view of `folder`, in which `home` stands for Lockgate's own.
    fn open(&self, folder: &str) -> (Repository, Arc<Overlay>) {
        let (root, absent) = (self.top.join(folder), [self.top.join("home")]);
        let sharing = Sharing::Workspace(Box::new(Ignores::new(&root, LetterCase::Any).unwrap()));
        let base =
            LowerDir::open(&root, &absent, &Revealed::default(), &Default::default(), sharing)
                .unwrap();
        let space = DiskQuota::new(self.scratch.path(), 1 << 30, Arc::default());
        (Repository::open(&root).unwrap().unwrap(), Overlay::over(base, &space))
    }
}

impl Repository {
    /// Commits with no change refused. Returns the branch, and whether anything was new.
    fn commit_as(
        &self,
        view: &Overlay,
        branch: Option<&RunBranch>,
        title: &str,
        message: &str,
    ) -> anyhow::Result<(RunBranch, bool)> {
        let made = self.commit(&Proposal { view, branch, title, message, vet: &|_| Ok(()) })?;
        Ok((made.branch, made.is_new))
    }
}

fn put(view: &Overlay, path: &str, text: &str) {
    view.add(path, &File::from_bytes(text.as_bytes().into())).unwrap();
}

#[test]
fn a_folder_that_is_ignored_whole_is_in_no_repository() {
    let project = Project::new(&[(".gitignore", "out/\n"), ("src/a", "a\n")]);
    project.write("out/b", "b\n");
    assert!(Repository::open(&project.top.join("out")).unwrap().is_none());
    assert!(Repository::open(&project.top.join("src")).unwrap().is_some());
}

#[test]
fn a_git_file_counts_only_if_the_repository_points_back() {
    let project = Project::new(&[("a", "a\n")]);
    project.write("unpacked/.git", "gitdir: ../.git\n");
    project.git("worktree add -q linked");
    assert!(Repository::open(&project.top.join("unpacked")).unwrap().is_none());
    assert!(Repository::open(&project.top.join("linked")).unwrap().is_some());
}
