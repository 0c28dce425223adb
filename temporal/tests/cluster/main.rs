//! Batches on a real Temporal server. These need `temporal`, `weed`, `curl` and `git` on the `PATH`.

mod support;

use std::process::Command;

use serde_json::json;
use support::*;

#[test]
#[ignore = "needs Temporal's server and SeaweedFS"]
fn each_item_gets_one_result_though_a_worker_is_killed_and_the_server_starts_again() {
    let count = std::env::var("LOCKGATE_CLUSTER_ITEMS").map_or(120, |count| count.parse().unwrap());
    let mut cluster = Cluster::start();
    cluster.use_s3();
    cluster.items(count);
    let mut workers =
        Vec::from_iter(["a", "b", "c"].map(|home| cluster.worker(home, &["--jobs", "4"])));
    let submission = cluster.submit("./bot/main", &["--jobs", "16"]);
    let paid = cluster.paid.clone();
    wait_until(|| paid.lock().unwrap().len() > count / 2);
    drop(workers.pop());
    wait_until(|| paid.lock().unwrap().len() > count);
    cluster.restart_temporal();
    assert_eq!(submission.exit_code(), 0);
    let results = cluster.results();
    assert_eq!(results.len(), count);
    assert!(results.iter().all(|(id, result)| result["output"] == format!("item-{id}")));
    let paid = paid.lock().unwrap();
    let twice =
        Vec::from_iter(paid.iter().filter(|(_, times)| **times > 1).map(|(stage, _)| stage));
    println!("Paid for twice: {twice:?}");
    // At most, each worker's runs in flight lose both their stages.
    assert!(twice.len() <= 3 * 4 * 2, "{twice:?}");
}

#[test]
#[ignore = "needs Temporal's server"]
fn max_cost_holds_and_another_worker_resumes_from_the_uploaded_stage() {
    let cluster = Cluster::start();
    cluster.items(5);
    let first = cluster.worker("a", &[]);
    // An item costs four dollars, so this ends after the second item's first stage.
    for _ in 0..2 {
        assert_eq!(
            cluster.submit("./bot/main", &["--jobs", "1", "--max-cost", "6"]).exit_code(),
            2
        );
        assert_eq!((cluster.results().len(), cluster.paid.lock().unwrap().len()), (1, 3));
    }
    drop(first);
    let _second = cluster.worker("b", &[]);
    assert_eq!(cluster.submit("./bot/main", &[]).exit_code(), 0);
    assert_eq!(Vec::from_iter(cluster.paid.lock().unwrap().values().copied()), [1; 10]);
    assert!(cluster.results().values().all(|result| result["cost"] == 4.0));
}

#[test]
#[ignore = "needs Temporal's server"]
fn a_verdict_is_not_retried_and_only_an_allowed_repository_is_cloned() {
    let cluster = Cluster::start();
    cluster.file("repo/.pi/check.sh", "cat .pi/check.sh # of the first commit");
    cluster.file("look.md", "---\nname: look\ndescription: d\ninput: string\nnodes: [{ id: c, check: .pi/check.sh }]\n---\n");
    let script = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm One && git rev-parse HEAD";
    let commit = Command::new("sh")
        .args(["-c", script])
        .current_dir(cluster.path("repo"))
        .output()
        .unwrap()
        .stdout;
    let commit = String::from_utf8(commit).unwrap();
    let url = format!("file://{}", cluster.path("repo").display());
    let item = |id, url: &str| {
        format!(
            "{}\n",
            json!({ "id": id, "request": "x", "in": format!("{url}#{}", commit.trim()) })
        )
    };
    cluster.file("items.jsonl", &(item(0, &url) + &item(1, &format!("{url}/"))));
    let worker = cluster.worker("a", &["--allow-repo", &url]);
    assert_eq!(cluster.submit("look.md", &[]).exit_code(), 1);
    let results = cluster.results();
    assert!(results["0"]["output"].as_str().unwrap().contains("of the first commit"));
    assert!(results["1"]["reason"].as_str().unwrap().contains("--allow-repo"));
    drop(worker);
    let _worker = cluster.worker("a", &["--allow-repo", &format!("{url}/")]);
    assert_eq!(cluster.submit("look.md", &["--retry-failed"]).exit_code(), 0);
    assert_eq!(cluster.results()["0"], results["0"]);
}

#[test]
#[ignore = "needs Temporal's server"]
fn a_signal_to_submit_stops_the_runs_and_a_kill_does_not() {
    let cluster = Cluster::start();
    cluster.items(1);
    cluster.file("bot/flows/main/03-wait/STAGE.md", "---\n---\n");
    let wait = |seconds| {
        cluster.file(
            "bot/flows/main/03-wait/stage.sh",
            &format!("#!/bin/sh\nsleep {seconds}; echo woke > $OUTPUT"),
        )
    };
    let _worker = cluster.worker("a", &[]);
    let paid = || cluster.paid.lock().unwrap().values().sum::<u32>();
    wait(600);
    let submission = cluster.submit("./bot/main", &[]);
    wait_until(|| paid() == 2);
    submission.interrupt();
    assert_eq!((submission.exit_code(), cluster.results().len()), (130, 0));

    std::fs::remove_file(cluster.path("results.jsonl")).unwrap();
    wait(3);
    let submission = cluster.submit("./bot/main", &[]);
    wait_until(|| paid() == 4);
    drop(submission);
    assert_eq!((cluster.submit("./bot/main", &[]).exit_code(), paid()), (0, 4));
    assert_eq!(cluster.results()["0"]["output"], "woke\n");
}

#[test]
#[ignore = "needs Temporal's server"]
fn an_item_names_only_a_workers_intelligence_and_an_edit_starts_a_cut_item_afresh() {
    let cluster = Cluster::start();
    cluster.items(1);
    let _worker = cluster.worker("a", &[]);
    let submit = |flags| cluster.submit("./bot/main", flags).exit_code();
    assert_eq!(submit(&["--model", "mock/dear"]), 2);
    assert_eq!(submit(&["--model", "misspelt"]), 1);
    // The result is of another intelligence.
    assert_eq!(submit(&[]), 2);
    assert_eq!(submit(&["--retry-failed", "--max-cost", "2"]), 2);
    cluster.file("bot/flows/main/02-second.md", "---\n---\nSECOND, edited");
    assert_eq!(submit(&[]), 0);
    assert_eq!(cluster.paid.lock().unwrap()["item-0 first"], 2);
}

#[test]
#[ignore = "needs Temporal's server"]
fn submit_stores_no_key_and_ends_at_its_deadline_or_on_a_signal_with_no_server() {
    let mut cluster = Cluster::start();
    cluster.file("items.jsonl", &json!({ "id": 0, "request": KEY }).to_string());
    assert_eq!(cluster.submit("./bot/main", &[]).exit_code(), 2);
    assert_eq!(std::fs::read_dir(cluster.path("store")).unwrap().count(), 0);

    cluster.items(1);
    cluster.file("bot/flows/main/03-wait/STAGE.md", "---\n---\n");
    cluster.file("bot/flows/main/03-wait/stage.sh", "#!/bin/sh\nsleep 600");
    let of_no_worker = ["--deadline", "1s", "--queue", "mistyped"];
    assert_eq!(cluster.submit("./bot/main", &of_no_worker).exit_code(), 2);
    let _worker = cluster.worker("a", &[]);
    assert_eq!(cluster.submit("./bot/main", &["--deadline", "2s"]).exit_code(), 2);
    assert_eq!(cluster.results().len(), 0);

    let runs = cluster.path("a/runs");
    let count = || std::fs::read_dir(&runs).map_or(0, Iterator::count);
    let before = count();
    let submission = cluster.submit("./bot/main", &[]);
    wait_until(|| count() > before);
    cluster.kill_temporal();
    submission.interrupt();
    assert_eq!(submission.exit_code(), 2);
}
