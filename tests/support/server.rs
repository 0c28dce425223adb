use std::io::Write;
use std::sync::{Arc, Mutex};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{Case, Ran};

/// A model server on the loopback, which gives its answers in order.
pub struct Server {
    pub base_url: String,
    /// Each request's `Authorization` header and body.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
    /// Each request's path and headers, a line for each.
    heads: Arc<Mutex<Vec<String>>>,
    inner: Arc<tiny_http::Server>,
}

pub struct Answer {
    head: String,
    body: String,
    /// Whether the server then falls silent for a while, with the stream open.
    stalls: bool,
}

impl Answer {
    pub fn new(status: u16, header: &str, body: impl ToString) -> Self {
        Self {
            head: format!("HTTP/1.1 {status} X\r\n{header}\r\n"),
            body: body.to_string(),
            stalls: false,
        }
    }

    pub fn stalling(self) -> Self {
        Self { stalls: true, ..self }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, "retry-after: 0", json!({ "error": { "message": message } }))
    }

    pub fn events(chunks: &[Value]) -> Self {
        let events: String =
            chunks.iter().map(|chunk| format!(": ping\r\n\r\ndata: {chunk}\n\n")).collect();
        Self::new(200, "content-type: text/event-stream", events)
    }

    pub fn deltas(deltas: &[Value], finish: &str) -> Self {
        let deltas = deltas.iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
        let usage = json!({
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "prompt_tokens_details": { "cached_tokens": 40 },
        });
        let end = [
            json!({ "choices": [{ "finish_reason": finish }] }),
            json!({ "choices": [], "usage": usage }),
        ];
        Self::events(&deltas.chain(end).collect::<Vec<_>>())
    }

    pub fn text(text: &str) -> Self {
        Self::deltas(&[json!({ "content": text })], "stop")
    }

    pub fn call(name: &str, arguments: impl ToString, finish: &str) -> Self {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        Self::deltas(
            &[json!({ "tool_calls": [{ "index": 0, "id": "c1", "function": function }] })],
            finish,
        )
    }

    pub fn write(content: &str) -> Self {
        Self::call("write", json!({ "path": "$OUTPUT", "content": content }), "tool_calls")
    }
}

impl Server {
    pub const KEY: &str = "sk-canary-0123456789";

    pub fn new(answers: impl IntoIterator<Item = Answer>) -> Self {
        let mut answers = answers.into_iter().collect::<Vec<_>>().into_iter();
        Self::answering(move |_| {
            answers.next().unwrap_or_else(|| Answer::error(400, "no answer is left"))
        })
    }

    /// A server that answers each request by its body.
    pub fn answering(mut answer_to: impl FnMut(&Value) -> Answer + Send + 'static) -> Self {
        let inner = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let requests: Arc<Mutex<Vec<_>>> = Arc::default();
        let heads: Arc<Mutex<Vec<_>>> = Arc::default();
        let (server, seen, seen_heads) = (inner.clone(), requests.clone(), heads.clone());
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let headers: Vec<_> = request.headers().iter().map(ToString::to_string).collect();
                seen_heads.lock().unwrap().push(format!(
                    "{}\n{}\n",
                    request.url(),
                    headers.join("\n")
                ));
                let key =
                    request.headers().iter().find(|header| header.field.equiv("authorization"));
                let key = key.map(|header| header.value.to_string()).unwrap_or_default();
                let body = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let answer = answer_to(&body);
                seen.lock().unwrap().push((key, body));
                // The client may hang up once it has seen an error.
                let _ = send(&answer, request.into_writer());
            }
        });
        Self { base_url: format!("http://{}/v1", inner.server_addr()), requests, heads, inner }
    }

    /// Makes this server the case's default intelligence, with [`Self::KEY`], and runs its flow.
    pub fn start(&self, case: &Case, request: &str) -> Ran {
        let provider =
            ["--provider", "mock", "--base-url", &self.base_url, "--key-env", "MOCK_KEY"];
        case.lockgate(
            &[["intelligence", "set", "default", "--model", "m1"].as_slice(), &provider].concat(),
        )
        .ok();
        case.run(case.command(&["run", "start", "./bot/main", request]).env("MOCK_KEY", Self::KEY))
    }

    /// As [`Self::start`], through `plugin`, with more `keys` for the provider's entry.
    pub fn start_through(&self, case: &Case, plugin: &str, keys: &str) -> Ran {
        let entry =
            format!("plugin: {plugin}, base-url: '{}', key-env: MOCK_KEY, {keys}", self.base_url);
        self.start(
            case.file("home/lockgate.yaml", format!("providers:\n  mock: {{ {entry} }}\n")),
            "go",
        )
    }

    /// Makes this server the case's default intelligence, `mock/m1`. `settings` is more of `lockgate.yaml`.
    pub fn serve(&self, case: &Case, plugin: &str, keys: &str, settings: &str) {
        let entry = format!("plugin: {plugin}, base-url: '{}', {keys}", self.base_url);
        case.file("home/lockgate.yaml", format!("providers:\n  mock: {{ {entry} }}\n{settings}"))
            .file(
                "home/config.yaml",
                "intelligences:\n  default: { model: m1, reasoning: medium }\n",
            );
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    pub fn keys(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }
}

/// In chunks of 1 to 13 bytes, which split events, characters and keys.
fn send(answer: &Answer, mut socket: impl Write) -> std::io::Result<()> {
    write!(socket, "{}transfer-encoding: chunked\r\n\r\n", answer.head)?;
    let (mut rest, mut random) =
        (answer.body.as_bytes(), ChaCha8Rng::seed_from_u64(answer.body.len() as u64));
    while let Some(chunk) = rest
        .split_off(..rest.len().min(random.random_range(1..14)))
        .filter(|chunk| !chunk.is_empty())
    {
        socket
            .write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())?;
    }
    if answer.stalls {
        socket.flush()?;
        std::thread::sleep(std::time::Duration::from_secs(3));
    }
    socket.write_all(b"0\r\n\r\n")?;
    socket.flush()
}

impl Drop for Server {
    fn drop(&mut self) {
        self.inner.unblock();
    }
}
