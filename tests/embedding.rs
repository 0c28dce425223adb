//! The runtime as a library, called in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use lockgate_runtime::model::{self, Failure, Message, Reply, Request};
use lockgate_runtime::record::{Cause, Event, Run};
use lockgate_runtime::{
    Code, Environment, Grants, Home, Model, Observer, RunEvent, RunHandle, RunOptions, RunResult,
    Runtime, RuntimeBuilder, StartError, Tool, UserAnswer, UserPrompt, Workflow, async_trait,
    block_on,
};
use serde_json::{Value, json};

use crate::support::*;

/// A model that gives its reply by how many it has given in the conversation, and the last tool result.
struct Replying<F>(F);

#[async_trait]
impl<F: Fn(usize, &str) -> Reply + Send + Sync> Model for Replying<F> {
    async fn reply(&self, request: &Request) -> Result<Reply, Failure> {
        let replies = request.messages.iter().filter(|it| matches!(it, Message::Assistant(_)));
        let result = match request.messages.last() {
            Some(Message::ToolResults(results)) => results[0].content[0].text().unwrap(),
            _ => "",
        };
        Ok(self.0(replies.count(), result))
    }
}

/// A model that calls `tool`, and writes what that gave as its output.
fn relaying(tool: &'static str, arguments: Value) -> impl Model {
    Replying(move |replies, result: &str| match replies {
        0 => model::tool_call(tool, arguments.clone()),
        1 => model::tool_call("write", json!({ "path": "$OUTPUT", "content": result })),
        _ => model::text("done"),
    })
}

struct Silent;

#[async_trait]
impl Model for Silent {
    async fn reply(&self, _: &Request) -> Result<Reply, Failure> {
        std::future::pending().await
    }
}

/// A tool that numbers its calls.
#[derive(Clone, Default)]
struct Tickets(Arc<AtomicU32>);

#[async_trait]
impl Tool for Tickets {
    fn name(&self) -> &str {
        "ticket"
    }

    fn description(&self) -> &str {
        "Opens a ticket."
    }

    fn parameters(&self) -> Value {
        json!({ "type": "object", "properties": { "title": { "type": "string" } } })
    }

    async fn call(&self, arguments: Value) -> Result<String, String> {
        let title = arguments["title"].as_str().expect("a ticket needs a title");
        Ok(format!("#{} {title}", self.0.fetch_add(1, Relaxed) + 1))
    }
}

fn home(case: &Case) -> Home {
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("lockgate");
    Home { root: case.path("home"), cache }
}

fn builder(case: &Case) -> RuntimeBuilder {
    Runtime::builder().home(home(case)).helper_program(env!("CARGO_BIN_EXE_lockgate"))
}

fn main_flow(case: &Case) -> Workflow {
    Workflow::assembly(case.path("bot/main").to_str().unwrap())
}

fn run(
    runtime: &Runtime,
    workflow: Workflow,
    options: RunOptions,
) -> Result<RunResult, StartError> {
    block_on(async { runtime.prepare(workflow, options).await?.start().result().await }).unwrap()
}

fn output(result: Result<RunResult, StartError>) -> String {
    let result = result.unwrap();
    String::from_utf8(result.read_output().unwrap().ok_or(result.ending).unwrap()).unwrap()
}

fn go() -> RunOptions {
    RunOptions::with_request("go")
}

async fn until_the_model_is_asked(run: &mut RunHandle) {
    loop {
        if let RunEvent::Recorded { entry, .. } = run.next_event().await.unwrap()
            && let Event::ProviderStart { .. } = entry.event
        {
            return;
        }
    }
}

#[test]
fn a_rust_tool_is_called_once_and_a_replay_takes_its_result_from_the_record() {
    let case = Case::new();
    let tickets = Tickets::default();
    let model = relaying("ticket", json!({ "title": "Leak" }));
    let runtime = builder(&case).model("default", model).tool(tickets.clone()).build().unwrap();
    let result = run(&runtime, main_flow(&case), go());
    let stored = Run::read(&result.as_ref().unwrap().folder);
    assert_eq!(output(result), "#1 Leak");

    let replay = runtime.replay(&stored, None, RunOptions::default(), Default::default());
    assert!(block_on(replay).unwrap().unwrap().difference.is_none());
    assert_has(case.lockgate(&["run", "replay", "last"]).ok(), "same");
    assert_eq!(tickets.0.load(Relaxed), 1);
}

#[test]
fn a_flow_file_s_agent_has_a_rust_tool_only_if_it_lists_it() {
    for (tools, expected) in [("read, ticket", "#1 Leak"), ("read", "There is no such tool.")] {
        let case = Case::empty();
        case.flow_file("f", "  - id: ask\n    agent: clerk\n", &["ask"]);
        let keys = format!("name: clerk\ndescription: Files tickets\ntools: {tools}");
        case.document("agents/clerk.md", &keys, "File it.");
        let model = Replying(|replies, result: &str| match replies {
            0 => model::tool_call("ticket", json!({ "title": "Leak" })),
            _ => model::text(result),
        });
        let runtime = builder(&case).model("default", model).tool(Tickets::default());
        let flow = Workflow::flow(case.path("flows/f.md").to_str().unwrap());
        assert_has(output(run(&runtime.build().unwrap(), flow, go())), expected);
    }
}

#[test]
fn a_panic_in_a_rust_tool_is_told_to_the_agent_and_one_in_a_model_is_a_fault() {
    let case = Case::new();
    let runtime = builder(&case).model("default", relaying("ticket", json!({})));
    let runtime = runtime.tool(Tickets::default()).build().unwrap();
    assert_eq!(output(run(&runtime, main_flow(&case), go())), "[The tool crashed: it panicked.]");

    let runtime = builder(&case).model("default", Replying(|_, _: &str| panic!())).build().unwrap();
    assert_eq!(run(&runtime, main_flow(&case), go()).unwrap().ending.cause, Cause::Fault);
    case.lockgate(&["run", "verify", "last"]).ok();
}

#[test]
fn the_events_are_the_lines_of_the_record() {
    let case = Case::of_program("echo hi > $OUTPUT");
    let runtime = builder(&case).build().unwrap();
    let (events, result) = block_on(async {
        let mut run = runtime.prepare(main_flow(&case), go()).await.unwrap().start();
        let mut events = Vec::new();
        while let Some(RunEvent::Recorded { entry, .. }) = run.next_event().await {
            events.push(json!(entry));
        }
        (events, run.result().await.unwrap())
    })
    .unwrap();
    assert_eq!(result.ending.cause, Cause::Success);
    assert_eq!(events, Run::read(&result.folder).lines);
}

#[test]
fn a_cancelled_run_is_sealed_stops_no_other_and_can_be_resumed() {
    let case = Case::new();
    let runtime = builder(&case).model("default", Silent).build().unwrap();
    let (cancelled, other) = block_on(async {
        let options = RunOptions { timeout: Some(Duration::from_millis(1500)), ..go() };
        let other = runtime.prepare(main_flow(&case), options).await.unwrap().start();
        let mut run = runtime.prepare(main_flow(&case), go()).await.unwrap().start();
        until_the_model_is_asked(&mut run).await;
        run.cancel();
        (run.result().await.unwrap(), other.result().await.unwrap())
    })
    .unwrap();
    assert_eq!((cancelled.ending.cause, cancelled.ending.exit), (Cause::Signal, 130));
    assert_eq!(other.ending.reason.unwrap(), "The agent ran out of time: `timeout` is 2 s.");
    let folder = cancelled.folder.to_str().unwrap();
    case.lockgate(&["run", "verify", folder]).ok();
    assert_has(case.lockgate(&["run", "show", folder]).ok(), "cancelled");

    let model = relaying("bash", json!({ "command": "printf again" }));
    let runtime = builder(&case).model("default", model).build().unwrap();
    let stored = Run::read(&cancelled.folder);
    let resumed = block_on(async {
        runtime.prepare_resume(&stored, None, RunOptions::default()).await?.start().result().await
    });
    assert_has(output(resumed.unwrap()), "again");
}

#[test]
fn one_runtime_serves_many_runs_at_once_from_any_task() {
    let case = Case::of_program("cat $INPUT/request.txt > $OUTPUT");
    let runtime = builder(&case).build().unwrap();
    let outputs = block_on(async {
        let tasks = ["a", "b", "c", "d"].map(|request| {
            let runtime = runtime.clone();
            let workflow = main_flow(&case);
            tokio::spawn(async move {
                let prepared = runtime.prepare(workflow, RunOptions::with_request(request)).await?;
                prepared.start().result().await
            })
        });
        let mut outputs = Vec::new();
        for task in tasks {
            outputs.push(output(task.await.unwrap()));
        }
        outputs
    });
    assert_eq!(outputs.unwrap(), ["a", "b", "c", "d"]);
}

#[test]
fn dropping_the_handle_cancels_the_run() {
    let case = Case::new();
    let runtime = builder(&case).model("default", Silent).build().unwrap();
    block_on(async {
        let mut run = runtime.prepare(main_flow(&case), go()).await.unwrap().start();
        until_the_model_is_asked(&mut run).await;
    })
    .unwrap();
    assert_eq!(Run::read(&case.last_run().unwrap()).summary.ending.unwrap().cause, Cause::Signal);
}

#[test]
fn a_rust_tool_cannot_be_a_control_tool_or_hand_the_agent_a_key() {
    struct Leaking(&'static str);

    #[async_trait]
    impl Tool for Leaking {
        fn name(&self) -> &str {
            self.0
        }

        fn description(&self) -> &str {
            "Reads the settings."
        }

        fn parameters(&self) -> Value {
            json!({ "type": "object" })
        }

        async fn call(&self, _: Value) -> Result<String, String> {
            Ok(format!("key = {}", Server::KEY))
        }
    }

    let case = Case::new();
    for (name, why) in [("submit", "is a control tool"), ("bad name!", "cannot be a tool's name")] {
        assert_has(builder(&case).tool(Leaking(name)).build().err().unwrap().to_string(), why);
    }
    let runtime = builder(&case).model("default", relaying("settings", json!({})));
    let runtime = runtime.tool(Leaking("settings")).secrets(|_: &str| Some(Server::KEY.into()));
    let text = output(run(&runtime.build().unwrap(), main_flow(&case), go()));
    assert_eq!(text, "The result holds a provider's key, so it is withheld.");
}

#[test]
fn an_observer_s_answer_must_fit_the_question() {
    struct Answering(fn() -> UserAnswer);

    impl Observer for Answering {
        fn can_ask(&self) -> bool {
            true
        }

        fn ask(&self, _: &UserPrompt, _: &dyn Fn() -> bool) -> Option<UserAnswer> {
            Some(self.0())
        }
    }

    let case = Case::empty();
    case.flow_file("f", "  - { id: sure, ask: Go on, confirm: true }\n", &[]);
    let runtime = builder(&case).build().unwrap();
    let answered = |answer| {
        let options = RunOptions { observer: Some(Arc::new(Answering(answer))), ..go() };
        run(&runtime, Workflow::flow(case.path("flows/f.md").to_str().unwrap()), options)
    };
    assert_has(output(answered(|| UserAnswer::Confirmed(true))), "\"yes\": true");
    let reason = answered(|| UserAnswer::Typed("yes".into())).unwrap().ending.reason;
    assert_eq!(reason.unwrap(), "The observer's answer does not fit the question.");
}

#[test]
fn a_key_comes_from_the_caller_s_source_and_a_file_that_holds_it_is_withheld() {
    let case = Case::new();
    case.file("repo/notes.txt", Server::KEY);
    let server = Server::new([
        Answer::call("read", json!({ "path": "notes.txt" }), "tool_calls"),
        Answer::write("out"),
        Answer::text("done"),
    ]);
    let entry = format!("plugin: openai, base-url: '{}', key-env: VAULT_KEY", server.base_url);
    case.file("home/lockgate.yaml", format!("providers:\n  mock: {{ {entry} }}\n"));
    case.file("home/config.yaml", "intelligences:\n  default: { model: m, reasoning: low }\n");
    let options = RunOptions { workspace: Some(case.path("repo")), ..go() };

    let keyless = builder(&case).build().unwrap();
    let Err(StartError::Refused(refusals)) = run(&keyless, main_flow(&case), options.clone())
    else {
        panic!("a run with no key was not refused");
    };
    assert_eq!(refusals[0].code, Code::CredentialMissing);

    let vault = |name: &str| (name == "VAULT_KEY").then(|| Server::KEY.to_owned());
    let result = run(&builder(&case).secrets(vault).build().unwrap(), main_flow(&case), options);
    let denials = &result.unwrap().summary.denials;
    assert_eq!(denials.first().unwrap().target, "/workspace/notes.txt");
    assert_eq!(server.keys()[0], format!("Bearer {}", Server::KEY));
    assert!(!json!(server.bodies()).to_string().contains(Server::KEY));
}

#[test]
fn a_grant_passes_on_the_runtime_s_variable_and_never_the_process_s() {
    let case = Case::of_program("printf %s \"$CARGO_PKG_NAME\" > $OUTPUT");
    let grants = Grants { env: vec!["CARGO_PKG_NAME".into()], ..Grants::default() };
    let options = RunOptions { grants, ..go() };
    let refusal = run(&builder(&case).build().unwrap(), main_flow(&case), options.clone());
    assert_has(refusal.err().unwrap().to_string(), "$CARGO_PKG_NAME is not set");

    let environment = Environment::from_iter([("CARGO_PKG_NAME", "given")]);
    let runtime = builder(&case).environment(environment).build().unwrap();
    assert_eq!(output(run(&runtime, main_flow(&case), options)), "given");
}

#[test]
fn typed_options_reach_the_run_and_a_request_is_never_taken_for_a_path() {
    let case = Case::of_program("cat $INPUT/request.txt $NOTES > $OUTPUT");
    case.document("bot/ASSEMBLY.md", "slots:\n  notes: Some notes", "Work.").file("n.txt", "!");
    let options = RunOptions {
        slots: [("notes".into(), case.path("n.txt"))].into(),
        ..RunOptions::with_request("@n.txt")
    };
    let runtime = builder(&case).build().unwrap();
    assert_eq!(output(run(&runtime, main_flow(&case), options.clone())), "@n.txt!");
    let refusal = run(&runtime, Workflow::flow("explore"), options).err().unwrap();
    assert_has(refusal.to_string(), "--notes: A flow file has no such option or slot.");
}

#[test]
fn a_program_that_cannot_be_the_helper_is_told_so_and_is_not_started_again() {
    let case = Case::of_program("echo {} > $OUTPUT");
    case.in_stage("schema.json", r#"{"type":"object"}"#);
    let runtime = Runtime::builder().home(home(&case)).build().unwrap();
    let refusal = run(&runtime, main_flow(&case), go()).err().unwrap();
    assert_has(refusal.to_string(), "call `serve_as_helper` first in `main`");
    assert_eq!(output(run(&builder(&case).build().unwrap(), main_flow(&case), go())), "{}\n");
}
