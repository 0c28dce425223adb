//! Making a request over wasi:http, and reading the answer as it streams.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use sse_core::{SseDecoder, SseEvent};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingBody, IncomingResponse, Method, OutgoingBody, OutgoingRequest,
    Scheme,
};
use wasip2::io::streams::{InputStream, StreamError};

use crate::failure::{other, retryable};
use crate::provider::Failure;

const CHUNK_BYTES: u64 = 64 * 1024;
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();

/// A response whose body has not been read yet.
pub struct Response {
    // Fields drop in order, and each resource must go before its parent.
    stream: InputStream,
    _body: IncomingBody,
    head: IncomingResponse,
}

/// Why there is no response, or not all of one.
#[derive(Debug)]
pub enum Error {
    /// The guest may not reach that address.
    Denied,
    /// The request cannot be made as it is written.
    Invalid(String),
    /// The connection failed, in the transport's own words.
    Transport(String),
}

impl From<ErrorCode> for Error {
    fn from(code: ErrorCode) -> Self {
        match code {
            ErrorCode::InternalError(Some(message)) => Self::Transport(message),
            ErrorCode::HttpRequestDenied => Self::Denied,
            code => Self::Invalid(code.to_string()),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Denied => other("the request is outside base-url"),
            Error::Invalid(message) => other(message),
            Error::Transport(message) => retryable(message),
        }
    }
}

/// Any status is a response, a redirect included; only a failure to get one is an error.
pub fn request(
    method: &str,
    url: &str,
    headers: &[(String, String)],
    bytes: &[u8],
) -> Result<Response, Error> {
    let request = outgoing(method, url, headers).ok_or_else(|| {
        Error::Invalid(format!("no request for {url} can have that method and those headers"))
    })?;
    let body = request.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(request, None)?;
    let sent = send(body, bytes);
    pending.subscribe().block();
    let head = pending.get().and_then(Result::ok);
    // A server may answer before it has read everything, so its answer outranks a failed write.
    let head =
        head.ok_or_else(|| Error::Transport(sent.err().unwrap_or_else(|| "no response".into())))??;
    let body = head.consume().expect("the body is taken once");
    let stream = body.stream().expect("the stream is taken once");
    Ok(Response { stream, _body: body, head })
}

fn outgoing(method: &str, url: &str, headers: &[(String, String)]) -> Option<OutgoingRequest> {
    let (scheme, rest) = match url.split_once("://")? {
        ("http", rest) => (Scheme::Http, rest),
        ("https", rest) => (Scheme::Https, rest),
        _ => return None,
    };
    let (authority, path) = rest.split_at(rest.find('/')?);
    let headers: Vec<_> =
        headers.iter().map(|(name, value)| (name.clone(), value.clone().into_bytes())).collect();
    let request = OutgoingRequest::new(Fields::from_list(&headers).ok()?);
    request.set_method(&Method::Other(method.into())).ok()?;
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

    /// The wait that a header asks for: in milliseconds, in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Some(ms) = self.header("retry-after-ms").and_then(|ms| ms.parse::<f64>().ok()) {
            return Duration::try_from_secs_f64(ms / 1000.0).ok();
        }
        let text = self.header("retry-after")?;
        match httpdate::parse_http_date(text.trim()) {
            Ok(date) => Some(date.duration_since(SystemTime::now()).unwrap_or_default()),
            Err(_) => Duration::try_from_secs_f64(text.trim().parse().ok()?).ok(),
        }
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> Vec<(String, Vec<u8>)> {
        self.head.headers().entries()
    }

    /// Reads the whole body.
    pub fn bytes(self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.next_chunk()? {
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    /// Hands `each` the data of every server-sent event, until it breaks off or the body ends.
    pub fn events(
        self,
        mut each: impl FnMut(&str) -> Result<ControlFlow<()>, Failure>,
    ) -> Result<(), Failure> {
        let mut decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
        while let Some(chunk) = self.next_chunk()? {
            let mut unread = chunk.as_slice();
            while let Some(event) = decoder.next(&mut unread) {
                if let SseEvent::Message(event) = event.map_err(|error| other(error.to_string()))?
                    && !event.data.trim().is_empty()
                    && each(&event.data)?.is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn next_chunk(&self) -> Result<Option<Vec<u8>>, Error> {
        match self.stream.blocking_read(CHUNK_BYTES) {
            Ok(chunk) => Ok(Some(chunk)),
            Err(StreamError::Closed) => Ok(None),
            Err(StreamError::LastOperationFailed(error)) => {
                Err(match wasip2::http::types::http_error_code(&error) {
                    Some(code) => code.into(),
                    None => Error::Transport(error.to_debug_string()),
                })
            }
        }
    }
}
