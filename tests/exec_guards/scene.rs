//! What each guard starts from, and the ways to try a probe in it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command};

use crate::support::native::*;
use crate::support::*;

pub const CANARY: &str = "canary-7f3a";
pub const KEY: &str = "sk-canary-7f3a-0123456789";
pub const PYTHON: &str = "/usr/bin/python3";

/// A repository with hidden files, and beside it a home and a folder `outside`, all with the canary.
pub struct Scene {
    pub case: Case,
    pub machine: Machine,
    pub flags: Vec<String>,
}

impl Scene {
    pub fn new(machine: Machine) -> Self {
        let case = Case::new();
        case.stage("retries: 1", "Work.");
        case.file("repo/.gitignore", "private\ntarget\nnode_modules\n.venv\n*.bin\n")
            .file("repo/a", "one\n");
        case.commit_repo();
        for path in
            ["outside/canary", "user/notes", "repo/private", "repo/.env", "repo/.git/canary"]
        {
            case.file(path, CANARY);
        }
        Self { case, machine, flags: Vec::new() }
    }

    pub fn with(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    pub fn command(&self, replies: serde_json::Value) -> Command {
        let mut command =
            self.case.scripted("go", replies, &["--in", "repo", "--allow-exec", "python3,sh,git"]);
        command.args(&self.flags).env("PATH", "/usr/bin:/bin").env("HOME", self.case.path("user"));
        command.env("OPENAI_API_KEY", KEY).env("OPERATORS", CANARY);
        command
    }

    /// Runs an agent, and checks that the run has no trace of the canary.
    pub fn run(&self, replies: serde_json::Value) -> Ran {
        self.checked(self.machine.run(&self.case, &self.command(replies)))
    }

    pub fn checked(&self, ran: Ran) -> Ran {
        assert_has(&ran.stderr, format!("in the {} tier", self.machine.tier()));
        for (path, bytes) in files_under(ran.folder.as_ref().unwrap()) {
            let is_own = path.starts_with("assembly/");
            assert!(
                is_own || !String::from_utf8_lossy(&bytes).contains(CANARY),
                "{path} has the canary"
            );
        }
        ran
    }

    pub fn agent(&self, commands: &[&str]) -> Vec<String> {
        let ran = self.run(agent_runs(commands));
        ran.ok();
        ran.said("tool")
    }

    /// Writes a script that says whether `code` raised an `OSError`. `at` gives a path of the case.
    pub fn write_probe(&self, code: &str) {
        let top = self.case.path("");
        let script = format!(
            "import ctypes, os, resource, socket, subprocess\n\
             at = lambda path: {top:?} + path\n\
             libc = ctypes.CDLL(None, use_errno=True)\n\
             def check(result):\n    if result < 0: raise OSError(ctypes.get_errno(), 'failed')\n\
             try:\n    {code}\n    print('reached')\n\
             except OSError:\n    print('refused')\n"
        );
        self.case.file("repo/probe.py", script);
    }

    /// Asserts that a confined `code` is refused, and changes nothing of the user's.
    #[track_caller]
    pub fn confines(&self, code: &str) {
        self.write_probe(code);
        self.machine.hand_over(&self.case);
        let before = self.users_files();
        let said = self.agent(&["python3 probe.py"]);
        assert_eq!(said[0].lines().next(), Some("refused"), "{code}");
        assert_eq!(self.users_files(), before);
    }

    /// Asserts that the last probe works where nothing confines it.
    #[track_caller]
    pub fn works_unconfined(&self) {
        let mut python = Command::new(PYTHON);
        python.arg("probe.py").current_dir(self.case.path("repo"));
        let ended = Machine { kernel: Kernel::Whole, ..self.machine }
            .spawn(&python)
            .wait_with_output()
            .unwrap();
        assert_has(String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()), "reached");
    }

    #[track_caller]
    pub fn refuses(&self, code: &str) {
        self.confines(code);
        self.works_unconfined();
    }

    /// The content, mode and time of all that the user has.
    pub fn users_files(&self) -> Vec<String> {
        let folders = ["outside", "user", "repo", "bot"]
            .map(|it| walkdir::WalkDir::new(self.case.path(it)).sort_by_file_name());
        let describe = |entry: walkdir::Result<walkdir::DirEntry>| {
            let entry = entry.unwrap();
            let found = entry.metadata().unwrap();
            let content = found.is_file().then(|| fs::read(entry.path()).unwrap());
            format!(
                "{:?} {:o} {:?} {content:?}",
                entry.path(),
                found.mode(),
                found.modified().unwrap()
            )
        };
        folders.into_iter().flatten().map(describe).collect()
    }

    /// A process of the same user's, with the canary in its environment.
    pub fn bystander(&self) -> Bystander {
        let mut sleep = Command::new("/bin/sleep");
        sleep.arg("600").env("OWN", CANARY).current_dir("/");
        Bystander(self.machine.spawn(&sleep))
    }

    /// Asserts that `code` passes the limit on `what`, which the agent is told and is a gate's fault.
    #[track_caller]
    pub fn is_bounded(&self, code: &str, what: &str) {
        self.write_probe(code);
        self.case.bash("gate", "! python3 probe.py > /dev/null");
        let ran = self
            .run(agent_runs(&["python3 probe.py > /dev/null; echo went on", "sh -c 'echo next'"]));
        assert_has(ran.ended(2, "fault"), what);
        assert_has(&ran.said("tool")[0], what);
        assert_eq!(ran.said("tool")[1], "next\n");
    }
}

pub struct Bystander(pub Child);

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
