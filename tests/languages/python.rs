//! The interpreter that `plugin install python3` builds. That is slow, so one test does it once.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "needs python3 with venv, and PyPI"]
fn the_interpreter_is_installed_and_runs_scripts_as_cpython_does() {
    let case = Case::new();
    case.file("out.md", "héllo").file("repo/planted.py", "print('PLANTED')");
    case.file("repo/json.py", "print('PLANTED')").file("repo/fractions.py", "print('PLANTED')");
    case.in_stage("gate.py", "#!/usr/bin/env python3\n");
    let refusal = case.start(writes("x"));
    assert_has(
        refusal.refused("not-runnable", "flows/main/01-work/gate.py"),
        "lockgate plugin install python3",
    );
    let install = |packages: &str| {
        let mut install = case.command(&["plugin", "install", "python3", "--with", packages]);
        let own = ["BOT_HOME", "XDG_CACHE_HOME"];
        case.run(install.envs(std::env::vars().filter(|(name, _)| !own.contains(&&**name))))
    };
    assert_has(install("./local").stderr, "write a package's name");
    assert_has(install("ujson").stderr, "ujson: it is native code");
    install("pyyaml,pypdf").ok();
    install("certifi").ok();

    added_packages_work(&case);
    scripts_end_as_they_should(&case);
    the_command_line_is_cpythons(&case);
    nothing_is_frozen(&case);
    only_the_agent_imports_what_it_wrote(&case);
    hooks_gates_and_skills_work_in_a_run(&case);
    the_shell_calls_it(&case);
    a_gate_can_test_the_agents_code(&case);
}

/// The verdict of a gate that starts with `#!/usr/bin/env -S COMMAND`, and what it printed.
fn tried(case: &Case, command: &str, script: &str, flags: &[&str]) -> (String, String) {
    case.file("gate.py", format!("#!/usr/bin/env -S {command}\n{script}\n"));
    let words = [&["gate", "try", "gate.py", "out.md", "--in", "repo", "--json"], flags].concat();
    let data = &case.lockgate(&words).json()["data"];
    let text = |key: &str| data[key].as_str().unwrap_or_else(|| panic!("{script}")).to_owned();
    (text("verdict"), text("text"))
}

#[track_caller]
fn check(case: &Case, command: &str, script: &str, verdict: &str, words: &str) {
    let (given, text) = tried(case, command, script, &[]);
    assert_eq!(given, verdict, "{command}\n{script}\n{text}");
    assert_has(&text, words);
    assert!(!text.contains("launch.py") && !text.contains("PLANTED"), "{text}");
}

fn added_packages_work(case: &Case) {
    let script = "import importlib.metadata, io, certifi, pypdf, yaml\n\
        writer, pdf = pypdf.PdfWriter(), io.BytesIO()\n\
        writer.add_blank_page(9, 9); writer.write(pdf)\n\
        print(yaml.safe_load('a: [é]'), len(pypdf.PdfReader(pdf).pages), 'BEGIN' in certifi.contents(),\n\
        importlib.metadata.version('PyYAML') == yaml.__version__)";
    check(case, "python3", script, "pass", "{'a': ['é']} 1 True True");
}

fn scripts_end_as_they_should(case: &Case) {
    let library = "import asyncio, csv, datetime, doctest, email.message, fractions, json, sqlite3\n\
        async def main(): await asyncio.sleep(0.01); return 'é'.encode('cp1252')\n\
        day = datetime.datetime.strptime('3 Feb 2020', '%d %b %Y').date()\n\
        print(asyncio.run(main()), day, fractions.Fraction(2, 4), json.dumps([*csv.reader(['a,b'])]))";
    let place = "import os, sys\r\nprint(__name__, __file__, sys.argv, os.getcwd(), open(sys.argv[1]).read())\r";
    let caught = "import subprocess\ntry: subprocess.run(['ls'])\nexcept BaseException: pass";
    for (script, verdict, words) in [
        (library, "pass", r#"b'\xe9' 2020-02-03 1/2 [["a", "b"]]"#),
        (
            place,
            "pass",
            "__main__ /script/gate.py ['/script/gate.py', '/output/output.txt'] /workspace héllo",
        ),
        ("import atexit; atexit.register(print, 'last')", "pass", "last"),
        ("exit('Say more.')", "reject", "Say more."),
        ("print('down', end=''); exit(75)", "blocked", "down"),
        ("import os; print('down'); os._exit(75)", "blocked", "down"),
        ("def f(): 1 / 0\nf()", "reject", "def f(): 1 / 0"),
        ("import json; json.loads('{')", "reject", "JSONDecodeError"),
        ("compile('if x', 'theirs.py', 'exec')", "reject", "SyntaxError"),
        (
            "import functools\n@functools.cache\ndef f(n): return n and f(n - 1)\nprint(f(400))",
            "pass",
            "0",
        ),
        ("if x", "fault", "the script has a syntax error"),
        ("import numpy", "fault", "no module 'numpy'"),
        ("import zoneinfo; zoneinfo.ZoneInfo('Asia/Tokyo')", "fault", "no time zones"),
        (caught, "fault", "subprocess cannot start a process"),
        ("import os; os.system('ls')", "fault", "os.system cannot start a process"),
        ("import multiprocessing as m; m.Process().start()", "fault", "cannot start a process"),
        ("import concurrent.futures as f; f.ProcessPoolExecutor()", "fault", "cannot start"),
        ("import threading; threading.Thread().start()", "fault", "cannot start a thread"),
    ] {
        check(case, "python3", script, verdict, words);
    }
}

fn the_command_line_is_cpythons(case: &Case) {
    case.file("repo/marked.py", "\u{feff}print('marked')\r\n");
    for (command, script, verdict, words) in [
        ("python --version", "", "pass", "Python 3."),
        ("python3 -uBIEsS -O -X utf8", "assert False; print('on')", "pass", "on"),
        ("python3 -W error", "import warnings; warnings.warn('old')", "reject", "UserWarning: old"),
        ("python3 -uc print(__import__('sys').argv) -x", "", "pass", "['-c', '-x', '/script/"),
        ("python3 -m json.tool --help", "", "pass", "--sort-keys"),
        ("python3 marked.py", "", "pass", "marked"),
        ("python3 -", "exit(1)", "pass", ""),
        ("python3 -m nothing", "", "fault", "no module 'nothing'"),
        ("python3 nothing.py", "", "fault", "cannot open 'nothing.py'"),
        ("python3 --frob", "", "fault", "usage: python3"),
    ] {
        check(case, command, script, verdict, words);
    }
}

fn nothing_is_frozen(case: &Case) {
    let script = "import random, tempfile, time, uuid\n\
        print(random.random(), uuid.uuid4(), tempfile.mkdtemp(), time.time())";
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let [first, second] = [(); 2].map(|()| {
        let start = now();
        let (_, text) = tried(case, "python3", script, &[]);
        let printed = Vec::from_iter(text.split_whitespace());
        let [fraction, uuid, folder, time] = printed[..] else { panic!("{text}") };
        assert!((0.0..1.0).contains(&fraction.parse::<f64>().unwrap()), "{text}");
        assert_eq!(Vec::from_iter(uuid.split('-').map(str::len)), [8, 4, 4, 4, 12], "{text}");
        assert!(folder.starts_with("/tmp/tmp"), "{text}");
        assert!((start - 1.0..now() + 1.0).contains(&time.parse::<f64>().unwrap()), "{text}");
        text
    });
    // Random values have no right answer, but a snapshot that froze them would repeat them.
    let differing = first.split(' ').zip(second.split(' ')).filter(|(one, other)| one != other);
    assert_eq!(differing.count(), 4, "{first}{second}");
}

fn only_the_agent_imports_what_it_wrote(case: &Case) {
    case.file("repo/main.py", "import planted").file("repo/own.py", "import json");
    let (agent, path) =
        (["--env", "LOCKGATE_AGENT=1"], ["--env", "PYTHONPATH=/skills/../workspace"]);
    for command in ["python3 main.py", "python3 -m planted", "python3 -c __import__('planted')"] {
        let (verdict, text) = tried(case, command, "", &path);
        assert!(verdict == "fault" && text.contains("no module 'planted'"), "{command}: {text}");
        assert_has(tried(case, command, "", &agent).1, "PLANTED");
    }
    check(case, "python3 own.py", "", "pass", "");
    assert_has(tried(case, "python3 own.py", "", &agent).1, "PLANTED");
}

fn hooks_gates_and_skills_work_in_a_run(case: &Case) {
    let gate = "import sys\nfrom rules import WORD\n\
        if WORD not in open(sys.argv[2]).read(): sys.exit(f'Say {WORD}.')";
    case.tree(&[
        ("skills/style/SKILL.md", "description: The style|Be polite."),
        ("skills/style/check.py", gate),
        ("skills/style/rules.py", "WORD = 'please'"),
    ]);
    case.in_stage("gate.py", "#!/usr/bin/env -S python3 /skills/style/check.py\n");
    case.in_stage(
        "before.py",
        "#!/usr/bin/python3\nunclosed = open('note.txt', 'w')\nunclosed.write('kept')",
    );
    let read = call("read", json!({ "path": "note.txt" }));
    let ran = case.start(json!([read, write("now"), "done", write("please"), "done"]));
    assert_eq!(ran.ok(), "please");
    assert_has(&ran.said("tool")[0], "kept");
    assert_has(ran.said("user").pop().unwrap(), "Say please.");
}

fn the_shell_calls_it(case: &Case) {
    case.in_stage("gate.py", "#!/bin/sh\npython3 -c 'import mine' || exit 1");
    let work = "echo 'WORD = 6' > mine.py; echo 7 | python3 -c 'import mine; print(mine.WORD * int(input()))'";
    let ran = case.start(json!([bash(work), write("x"), "done"]));
    assert_has(&ran.said("tool")[0], "42");
    assert_has(ran.ended(2, "fault"), "no module 'mine'");
}

fn a_gate_can_test_the_agents_code(case: &Case) {
    let test =
        "import unittest, good\nclass T(unittest.TestCase):\n  def test(self): assert good.X";
    case.file("repo/good.py", "X = 1")
        .file("repo/bad.py", "def f(:")
        .file("repo/tests/test_a.py", test);
    for (line, verdict, words) in [
        ("python3 -m py_compile good.py $1 && python3 -m compileall -q tests", "pass", ""),
        ("python3 -m py_compile bad.py", "reject", "SyntaxError"),
        ("python3 -m unittest discover -s tests", "fault", "put LOCKGATE_AGENT=1 before"),
        (
            "rm json.py fractions.py; LOCKGATE_AGENT=1 python3 -m unittest discover -s tests",
            "pass",
            "Ran 1 test",
        ),
        ("LOCKGATE_AGENT=1 python3 bad.py", "reject", "SyntaxError"),
    ] {
        check(case, "sh", line, verdict, words);
    }
}

#[test]
#[ignore = "needs python3 with venv"]
fn a_native_python_imports_the_copy_through_an_editable_install() {
    let case = Case::new();
    case.file("repo/.gitignore", ".venv").file("repo/back/src/calc/__init__.py", "print('mine')");
    git(&case.path("repo"), &["init", "-q"]);
    let site = "import venv, glob, sys; venv.create(sys.argv[1] + '/.venv')\n\
        open(glob.glob(sys.argv[1] + '/.venv/lib/*/site-packages')[0] + '/calc.pth', 'w').write(sys.argv[1] + '/back/src')";
    case.run(std::process::Command::new("python3").args(["-c", site]).arg(case.path("repo"))).ok();
    let line = ".venv/bin/python -c 'import calc'";
    for (edit, words) in [
        ("sed -i s/mine/theirs/ back/src/calc/*", "theirs"),
        ("rm -r back", "No module named 'calc'"),
    ] {
        case.file("out", "").file("gate", format!("#!/bin/sh\n{edit}; {line}"));
        assert_has(
            case.lockgate(&["gate", "try", "gate", "out", "--in", "repo", "--unsafe-exec", line])
                .stdout,
            words,
        );
    }
}
