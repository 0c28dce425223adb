//! `wasi:http`: which of a guest's requests go out.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use tokio::sync::Semaphore;
use url::{Host, Url};
use wasmtime_wasi_http::{Error, RequestOptions, WasiHttpHooks};

use crate::credentials::Credentials;
use crate::fs::{DeniedAccess, Journal, Permission};
use crate::http::{self, Endpoint, HttpRequest, HttpResponse, internal_error};

pub(crate) const MAX_HEADER_BYTES: usize = 32 << 10;
const MAX_CHUNK_BYTES: usize = 64 << 10;
/// Each request holds its whole body in the host's memory.
const MAX_REQUESTS_AT_ONCE: usize = 2;

/// `HOST` or `HOST:PORT`, as the operator granted it. Without a port, it means every port.
#[derive(Clone, Debug)]
pub struct AllowedHost {
    host: Host,
    port: Option<u16>,
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let form = "write HOST or HOST:PORT, as in example.com, 127.0.0.1:8080 or [::1]:8080";
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| form)?)),
            None => (text, None),
        };
        let host = Host::parse(host).ok().filter(|_| !host.contains(['*', ','])).ok_or(form)?;
        Ok(Self { host, port })
    }
}

impl AllowedHost {
    /// Whether it grants all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.host == other.host && (self.port.is_none() || self.port == other.port)
    }
}

/// The endpoint and the hosts that one guest may send requests to.
#[derive(Clone)]
pub(crate) struct Network {
    pub endpoint: Option<Endpoint>,
    hosts: Option<Arc<[AllowedHost]>>,
    journal: Arc<Journal>,
    at_once: Arc<Semaphore>,
}

impl Network {
    pub fn new(hosts: Option<Arc<[AllowedHost]>>, journal: Arc<Journal>) -> Self {
        let at_once = Semaphore::new(MAX_REQUESTS_AT_ONCE).into();
        Self { endpoint: None, hosts, journal, at_once }
    }

    async fn send(self, request: HttpRequest) -> Result<HttpResponse, Error> {
        let url =
            Url::parse(&request.uri().to_string()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let _permit = self.at_once.acquire().await.map_err(internal_error)?;
        if let Some(endpoint) = self.endpoint.clone().filter(|endpoint| endpoint.admits(&url)) {
            return endpoint.send(url, request).await;
        }
        let place = url.host().map(|host| host.to_owned()).zip(url.port_or_known_default());
        let (Some(hosts), Some((host, port))) = (&self.hosts, place) else {
            return Err(self.deny(&url, "only gates and hooks can be granted the network", None));
        };
        if !is_named(hosts, &host, port) {
            let grant = Some(format!("{host}:{port}"));
            return Err(self.deny(&url, "that address is not granted", grant));
        }
        self.journal.note_grant(Permission::Host, format!("{host}:{port}"));
        // This client gets no proxy, which would look the name up again for itself.
        let mut client = http::client_for(&url);
        if let Host::Domain(name) = &host {
            let found =
                tokio::net::lookup_host((name.as_str(), port)).await.map_err(internal_error)?;
            let found: Vec<SocketAddr> = found.collect();
            if let Some(private) = found.iter().find(|address| !may_lead_to(hosts, name, address)) {
                let why = "its name leads to a private address that is not granted";
                return Err(self.deny(&url, why, Some(private.to_string())));
            }
            client = client.resolve_to_addrs(name, &found);
        }
        let client = client.build().map_err(internal_error)?;
        http::send(&client, &Credentials::default(), url, request).await
    }

    fn deny(&self, url: &Url, why: &'static str, grant: Option<String>) -> Error {
        // A query or a login may hold a granted secret.
        let target = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let allow = grant.filter(|grant| grant.len() < 300).map(|grant| (Permission::Host, grant));
        self.journal.note_denial(DeniedAccess {
            target: target.chars().take(256).collect(),
            why,
            allow,
        });
        Error::HttpRequestDenied
    }
}

fn is_named(hosts: &[AllowedHost], host: &Host, port: u16) -> bool {
    let wanted = AllowedHost { host: host.clone(), port: Some(port) };
    hosts.iter().any(|named| named.covers(&wanted))
}

/// Whoever owns a name can point it anywhere, so a private address must be named itself.
fn may_lead_to(hosts: &[AllowedHost], name: &str, address: &SocketAddr) -> bool {
    let host = match address.ip() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    };
    is_public(address.ip())
        || is_named(hosts, &host, address.port())
        || (name == "localhost" && address.ip().is_loopback())
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [169, 254, ..]
                | [172, 16..32, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        // The first two are tunnels, which can carry any IPv4 address.
        IpAddr::V6(address) => match address.segments() {
            [0x2002, ..] | [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

type Finishing = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Network {
    fn send_request(
        &mut self,
        request: HttpRequest,
        _options: Option<RequestOptions>,
        _finishing: Finishing,
    ) -> Box<dyn Future<Output = Result<(HttpResponse, Finishing), Error>> + Send> {
        let sending = self.clone().send(request);
        Box::new(async { Ok((sending.await?, Box::new(async { Ok(()) }) as Finishing)) })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        MAX_CHUNK_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_to_a_private_address_only_if_that_is_named_too() {
        let hosts = ["example.com", "10.0.0.5:443"].map(|text| text.parse().unwrap());
        let leads = |name, address: &str| may_lead_to(&hosts, name, &address.parse().unwrap());
        for address in ["203.0.113.7:443", "[2001:db8::1]:443", "10.0.0.5:443"] {
            assert!(leads("example.com", address), "{address}");
        }
        for address in [
            "10.0.0.5:80",
            "127.0.0.1:443",
            "0.0.0.0:443",
            "169.254.0.1:80",
            "172.20.0.1:80",
            "100.100.0.1:80",
            "[::1]:443",
            "[::ffff:192.168.0.1]:443",
            "[fd00::1]:443",
            "[2002:a00:1::]:443",
        ] {
            assert!(!leads("example.com", address), "{address}");
        }
        assert!(leads("localhost", "127.0.0.1:80") && !leads("localhost", "10.0.0.1:80"));
    }
}
