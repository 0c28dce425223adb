//! The proxy that a provider's HTTPS requests go through.

use reqwest::{NoProxy, Proxy};

const HTTPS_PROXY: [&str; 2] = ["HTTPS_PROXY", "https_proxy"];
const ALL_PROXY: [&str; 2] = ["ALL_PROXY", "all_proxy"];
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

/// What the usual variables say about a proxy. The default is to use none.
///
/// It has no `Debug`, because a proxy's URL may hold a password.
#[derive(Clone, Default)]
pub struct ProxySettings {
    pub(crate) proxy: Option<Proxy>,
    /// Whether a variable for a proxy is set at all, even to something that cannot be used.
    pub(crate) is_named: bool,
}

impl ProxySettings {
    /// Reads the variables through `variable`, by the rules that reqwest has for the process's own.
    pub fn from_variables<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        let first_set = |names: [&str; 2]| names.into_iter().find_map(&variable);
        let urls = [first_set(HTTPS_PROXY), first_set(ALL_PROXY)];
        // Under CGI, whoever sends a request can set variables.
        let is_cgi = variable("REQUEST_METHOD").is_some();
        let proxy = urls.into_iter().flatten().find_map(parse).filter(|_| !is_cgi);
        let exceptions = first_set(NO_PROXY).and_then(NoProxy::from_string);
        Self {
            proxy: proxy.map(|proxy| proxy.no_proxy(exceptions)),
            is_named: urls.iter().any(Option::is_some),
        }
    }
}

/// Returns `None` for a value that names no proxy. One with no scheme names an HTTP proxy.
fn parse(value: &str) -> Option<Proxy> {
    let uri: http::Uri = value.parse().ok()?;
    let scheme = Some(uri.scheme_str().unwrap_or("http")).filter(|it| SCHEMES.contains(it))?;
    Proxy::https(format!("{scheme}://{}", uri.authority()?)).ok()
}

#[cfg(test)]
mod tests {
    use super::ProxySettings;

    fn has_proxy(variables: &[(&str, &'static str)]) -> bool {
        let variable = |name: &str| Some(variables.iter().find(|(set, _)| *set == name)?.1);
        ProxySettings::from_variables(variable).proxy.is_some()
    }

    #[test]
    fn only_a_usable_value_for_https_names_a_proxy() {
        assert!(has_proxy(&[("https_proxy", "localhost:3128")]));
        assert!(has_proxy(&[("HTTPS_PROXY", ""), ("ALL_PROXY", "http://ada:pw@localhost")]));
        assert!(!has_proxy(&[("HTTP_PROXY", "http://localhost")]));
        assert!(!has_proxy(&[("HTTPS_PROXY", "ftp://localhost")]));
        assert!(!has_proxy(&[("HTTPS_PROXY", "http://localhost"), ("REQUEST_METHOD", "GET")]));
    }
}
