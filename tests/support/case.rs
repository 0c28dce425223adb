use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::rc::Rc;

use serde_json::Value;
use tempfile::TempDir;

/// The folder of the one stage that a new case has.
pub const STAGE: &str = "bot/flows/main/01-work";

/// A folder with an assembly at `./bot` and a home at `./home`.
pub struct Case(Rc<TempDir>);

impl Case {
    pub fn empty() -> Self {
        Self(TempDir::with_prefix("a case ").unwrap().into())
    }

    /// An assembly whose flow `main` has no stage yet.
    pub fn flow() -> Self {
        let case = Self::empty();
        case.document("bot/ASSEMBLY.md", "", "The purpose.");
        case.document("bot/flows/main/FLOW.md", "description: The flow", "");
        case
    }

    /// An assembly whose flow `main` has the one stage [`STAGE`].
    pub fn new() -> Self {
        let case = Self::flow();
        case.stage("", "Do the work.");
        case
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Writes a file, with the executable bit if it has a shebang.
    pub fn file(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &content).unwrap();
        self.mode(relative, if content.as_ref().starts_with(b"#!") { 0o755 } else { 0o644 })
    }

    pub fn mode(&self, relative: &str, mode: u32) -> &Self {
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn link(&self, relative: &str, target: impl AsRef<Path>) -> &Self {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(relative)).unwrap();
        self
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn document(&self, relative: &str, keys: &str, body: &str) -> &Self {
        self.file(relative, format!("---\n{keys}\n---\n{body}\n"))
    }

    pub fn stage(&self, keys: &str, body: &str) -> &Self {
        self.document(&format!("{STAGE}/STAGE.md"), keys, body)
    }

    pub fn in_stage(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.file(&format!("{STAGE}/{name}"), content)
    }

    pub fn sh(&self, name: &str, script: &str) -> &Self {
        self.in_stage(name, format!("#!/bin/sh\n{script}\n"))
    }

    /// Writes files under `bot/`. A `.md` file's content is `KEYS|BODY`, and a path that ends in `/`
    /// is an empty folder.
    pub fn tree(&self, files: &[(&str, &str)]) -> &Self {
        for (path, content) in files {
            let path = format!("bot/{path}");
            match content.split_once('|').filter(|_| path.ends_with(".md")) {
                _ if path.ends_with('/') => fs::create_dir_all(self.path(&path)).unwrap(),
                Some((keys, body)) => _ = self.document(&path, keys, body),
                None => _ = self.file(&path, content),
            }
        }
        self
    }

    /// Writes a program stage under `bot/`.
    pub fn program(&self, folder: &str, script: &str) -> &Self {
        self.document(&format!("bot/{folder}/STAGE.md"), "", "");
        self.file(&format!("bot/{folder}/stage.sh"), format!("#!/bin/sh\n{script}\n"))
    }

    /// An assembly whose one stage is this shell program, and an empty folder `repo`.
    pub fn of_program(script: &str) -> Self {
        let case = Self::new();
        case.sh("stage.sh", &format!(": > $OUTPUT\n{script}"));
        fs::create_dir(case.path("repo")).unwrap();
        case
    }

    /// Runs `./bot/main`, which needs no model, on `repo`.
    pub fn start_in_repo(&self, flags: &[&str]) -> Ran {
        self.start_with("go", Value::Array(Vec::new()), &[&["--in", "repo"], flags].concat())
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockgate"));
        command.args(words).current_dir(self.0.path()).stdin(Stdio::null()).env_clear();
        // One cache for every test, so that each guest is compiled once.
        command
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env("BOT_HOME", self.path("home"));
        command
    }

    pub fn run(&self, command: &mut Command) -> Ran {
        Ran::new(self, command.output().unwrap())
    }

    pub fn lockgate(&self, words: &[&str]) -> Ran {
        self.run(&mut self.command(words))
    }

    /// The command that starts `./bot/main` with scripted `replies`.
    pub fn scripted(&self, request: &str, replies: Value, flags: &[&str]) -> Command {
        self.file("replies.json", replies.to_string());
        self.command(
            &[&["run", "start", "./bot/main", request, "--script", "replies.json"], flags].concat(),
        )
    }

    /// Runs `./bot/main` on the home's own model.
    pub fn start_live(&self, flags: &[&str]) -> Ran {
        self.lockgate(&[&["run", "start", "./bot/main", "go"], flags].concat())
    }

    pub fn start(&self, replies: Value) -> Ran {
        self.start_with("the request", replies, &[])
    }

    pub fn start_with(&self, request: &str, replies: Value, flags: &[&str]) -> Ran {
        self.run(&mut self.scripted(request, replies, flags))
    }

    /// Starts `./bot/main`, and returns once the run's `file` holds `text`.
    pub fn spawn_until(&self, replies: Value, file: &str, text: &str) -> Child {
        self.spawn_command_until(self.scripted("go", replies, &[]), file, text)
    }

    /// Starts a run with `command`, and returns once its `file` holds `text`.
    pub fn spawn_command_until(&self, mut command: Command, file: &str, text: &str) -> Child {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let written = || fs::read_to_string(self.last_run()?.join(file)).ok();
        while !written().is_some_and(|written| written.contains(text)) {
            assert!(child.try_wait().unwrap().is_none(), "{:?}", child.wait_with_output());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        child
    }

    pub fn signalled(&self, child: Child, signal: &str) -> Ran {
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        Ran::new(self, child.wait_with_output().unwrap())
    }

    /// The newest run's folder, if there is one.
    pub fn last_run(&self) -> Option<PathBuf> {
        let entries = fs::read_dir(self.path("home/runs")).ok()?.map(|entry| entry.unwrap().path());
        entries.filter(|path| path.is_dir()).max()
    }
}

/// A finished command, and the newest run at that time.
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub folder: Option<PathBuf>,
    _files: Rc<TempDir>,
}

impl Ran {
    pub(super) fn new(case: &Case, output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
            folder: case.last_run(),
            _files: case.0.clone(),
        }
    }

    /// A file of the run.
    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        let folder = self.folder.as_ref().unwrap_or_else(|| panic!("no run: {}", self.stderr));
        let bytes = fs::read(folder.join(relative));
        String::from_utf8_lossy(&bytes.unwrap_or_else(|_| panic!("no {relative}: {}", self.stderr)))
            .into()
    }

    #[track_caller]
    pub fn lines(&self, relative: &str) -> Vec<Value> {
        self.read(relative).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn events(&self, name: &str) -> Vec<Value> {
        self.lines("record.jsonl").into_iter().filter(|line| line["event"] == name).collect()
    }

    /// One field of each event of a kind, as an array.
    #[track_caller]
    pub fn column(&self, event: &str, field: &str) -> Value {
        self.events(event).iter().map(|event| event[field].clone()).collect()
    }

    /// The text of each message with `role` in [`STAGE`]'s conversation. A tool's error starts `!`.
    #[track_caller]
    pub fn said(&self, role: &str) -> Vec<String> {
        let messages = self.lines("stages/01-work/1/session.jsonl").into_iter();
        let text = |line: Value| {
            format!(
                "{}{}",
                if line["is_error"] == true { "!" } else { "" },
                line["text"].as_str().unwrap()
            )
        };
        messages.filter(|line| line["role"] == role).map(text).collect()
    }

    /// Asserts how the run ended, and returns its reason.
    #[track_caller]
    pub fn ended(&self, code: i32, cause: &str) -> String {
        let end = self.events("run_end").pop().expect("the record is closed");
        let seen = (self.code, end["exit"].as_i64(), end["cause"].as_str());
        assert_eq!(seen, (code, Some(code.into()), Some(cause)), "{}", self.stderr);
        end["reason"].as_str().unwrap_or_default().into()
    }

    /// Asserts success, and returns stdout.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.code, 0, "{}", self.stderr);
        &self.stdout
    }

    /// Asserts a refusal that names `code` and `path`, and left no run.
    #[track_caller]
    pub fn refused(&self, code: &str, path: &str) -> &str {
        assert_eq!((self.code, &self.folder), (2, &None), "{}", self.stderr);
        let names = |line: &str| line.split(':').next() == Some(&format!("{code}  {path}"));
        assert!(self.stderr.lines().any(names), "no {code} for {path} in:\n{}", self.stderr);
        &self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let text = if self.stdout.is_empty() { &self.stderr } else { &self.stdout };
        serde_json::from_str(text).unwrap_or_else(|_| panic!("not JSON: {text}"))
    }
}
