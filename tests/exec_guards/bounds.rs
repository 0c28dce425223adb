//! Time, memory, processes, output and disk.

use serde_json::json;

use super::scene::*;
use crate::support::native::*;
use crate::support::*;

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

guards! {
    a_daemon_does_not_outlive_the_call,
    a_command_that_hangs_is_killed_and_its_output_is_shown,
    a_command_dies_with_lockgate,
    memory_is_bounded_over_all_its_processes,
    memory_in_a_nameless_file_counts,
    processes_are_bounded,
    output_is_bounded,
    build_output_is_bounded,
}
