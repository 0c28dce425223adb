//! Files, servers and processes that are not the command's own.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process::Command;

use super::scene::*;
use crate::support::native::*;
use crate::support::*;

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
    a_read_only_slot_cannot_be_written,
    a_folder_of_exec_read_cannot_be_changed,
    a_folder_of_exec_read_does_not_show_the_repository_inside_it,
    the_users_build_and_dependency_folders_never_change,
    a_key_in_a_virtualenvs_script_cannot_be_read,
    a_link_among_the_projects_dependencies_opens_nothing,
    a_projects_virtualenv_opens_no_toolchain_of_the_users,
    cargos_tokens_cannot_be_read,
    the_host_follows_no_link_that_a_command_has_planted,
    a_secret_or_hidden_file_cannot_be_written_through_a_command,
}
