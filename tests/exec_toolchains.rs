//! Real toolchains and real projects, with no flag but `--in` and `--allow-exec`.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::native::*;
use crate::support::*;

/// Runs a script on the host, in `folder` of the case.
fn set_up(case: &Case, folder: &str, script: &str) {
    std::fs::create_dir_all(case.path(folder)).unwrap();
    let mut shell = Command::new("sh");
    let ended = shell
        .args(["-ec", script])
        .current_dir(case.path(folder))
        .env_remove("CARGO_TARGET_DIR")
        .output()
        .unwrap();
    assert!(
        ended.status.success(),
        "{}",
        String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat())
    );
}

/// An agent sees `tests` fail, runs `fix` and sees them pass, and the gate agrees. Without the fix the
/// gate does not. The run replays with no program on the `PATH`.
fn mends(case: &Case, programs: &str, tests: &str, fix: &str) {
    case.stage("retries: 0", "Mend it.").sh("gate", tests);
    let before = files_under(&case.path("repo"));
    for machine in BOTH_TIERS {
        machine.start(case, programs, agent_runs(&[]), &[]).ended(1, "exhausted");
        let ran = machine.start(case, programs, agent_runs(&[tests, fix, tests]), &[]);
        ran.ok();
        let passed: Vec<bool> = ran
            .column("native_call", "exit")
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it == 0)
            .collect();
        assert_eq!(passed, [false, true, true], "{:?}", ran.said("tool"));
        assert_eq!(
            ran.events("changes")[0]["changes"].as_array().unwrap().len(),
            1,
            "{}",
            ran.stderr
        );
        case.run(case.command(&["run", "replay", "last", "--in", "repo"]).env("PATH", "/nowhere"))
            .ok();
    }
    assert!(files_under(&case.path("repo")) == before);
}

#[test]
#[ignore = "needs Python, PyPI and a kernel that has both tiers"]
fn a_python_project_from_the_registry_is_mended() {
    let case = Case::new();
    set_up(
        &case,
        "",
        "python3 -m pip download -q --no-deps --no-binary cachetools cachetools==5.5.2; tar xof cachetools-*.gz; mv cachetools-5.5.2 repo",
    );
    set_up(
        &case,
        "repo",
        "python3 -m venv .venv; .venv/bin/pip install -q pytest -e .; sed -i 's/maxsize:$/maxsize + 1:/' src/cachetools/__init__.py",
    );
    case.file("repo/.gitignore", ".venv\n*.egg-info\n").commit_repo();
    mends(
        &case,
        "pytest",
        "pytest -q",
        "sed -i 's/maxsize + 1:$/maxsize:/' src/cachetools/__init__.py",
    );
}

#[test]
#[ignore = "needs crates.io and a kernel that has both tiers"]
fn a_rust_project_from_the_registry_is_mended() {
    let case = Case::new();
    set_up(
        &case,
        "",
        "cargo new -q --lib fetch; cd fetch; cargo add -q semver@=1.0.26; cargo vendor -q > /dev/null; mv vendor/semver ../repo",
    );
    set_up(
        &case,
        "repo",
        "cargo test -q --no-run; sed -i 's/return ver.major > cmp.major;/return ver.major < cmp.major; \\/\\/ here/' src/eval.rs",
    );
    case.file("repo/.gitignore", "target\n").commit_repo();
    mends(
        &case,
        "cargo",
        "cargo test -q --tests",
        "sed -i 's|< cmp.major; // here|> cmp.major;|' src/eval.rs",
    );
}

#[test]
#[ignore = "needs a kernel that has both tiers"]
fn cargo_compiles_only_what_has_changed_and_its_formatting_comes_back() {
    let case = project();
    case.file(
        "repo/Cargo.toml",
        "[package]\nname = 'sum'\nedition = '2024'\n[lib]\ndoctest = false",
    );
    case.file("repo/src/lib.rs", "#[test]\nfn adds() { assert_eq!(2 + 2, 4) }\n");
    set_up(&case, "repo", "cargo test -q");
    let compiles = "cargo test 2>&1 | grep -c Compiling";
    let commands = [compiles, compiles, "cargo fmt", compiles, compiles];
    for (machine, first) in BOTH_TIERS.into_iter().zip(["0", "1"]) {
        let said = machine.start(&case, "cargo", agent_runs(&commands), &[]).said("tool");
        assert_eq!([0, 1, 3, 4].map(|at| &said[at][..1]), [first, "0", "1", "0"]);
        assert_has(case.lockgate(&["run", "diff", "last"]).ok(), "+    assert_eq!(2 + 2, 4)");
    }
}

#[test]
#[ignore = "needs Node and a kernel that has both tiers"]
fn a_package_of_an_npm_workspace_is_the_agents_version() {
    let case = project();
    case.file("repo/.gitignore", "node_modules\n").file("repo/lib/index.js", "module.exports = 1;");
    case.file("repo/lib/package.json", r#"{ "name": "@own/lib", "version": "1.0.0" }"#);
    case.file(
        "repo/package.json",
        r#"{ "workspaces": ["lib"], "scripts": { "test": "node test.js" } }"#,
    );
    case.file("repo/test.js", "process.exit(require('@own/lib') === 2 ? 0 : 1);");
    set_up(&case, "repo", "npm install --silent --offline");
    mends(&case, "npm", "npm test", "sed -i s/1/2/ lib/index.js");
}

#[test]
#[ignore = "needs Go, a C compiler and a kernel that has both tiers"]
fn go_and_make_work() {
    let case = project();
    case.file("repo/go.mod", "module sum\n\ngo 1.21\n")
        .file("repo/sum.go", "package sum\n\nconst Sum = 3\n");
    case.file("repo/sum_test.go", "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif Sum != 4 {\n\t\tt.Fail()\n\t}\n}\n");
    mends(&case, "go", "go test -vet=off", "sed -i s/3/4/ sum.go");

    let case = project();
    case.file("repo/Makefile", "test: target\n\t./target\ntarget: main.c\n\tcc -o target main.c\n");
    case.file("repo/main.c", "int main(void) { return 1; }\n");
    mends(&case, "make", "make", "sed -i s/1/0/ main.c");
}

#[test]
#[ignore = "needs Python, PyPI, a kernel that has namespaces, and LOCKGATE_ORDINARY_TESTS"]
fn ordinary_tests_pass_in_the_namespace_tier() {
    let case = project();
    let tests = std::env::var("LOCKGATE_ORDINARY_TESTS").expect("it names a file of tests");
    std::fs::copy(Path::new(&tests), case.path("repo/test_ordinary.py")).unwrap();
    set_up(&case, "repo", "python3 -m venv .venv; .venv/bin/pip install -q pytest");
    let ran = Machine::NAMESPACES.start(
        &case,
        "pytest",
        json!([bash("pytest -q > $OUTPUT"), "done"]),
        &[],
    );
    assert_has(ran.ok(), "\n10 passed");
}
