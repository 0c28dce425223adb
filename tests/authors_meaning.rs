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
fn a_checklist_whose_items_are_all_under_further_headings_is_refused() {
    let case = Case::new();
    case.stage("", "Work.\n\n## Checklist\n\n### Sums\n\n- Add it up");
    let ran = case.start(writes("x"));
    assert_has(ran.refused("value-invalid", "flows/main/01-work/STAGE.md"), "has no item");
}

#[test]
fn a_backup_is_refused_by_name_and_never_run() {
    let in_folder = ["a.sh~", "#a.sh#", "a.sh.bak", "a.sh.orig", "a.sh.~2~", "a copy.sh", "a.OLD"];
    let names = in_folder.map(|name| format!("gate/{name}"));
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
