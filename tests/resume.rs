//! `run resume`: what is carried, what runs again, and what is refused.

use serde_json::{Value, json};

use crate::support::*;

/// Program stages that run `scripts`, and then one that fails unless `$GO` is granted.
fn chain(scripts: &[&str]) -> Case {
    let case = Case::flow();
    for (number, script) in (1..).zip(scripts) {
        case.program(
            &format!("flows/main/0{number}-s{number}"),
            &format!("echo same > $OUTPUT; {script}"),
        );
    }
    case.program("flows/main/09-end", "test -n \"$GO\" && cat $INPUT/* > $OUTPUT")
        .file("repo/a", "a\n");
    case
}

fn fail(case: &Case) -> Ran {
    let ran = case.start_with("go", json!([]), &["--in", "repo"]);
    ran.ended(1, "rejected");
    ran
}

fn resume(case: &Case, flags: &[&str]) -> Ran {
    case.lockgate(&[&["run", "resume", "last", "--in", "repo", "--env", "GO=1"], flags].concat())
}

fn with_replies(case: &Case, replies: Value, flags: &[&str]) -> Ran {
    case.file("more.json", replies.to_string());
    case.lockgate(&[&["run", "resume", "last", "--script", "more.json"], flags].concat())
}

#[test]
fn a_stage_runs_again_only_if_something_that_it_depended_on_differs() {
    for (script, edit, reason) in [
        ("cat a", "repo/a", Some("/workspace/a")),
        ("cat a", "repo/b", None),
        ("echo x > a", "repo/a", Some("/workspace/a")),
        ("ls", "repo/b", Some("/workspace/")),
        ("ls", "repo/a", None),
        ("test -e b; true", "repo/b", Some("/workspace/b")),
        ("test -s a", "repo/a", Some("/workspace/a")),
        ("echo a > a", "repo/a", Some("/workspace/a")),
        ("ls; test -s empty; true", "repo/empty", Some("/workspace/")),
    ] {
        let case = chain(&[script, "echo kept > new"]);
        case.file("repo/empty", "");
        fail(&case);
        case.file(edit, "edited\n");
        let ran = resume(&case, &[]);
        ran.ok();
        let reasons = Value::from_iter(reason.map(|path| format!("{path} is not as it was")));
        assert_eq!(ran.column("not_carried", "reason"), reasons, "{script}, {edit}");
        assert_eq!(ran.events("stage_carried").len(), if reason.is_some() { 1 } else { 2 });
        assert_has(case.lockgate(&["run", "diff", "last"]).ok(), "+kept");
    }
}

#[test]
fn what_a_stage_that_ran_again_did_otherwise_reaches_those_after_it() {
    for (first, second, is_carried) in [
        ("cat a > $OUTPUT", "true", false),
        ("cp a b", "cat b", false),
        ("touch $(cat a).txt", "ls", false),
        ("touch $(cat a).txt", "test -e z.txt; true", false),
        ("cat a; echo 1 > b", "ls; cat b; echo 2 > b", true),
    ] {
        let case = chain(&[first, second]);
        fail(&case);
        case.file("repo/a", "z\n");
        let ran = case.lockgate(&["run", "resume", "last", "--in", "repo"]);
        assert_eq!(ran.events("stage_carried").len(), usize::from(is_carried), "{first}; {second}");
        // A second resume must put the writes of both runs' stages in their true order.
        let patch = case.lockgate(&["run", "diff", "last"]).ok().to_owned();
        assert_eq!(resume(&case, &[]).column("stage_start", "stage"), json!(["09-end"]));
        assert_eq!(case.lockgate(&["run", "diff", "last"]).ok(), patch);
    }
}

#[test]
fn an_unfinished_stages_writes_are_dropped_and_a_shared_tmp_is_kept() {
    let case = chain(&["echo 1 > $TMP/n; echo 1 > $TMP/x", "echo 2 >> $TMP/n; rm $TMP/x"]);
    case.document("bot/flows/main/FLOW.md", "description: d\ntmp: flow", "");
    case.program(
        "flows/main/09-end",
        "echo try | tee -a a >> $TMP/n; test -n \"$GO\" && cat a $TMP/* > $OUTPUT",
    );
    fail(&case);
    let ran = resume(&case, &[]);
    assert_eq!((ran.ok(), ran.events("stage_carried").len()), ("a\ntry\n1\n2\ntry\n", 2));
}

#[test]
fn a_choice_is_carried_and_the_stage_that_failed_is_told_how() {
    let case = Case::flow();
    case.tree(&[
        ("flows/main/01-pick/CHOOSE.md", "|Pick.\n\n- `x` one\n- `y` two"),
        ("flows/main/01-pick/x.md", "|X."),
        ("flows/main/01-pick/y.md", "|Y."),
        ("flows/main/02-work.md", "|Work."),
    ]);
    let (select, refuse) = (
        call("select", json!({ "name": "y", "reason": "r" })),
        call("refuse", json!({ "reason": "No way." })),
    );
    let first =
        case.start_with("go", json!([select, write("y"), "done", refuse]), &["--timeout", "77"]);
    first.ended(1, "refused");
    let donor = first.events("run_start")[0]["run"].clone();
    assert_has(&first.stderr, format!("lockgate run resume {}", donor.as_str().unwrap()));

    let ran = with_replies(
        &case,
        json!([bash("cat $INPUT/bot-resume-prior-failure.json > $OUTPUT"), "done"]),
        &["--json"],
    );
    let data = &ran.json()["data"];
    assert_eq!(
        (&data["donor"], &data["carried"]["identities"]),
        (&donor, &json!(["01-pick", "01-pick/y"]))
    );
    assert_eq!(
        serde_json::from_str::<Value>(data["output"]["content"].as_str().unwrap()).unwrap(),
        json!({ "donor": donor, "stage": "02-work", "retry": 1, "exit": 1, "cause": "refused", "reason": "No way." })
    );
    assert_has(ran.events("stage_start")[0].to_string(), r#""name":"timeout","value":77"#);
    assert_eq!(case.lockgate(&["run", "output", "last", "01-pick/y"]).ok(), "y");
    case.lockgate(&["run", "replay", "last"]).ok();
}

#[test]
fn an_agents_subflows_are_carried_with_it_or_to_its_next_try() {
    let case = Case::new();
    case.tree(&[("subflows/help/FLOW.md", "description: d|")]).file("repo/a", "a\n");
    case.program("subflows/help/01-do", "cat a >> made; echo helped > $OUTPUT");
    case.program("flows/main/02-end", "test -n \"$GO\" && cat made > $OUTPUT");
    let ask = call("subflow", json!({ "calls": [{ "flow": "help", "input": "x" }] }));
    case.start_with("go", json!([ask]), &["--in", "repo"]).ended(2, "fault");

    let second = with_replies(&case, json!([ask, write("x"), "done"]), &["--in", "repo"]);
    second.ended(1, "rejected");
    assert_has(second.read("stages/01-work/1/1/subflows/1/record.jsonl"), "stage_carried");
    let second = second.folder.as_ref().unwrap().to_str().unwrap();
    assert_eq!(with_replies(&case, json!([]), &["--in", "repo", "--env", "GO=1"]).ok(), "a\n");

    case.file("repo/a", "b\n");
    let ran = case.lockgate(&["run", "resume", second, "--in", "repo", "--script", "more.json"]);
    assert_eq!(ran.column("not_carried", "reason"), json!(["/workspace/a is not as it was"]));
}

#[test]
fn it_works_after_a_signal_and_a_spent_budget_but_not_while_the_run_lives() {
    let case = chain(&["true", "test -n \"$GO\" || sleep 600"]);
    let child = case.spawn_until(json!([]), "record.jsonl", "02-s2");
    let live = resume(&case, &[]);
    assert_eq!(live.code, 2);
    assert_has(&live.stderr, "is still going");
    case.signalled(child, "TERM").ended(143, "signal");
    assert_has(resume(&case, &["--max-stages", "1"]).ended(2, "fault"), "--max-stages");
    let ran = resume(&case, &["--max-stages", "1"]);
    assert_eq!((ran.ok(), ran.events("stage_carried").len()), ("same\n", 2));
}

#[test]
fn nothing_is_inherited_and_an_edit_is_never_passed_over() {
    let case = chain(&["true", "true"]);
    case.start_with("go", json!([]), &["--in", "repo", "--env", "OTHER=secret-value"])
        .ended(1, "rejected");
    let refusal = |ran: Ran| (ran.code == 2).then_some(ran.stderr).unwrap();
    assert_has(refusal(case.lockgate(&["run", "resume", "last"])), "path-missing  --in");
    assert_has(refusal(resume(&case, &["--from", "nope"])), "01-s1, 02-s2, 09-end");

    case.program("flows/main/02-s2", "echo \"edited$OTHER\" > $OUTPUT");
    for flags in [&[][..], &["--from", "09-end"]] {
        let words = refusal(resume(&case, flags));
        assert_has(&words, "flows/main/02-s2/stage.sh");
        assert_has(&words, "--from 02-s2");
    }
    let ran = resume(&case, &["--from", "s2"]);
    assert_eq!((ran.ok(), ran.column("stage_carried", "stage")), ("edited\n", json!(["01-s1"])));
    assert_has(&ran.stderr, "The run had --env OTHER, which this one has not.");
    assert!(
        !files_under(&case.path("home"))
            .values()
            .any(|bytes| String::from_utf8_lossy(bytes).contains("secret-value"))
    );

    assert_has(refusal(resume(&case, &[])), "succeeded");
    std::fs::remove_dir_all(case.path("bot")).unwrap();
    assert_eq!(resume(&case, &["--from", "09-end"]).ok(), "edited\n");
}

#[test]
fn only_a_file_named_just_readme_may_be_edited() {
    let (case, stage) = (Case::flow(), "flows/main/01-fix-README.md");
    case.tree(&[(stage, "|Fix it.")]).start(json!([])).ended(2, "fault");
    case.file("bot/README.md", "About it.").tree(&[(stage, "|Fix it well.")]);
    assert_has(with_replies(&case, json!([]), &[]).stderr, "add --from 01-fix-README");
}

#[test]
fn damaged_work_is_never_carried() {
    const OUTPUT: &str = "stages/02-s2/1/1/output.txt";
    for (problem, is_torn) in
        [("was altered", false), ("is missing", false), ("was altered", true), ("is missing", true)]
    {
        let case = chain(&["true", "true"]);
        let first = fail(&case);
        let folder = first.folder.as_ref().unwrap();
        match problem {
            "was altered" => std::fs::write(folder.join(OUTPUT), "forged\n"),
            _ => std::fs::remove_file(folder.join(OUTPUT)),
        }
        .unwrap();
        assert_eq!(case.lockgate(&["run", "output", "last", "02-s2"]).code, 5);
        let ran = if is_torn {
            // As after a power cut.
            let record = first.read("record.jsonl");
            std::fs::write(folder.join("record.jsonl"), &record[..record.len() - 9]).unwrap();
            let ran = resume(&case, &[]);
            assert_has(&ran.stderr, "last line of its record is torn");
            assert_eq!(ran.column("not_carried", "reason"), json!([format!("{OUTPUT} {problem}")]));
            ran
        } else {
            let refused = resume(&case, &[]);
            assert_eq!((refused.code, &refused.folder), (5, &first.folder));
            assert_has(
                &refused.stderr,
                format!("{OUTPUT} {problem}. To do that work again, add --from 02-s2"),
            );
            resume(&case, &["--from", "02-s2"])
        };
        assert_eq!((ran.ok(), ran.column("stage_carried", "stage")), ("same\n", json!(["01-s1"])));
    }
}

#[test]
fn a_link_that_leads_elsewhere_is_a_difference() {
    let case = chain(&["cat current > $OUTPUT"]);
    case.link("repo/current", "a").file("repo/b", "b\n");
    fail(&case);
    std::fs::remove_file(case.path("repo/current")).unwrap();
    assert_eq!(resume(case.link("repo/current", "b"), &[]).ok(), "b\n");
}

#[test]
fn a_stage_that_only_saw_a_dropped_file_runs_again() {
    for look in ["[ -e marker ]", "ls | grep -q marker"] {
        let case = chain(&[]);
        case.tree(&[("flows/main/01-both/PARALLEL.md", "|")]);
        case.program("flows/main/01-both/a", "echo a > $OUTPUT; test -n \"$GO\" || ! touch marker");
        let wait = format!(
            "until test -n \"$GO\" || {look}; do sleep 0.01; done; echo \"b$GO\" > $OUTPUT"
        );
        case.program("flows/main/01-both/b", &wait);
        fail(&case);
        let ran = resume(&case, &[]);
        assert_eq!(ran.ok(), "a\nb1\n");
        assert_has(ran.column("not_carried", "reason").to_string(), "it saw /workspace/marker");
    }
}

#[test]
fn entries_are_ordered_by_their_numbers() {
    let case = Case::flow();
    case.program("flows/main/9-a", "echo a > $OUTPUT").program("flows/main/10-b", "false");
    fail(case.file("repo/a", ""));
    case.program("flows/main/10-b", "cp $INPUT/* $OUTPUT");
    assert_eq!(resume(&case, &["--from", "10-b"]).column("stage_carried", "stage"), json!(["9-a"]));
}
