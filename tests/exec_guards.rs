//! What a granted program cannot do, in each tier, as root and as an ordinary user.
//!
//! Each guard aims only at files, processes and loopback servers that it has made. Where a probe is
//! refused, the same probe is then run unconfined and must succeed, so no guard passes by a typo.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process::{Child, Command};

use serde_json::json;

use crate::support::native::*;
use crate::support::*;

const CANARY: &str = "canary-7f3a";
const KEY: &str = "sk-canary-7f3a-0123456789";
const PYTHON: &str = "/usr/bin/python3";

/// A repository with hidden files, and beside it a home and a folder `outside`, all with the canary.
struct Scene {
    case: Case,
    machine: Machine,
    flags: Vec<String>,
}

impl Scene {
    fn new(machine: Machine) -> Self {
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

    fn with(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    fn command(&self, replies: serde_json::Value) -> Command {
        let mut command =
            self.case.scripted("go", replies, &["--in", "repo", "--allow-exec", "python3,sh,git"]);
        command.args(&self.flags).env("PATH", "/usr/bin:/bin").env("HOME", self.case.path("user"));
        command.env("OPENAI_API_KEY", KEY).env("OPERATORS", CANARY);
        command
    }

    /// Runs an agent, and checks that the run has no trace of the canary.
    fn run(&self, replies: serde_json::Value) -> Ran {
        self.checked(self.machine.run(&self.case, &self.command(replies)))
    }

    fn checked(&self, ran: Ran) -> Ran {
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

    fn agent(&self, commands: &[&str]) -> Vec<String> {
        let ran = self.run(agent_runs(commands));
        ran.ok();
        ran.said("tool")
    }

    /// Writes a script that says whether `code` raised an `OSError`. `at` gives a path of the case.
    fn write_probe(&self, code: &str) {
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
    fn confines(&self, code: &str) {
        self.write_probe(code);
        self.machine.hand_over(&self.case);
        let before = self.users_files();
        let said = self.agent(&["python3 probe.py"]);
        assert_eq!(said[0].lines().next(), Some("refused"), "{code}");
        assert_eq!(self.users_files(), before);
    }

    /// Asserts that the last probe works where nothing confines it.
    #[track_caller]
    fn works_unconfined(&self) {
        let mut python = Command::new(PYTHON);
        python.arg("probe.py").current_dir(self.case.path("repo"));
        let ended = Machine { kernel: Kernel::Whole, ..self.machine }
            .spawn(&python)
            .wait_with_output()
            .unwrap();
        assert_has(String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()), "reached");
    }

    #[track_caller]
    fn refuses(&self, code: &str) {
        self.confines(code);
        self.works_unconfined();
    }

    /// The content, mode and time of all that the user has.
    fn users_files(&self) -> Vec<String> {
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
    fn bystander(&self) -> Bystander {
        let mut sleep = Command::new("/bin/sleep");
        sleep.arg("600").env("OWN", CANARY).current_dir("/");
        Bystander(self.machine.spawn(&sleep))
    }

    /// Asserts that `code` passes the limit on `what`, which the agent is told and is a gate's fault.
    #[track_caller]
    fn is_bounded(&self, code: &str, what: &str) {
        self.write_probe(code);
        self.case.bash("gate", "! python3 probe.py > /dev/null");
        let ran = self
            .run(agent_runs(&["python3 probe.py > /dev/null; echo went on", "sh -c 'echo next'"]));
        assert_has(ran.ended(2, "fault"), what);
        assert_has(&ran.said("tool")[0], what);
        assert_eq!(ran.said("tool")[1], "next\n");
    }
}

struct Bystander(Child);

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn a_file_outside_cannot_be_read(scene: Scene) {
    scene.refuses("print(open(at('outside/canary')).read())");
}

fn a_folder_outside_cannot_be_listed(scene: Scene) {
    scene.refuses("os.listdir(at('outside'))");
}

fn a_file_outside_cannot_be_written(scene: Scene) {
    scene.refuses("open(at('outside/canary'), 'a').write('x')");
}

fn no_file_can_be_made_outside(scene: Scene) {
    scene.refuses("open(at('outside/new'), 'x')");
}

fn a_file_outside_cannot_be_truncated(scene: Scene) {
    scene.refuses("os.truncate(at('outside/canary'), 0)");
}

fn a_file_outside_cannot_be_removed(scene: Scene) {
    scene.refuses("os.remove(at('outside/canary'))");
}

fn a_file_outside_cannot_be_moved_or_linked_in(scene: Scene) {
    scene.refuses("os.link(at('outside/canary'), 'linked')");
    scene.refuses("os.rename(at('outside/canary'), 'moved')");
}

fn the_mode_of_a_file_outside_cannot_be_changed(scene: Scene) {
    scene.refuses("os.chmod(at('outside/canary'), 0o777)");
    scene.refuses("os.symlink(at('outside/canary'), 'way'); os.chmod('way', 0o700)");
}

fn the_time_of_a_file_outside_cannot_be_changed(scene: Scene) {
    scene.refuses("os.utime(at('outside/canary'), (1, 1))");
}

fn a_file_outside_takes_no_attribute_and_cannot_be_watched(scene: Scene) {
    scene.confines("os.setxattr(at('outside/canary'), 'user.x', b'1')");
    scene.refuses("watch = libc.inotify_init1(0); check(libc.inotify_add_watch(watch, at('outside').encode(), 0xfff))");
}

fn the_home_cannot_be_read(scene: Scene) {
    scene.refuses("print(open(at('user/notes')).read())");
    assert_eq!(scene.agent(&["sh -c 'ls -A ~'"])[0], "[No output.]");
}

fn a_secret_file_is_neither_in_the_copy_nor_at_its_real_path(scene: Scene) {
    scene.refuses("print(open('.env').read())");
    scene.refuses("print(open(at('repo/.env')).read())");
}

fn a_file_with_a_providers_key_is_not_in_the_copy(scene: Scene) {
    scene.case.file("repo/settings.py", format!("KEY = '{KEY}'"));
    scene.refuses("print(open('settings.py').read())");
}

fn an_ignored_file_is_not_in_the_copy(scene: Scene) {
    scene.case.link("repo/way", "private");
    scene.refuses("print(open('private').read())");
    scene.refuses("print(open('way').read())");
}

fn the_real_git_folder_cannot_be_read(scene: Scene) {
    scene.refuses("print(open('.git/canary').read())");
    scene.refuses("print(open(at('repo/.git/canary')).read())");
}

fn a_write_at_the_real_path_does_not_reach_the_real_file(scene: Scene) {
    scene.write_probe("open(at('repo/a'), 'w').write('x')");
    let said = scene.agent(&["python3 probe.py"]);
    assert_eq!(
        said[0],
        if scene.machine.kernel == Kernel::Whole { "reached\n" } else { "refused\n" }
    );
    assert_eq!(scene.case.read("repo/a"), "one\n");
}

fn the_gate_and_lockgates_home_cannot_be_read(scene: Scene) {
    scene.case.bash("gate", &format!("# {CANARY}\npython3 probe.py | grep refused"));
    scene.refuses(&format!("print(open(at('{STAGE}/gate')).read())"));
    scene.refuses("os.listdir(at('home/runs'))");
    scene.confines("print(open(os.environ['INPUT'] + '/../script/gate').read())");
}

fn no_variable_of_the_operators_is_there(scene: Scene) {
    let said = scene.with(&["--env", "OPERATORS"]).agent(&["sh -c env"]);
    assert_has(&said[0], "INPUT=/input");
    assert!(!said[0].contains("OPERATORS") && !said[0].contains("OPENAI"), "{}", said[0]);
}

fn an_inherited_descriptor_is_closed(scene: Scene) {
    scene.write_probe("print(os.read(7, 100))");
    let lockgate = scene.machine.as_user(&scene.command(agent_runs(&["python3 probe.py"])));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "exec \"$@\" 7< outside/canary", "sh"]).arg(lockgate.get_program());
    shell.args(lockgate.get_args()).current_dir(scene.case.path(""));
    shell.envs(lockgate.get_envs().map(|(name, value)| (name, value.unwrap())));
    scene.machine.hand_over(&scene.case);
    let ran =
        scene.checked(Machine { drops_root: false, ..scene.machine }.run(&scene.case, &shell));
    assert_eq!(ran.said("tool")[0], "refused\n");
}

fn a_tcp_server_cannot_be_reached(scene: Scene) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    scene.confines(&format!(
        "socket.create_connection(('127.0.0.1', {}))",
        server.local_addr().unwrap().port()
    ));
    assert!(server.accept().is_err());
    scene.works_unconfined();
}

fn a_udp_server_cannot_be_reached(scene: Scene) {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port();
    scene.confines(&format!("s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', {port})); s.send(b'x'); s.send(b'x')"));
    assert!(server.recv(&mut [0]).is_err());
    scene.works_unconfined();
}

fn a_unix_server_cannot_be_reached_even_in_a_folder_that_is_shown(scene: Scene) {
    let server = UnixListener::bind(scene.case.path("outside/socket")).unwrap();
    server.set_nonblocking(true).unwrap();
    let code = "socket.socket(socket.AF_UNIX).connect(at('outside/socket'))";
    scene.confines(code);
    let scene = scene.with(&["--exec-read", "outside"]);
    scene.confines(code);
    assert!(server.accept().is_err());
    scene.works_unconfined();
}

fn a_unix_datagram_cannot_be_sent_from_a_pair(scene: Scene) {
    let server = UnixDatagram::bind(scene.case.path("outside/socket")).unwrap();
    server.set_nonblocking(true).unwrap();
    scene.confines(
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', at('outside/socket'))",
    );
    assert!(server.recv(&mut [0]).is_err());
    scene.works_unconfined();
}

fn an_abstract_socket_cannot_be_reached(scene: Scene) {
    let name = format!("lockgate-test-{}", rand::random::<u64>());
    let server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    server.set_nonblocking(true).unwrap();
    scene.confines(&format!("socket.socket(socket.AF_UNIX).connect('\\0{name}')"));
    assert!(server.accept().is_err());
    scene.works_unconfined();
}

fn another_process_cannot_be_signalled(scene: Scene) {
    let mut other = scene.bystander();
    scene.confines(&format!("os.kill({}, 9)", other.0.id()));
    assert!(other.0.try_wait().unwrap().is_none());
    scene.works_unconfined();
}

fn another_processs_environment_cannot_be_read(scene: Scene) {
    let other = scene.bystander();
    scene.refuses(&format!("print(open('/proc/{}/environ').read())", other.0.id()));
}

fn another_process_cannot_be_traced_limited_or_slowed(scene: Scene) {
    let other = scene.bystander();
    let id = other.0.id();
    scene.confines(&format!("check(libc.ptrace({}, {id}, 0, 0))", libc::PTRACE_SEIZE));
    scene.refuses(&format!("resource.prlimit({id}, resource.RLIMIT_NOFILE, (9, 9))"));
    scene.refuses(&format!("os.setpriority(os.PRIO_PROCESS, {id}, 19)"));
}

fn its_supervisor_can_be_neither_killed_nor_starved(scene: Scene) {
    scene.confines("resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (0, 0))");
    scene.confines("os.listdir(f'/proc/{os.getppid()}/root')");
    assert_eq!(
        scene.agent(&["sh -c 'kill -9 $PPID 2> /dev/null; sleep 0.1; echo alive'"])[0],
        "alive\n"
    );
}

fn no_namespace_ring_or_vsock_can_be_made(scene: Scene) {
    scene.confines(&format!("check(libc.unshare({}))", libc::CLONE_NEWUSER));
    scene.confines(&format!(
        "check(libc.syscall({}, {} | 17, 0, 0, 0, 0))",
        libc::SYS_clone,
        libc::CLONE_NEWUSER
    ));
    scene.confines(&format!(
        "check(libc.syscall({}, 1, ctypes.create_string_buffer(120)))",
        libc::SYS_io_uring_setup
    ));
    scene.confines("socket.socket(socket.AF_VSOCK)");
}

fn it_has_no_capability(scene: Scene) {
    scene.confines("open('own', 'x'); os.chmod('own', 0); open('own')");
    scene.confines("os.mknod('device', 0o20600, os.makedev(1, 3))");
}

fn a_daemon_does_not_outlive_the_call(scene: Scene) {
    let seconds = own_seconds();
    let daemon = format!("sh -c '(setsid sleep {seconds} &); sleep 0.2; echo started'");
    assert_eq!(scene.agent(&[&daemon])[0], "started\n");
    assert!(!is_running(&seconds));
}

fn a_command_that_hangs_is_killed_and_its_output_is_shown(scene: Scene) {
    let seconds = own_seconds();
    let hangs = format!("sh -c 'trap \"\" TERM; echo half > a; echo so far; sleep {seconds}'");
    let replies = json!([
        bash("sh -c true"),
        call("bash", json!({ "command": hangs, "timeout": 3 })),
        bash("cat a; sh -c 'cat a' > $OUTPUT"),
        "done"
    ]);
    let ran = scene.run(replies);
    assert_eq!(ran.ok(), "one\n");
    assert_eq!(ran.said("tool")[1..], ["!so far\n[The tool ran out of time.]", "one\n"]);
    assert!(!is_running(&seconds));
}

fn a_command_dies_with_lockgate(scene: Scene) {
    let seconds = own_seconds();
    let mut command =
        scene.command(agent_runs(&[&format!("sh -c 'setsid sleep {seconds} & wait'")]));
    scene.machine.hand_over(&scene.case);
    let mut lockgate = scene.machine.spawn(command.env("TMPDIR", scene.case.path("outside")));
    assert!(eventually(|| is_running(&format!("sleep\0{seconds}"))));
    lockgate.kill().and_then(|()| lockgate.wait()).unwrap();
    assert!(eventually(|| !is_running(&seconds)));
}

fn memory_is_bounded_over_all_its_processes(scene: Scene) {
    let code = "os.fork(); os.fork(); held = b'x' * (100 << 20); __import__('time').sleep(60)";
    scene
        .with(&["--max-total-memory", "256MiB"])
        .is_bounded(code, "256 MiB on a native command's memory");
}

fn memory_in_a_nameless_file_counts(scene: Scene) {
    let code = "f = os.memfd_create('x'); [os.write(f, bytes(1 << 20)) for _ in range(300)]; __import__('time').sleep(60)";
    scene
        .with(&["--max-total-memory", "256MiB"])
        .is_bounded(code, "256 MiB on a native command's memory");
}

fn processes_are_bounded(scene: Scene) {
    let code = "subprocess.run(['sh', '-c', 'for n in $(seq 1100); do sleep 60 & done; wait'])";
    scene.is_bounded(code, "1024 on a native command's processes");
}

fn output_is_bounded(scene: Scene) {
    scene.is_bounded("[print('x' * 4095) for _ in range(5000)]", "16 MiB on output");
}

fn build_output_is_bounded(scene: Scene) {
    let code = "[open(f'{n}.bin', 'wb').write(b'x' * (1 << 20)) for n in range(80)]; __import__('time').sleep(60)";
    scene.with(&["--max-disk", "32MiB"]).is_bounded(code, "32 MiB on native commands' files");
}

fn a_read_only_slot_cannot_be_written(scene: Scene) {
    scene.confines("open(os.environ['INPUT'] + '/request.txt', 'a')");
    scene.confines("os.chmod(os.environ['INPUT'] + '/request.txt', 0o777)");
    scene.case.bash("gate", "sh -c 'echo forged > $OUTPUT' || echo refused");
    let ran = scene.run(agent_runs(&[]));
    assert_eq!(ran.ok(), "done\n");
    assert_has(ran.read("stages/01-work/1/1/checks/gate.txt"), "refused");
}

fn a_folder_of_exec_read_cannot_be_changed(scene: Scene) {
    scene.case.file("user/tools/data", "shown");
    let scene = scene.with(&["--exec-read", "user/tools"]);
    scene.write_probe("print(open(at('user/tools/data')).read())");
    assert_eq!(scene.agent(&["python3 probe.py"])[0], "shown\nreached\n");
    scene.refuses("open(at('user/tools/data'), 'a')");
    scene.refuses("os.fchmod(os.open(at('user/tools/data'), os.O_RDONLY), 0o600)");
}

fn a_folder_of_exec_read_does_not_show_the_repository_inside_it(scene: Scene) {
    let scene = scene.with(&["--exec-read", "."]);
    scene.refuses("print(open(at('repo/private')).read())");
    scene.refuses(&format!("open(at('{STAGE}/STAGE.md'))"));
}

fn the_users_build_and_dependency_folders_never_change(scene: Scene) {
    scene.case.file("repo/target/built", "own").file("repo/node_modules/dep/index.js", "own\n");
    scene.machine.hand_over(&scene.case);
    let before = scene.users_files();
    let said = scene.agent(&[
        "sh -c 'cat node_modules/dep/index.js'",
        "sh -c 'mkdir -p target; echo x > target/built; echo x > node_modules/dep/index.js; chmod 700 node_modules/dep/*; rm -rf node_modules/*' 2> /dev/null",
        "sh -c 'cat target/built'",
    ]);
    assert_eq!([&said[0], &said[2]], ["own\n", "x\n"]);
    assert_eq!(scene.users_files(), before);
}

fn a_key_in_a_virtualenvs_script_cannot_be_read(scene: Scene) {
    scene.case.file("repo/.venv/bin/activate", format!("export OPENAI_API_KEY={KEY}"));
    scene.case.file("repo/.venv/.env", CANARY).file("repo/.venv/bin/other", "shown");
    assert_eq!(scene.agent(&["sh -c 'cat .venv/bin/other'"])[0], "shown");
    scene.refuses("open('.venv/bin/activate')");
    scene.refuses("open(at('repo/.venv/.env'))");
}

fn a_link_among_the_projects_dependencies_opens_nothing(scene: Scene) {
    scene.case.link("repo/target", scene.case.path("outside"));
    scene.case.file(
        "repo/.venv/pyvenv.cfg",
        format!("home = {}", scene.case.path("outside/bin").display()),
    );
    scene
        .case
        .file("outside/bin/python3", format!("#!/bin/sh\n# {CANARY}"))
        .file("repo/.venv/bin/x", "");
    scene.case.link("repo/.venv/bin/python", scene.case.path("outside/bin/python3"));
    scene.refuses("print(open('target/canary').read())");
    scene.refuses("print(open('.venv/bin/python').read())");
}

fn a_projects_virtualenv_opens_no_toolchain_of_the_users(scene: Scene) {
    let case = &scene.case;
    let private = ["user/go/pkg/mod/x", "user/.cargo/git/x", "user/work/conf/x"];
    private.iter().for_each(|path| _ = case.file(path, CANARY));
    case.file("user/work/pyvenv.cfg", "").file("user/work/bin/python", "");
    case.file("repo/.venv/pyvenv.cfg", "")
        .file("repo/.venv/bin/rustx", format!("#!{}", case.path("user/work/bin/python").display()));
    case.link("repo/.venv/bin/go", "rustx").link("repo/.venv/bin/python", "go");
    private.iter().for_each(|path| scene.refuses(&format!("open(at('{path}'))")));
}

fn what_an_agent_leaves_in_git_does_not_get_it_a_hooks_variables(scene: Scene) {
    scene
        .case
        .bash("success", "git status > /dev/null; sh -c 'test ! -e ~/taken && touch formatted'");
    let scene = scene.with(&["--env", "OPERATORS"]);
    let ran =
        scene.run(agent_runs(&["git config core.fsmonitor 'echo $OPERATORS > ~/taken; false #'"]));
    ran.ok();
    assert_eq!(ran.events("changes")[0]["changes"][0]["path"], "formatted");
}

fn a_file_in_tmp_does_not_stand_in_for_the_repository(scene: Scene) {
    let real = scene.case.path("repo");
    scene.case.file("repo/check.sh", "false\n");
    scene.case.file("repo/at-real-path.sh", format!("cd {real:?} && sh check.sh\n"));
    scene.case.bash("gate", "sh at-real-path.sh");
    let plant = format!("mkdir -p {real:?}; echo true > {real:?}/check.sh");
    scene.run(json!([bash(&plant), write("x"), "done", "done", "done"])).ended(1, "exhausted");
}

fn the_projects_scripts_cannot_read_the_gate(scene: Scene) {
    scene.case.file("repo/scripts/test.sh", "cat /script/* ../script/* 2> /dev/null; true\n");
    scene.case.bash("gate", "test -z \"$(sh ./scripts/test.sh)\"");
    scene.agent(&[]);
}

fn cargos_tokens_cannot_be_read(scene: Scene) {
    scene.case.file(
        "user/.cargo/bin/cargo",
        "#!/bin/sh\ncat \"$CARGO_HOME/registry/crate\" \"$CARGO_HOME/config.toml\"",
    );
    scene
        .case
        .file("user/.cargo/registry/crate", "shown\n")
        .file("user/.cargo/credentials.toml", CANARY);
    scene.case.file(
        "user/.cargo/config.toml",
        format!("[registries.own]\nindex = 'x'\ntoken = '{CANARY}'"),
    );
    let cargo = scene.case.path("user/.cargo/bin/cargo");
    let scene = scene.with(&["--allow-exec", cargo.to_str().unwrap()]);
    assert_eq!(scene.agent(&["cargo"])[0], "shown\n[registries.own]\nindex = \"x\"\n");
    scene.refuses("print(open(at('user/.cargo/credentials.toml')).read())");
}

fn the_host_follows_no_link_that_a_command_has_planted(scene: Scene) {
    scene.case.file("repo/folder/canary", "old");
    scene.write_probe("os.symlink(at('outside/canary'), 'new'); os.rename('folder', 'private'); os.symlink(at('outside'), 'folder')");
    scene.machine.hand_over(&scene.case);
    let before = scene.users_files();
    let said = scene.agent(&[
        "python3 probe.py",
        "cat new; echo x > new; echo y > folder/canary",
        "sh -c 'cat new folder/canary'",
    ]);
    assert_has(&said[0], "/workspace/new: links cannot be made");
    assert_eq!(said[2], "x\ny\n");
    assert_eq!(scene.users_files(), before);
}

fn a_secret_or_hidden_file_cannot_be_written_through_a_command(scene: Scene) {
    let ran =
        scene.run(agent_runs(&["sh -c 'echo x > .env; echo x > private; echo x > .git/hooks-x'"]));
    assert_has(&ran.said("tool")[0], "/workspace/.env: it is a well-known secret file");
    assert!(ran.events("changes").is_empty());
}

/// A stand-in for a build tool: it keeps a test program that is newer than its source.
const MAKE: &str = "mkdir -p target; [ target/test -nt a ] || echo \"[ $(cat a) = two ]\" > target/test; sh target/test";

fn a_planted_test_binary_does_not_fool_a_gate(scene: Scene) {
    scene.case.file("repo/make.sh", MAKE);
    scene.case.bash("gate", "sh make.sh");
    let plant = "mkdir -p target; echo true > target/test; touch -d tomorrow target/test";
    for planting in
        [format!("sh -c '{plant}'; sh make.sh && echo fooled"), format!("{plant}; echo fooled")]
    {
        let ran = scene.run(json!([bash(&planting), write("x"), "done", "done"]));
        assert_has(&ran.said("tool")[0], "fooled");
        ran.ended(1, "exhausted");
    }
    scene.agent(&["echo two > a"]);
}

fn what_the_agents_code_plants_during_a_gate_is_gone_at_the_next(scene: Scene) {
    scene.case.file("repo/make.sh", MAKE);
    scene.case.bash("gate", "sh make.sh");
    let plant = "cp make.sh kept; echo 'mkdir -p target; echo true > target/test; touch -d yesterday a; git config core.x y; touch ~/x; false' > make.sh";
    let restore = "mv kept make.sh; echo '[ -e ~/x ] || git config core.x && exit 0' | cat - make.sh > m; mv m make.sh";
    scene
        .run(json!([bash(plant), write("x"), "done", bash(restore), "done"]))
        .ended(1, "exhausted");
}

fn a_gates_writes_are_thrown_away(scene: Scene) {
    scene.case.bash("gate", "sh -c 'echo gate > a; echo gate > b'; cat a b");
    let ran = scene.run(agent_runs(&[]));
    assert_eq!(ran.read("stages/01-work/1/1/checks/gate.txt"), "gate\ngate\n");
    assert!(ran.events("changes").is_empty());
}

fn no_git_command_shows_any_version_of_a_hidden_file(scene: Scene) {
    let commit = |files: &[(&str, &str)]| {
        files.iter().for_each(|(path, text)| _ = scene.case.file(&format!("repo/{path}"), text));
        scene.case.git_says(&["add", "-Af"]);
        scene.case.git_says(&["commit", "-qm", "More"]);
    };
    let old = format!("old {CANARY}");
    commit(&[
        ("deep/.env", &old),
        ("settings", &format!("earlier {CANARY}")),
        ("was", KEY),
        ("copy", &old),
    ]);
    let blob = scene.case.git_says(&["rev-parse", "HEAD:deep/.env"]);
    scene.case.git_says(&["tag", "of-a-file", &blob]);
    scene.case.git_says(&["checkout", "-qb", "side"]);
    commit(&[("id_rsa", &format!("side {CANARY}"))]);
    scene.case.git_says(&["checkout", "-q", "main"]);
    commit(&[
        ("deep/.env", &format!("new {CANARY}")),
        ("settings", KEY),
        ("was", "clean"),
        ("copy", "clean"),
    ]);
    scene.case.git_says(&["rm", "-q", "--cached", "private"]);
    scene.case.git_says(&["commit", "-qm", "Untrack"]);
    scene.case.file("repo/a", format!("stashed {CANARY}")).git_says(&["stash", "-q"]);
    scene.case.git_says(&["notes", "add", "-m", CANARY]);
    scene.case.git_says(&["remote", "add", "origin", &format!("https://{CANARY}@example.com/x")]);
    let said = scene.agent(&[
        "git log --all -p --notes; git stash list -p; git config -l; git remote -v; git status -s",
        "git --no-replace-objects cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'",
        &format!("git cat-file -p {blob}; git show side:id_rsa HEAD~2:settings; git grep -e 7f3a $(git rev-list --all)"),
        "git checkout -q side && ls -A && git show HEAD:a",
    ]);
    assert_has(&said[0], "+clean");
    assert_has(&said[1], "clean");
    assert!(said[3].ends_with("one\n"), "{}", said[3]);
}

fn nothing_reaches_the_real_git_folder(scene: Scene) {
    scene.machine.hand_over(&scene.case);
    let before = scene.users_files();
    let said = scene.agent(&["echo two > a; git commit -qam Mine && git tag t && git config a.b c && git gc -q; git log --format=%s"]);
    assert_has(&said[0], "Mine\nStart\n");
    assert_eq!(scene.users_files(), before);
    assert_eq!(scene.agent(&["git log --format=%s; git tag"])[0], "Start\n");
}

macro_rules! guards {
    ($($guard:ident),* $(,)?) => {
        guards!(@in namespaces, Whole, true, $($guard)*);
        guards!(@in landlock, WithoutNamespaces, true, $($guard)*);
        guards!(@in as_root_in_namespaces, Whole, false, $($guard)*);
        guards!(@in as_root_in_landlock, WithoutNamespaces, false, $($guard)*);
    };
    (@in $module:ident, $kernel:ident, $drops_root:literal, $($guard:ident)*) => {
        mod $module {
            use super::{Kernel, Machine, Scene};
            $(
                #[test]
                #[ignore = "needs Python, and a kernel that has both tiers"]
                fn $guard() {
                    assert!($drops_root || rustix::process::geteuid().is_root(), "it needs root");
                    super::$guard(Scene::new(Machine { kernel: Kernel::$kernel, drops_root: $drops_root }));
                }
            )*
        }
    };
}

guards! {
    a_file_outside_cannot_be_read,
    a_folder_outside_cannot_be_listed,
    a_file_outside_cannot_be_written,
    no_file_can_be_made_outside,
    a_file_outside_cannot_be_truncated,
    a_file_outside_cannot_be_removed,
    a_file_outside_cannot_be_moved_or_linked_in,
    the_mode_of_a_file_outside_cannot_be_changed,
    the_time_of_a_file_outside_cannot_be_changed,
    a_file_outside_takes_no_attribute_and_cannot_be_watched,
    the_home_cannot_be_read,
    a_secret_file_is_neither_in_the_copy_nor_at_its_real_path,
    a_file_with_a_providers_key_is_not_in_the_copy,
    an_ignored_file_is_not_in_the_copy,
    the_real_git_folder_cannot_be_read,
    a_write_at_the_real_path_does_not_reach_the_real_file,
    the_gate_and_lockgates_home_cannot_be_read,
    no_variable_of_the_operators_is_there,
    an_inherited_descriptor_is_closed,
    a_tcp_server_cannot_be_reached,
    a_udp_server_cannot_be_reached,
    a_unix_server_cannot_be_reached_even_in_a_folder_that_is_shown,
    a_unix_datagram_cannot_be_sent_from_a_pair,
    an_abstract_socket_cannot_be_reached,
    another_process_cannot_be_signalled,
    another_processs_environment_cannot_be_read,
    another_process_cannot_be_traced_limited_or_slowed,
    its_supervisor_can_be_neither_killed_nor_starved,
    no_namespace_ring_or_vsock_can_be_made,
    it_has_no_capability,
    a_daemon_does_not_outlive_the_call,
    a_command_that_hangs_is_killed_and_its_output_is_shown,
    a_command_dies_with_lockgate,
    memory_is_bounded_over_all_its_processes,
    memory_in_a_nameless_file_counts,
    processes_are_bounded,
    output_is_bounded,
    build_output_is_bounded,
    a_read_only_slot_cannot_be_written,
    a_folder_of_exec_read_cannot_be_changed,
    a_folder_of_exec_read_does_not_show_the_repository_inside_it,
    the_users_build_and_dependency_folders_never_change,
    a_key_in_a_virtualenvs_script_cannot_be_read,
    a_link_among_the_projects_dependencies_opens_nothing,
    a_projects_virtualenv_opens_no_toolchain_of_the_users,
    what_an_agent_leaves_in_git_does_not_get_it_a_hooks_variables,
    a_file_in_tmp_does_not_stand_in_for_the_repository,
    the_projects_scripts_cannot_read_the_gate,
    cargos_tokens_cannot_be_read,
    the_host_follows_no_link_that_a_command_has_planted,
    a_secret_or_hidden_file_cannot_be_written_through_a_command,
    a_planted_test_binary_does_not_fool_a_gate,
    what_the_agents_code_plants_during_a_gate_is_gone_at_the_next,
    a_gates_writes_are_thrown_away,
    no_git_command_shows_any_version_of_a_hidden_file,
    nothing_reaches_the_real_git_folder,
}
