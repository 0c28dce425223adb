//! Posting JSON over wasi:http and reading the answer as it streams.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingBody, IncomingResponse, Method, OutgoingBody, OutgoingRequest,
    Scheme,
};
use wasip2::io::streams::{InputStream, StreamError};

use crate::provider::{Failure, Retryable};

const CHUNK_BYTES: u64 = 64 * 1024;
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();

/// A response whose body has not been read yet.
pub struct Response {
    // Fields drop in order, and each resource must go before its parent.
    stream: InputStream,
    _body: IncomingBody,
    head: IncomingResponse,
}

/// Posts `body` to `url`. Any status is a response; only a failure to get one is an error.
pub fn post_json(url: &str, body: &Value) -> Result<Response, Failure> {
    let bytes = body.to_string().into_bytes();
    let request = request_to(url, bytes.len())
        .ok_or_else(|| Failure::Other(format!("{url} is not a usable URL")))?;
    let body = request.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(request, None).map_err(transport_failure)?;
    let sent = send(body, &bytes);
    pending.subscribe().block();
    let head = pending.get().and_then(Result::ok);
    // A server may answer before it has read everything, so its answer outranks a failed write.
    let head = head
        .ok_or_else(|| retryable(sent.err().unwrap_or_else(|| "no response".into())))?
        .map_err(transport_failure)?;
    let body = head.consume().expect("the body is taken once");
    let stream = body.stream().expect("the stream is taken once");
    Ok(Response { stream, _body: body, head })
}

fn request_to(url: &str, length: usize) -> Option<OutgoingRequest> {
    let (scheme, rest) = match url.split_once("://")? {
        ("http", rest) => (Scheme::Http, rest),
        ("https", rest) => (Scheme::Https, rest),
        _ => return None,
    };
    let (authority, path) = rest.split_at(rest.find('/')?);
    let headers = Fields::from_list(&[
        ("content-type".into(), b"application/json".into()),
        ("content-length".into(), length.to_string().into_bytes()),
    ]);
    let request = OutgoingRequest::new(headers.ok()?);
    request.set_method(&Method::Post).ok()?;
    request.set_scheme(Some(&scheme)).ok()?;
    request.set_authority(Some(authority)).ok()?;
    request.set_path_with_query(Some(path)).ok()?;
    Some(request)
}

fn send(body: OutgoingBody, mut bytes: &[u8]) -> Result<(), String> {
    let stream = body.write().expect("the stream is taken once");
    let writable = stream.subscribe();
    while !bytes.is_empty() {
        writable.block();
        let room = stream.check_write().map_err(|error| error.to_string())?;
        let (now, later) = bytes.split_at(bytes.len().min(room as usize));
        stream.write(now).map_err(|error| error.to_string())?;
        bytes = later;
    }
    drop(writable);
    drop(stream);
    OutgoingBody::finish(body, None).map_err(|code| code.to_string())
}

impl Response {
    pub fn status(&self) -> u16 {
        self.head.status()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        let value = self.head.headers().get(name).into_iter().next()?;
        String::from_utf8(value).ok()
    }

    /// The wait that a `Retry-After` header in seconds asks for.
    pub fn retry_after(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.header("retry-after")?.trim().parse().ok()?).ok()
    }

    /// Reads the whole body.
    pub fn text(self) -> Result<String, Failure> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.next_chunk()? {
            bytes.extend(chunk);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Hands `each` the data of every server-sent event, to the end of the body.
    pub fn events(self, mut each: impl FnMut(&str) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
        while let Some(chunk) = self.next_chunk()? {
            let mut unread = chunk.as_slice();
            while let Some(event) = decoder.next(&mut unread) {
                match event.map_err(|error| Failure::Other(error.to_string()))? {
                    SseEvent::Message(event) if !event.data.trim().is_empty() => each(&event.data)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn next_chunk(&self) -> Result<Option<Vec<u8>>, Failure> {
        match self.stream.blocking_read(CHUNK_BYTES) {
            Ok(chunk) => Ok(Some(chunk)),
            Err(StreamError::Closed) => Ok(None),
            Err(StreamError::LastOperationFailed(error)) => {
                Err(match wasip2::http::types::http_error_code(&error) {
                    Some(code) => transport_failure(code),
                    None => retryable(error.to_debug_string()),
                })
            }
        }
    }
}

/// A failure worth another try, with no wait asked for.
pub fn retryable(message: impl Into<String>) -> Failure {
    Failure::Retryable(Retryable { message: message.into(), after_ms: None })
}

fn transport_failure(code: ErrorCode) -> Failure {
    match code {
        // The host puts the transport's own words here.
        ErrorCode::InternalError(Some(message)) => retryable(message),
        ErrorCode::HttpRequestDenied => Failure::Other("the request is outside base-url".into()),
        code => Failure::Other(code.to_string()),
    }
}
