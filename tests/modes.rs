//! Files' modes: in the view, in the diff, and once applied.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::*;

fn mode(case: &Case, name: &str) -> u32 {
    fs::metadata(case.path(&format!("repo/{name}"))).unwrap().mode() & 0o7777
}

/// A program stage on a folder with these files and modes.
fn with_files(script: &str, files: &[(&str, u32)]) -> Case {
    let case = Case::of_program(script);
    for (name, mode) in files {
        case.file(&format!("repo/{name}"), "echo 1\n").mode(&format!("repo/{name}"), *mode);
    }
    case
}

#[test]
fn the_shell_the_diff_and_the_apply_agree_on_the_executable_bit() {
    let case = with_files(
        "echo 'echo 2' > new; chmod +x new plain; chmod -x tool
        { ./new; ./plain; [ -x tool ] || echo no; find . -type f -perm -100 | sort; ls -l new; } > $OUTPUT",
        &[("plain", 0o644), ("tool", 0o755)],
    );
    assert_has(case.start_in_repo(&[]).ok(), "2\n1\nno\n./new\n./plain\n-rwxr-xr-x 1 ");
    let diff = case.lockgate(&["run", "diff", "last"]);
    assert_has(diff.ok(), "b/new\nnew file mode 100755\n");
    assert_has(diff.ok(), "b/plain\nold mode 100644\nnew mode 100755\ndiff");
    assert_has(diff.ok(), "b/tool\nold mode 100755\nnew mode 100644\n");
    for _ in 0..2 {
        case.lockgate(&["run", "apply", "last"]).ok();
        assert_eq!([mode(&case, "new") & 0o700, mode(&case, "plain")], [0o700, 0o755]);
        assert_eq!(mode(&case, "tool"), 0o644);
    }
}

#[test]
fn a_file_keeps_its_mode_when_it_is_moved_copied_edited_or_replaced() {
    let case = with_files(
        "mv a moved; cp -p b copied; sed -i s/1/2/ moved b copied; echo 3 > t; mv t c",
        &[("a", 0o755), ("b", 0o600), ("c", 0o750)],
    );
    case.start_in_repo(&["--apply"]).ok();
    let modes = ["moved", "b", "copied", "c"].map(|name| mode(&case, name));
    assert_eq!(modes, [0o755, 0o600, 0o600, 0o750]);
}

#[test]
fn no_guest_sets_a_set_id_bit_or_opens_a_file_to_more_users() {
    for script in [
        "chmod u+s open",
        "touch new; chmod 2755 new",
        "chmod 644 private",
        "mv private moved; chmod o+r moved",
        "chmod o+w open",
        "chmod 000 open",
        "mkdir -m 700 folder",
        "ln -s open link",
    ] {
        let files = [("open", 0o644), ("private", 0o600)];
        with_files(&format!("{script} || true"), &files).start_in_repo(&[]).ended(2, "fault");
    }
    let case = with_files("cp -p open t; mv t private", &[("open", 0o664), ("private", 0o600)]);
    case.file("repo/open", "other").mode("repo/open", 0o664).start_in_repo(&["--apply"]).ok();
    assert_eq!((&*case.read("repo/private"), mode(&case, "private")), ("other", 0o600));
}

#[test]
fn an_apply_keeps_the_users_own_change_of_mode_and_drops_a_set_id_bit() {
    let case = with_files("chmod u+x a b", &[("a", 0o644), ("b", 0o4644)]);
    case.start_in_repo(&[]).ok();
    case.mode("repo/a", 0o600).lockgate(&["run", "apply", "last"]).ok();
    assert_eq!([mode(&case, "a"), mode(&case, "b")], [0o700, 0o744]);
}

#[test]
fn a_change_of_mode_is_carried_into_a_resumed_run() {
    let case = with_files("chmod +x a", &[("a", 0o644)]);
    case.program("flows/main/02-test", "[ -e ready ] && ./a > $OUTPUT");
    case.start_in_repo(&[]).ended(1, "rejected");
    let resumed =
        case.file("repo/ready", "").lockgate(&["run", "resume", "last", "--in", "repo", "--apply"]);
    assert_eq!((resumed.ok(), resumed.events("stage_carried").len()), ("1\n", 1));
    assert_eq!(mode(&case, "a"), 0o755);
}

#[test]
fn a_stage_runs_again_if_a_file_that_it_tested_is_no_longer_executable() {
    let case = with_files("[ -x a ] && grep -q echo a", &[("a", 0o755)]);
    case.program("flows/main/02-test", "false").start_in_repo(&[]).ended(1, "rejected");
    let resumed = case.mode("repo/a", 0o644).lockgate(&["run", "resume", "last", "--in", "repo"]);
    assert_has(resumed.ended(1, "rejected"), "01-work");
}

#[test]
fn an_agent_is_told_what_it_cannot_do_and_goes_on() {
    let script = "touch a; chmod u+s a; ln -s a b; echo $? > $OUTPUT";
    let ran = Case::new().start(json!([bash(script), "done"]));
    assert_eq!(ran.ok(), "1\n");
    assert_has(&ran.said("tool")[0], "set-id");
    assert_has(&ran.said("tool")[0], "no link can be made");
}

#[test]
fn a_umask_keeps_a_new_file_private() {
    let case = Case::of_program("umask 077; echo > a; touch b; echo | tee c; mkdir d");
    case.start_in_repo(&["--apply"]).ok();
    assert_eq!(["a", "b", "c"].map(|name| mode(&case, name)), [0o600; 3]);
}

#[test]
fn the_files_of_a_private_folder_stay_private_when_it_is_moved() {
    let case = with_files("mv private moved", &[("private/deep/notes", 0o644)]);
    case.mode("repo/private", 0o700).start_in_repo(&["--apply"]).ok();
    assert_eq!(mode(&case, "moved/deep/notes"), 0o600);
}

#[test]
fn a_change_of_mode_that_a_patch_cannot_show_is_named() {
    let case = with_files("chmod 600 a; chmod u+w b", &[("a", 0o644), ("b", 0o444)]);
    case.start_in_repo(&["--apply"]).ok();
    assert_eq!([mode(&case, "a"), mode(&case, "b")], [0o600, 0o644]);
    assert_has(case.lockgate(&["run", "diff", "last"]).stderr, "a: 644 becomes 600");
}
