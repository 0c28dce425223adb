//! Sending a guest's request, and the one base URL that a provider is bound to.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use http::{HeaderValue, header};
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use url::{Host, Url};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::key::ApiKey;
use crate::proxy::ProxySettings;

const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_RESPONSE_BYTES: usize = 256 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This is long, because a reasoning model or a slow local one can be silent for minutes.
const STALL_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) type HttpRequest = http::Request<WasiBody>;
pub(crate) type HttpResponse = http::Response<WasiBody>;

/// A base URL, and the key that the host adds to requests under it.
#[derive(Clone)]
pub struct Endpoint {
    base: Url,
    key: Option<Arc<ApiKey>>,
    client: reqwest::Client,
    /// Whether a proxy may stand between, so that the server need not be reachable from here.
    may_be_proxied: bool,
}

impl Endpoint {
    /// `stall` is how long the server may stay silent.
    pub fn new(
        base_url: &str,
        key: Option<ApiKey>,
        stall: Option<Duration>,
        proxies: &ProxySettings,
    ) -> anyhow::Result<Self> {
        let base = Self::parse(base_url)?;
        let mut client = client_for(&base).read_timeout(stall.unwrap_or(STALL_TIMEOUT));
        let may_be_proxied = proxies.is_named && may_use_proxy(&base);
        if let Some(proxy) = proxies.proxy.clone().filter(|_| may_be_proxied) {
            client = client.proxy(proxy);
        }
        Ok(Self { base, key: key.map(Arc::new), client: client.build()?, may_be_proxied })
    }

    /// Checks that `base_url` can be an endpoint's base URL.
    pub fn parse(base_url: &str) -> anyhow::Result<Url> {
        let base = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("it must be a URL that starts with http:// or https://")?;
        let is_plain = base.username().is_empty() && base.password().is_none();
        ensure!(
            is_plain && base.query().is_none() && base.fragment().is_none(),
            "it cannot hold a login or a query, because the provider plugin sees it"
        );
        Ok(base)
    }

    pub fn base_url(&self) -> &str {
        self.base.as_str()
    }

    /// Opens a connection and closes it, to learn early that the server is down.
    pub async fn probe(&self) -> std::io::Result<()> {
        if self.may_be_proxied {
            return Ok(());
        }
        let host = self.base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let address = (host, self.base.port_or_known_default().unwrap_or_default());
        let connecting = tokio::net::TcpStream::connect(address);
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await?.map(drop)
    }

    /// Takes the key out of `text` that was put together from many pieces of a response.
    pub fn redact(&self, text: &mut String) {
        if let Some(key) = self.key.as_ref().filter(|key| !key.is_placeholder) {
            *text = String::from_utf8_lossy(&key.redact(text.as_bytes())).into_owned();
        }
    }

    pub(crate) fn admits(&self, url: &Url) -> bool {
        let rest = url.path().strip_prefix(self.base.path().trim_end_matches('/'));
        // A server may decode these into a way up and out of the base path.
        let escapes = |rest: &str| ["..", "%2e", "%2f", "%5c"].iter().any(|s| rest.contains(s));
        url.origin() == self.base.origin()
            && url.username().is_empty()
            && rest.is_some_and(|rest| rest.starts_with('/') && !escapes(&rest.to_lowercase()))
    }

    pub(crate) async fn send(self, url: Url, request: HttpRequest) -> Result<HttpResponse, Error> {
        send(&self.client, self.key, url, request).await
    }
}

/// A client that follows no redirect, so that each hop is a request that the host checks.
/// It uses no proxy unless it is given one.
pub(crate) fn client_for(url: &Url) -> reqwest::ClientBuilder {
    // This fails only when a TLS provider is installed already, which is just as good.
    #[expect(deprecated, reason = "the other provider adds minutes of C to every build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(STALL_TIMEOUT);
    if url.scheme() == "http" { client.tls_certs_only([]) } else { client }
}

pub(crate) async fn send(
    client: &reqwest::Client,
    key: Option<Arc<ApiKey>>,
    url: Url,
    request: HttpRequest,
) -> Result<HttpResponse, Error> {
    let (mut head, body) = request.into_parts();
    let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(internal_error)?;
    // A compressed or partial echo of the key would get past the redaction.
    for name in [header::HOST, header::CONTENT_LENGTH, header::ACCEPT_ENCODING, header::RANGE] {
        head.headers.remove(name);
    }
    if let Some(key) = &key {
        head.headers.insert(&key.header, key.value.clone());
    }
    let request = client.request(head.method, url).headers(head.headers);
    let response = request.body(body.to_bytes()).send().await.map_err(internal_error)?;

    let mut answer = http::Response::builder().status(response.status());
    let key = key.filter(|key| !key.is_placeholder || !response.status().is_success());
    for (name, value) in response.headers().iter().filter(|(name, _)| *name != "content-length") {
        let value = match key.as_ref().filter(|key| !key.is_placeholder) {
            Some(key) => {
                HeaderValue::from_bytes(&key.redact(value.as_bytes())).map_err(internal_error)?
            }
            None => value.clone(),
        };
        answer = answer.header(name, value);
    }
    let body = StreamBody::new(chunks(response, key).map_ok(Frame::data));
    let body = Limited::new(body, MAX_RESPONSE_BYTES).map_err(internal_error).boxed_unsync();
    answer.body(body).map_err(internal_error)
}

/// A proxy would read the key of a plain request, and cannot reach this machine's own servers.
fn may_use_proxy(base: &Url) -> bool {
    let is_local = match base.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    base.scheme() == "https" && !is_local
}

fn chunks(
    response: reqwest::Response,
    key: Option<Arc<ApiKey>>,
) -> impl Stream<Item = reqwest::Result<Bytes>> {
    stream::try_unfold((response, key, Vec::new()), async |(mut response, key, mut pending)| {
        loop {
            let ready = match (response.chunk().await?, &key) {
                (Some(chunk), Some(key)) => key.redact_chunk(&mut pending, &chunk).into(),
                (Some(chunk), None) => chunk,
                (None, _) if pending.is_empty() => return Ok(None),
                (None, _) => std::mem::take(&mut pending).into(),
            };
            // Too many empty reads in a row would trap the guest.
            if !ready.is_empty() {
                return Ok(Some((ready, (response, key, pending))));
            }
        }
    })
}

pub(crate) fn internal_error(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::InternalError(Some(anyhow::Error::from_boxed(error.into()).root_cause().to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_urls_under_the_base_are_admitted() {
        let endpoint =
            Endpoint::new("http://127.0.0.1:81/v1", None, None, &ProxySettings::default()).unwrap();
        let admits = |url| endpoint.admits(&Url::parse(url).unwrap());
        assert!(admits("http://127.0.0.1:81/v1/chat/completions?x=1"));
        for url in [
            "https://127.0.0.1:81/v1/chat",
            "http://127.0.0.1:82/v1/chat",
            "http://127.0.0.2:81/v1/chat",
            "http://127.0.0.1:81/v1x/chat",
            "http://127.0.0.1:81/v1/../admin",
            "http://127.0.0.1:81/v1/%2E%2E%2Fadmin",
            "http://user@127.0.0.1:81/v1/chat",
        ] {
            assert!(!admits(url), "{url}");
        }
    }
}
