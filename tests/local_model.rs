//! A gated stage on a real model. Set `LOCKGATE_TEST_MODEL_URL` to a Chat Completions base URL, and
//! `LOCKGATE_TEST_MODEL` to the model's name if the server has several. `LOCKGATE_TEST_PLUGIN`
//! names another API for the server to be spoken to in.

use crate::support::*;

fn start_on_local_model(case: &Case) -> Ran {
    let url = std::env::var("LOCKGATE_TEST_MODEL_URL").expect("LOCKGATE_TEST_MODEL_URL is not set");
    let model = std::env::var("LOCKGATE_TEST_MODEL").unwrap_or("local".into());
    let plugin = std::env::var("LOCKGATE_TEST_PLUGIN").unwrap_or("openai".into());
    let provider = format!(
        "providers:\n  local: {{ plugin: {plugin}, base-url: '{url}', max-output-tokens: 100 }}"
    );
    case.file("home/lockgate.yaml", provider);
    case.lockgate(&["intelligence", "set", "default", "--provider", "local", "--model", &model])
        .ok();
    let ran = case.lockgate(&["run", "start", "./bot/main", "Greet me."]);
    println!("{}{}", ran.stderr, ran.read("stages/01-work/1/session.jsonl"));
    ran
}

#[test]
#[ignore = "needs a model server, at LOCKGATE_TEST_MODEL_URL"]
fn a_real_model_completes_a_gated_stage() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "", "")
        .stage("timeout: 180", "Write a one-line greeting to the path $OUTPUT");
    case.sh(
        "gate.sh",
        "grep -qiE '^(hello|hi|greetings|good)' $1 || { echo 'Write Hello to the path $OUTPUT'; exit 1; }",
    );
    let ran = start_on_local_model(&case);
    ran.ended(0, "success");
    assert_eq!(ran.events("check").last().unwrap()["check"], "gate");
    assert!(ran.events("turn")[0]["total"].as_u64().unwrap() > 0);
}

/// The server must have a context window of about 3,000 tokens, which Lockgate is not told.
#[test]
#[ignore = "needs a model server with a small window, at LOCKGATE_TEST_MODEL_URL"]
fn a_real_model_goes_on_after_a_compaction() {
    let case = Case::new();
    case.document("bot/ASSEMBLY.md", "", "");
    case.stage("timeout: 900\nretries: 5", "Write Hello to the path $OUTPUT");
    // Each send-back is long, and is no tool's output, so only a summary can make room.
    let complaint = "seq -f 'Rule %g of the style guide was checked.' 40";
    let count = "echo >> $TMP/tries; [ $(wc -l < $TMP/tries) -gt 4 ]";
    case.sh(
        "gate.sh",
        &format!("{count} || {{ {complaint}; echo 'Write Hello to the path $OUTPUT'; exit 1; }}"),
    );
    let ran = start_on_local_model(&case);
    ran.ended(0, "success");
    assert!(ran.events("compaction").iter().any(|it| it["summarised"] == true));
    case.lockgate(&["run", "replay", "last"]).ok();
}
