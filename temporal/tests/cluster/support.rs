//! A Temporal server, an S3 server, a model and workers, all on the loopback.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const KEY: &str = "sk-of-the-tests-0123456789";
const S3_KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "tests"), ("AWS_SECRET_ACCESS_KEY", "of-lockgate")];

/// A process that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let waited = (0..3000).any(|_| {
        holds() || {
            std::thread::sleep(Duration::from_millis(100));
            false
        }
    });
    assert!(waited, "it never came to hold");
}

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

fn quietly(command: &mut Command) -> Running {
    Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

pub struct Cluster {
    temporal: Option<Running>,
    s3: Option<(Running, String)>,
    port: String,
    model_url: String,
    /// How often the model has been asked to end each stage of each item.
    pub paid: Arc<Mutex<BTreeMap<String, u32>>>,
    folder: TempDir,
}

impl Cluster {
    /// Its workflow `./bot/main` has two stages, which pass the request on. Each reply costs a dollar.
    pub fn start() -> Self {
        let paid = Arc::default();
        let model_url = serve_model(Arc::clone(&paid));
        let mut cluster = Self {
            temporal: None,
            s3: None,
            port: free_port(),
            model_url,
            paid,
            folder: TempDir::new().unwrap(),
        };
        cluster.file("bot/ASSEMBLY.md", "---\n---\nPass it on.");
        cluster.file("bot/flows/main/FLOW.md", "---\ndescription: d\n---\n");
        cluster.file("bot/flows/main/01-first.md", "---\n---\nFIRST");
        cluster.file("bot/flows/main/02-second.md", "---\n---\nSECOND");
        cluster.restart_temporal();
        cluster
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn file(&self, relative: &str, text: &str) {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::fs::write(self.path(relative), text).unwrap();
        if text.starts_with("#!") {
            std::fs::set_permissions(self.path(relative), PermissionsExt::from_mode(0o755))
                .unwrap();
        }
    }

    pub fn items(&self, count: usize) {
        let lines = (0..count)
            .map(|id| format!("{}\n", json!({ "id": id, "request": format!("item-{id}") })));
        self.file("items.jsonl", &String::from_iter(lines));
    }

    /// Kills the server if there is one, and starts it on the same database file.
    pub fn restart_temporal(&mut self) {
        self.kill_temporal();
        let mut server = Command::new("temporal");
        server.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            &self.port,
        ]);
        self.temporal = Some(quietly(server.arg("--db-filename").arg(self.path("temporal.db"))));
        let address = format!("127.0.0.1:{}", self.port);
        let mut ask = Command::new("temporal");
        ask.args(["workflow", "list", "--address", &address]);
        wait_until(|| ask.output().unwrap().status.success());
    }

    pub fn kill_temporal(&mut self) {
        self.temporal = None;
    }

    /// Makes the store a bucket, where it would be a folder.
    pub fn use_s3(&mut self) {
        let port = free_port();
        std::fs::create_dir(self.path("s3")).unwrap();
        let mut server = Command::new("weed");
        server.args([
            "server",
            "-s3",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-dir=.",
            "-s3.port.iceberg=0",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256",
        ]);
        for part in ["master", "volume", "filer"] {
            server.args([
                format!("-{part}.port={}", free_port()),
                format!("-{part}.port.grpc={}", free_port()),
            ]);
        }
        server.args([format!("-s3.port={port}"), format!("-s3.port.grpc={}", free_port())]);
        let server = quietly(server.envs(S3_KEYS).current_dir(self.path("s3")));
        wait_until(|| TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
        let endpoint = format!("http://127.0.0.1:{port}");
        for path in ["batches", "batches/ready"] {
            let mut put = Command::new("curl");
            let user = format!("{}:{}", S3_KEYS[0].1, S3_KEYS[1].1);
            put.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &user]);
            put.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
            put.args([
                "--fail",
                "--noproxy",
                "*",
                "-X",
                "PUT",
                "--data",
                "",
                &format!("{endpoint}/{path}"),
            ]);
            wait_until(|| put.output().unwrap().status.success());
        }
        self.s3 = Some((server, endpoint));
    }

    fn command(&self, words: &[&str], home: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockgate-temporal"));
        command.args(words).args(["--home", home]).current_dir(self.path("")).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env("OPENAI_API_KEY", KEY);
        command.env("TEMPORAL_ADDRESS", format!("127.0.0.1:{}", self.port));
        match &self.s3 {
            None => command.args(["--store", "store"]),
            Some((_, endpoint)) => command
                .args(["--store", "s3://batches/of/tests"])
                .envs(S3_KEYS)
                .envs([("AWS_ENDPOINT", endpoint.as_str()), ("AWS_ALLOW_HTTP", "true")]),
        };
        command
    }

    pub fn worker(&self, home: &str, flags: &[&str]) -> Running {
        let provider =
            format!("providers: {{ mock: {{ plugin: openai, base-url: '{}' }} }}", self.model_url);
        self.file(
            &format!("{home}/lockgate.yaml"),
            &format!(
                "{provider}\nmodels: {{ mock/m: {{ price: {{ input: 10000, output: 0 }} }} }}"
            ),
        );
        self.file(
            &format!("{home}/config.yaml"),
            "intelligences: { default: { model: m, reasoning: medium } }",
        );
        Running(self.command(&[&["worker"], flags].concat(), home).spawn().unwrap())
    }

    pub fn submit(&self, target: &str, flags: &[&str]) -> Running {
        let words = [&["submit", target, "items.jsonl", "--out", "results.jsonl"], flags].concat();
        Running(self.command(&words, "submitter").spawn().unwrap())
    }

    /// The whole lines of the results by their ids, each of which is there once.
    pub fn results(&self) -> BTreeMap<String, Value> {
        let text = std::fs::read_to_string(self.path("results.jsonl")).unwrap_or_default();
        let lines = Vec::from_iter(text.split_inclusive('\n').filter(|line| line.ends_with('\n')));
        let parsed = lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let by_id = BTreeMap::from_iter(parsed.map(|it| (it["id"].to_string(), it)));
        assert_eq!(by_id.len(), lines.len());
        by_id
    }
}

impl Running {
    pub fn interrupt(&self) {
        Command::new("sh").args(["-c", &format!("kill -INT {}", self.0.id())]).status().unwrap();
    }

    pub fn exit_code(mut self) -> i32 {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code().unwrap()
    }
}

fn serve_model(paid: Arc<Mutex<BTreeMap<String, u32>>>) -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", server.server_addr());
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
            let (delta, finish) = match body["messages"][3]["content"].as_str() {
                None => {
                    let arguments =
                        json!({ "command": "cat $INPUT/*.txt | tee $OUTPUT" }).to_string();
                    let function = json!({ "name": "bash", "arguments": arguments });
                    (
                        json!({ "tool_calls": [{ "index": 0, "id": "c", "function": function }] }),
                        "tool_calls",
                    )
                }
                Some(item) => {
                    let stage = if body["messages"][0].to_string().contains("FIRST") {
                        "first"
                    } else {
                        "second"
                    };
                    *paid.lock().unwrap().entry(format!("{} {stage}", item.trim())).or_default() +=
                        1;
                    (json!({ "content": "done" }), "stop")
                }
            };
            let usage = json!({ "prompt_tokens": 100, "completion_tokens": 1 });
            let chunk =
                json!({ "choices": [{ "delta": delta, "finish_reason": finish }], "usage": usage });
            let header = "content-type: text/event-stream".parse::<tiny_http::Header>().unwrap();
            let response =
                tiny_http::Response::from_string(format!("data: {chunk}\n\ndata: [DONE]\n\n"));
            // Its worker may have been killed.
            let _ = request.respond(response.with_header(header));
        }
    });
    url
}
