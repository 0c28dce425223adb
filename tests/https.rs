//! TLS, the certificate store, `HTTPS_PROXY` and the presets, against a proxy that forwards nothing.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::*;

/// Each preset, its key's variable, and the host, path and header of its requests.
const PRESETS: [(&str, &str, &str, &str, &str); 8] = [
    ("anthropic", "ANTHROPIC", "api.anthropic.com", "/v1/messages", "x-api-key: "),
    ("deepseek", "DEEPSEEK", "api.deepseek.com", "/chat/completions", BEARER),
    (
        "google",
        "GEMINI",
        "generativelanguage.googleapis.com",
        "/v1beta/models/m:",
        "x-goog-api-key: ",
    ),
    ("groq", "GROQ", "api.groq.com", "/openai/v1/chat/completions", BEARER),
    ("mistral", "MISTRAL", "api.mistral.ai", "/v1/chat/completions", BEARER),
    ("openai", "OPENAI", "api.openai.com", "/v1/responses", BEARER),
    ("openai-responses", "OPENAI", "api.openai.com", "/v1/responses", BEARER),
    ("openrouter", "OPENROUTER", "openrouter.ai", "/api/v1/chat/completions", BEARER),
];
const BEARER: &str = "authorization: Bearer ";

/// Answers every CONNECT as `server`. Returns its URL and its certificate.
fn proxy_for(server: &Server) -> (String, String) {
    let names = PRESETS.iter().map(|preset| preset.2).chain(["model.test"]).map(String::from);
    let made = rcgen::generate_simple_self_signed(names.collect::<Vec<_>>()).unwrap();
    #[expect(deprecated, reason = "the other provider adds minutes of C to every build")]
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let address = server.base_url.split('/').nth(2).unwrap().to_owned();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let mut plain = TcpStream::connect(&address).unwrap();
            for socket in [&client, &plain] {
                socket.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
            }
            let mut tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client);
            while relay(&mut tls, &mut plain) && relay(&mut plain, &mut tls) {}
        }
    });
    (url, made.cert.pem())
}

fn relay(from: &mut impl Read, to: &mut impl Write) -> bool {
    let mut buffer = [0; 16_384];
    match from.read(&mut buffer) {
        Ok(count) => count > 0 && to.write_all(&buffer[..count]).and_then(|()| to.flush()).is_ok(),
        Err(error) => error.kind() == ErrorKind::WouldBlock,
    }
}

#[test]
fn https_goes_through_the_proxy_to_a_server_that_the_store_trusts() {
    let (case, server) = (Case::empty(), Server::new([Answer::text("Hello"), Answer::text("Hi")]));
    let (proxy, certificate) = proxy_for(&server);
    case.file("trusted.pem", certificate).file("other.pem", proxy_for(&server).1);
    let test = |provider: &str, entry: &str, store: &str, key: &str| {
        case.file(
            "home/config.yaml",
            format!("intelligences: {{ x: {{ provider: {provider}, model: m, reasoning: low }} }}"),
        );
        case.file("home/lockgate.yaml", format!("providers: {{ own: {{ plugin: openai, max-output-tokens: 99, base-url: '{entry}' }} }}"));
        let mut command = case.command(&["intelligence", "test", "x"]);
        command.env("HTTPS_PROXY", &proxy).env("SSL_CERT_FILE", case.path(store));
        case.run(command.env(format!("{key}_API_KEY"), Server::KEY))
    };
    let distrusted = test("own", "https://model.test/v1", "other.pem", "NO");
    assert_eq!((distrusted.code, server.heads().len()), (4, 0));
    assert_has(distrusted.stderr, "certificate");
    // This must hold before any real name is used, so that no request can leave the machine.
    assert_has(test("own", "https://model.test/v1", "trusted.pem", "NO").ok(), "Hello");

    test("own", "https://api.openai.com/v1", "trusted.pem", "NO").ok();
    let caps = server.bodies().into_iter();
    let caps =
        caps.map(|body| [body["max_tokens"].as_u64(), body["max_completion_tokens"].as_u64()]);
    assert_eq!(caps.collect::<Vec<_>>(), [[Some(99), None], [None, Some(99)]]);

    for (preset, key, host, path, header) in PRESETS {
        assert_has(
            test(preset, "https://model.test", "trusted.pem", key).stderr,
            "no answer is left",
        );
        let head = server.heads().pop().unwrap();
        assert!(head.starts_with(path), "{head}");
        assert_has(&head, format!("host: {host}\n"));
        assert_has(&head, format!("{header}{}\n", Server::KEY));
    }
}
