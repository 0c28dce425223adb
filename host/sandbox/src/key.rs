//! A provider's key, and taking it out of whatever a server sends back.

use http::{HeaderName, HeaderValue};
use memchr::memmem;

/// Keys shorter than this are placeholders such as `none`, and are also ordinary words.
const SHORTEST_REAL_KEY: usize = 8;

/// A secret that only the host holds. It has no `Debug`, so it cannot be logged by accident.
#[derive(Clone)]
pub struct Key {
    pub(crate) header: HeaderName,
    pub(crate) value: HeaderValue,
    /// The key as it is, and as it may be spelt in a JSON string or a URL.
    spellings: Vec<Vec<u8>>,
    marker: String,
}

impl Key {
    /// A key sent in `header`, as a bearer token if that is `Authorization`. `name` stands in for it
    /// in responses.
    pub fn new(name: &str, header: HeaderName, secret: &str) -> Option<Self> {
        let scheme = if header == http::header::AUTHORIZATION { "Bearer " } else { "" };
        let mut value = HeaderValue::from_str(&format!("{scheme}{secret}")).ok()?;
        value.set_sensitive(true);
        let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let mut spellings = vec![secret.to_owned(), secret.replace('/', "\\/"), in_url];
        spellings.sort();
        spellings.dedup();
        let spellings = spellings.into_iter().map(String::into_bytes).collect();
        let marker = format!("[${name}]");
        (!secret.is_empty()).then_some(Self { header, value, spellings, marker })
    }

    /// Whether replacing it everywhere would garble a model's reply.
    pub(crate) fn is_placeholder(&self) -> bool {
        self.spellings.iter().any(|spelling| spelling.len() < SHORTEST_REAL_KEY)
    }

    pub(crate) fn redact(&self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for spelling in &self.spellings {
            let (mut redacted, mut copied) = (Vec::new(), 0);
            for at in memmem::find_iter(&bytes, spelling) {
                redacted.extend([&bytes[copied..at], self.marker.as_bytes()].concat());
                copied = at + spelling.len();
            }
            redacted.extend(&bytes[copied..]);
            bytes = redacted;
        }
        bytes
    }

    /// Redacts the next chunk of a stream. An ending that could be the start of the key waits in
    /// `held` for the chunk after it.
    pub(crate) fn redact_chunk(&self, held: &mut Vec<u8>, chunk: &[u8]) -> Vec<u8> {
        held.extend(chunk);
        let mut ready = self.redact(held);
        let unfinished = self.spellings.iter().filter_map(|spelling| {
            (1..spelling.len()).rev().find(|&len| ready.ends_with(&spelling[..len]))
        });
        *held = ready.split_off(ready.len() - unfinished.max().unwrap_or(0));
        ready
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_removed_however_the_stream_is_split() {
        let key = Key::new("KEY", http::header::AUTHORIZATION, "sk-sk/secret").unwrap();
        let body = br"sk-sk-sk/secret and sk-sk\/secret, sk-sk%2Fsecret, sk-s";
        for size in 1..body.len() {
            let mut held = Vec::new();
            let mut out: Vec<u8> =
                body.chunks(size).flat_map(|chunk| key.redact_chunk(&mut held, chunk)).collect();
            out.extend(held);
            assert_eq!(String::from_utf8(out).unwrap(), "sk-[$KEY] and [$KEY], [$KEY], sk-s");
        }
    }
}
