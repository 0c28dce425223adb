//! What an assembly's author meant is enforced or refused, and never dropped in silence.

use serde_json::json;

use crate::support::*;

#[test]
fn a_checklist_is_enforced_however_its_heading_is_typed() {
    for heading in ["## Checklist:", "## checklist", "### **CHECKLIST**"] {
        let case = Case::new();
        case.stage("retries: 0", &format!("Work.\n\n{heading}\n\n- Add it up"));
        assert_has(case.start(writes("x")).ended(1, "exhausted"), "1. Add it up");
    }
}

#[test]
fn a_checklist_with_items_that_would_not_count_is_refused() {
    for items in
        ["### Sums\n\n- Add it up", "- Read it\n\n### Sums\n\n- Add it up", "[ ] Add it up"]
    {
        let ran =
            Case::new().stage("", &format!("Work.\n\n## Checklist\n\n{items}")).start(writes("x"));
        assert_has(ran.refused("value-invalid", "flows/main/01-work/STAGE.md"), "would not count");
    }
}

#[test]
fn a_backup_is_refused_by_name_and_never_run() {
    let in_folder = ["a.sh~", "#a.sh#", "a.sh.bak", "a.sh.orig", "a.sh.~2~", "a copy.sh", "a.OLD"];
    let of_tools = ["a_BACKUP_12.sh", "a.sh___jb_old___", "a (1).sh", "a.sh-e", "a.sh.1"];
    let names: Vec<_> =
        in_folder.iter().chain(&of_tools).map(|name| format!("gate/{name}")).collect();
    for name in names.iter().map(String::as_str).chain(["before.sh~", "success.sh.bak"]) {
        let case = Case::new();
        case.sh("gate/a.sh", "true").sh(name, "true");
        let ran = case.start(writes("x"));
        assert_has(ran.refused("entry-unknown", &format!("flows/main/01-work/{name}")), "backup");
    }
    let case = Case::new();
    case.sh("gate/backup.sh", "true").sh("gate/old-links.sh", "true").start(writes("x")).ok();
}

#[test]
fn two_gate_files_conflict_at_the_stages_folder() {
    let case = Case::new();
    let ran = case.sh("gate.sh", "true").sh("gate.sh~", "false").start(writes("x"));
    assert_has(ran.refused("gate-conflict", "flows/main/01-work"), "gate.sh and gate.sh~");
}

#[test]
fn markdown_that_is_not_utf8_is_refused_with_its_line() {
    let text = b"---\n---\nRefuse refunds over \x80500.\n";
    for (path, code) in [
        ("flows/main/01-work/STAGE.md", "frontmatter-invalid"),
        ("ASSEMBLY.md", "frontmatter-invalid"),
        ("flows/main/01-work/schema.md", "schema-invalid"),
        ("skills/money/rates.md", "frontmatter-invalid"),
    ] {
        let case = Case::new();
        case.document("bot/skills/money/SKILL.md", "description: Money", "")
            .file(&format!("bot/{path}"), text);
        assert_has(
            case.start(writes("x")).refused(code, path),
            format!("{path}:3\n  It is not UTF-8"),
        );
    }
    let case = Case::new();
    case.file("task.md", text)
        .start_with("@task.md", writes("x"), &[])
        .refused("request-invalid", "task.md");
    case.file("repo/AGENTS.md", text);
    let ran = case.start_with("go", json!([]), &["--in", "repo", "--local-context", "use"]);
    assert_has(ran.ended(2, "fault"), "Line 3 of $PWD/AGENTS.md is not UTF-8");
}
