//! `curl`, over wasi:http. The host decides on each request, so on each redirect too.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bashkit::{Command, CommandContext, CommandStatus, async_trait};
use clap::Parser;
use lockgate_sdk::http::{self, Response};
use url::Url;

use crate::fault;

const MAX_REDIRECTS: usize = 20;

pub struct Curl;

#[derive(Parser)]
#[command(name = "curl", no_binary_name = true, args_override_self = true)]
struct Options {
    url: String,
    #[arg(short = 'X', long)]
    request: Option<String>,
    #[arg(short = 'H', long)]
    header: Vec<String>,
    // The order of a mix of these would be lost, so one kind is allowed.
    #[arg(short, long, group = "body", allow_hyphen_values = true)]
    data: Vec<String>,
    #[arg(long, group = "body", allow_hyphen_values = true)]
    data_binary: Vec<String>,
    #[arg(long, group = "body", allow_hyphen_values = true)]
    data_raw: Vec<String>,
    #[arg(long, group = "body")]
    json: Vec<String>,
    #[arg(short, long)]
    user: Option<String>,
    #[arg(short, long)]
    output: Option<String>,
    #[arg(short, long)]
    write_out: Option<String>,
    #[arg(short = 'I', long)]
    head: bool,
    #[arg(short, long)]
    include: bool,
    #[arg(short = 'L', long)]
    location: bool,
    #[arg(short, long)]
    fail: bool,
    #[arg(short, long)]
    silent: bool,
    #[arg(short = 'S', long)]
    show_error: bool,
    // Taken so that usual scripts run. The host's clocks bound every request.
    #[arg(short, long)]
    max_time: Option<String>,
    #[arg(long)]
    connect_timeout: Option<String>,
}

/// curl's exit code, and its message.
type Failed = (i32, String);

#[async_trait]
impl Command for Curl {
    async fn execute(&self, context: CommandContext<'_>) -> bashkit::Result<CommandStatus> {
        let options = Options::try_parse_from(context.args)
            .unwrap_or_else(|error| unsupported(&error.to_string()));
        let mut status = 0;
        let outcome = transfer(&options, &context, &mut status).await;
        if let Some(format) = &options.write_out {
            let code = format!("{status:03}");
            let text = format
                .replace("%{http_code}", &code)
                .replace("%{response_code}", &code)
                .replace("\\n", "\n");
            if text.contains("%{") {
                unsupported("--write-out knows only %{http_code}");
            }
            context.stdout.write_all(text.as_bytes()).await?;
        }
        let Err((code, message)) = outcome else { return Ok(CommandStatus::success()) };
        if !options.silent || options.show_error {
            context.stderr.write_all(format!("curl: ({code}) {message}\n").as_bytes()).await?;
        }
        Ok(CommandStatus::with_code(code))
    }
}

/// An option that this curl lacks must not pass for a request that failed.
fn unsupported(problem: &str) -> ! {
    fault::unsupported("curl", problem)
}

async fn transfer(
    options: &Options,
    context: &CommandContext<'_>,
    status: &mut u16,
) -> Result<(), Failed> {
    let body = body(options, context).await?;
    let (head, received) = {
        let response = follow(options, body)?;
        *status = response.status();
        if options.fail && *status >= 400 {
            return Err((22, format!("The requested URL returned error: {status}")));
        }
        let head = if options.head || options.include { head_of(&response) } else { Vec::new() };
        (head, response.bytes().map_err(failed)?)
    };
    let bytes = [head, received].concat();
    let written = match options.output.as_deref().filter(|path| *path != "-") {
        Some(path) => context.fs.write_file(&context.cwd.join(path), &bytes).await,
        None => context.stdout.write_all(&bytes).await,
    };
    written.map_err(|error| (23, error.to_string()))
}

async fn body(options: &Options, context: &CommandContext<'_>) -> Result<Option<Vec<u8>>, Failed> {
    let mut parts: Vec<Vec<u8>> = options.data_raw.iter().map(|text| text.clone().into()).collect();
    for text in &options.data {
        let mut bytes = read_if_named(text, context).await?;
        bytes.retain(|byte| !text.starts_with('@') || !b"\r\n".contains(byte));
        parts.push(bytes);
    }
    for text in options.data_binary.iter().chain(&options.json) {
        parts.push(read_if_named(text, context).await?);
    }
    let between: &[u8] = if options.json.is_empty() { b"&" } else { b"" };
    Ok((!parts.is_empty()).then(|| parts.join(between)))
}

/// `text` itself, or what `@FILE` or `@-` names.
async fn read_if_named(text: &str, context: &CommandContext<'_>) -> Result<Vec<u8>, Failed> {
    let unreadable = |error: bashkit::Error| (26, error.to_string());
    match text.strip_prefix('@') {
        None => Ok(text.into()),
        Some("-") => {
            let mut bytes = Vec::new();
            while let Some(chunk) = context.stdin.read_chunk().await.map_err(unreadable)? {
                bytes.extend(chunk);
            }
            Ok(bytes)
        }
        Some(path) => context.fs.read_file(&context.cwd.join(path)).await.map_err(unreadable),
    }
}

fn follow(options: &Options, mut body: Option<Vec<u8>>) -> Result<Response, Failed> {
    let scheme = if options.url.contains("://") { "" } else { "http://" };
    let malformed = |error: url::ParseError| (3, error.to_string());
    let mut url = Url::parse(&format!("{scheme}{}", options.url)).map_err(malformed)?;
    let mut headers = headers(options, body.is_some());
    for _ in 0..=MAX_REDIRECTS {
        let usual = if options.head {
            "HEAD"
        } else if body.is_some() {
            "POST"
        } else {
            "GET"
        };
        url.set_fragment(None);
        let method = options.request.as_deref().unwrap_or(usual);
        let response =
            http::request(method, url.as_str(), &headers, body.as_deref().unwrap_or_default())
                .map_err(failed)?;
        let target = response
            .header("location")
            .filter(|_| options.location && response.status() / 100 == 3);
        let Some(target) = target else { return Ok(response) };
        let next = url.join(&target).map_err(malformed)?;
        // As in curl, a login does not follow a redirect to another server.
        headers.retain(|(name, _)| {
            next.origin() == url.origin() || !["authorization", "cookie"].contains(&name.as_str())
        });
        body = body.filter(|_| matches!(response.status(), 307 | 308));
        url = next;
    }
    Err((47, format!("Maximum ({MAX_REDIRECTS}) redirects followed")))
}

fn headers(options: &Options, has_body: bool) -> Vec<(String, String)> {
    let given = options.header.iter().filter_map(|header| header.split_once(':'));
    let mut headers: Vec<(String, String)> =
        given.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();
    // Connections are the host's business.
    headers.retain(|(name, _)| !["connection", "keep-alive"].contains(&name.as_str()));
    let kind = if !options.json.is_empty() {
        "application/json"
    } else {
        "application/x-www-form-urlencoded"
    };
    let defaults = [
        ("user-agent", Some("curl (lockgate)".into())),
        ("content-type", has_body.then(|| kind.into())),
        (
            "authorization",
            options.user.as_ref().map(|user| format!("Basic {}", BASE64_STANDARD.encode(user))),
        ),
    ];
    for (name, value) in defaults {
        if headers.iter().all(|(given, _)| given != name) {
            headers.extend(value.map(|value| (name.into(), value)));
        }
    }
    headers
}

fn head_of(response: &Response) -> Vec<u8> {
    let lines = response
        .headers()
        .into_iter()
        .flat_map(|(name, value)| [name.as_bytes(), b": ", &value, b"\r\n"].concat());
    format!("HTTP/1.1 {}\r\n", response.status()).bytes().chain(lines).chain(*b"\r\n").collect()
}

fn failed(error: http::Error) -> Failed {
    match error {
        http::Error::Denied => {
            (7, "Failed to connect: the sandbox has no grant for that address".into())
        }
        http::Error::Transport(message) => (7, format!("Failed to connect: {message}")),
        http::Error::Invalid(message) => unsupported(&message),
    }
}
