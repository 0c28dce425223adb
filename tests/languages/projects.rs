//! What `plugin new` writes builds outside the checkout, and works.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::*;

#[test]
#[ignore = "needs the wasm32-wasip2 target, and crates.io"]
fn rust() {
    let projects = Projects::in_language("rust");
    projects.check_gate_and_stage();
    projects.check_provider([Answer::write("héllo"), Answer::text("done")]);
    projects.check_tool(json!({ "path": "$INPUT/request.txt" }));
}

#[test]
#[ignore = "needs clang, lld and wasi-libc"]
fn c() {
    Projects::in_language("c").check_gate_and_stage();
}

#[test]
#[ignore = "needs Go 1.21 or later"]
fn go() {
    Projects::in_language("go").check_gate_and_stage();
}

#[test]
#[ignore = "needs python3 with venv, and PyPI"]
fn python() {
    Projects::in_language("python").check_gate_and_stage();
}

#[test]
#[ignore = "needs npm and its registry"]
fn js() {
    let whole = |message| {
        let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10 });
        let choices = json!([{ "message": message, "finish_reason": "stop" }]);
        let body = json!({ "choices": choices, "usage": usage });
        Answer::new(200, "content-type: application/json", body)
    };
    let arguments = json!({ "path": "$OUTPUT", "content": "héllo" }).to_string();
    let call = json!({ "id": "c1", "function": { "name": "write", "arguments": arguments } });
    let projects = Projects::in_language("js");
    projects.check_gate_and_stage();
    projects.check_provider([
        whole(json!({ "tool_calls": [call] })),
        whole(json!({ "content": "done" })),
    ]);
    projects.check_tool(json!({ "text": "the\nrequest" }));
}

struct Projects {
    language: &'static str,
    case: Case,
}

impl Projects {
    fn in_language(language: &'static str) -> Self {
        Self { language, case: Case::empty() }
    }

    fn build(&self, kind: &str) -> Vec<u8> {
        let Self { language, case } = self;
        case.lockgate(&["plugin", "new", kind, kind, "--lang", language]).ok();
        // One download of jco, and one build of the SDK, serve every project.
        let (shared, own) = (case.path("node_modules"), case.path(kind).join("node_modules"));
        let _ = fs::rename(&shared, &own);
        let mut build = Command::new(case.path(kind).join("build.sh"));
        case.run(build.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/projects")))
            .ok();
        let _ = fs::rename(&own, &shared);
        fs::read(case.path(&format!("{kind}/{kind}.wasm"))).unwrap()
    }

    fn check_gate_and_stage(&self) {
        let case = Case::new();
        case.in_stage("gate.wasm", self.build("gate"));
        // A program that took `input/a.txt` for the slot would not find it.
        case.file("repo/src/main.c", "").file("repo/input/a.txt", "");
        let good =
            "Sée `src/main.c`, `src/`, `input/a.txt`, `main`, `/etc/x` and no/such.\n```\na/b\n```";
        let bad = format!("{} `src/gone.c`, `docs/` and {good}", "`src/main.c` ".repeat(6000));
        let replies = json!([write(&bad), "done", write(good), "done"]);
        let ran = case.start_with("go", replies, &["--in", "repo"]);
        assert_eq!(
            (ran.ok(), ran.column("check", "exit").as_array().unwrap().last()),
            (good, Some(&json!(0)))
        );
        let objection = ran.said("user").pop().unwrap();
        assert_has(&objection, "`src/gone.c` does not exist. Correct it or take it out.\n`docs/`");
        assert_eq!(objection.matches("does not exist").count(), 2, "{objection}");
        assert_has(case.start(writes(good)).ended(1, "blocked"), "$PWD is empty");

        let case = Case::new();
        case.stage("", "").in_stage("stage.wasm", self.build("stage"));
        assert_eq!(case.start_with("one twö\n three", json!([]), &[]).ok(), "words: 3\n");
        case.in_stage("before.sh", "#!/bin/sh\n: > $INPUT/request.txt");
        assert_has(case.start(json!([])).ended(1, "blocked"), "The input has no words.");
    }

    /// `arguments` name a text of two words.
    fn check_tool(&self, arguments: serde_json::Value) {
        let case = Case::new();
        case.file("words.wasm", self.build("tool"));
        assert_has(case.lockgate(&["plugin", "add", "words.wasm"]).ok(), "tool plugin `words`");
        let calls = [call("count_words", arguments), call("count_words", json!({}))];
        let ran = case.start(json!([calls[0], calls[1], write("x"), "done"]));
        assert_eq!((ran.ok(), ran.said("tool")[0].as_str()), ("x", "2"));
        assert!(ran.said("tool")[1].starts_with('!'));
    }

    /// `answers` write `héllo` and stop.
    fn check_provider(&self, answers: [Answer; 2]) {
        let case = Case::new();
        case.file("mine.wasm", self.build("provider"));
        assert_has(case.lockgate(&["plugin", "add", "mine.wasm"]).ok(), "provider plugin `mine`");
        let answers = [Answer::error(503, "busy")].into_iter().chain(answers);
        let server = Server::new(answers.chain([Answer::error(401, "wrong key")]));
        assert_eq!(server.start_through(&case, "mine", "").ok(), "héllo");
        assert_eq!(server.keys(), vec![format!("Bearer {}", Server::KEY); 3]);
        let body = server.bodies().pop().unwrap();
        assert_eq!(body["tools"][0]["function"]["parameters"]["type"], "object");
        assert_eq!(body["messages"][2]["tool_calls"][0]["function"]["name"], "write");
        assert_eq!(body["messages"][3]["tool_call_id"], "c1");
        assert_has(server.start_through(&case, "mine", "").ended(2, "fault"), "wrong key");
    }
}
