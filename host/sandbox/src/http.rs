//! Sending a guest's request, and the one base URL that a provider is bound to.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use http::{HeaderValue, header};
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use parking_lot::RwLock;
use url::{Host, Url};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::credentials::Credentials;
use crate::key::ApiKey;
use crate::proxy::ProxySettings;

const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_RESPONSE_BYTES: usize = 256 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This is long, because a reasoning model or a slow local one can be silent for minutes.
const STALL_TIMEOUT: Duration = Duration::from_secs(600);
/// A guest stops reading at a stream's last event. The connection is kept if it ends this soon after.
const DRAIN_TIME: Duration = Duration::from_millis(250);
const USER_AGENT: &str = concat!("lockgate/", env!("CARGO_PKG_VERSION"));

pub(crate) type HttpRequest = http::Request<WasiBody>;
pub(crate) type HttpResponse = http::Response<WasiBody>;

/// A base URL, and what the host adds to requests under it.
#[derive(Clone)]
pub struct Endpoint {
    /// It has no query.
    base: Url,
    /// The query of the operator's URL, such as Azure's `api-version`.
    query: Option<String>,
    credentials: Arc<RwLock<Arc<Credentials>>>,
    client: reqwest::Client,
    /// Whether a proxy may stand between, so that the server need not be reachable from here.
    may_be_proxied: bool,
}

impl Endpoint {
    /// `stall` is how long the server may stay silent.
    pub fn new(
        base_url: &str,
        credentials: Credentials,
        stall: Option<Duration>,
        proxies: &ProxySettings,
    ) -> anyhow::Result<Self> {
        let mut base = Self::parse(base_url)?;
        let query = base.query().map(Into::into);
        base.set_query(None);
        let mut client =
            client_for(&base).user_agent(USER_AGENT).read_timeout(stall.unwrap_or(STALL_TIMEOUT));
        let may_be_proxied = proxies.is_named && may_use_proxy(&base);
        if let Some(proxy) = proxies.proxy.clone().filter(|_| may_be_proxied) {
            client = client.proxy(proxy);
        }
        let credentials = Arc::new(RwLock::new(credentials.into()));
        Ok(Self { base, query, credentials, client: client.build()?, may_be_proxied })
    }

    /// Checks that `base_url` can be an endpoint's base URL.
    pub fn parse(base_url: &str) -> anyhow::Result<Url> {
        let base = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("it must be a URL that starts with http:// or https://")?;
        let is_plain = base.username().is_empty() && base.password().is_none();
        let has_secret = base.query_pairs().any(|(name, _)| name != "api-version");
        ensure!(
            is_plain && !has_secret && base.fragment().is_none(),
            "it cannot hold a login, or a query other than `api-version`, since only a header is \
             kept secret"
        );
        Ok(base)
    }

    pub fn base_url(&self) -> &str {
        self.base.as_str()
    }

    /// The client, for the host's own requests. It adds no credentials.
    pub fn client(&self) -> reqwest::Client {
        self.client.clone()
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

    /// Takes the keys out of `text` that was put together from many pieces of a response.
    pub fn redact(&self, text: &mut String) {
        *text = String::from_utf8_lossy(&self.credentials().redact(text.as_bytes())).into_owned();
    }

    pub fn credentials(&self) -> Arc<Credentials> {
        self.credentials.read().clone()
    }

    /// Changes what later requests are sent with, through every clone of this endpoint.
    pub fn set_credentials(&self, credentials: Credentials) {
        *self.credentials.write() = credentials.into();
    }

    pub(crate) fn admits(&self, url: &Url) -> bool {
        let rest = url.path().strip_prefix(self.base.path().trim_end_matches('/'));
        // A server may decode these into a way up and out of the base path.
        let escapes = |rest: &str| ["..", "%2e", "%2f", "%5c"].iter().any(|s| rest.contains(s));
        url.origin() == self.base.origin()
            && url.username().is_empty()
            && rest.is_some_and(|rest| rest.starts_with('/') && !escapes(&rest.to_lowercase()))
    }

    pub(crate) async fn send(
        self,
        mut url: Url,
        request: HttpRequest,
    ) -> Result<HttpResponse, Error> {
        if let Some(query) = &self.query {
            let both = url.query().map_or(query.clone(), |own| format!("{own}&{query}"));
            url.set_query(Some(&both));
        }
        send(&self.client, &self.credentials(), url, request).await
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
    credentials: &Credentials,
    url: Url,
    request: HttpRequest,
) -> Result<HttpResponse, Error> {
    let (mut head, body) = request.into_parts();
    let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(internal_error)?;
    head.headers.extend(credentials.headers.clone());
    // A compressed or partial echo of the key would get past the redaction.
    for name in [header::HOST, header::CONTENT_LENGTH, header::ACCEPT_ENCODING, header::RANGE] {
        head.headers.remove(name);
    }
    let request = client.request(head.method, url).headers(head.headers);
    let response = request.body(body.to_bytes()).send().await.map_err(internal_error)?;

    let mut answer = http::Response::builder().status(response.status());
    for (name, value) in response.headers().iter().filter(|(name, _)| *name != "content-length") {
        let value = HeaderValue::from_bytes(&credentials.redact(value.as_bytes()));
        answer = answer.header(name, value.map_err(internal_error)?);
    }
    let keys = credentials.keys.iter();
    let keys = keys.filter(|key| !key.is_placeholder || !response.status().is_success());
    let keys = keys.map(|key| (key.clone(), Vec::new())).collect();
    let body = StreamBody::new(
        RedactedBody { response: Some(response), keys }.chunks().map_ok(Frame::data),
    );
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

struct RedactedBody {
    /// It is `None` once the body has ended.
    response: Option<reqwest::Response>,
    /// Each key, and the bytes that are held back because they could be its start.
    keys: Vec<(Arc<ApiKey>, Vec<u8>)>,
}

impl RedactedBody {
    fn chunks(self) -> impl Stream<Item = reqwest::Result<Bytes>> {
        stream::try_unfold(self, async |mut body| Ok(body.next_chunk().await?.zip(Some(body))))
    }

    async fn next_chunk(&mut self) -> reqwest::Result<Option<Bytes>> {
        while let Some(response) = &mut self.response {
            let chunk = response.chunk().await?;
            let is_last = chunk.is_none();
            self.response.take_if(|_| is_last);
            let ready =
                self.keys.iter_mut().fold(chunk.unwrap_or_default(), |chunk, (key, held)| {
                    let mut ready = key.redact_chunk(held, &chunk);
                    if is_last {
                        ready.append(held);
                    }
                    ready.into()
                });
            // Too many empty reads in a row would trap the guest.
            if !ready.is_empty() {
                return Ok(Some(ready));
            }
        }
        Ok(None)
    }
}

impl Drop for RedactedBody {
    fn drop(&mut self) {
        let runtime = tokio::runtime::Handle::try_current().ok();
        if let Some((mut response, runtime)) = self.response.take().zip(runtime) {
            let drain = async move { while let Ok(Some(_)) = response.chunk().await {} };
            runtime.spawn(tokio::time::timeout(DRAIN_TIME, drain));
        }
    }
}

pub(crate) fn internal_error(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::InternalError(Some(anyhow::Error::from_boxed(error.into()).root_cause().to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_urls_under_the_base_are_admitted() {
        let endpoint = Endpoint::new(
            "http://127.0.0.1:81/v1",
            Credentials::default(),
            None,
            &ProxySettings::default(),
        )
        .unwrap();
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
