//! What replies cost, and the budget on that.

use serde_json::json;

use crate::support::*;

/// Each of the server's replies has 60 tokens of input, 40 from the cache and 10 of output.
const PRICED: &str =
    "models:\n  mock/m1: { price: { input: 1000, output: 3000, cache-read: 250 } }\n";

fn served(case: &Case, settings: &str) -> Server {
    let server = Server::new([Answer::write("x"), Answer::text("done")]);
    server.serve(case, "openai", "", settings);
    server
}

#[test]
fn each_turn_stage_and_run_shows_its_cost() {
    let case = Case::new();
    let _server = served(&case, PRICED);
    let ran = case.start_live(&["--json", "--max-cost", "0.20"]);
    assert_eq!(ran.column("turn", "cost"), json!([0.1, 0.1]));
    let shown = &case.lockgate(&["run", "show", "last", "--json"]).json()["data"];
    let listed = &case.lockgate(&["run", "list", "--json"]).json()["data"][0];
    for keys in [&ran.json()["data"], shown, &shown["stages"][0], listed] {
        assert_eq!((&keys["cost"], &keys["costStatus"]), (&json!(0.2), &json!("complete")));
    }
    assert_eq!(shown["turns"][1]["cost"], 0.1);
    assert_has(case.lockgate(&["run", "list"]).ok(), "$0.2000");
    assert_eq!(case.lockgate(&["run", "show", "last"]).ok().matches("$0.2000").count(), 3);
    case.lockgate(&["run", "report", "last", "--out", "report.html"]).ok();
    assert_eq!(case.read("report.html").matches("$0.1000").count(), 2);
}

#[test]
fn an_unknown_price_is_never_zero_and_cannot_be_a_budget() {
    let case = Case::new();
    let server = served(&case, "");
    let refused = case.start_live(&["--max-cost", "1"]);
    assert_has(refused.refused("price-unknown", "--max-cost"), "\"mock/m1\": { price:");
    assert!(server.bodies().is_empty());
    let result = &case.start_live(&["--json"]).json()["data"];
    assert_eq!((&result["cost"], &result["costStatus"]), (&json!(null), &json!("unknown")));
    assert!(case.lockgate(&["run", "list"]).ok().trim_end().ends_with("220     unknown"));
    assert_has(case.lockgate(&["run", "show", "last"]).ok(), "Cost    unknown");
}

#[test]
fn the_budget_stops_the_run_even_if_the_server_reports_no_usage() {
    let case = Case::new();
    let server = served(&case, &format!("{PRICED}limits: {{ max-cost: 0.05 }}"));
    assert_has(case.start_live(&[]).ended(2, "fault"), "$0.05 on cost (--max-cost)");
    assert_eq!(server.bodies().len(), 1);

    for usage in [json!(null), json!({ "prompt_tokens": 0, "completion_tokens": 0 })] {
        let chunk = json!({ "choices": [{ "finish_reason": "stop" }], "usage": usage });
        let silent = Server::answering(move |_| Answer::events(std::slice::from_ref(&chunk)));
        silent.serve(&case, "openai", "", PRICED);
        let ran = case.start_live(&["--max-cost", "0.5"]);
        assert_has(ran.ended(2, "fault"), "--max-cost");
        assert_eq!(ran.column("turn", "cost"), json!([null]));
    }
}

#[test]
fn a_providers_own_figure_comes_first_and_a_failed_reply_counts() {
    let with = |usage| json!({ "choices": [{ "finish_reason": "stop" }], "usage": usage });
    let of_xai = json!({ "prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50, "cost_in_usd_ticks": 5e9 });
    let mut failed = with(json!({ "prompt_tokens": 1, "completion_tokens": 1, "cost": 0.25 }));
    failed["error"] = json!({ "code": 400, "message": "Token limit reached" });
    let (case, server) =
        (Case::new(), Server::new([Answer::events(&[with(of_xai)]), Answer::events(&[failed])]));
    server.serve(&case, "openai", "", PRICED);
    let ran = case.start_live(&[]);
    assert_eq!(ran.column("turn", "cost"), json!([0.5, 0.25]));
    assert_eq!(ran.column("turn", "output"), json!([40, 1]));
    assert_eq!(ran.column("turn", "stop"), json!(["stop", "error"]));
}

#[test]
fn the_catalogue_prices_a_vendors_model_and_counts_cached_tokens_once() {
    let (case, server) = (Case::new(), Server::new([Answer::write("x"), Answer::text("done")]));
    let set = ["intelligence", "set", "default", "--provider", "openai", "--model", "gpt-4o"];
    case.lockgate(&[&set[..], &["--base-url", &server.base_url]].concat()).ok();
    let listed = &case.lockgate(&["model", "list", "--json"]).json()["data"][0];
    assert_eq!(
        (&listed["contextWindow"], &listed["priceSource"]),
        (&json!(128_000), &json!("catalogue"))
    );
    assert_eq!(
        listed["price"],
        json!({ "input": 2.5, "output": 10.0, "cacheRead": 1.25, "cacheWrite": 2.5 })
    );
    let result = case.start_live(&["--json", "--max-cost", "1"]).json();
    assert_eq!(result["data"]["cost"], 0.0006);
}

#[test]
fn model_list_has_the_operators_facts_and_each_presets_models() {
    let case = Case::empty();
    case.file("home/lockgate.yaml", "models:\n  local/qwen: { context-window: 32000, price: { input: 0.5, output: 2 } }\n  local/other: {}");
    let listed = case.lockgate(&["model", "list"]);
    assert_has(listed.ok(), "local/qwen   32,000   $0.5     $2       $0.5");
    assert_has(listed.ok(), "local/other  unknown  unknown");
    for (preset, model) in
        [("anthropic", "claude"), ("xai", "grok"), ("google", "gemini"), ("azure", "phi")]
    {
        assert_has(case.lockgate(&["model", "list", preset]).ok(), format!("{preset}/{model}"));
    }
    assert_has(case.lockgate(&["model", "list", "nobody"]).stderr, "no such provider");
    case.file("home/lockgate.yaml", "models:\n  local/qwen: { price: { input: -1, output: 2 } }");
    assert_has(case.lockgate(&["model", "list"]).stderr, "0 or more");
}
