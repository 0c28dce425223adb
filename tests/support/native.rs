//! Running Lockgate as it would on a machine with a given tier, and as a given user.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use super::{Case, Ran, bash};

const NOBODY: &str = "65534";

#[derive(Clone, Copy, PartialEq)]
pub enum Kernel {
    /// This machine's own, which must allow namespaces.
    Whole,
    /// One that refuses namespaces, as Docker's default profile does.
    WithoutNamespaces,
    WithoutEither,
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub kernel: Kernel,
    /// Whether a test that runs as root starts its processes as an ordinary user.
    pub drops_root: bool,
}

impl Machine {
    pub const NAMESPACES: Self = Self { kernel: Kernel::Whole, drops_root: false };
    pub const LANDLOCK: Self = Self { kernel: Kernel::WithoutNamespaces, drops_root: false };

    pub fn tier(self) -> &'static str {
        if self.kernel == Kernel::Whole { "namespaces" } else { "landlock" }
    }

    fn changes_user(self) -> bool {
        self.drops_root && rustix::process::geteuid().is_root()
    }

    /// Gives all of `case` to the machine's user.
    pub fn hand_over(self, case: &Case) {
        if self.changes_user() {
            let mut chown = Command::new("chown");
            assert!(
                chown.args(["-hR", "65534:65534"]).arg(case.path("")).status().unwrap().success()
            );
        }
    }

    /// `command` as the machine's user runs it, with no variables but those that it names.
    pub fn as_user(self, command: &Command) -> Command {
        let mut started = Command::new(command.get_program());
        if self.changes_user() {
            started = Command::new("setpriv");
            started
                .args(["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"])
                .arg(command.get_program());
        }
        started
            .args(command.get_args())
            .env_clear()
            .current_dir(command.get_current_dir().unwrap());
        started.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if self.changes_user() {
            // Each user needs a compile cache that only they can write.
            started.env("XDG_CACHE_HOME", std::env::temp_dir().join("lockgate-tests-65534"));
        }
        started
    }

    pub fn spawn(self, command: &Command) -> Child {
        let mut started = self.as_user(command);
        started.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let refused = match self.kernel {
            Kernel::Whole => return started.spawn().unwrap(),
            Kernel::WithoutNamespaces => vec![libc::SYS_unshare, libc::SYS_mount],
            Kernel::WithoutEither => vec![libc::SYS_unshare, libc::SYS_landlock_create_ruleset],
        };
        let rules: BTreeMap<_, _> = refused.into_iter().map(|call| (call, Vec::new())).collect();
        let denial = SeccompAction::Errno(libc::EPERM as u32);
        let arch = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, denial, arch).unwrap();
        // A filter holds for one thread, and for the processes that it starts.
        let spawn = move || {
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            started.spawn().unwrap()
        };
        std::thread::spawn(spawn).join().unwrap()
    }

    pub fn run(self, case: &Case, command: &Command) -> Ran {
        self.hand_over(case);
        Ran::new(case, self.spawn(command).wait_with_output().unwrap())
    }
}

pub const BOTH_TIERS: [Machine; 2] = [Machine::NAMESPACES, Machine::LANDLOCK];

/// A case whose `repo` is a repository with the file `a`, which ignores `target` and `*.log`.
pub fn project() -> Case {
    let case = Case::new();
    case.file("repo/.gitignore", "target\n*.log\n").file("repo/a", "one\n").commit_repo();
    case
}

impl Case {
    /// Writes a script for bash into the stage. With `sh` granted, only that stays in the sandbox.
    pub fn bash(&self, name: &str, script: &str) -> &Self {
        self.in_stage(name, format!("#!/bin/bash\n{script}\n"))
    }
}

impl Machine {
    /// Runs `./bot/main` on `repo`, with the test's own toolchains and `programs` granted.
    pub fn start(self, case: &Case, programs: &str, replies: Value, flags: &[&str]) -> Ran {
        let mut command = case.scripted("go", replies, &["--in", "repo", "--allow-exec", programs]);
        self.run(case, with_toolchains(command.args(flags)))
    }
}

/// The replies of an agent that runs each of `commands`, writes its output and stops.
pub fn agent_runs(commands: &[&str]) -> Value {
    let calls = commands.iter().chain(&["echo done > $OUTPUT"]).map(|command| bash(command));
    calls.chain([json!("done")]).collect()
}

/// Gives `command` the variables by which this test finds its own toolchains.
pub fn with_toolchains(command: &mut Command) -> &mut Command {
    let own = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION"];
    command.envs(std::env::vars().filter(|(name, _)| own.contains(&name.as_str())))
}
