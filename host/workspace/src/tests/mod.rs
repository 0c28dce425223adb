//! Real repositories, made and inspected by git itself.

mod commit;
mod diff;
mod land;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use lockgate_sandbox::fs::{DiskQuota, File, Overlay};
use lockgate_source::Environment;
use tempfile::TempDir;

use crate::git::{Proposal, Repository, RunBranch};
use crate::rules::{Sharing, SharingRules, open_directory};

struct TestRepository {
    top: PathBuf,
    scratch: TempDir,
}

impl TestRepository {
    /// Makes a repository, with `files` committed if there are any.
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

    fn git(&self, argv: &str) -> String {
        let mut git = std::process::Command::new("git");
        git.current_dir(&self.top).env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
        let done =
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(argv.split(' ')).output().unwrap();
        assert!(done.status.success(), "git {argv}: {}", String::from_utf8_lossy(&done.stderr));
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
        self.open_with(folder, &self.environment())
    }

    /// Variables that keep the settings of whoever runs the tests out.
    fn environment(&self) -> Environment {
        Environment::from_iter([("HOME", self.scratch.path())])
    }

    fn open_with(&self, folder: &str, environment: &Environment) -> (Repository, Arc<Overlay>) {
        let root = self.top.join(folder);
        let rules = SharingRules {
            closed: &[],
            absent: &[self.top.join("home")],
            revealed: &Default::default(),
            keys: &Default::default(),
            environment,
        };
        let lower = open_directory(&root, Sharing::Workspace, &rules).unwrap();
        let quota = DiskQuota::new(self.scratch.path(), 1 << 30, Arc::default());
        (Repository::open(&root, environment).unwrap().unwrap(), Overlay::over(lower, &quota))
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
    let project = TestRepository::new(&[(".gitignore", "out/\n"), ("src/a", "a\n")]);
    project.write("out/b", "b\n");
    assert!(Repository::open(&project.top.join("out"), &project.environment()).unwrap().is_none());
    assert!(Repository::open(&project.top.join("src"), &project.environment()).unwrap().is_some());
}

#[test]
fn a_git_file_counts_only_if_the_repository_points_back() {
    let project = TestRepository::new(&[("a", "a\n")]);
    project.write("unpacked/.git", "gitdir: ../.git\n");
    project.git("worktree add -q linked");
    assert!(
        Repository::open(&project.top.join("unpacked"), &project.environment()).unwrap().is_none()
    );
    assert!(
        Repository::open(&project.top.join("linked"), &project.environment()).unwrap().is_some()
    );
}

#[test]
fn the_global_ignore_rules_are_those_that_the_given_variables_lead_to() {
    let project = TestRepository::new(&[("a", "a\n")]);
    let files = ["by-default", "by-setting", "by-xdg"];
    files.iter().for_each(|name| project.write(name, "text\n"));
    project.write("../plain/.config/git/ignore", "by-default\n");
    project.write("../set/.gitconfig", "[core]\nexcludesFile = ~/rules\n");
    project.write("../set/rules", "by-setting\n");
    project.write("../xdg/git/ignore", "by-xdg\n");
    let hidden = |variables: &[(&str, &str)]| {
        let paths =
            variables.iter().map(|(name, folder)| (name, project.scratch.path().join(folder)));
        let (_, view) = project.open_with("", &paths.collect());
        Vec::from_iter(files.into_iter().filter(|name| view.file(name).is_none()))
    };
    assert_eq!(hidden(&[("HOME", "plain")]), ["by-default"]);
    assert_eq!(hidden(&[("HOME", "set")]), ["by-setting"]);
    assert_eq!(hidden(&[("HOME", "plain"), ("XDG_CONFIG_HOME", "xdg")]), ["by-xdg"]);
}
