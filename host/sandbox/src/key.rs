//! A provider's key, and taking it out of whatever a server sends back.

/// A secret that only the host holds. It has no `Debug`, so it cannot be logged by accident.
#[derive(Clone, PartialEq)]
pub struct ApiKey {
    /// For each character of the key: itself, and how it may be escaped in a JSON string or a URL.
    spellings: Vec<Vec<String>>,
    pub(crate) marker: String,
    /// Whether replacing it everywhere would garble a model's reply.
    pub(crate) is_placeholder: bool,
}

/// A shorter value, such as `none`, is a placeholder.
const SHORTEST_REAL: usize = 8;
/// A value that has only these words, such as `sk-no-key-required`, is a placeholder too.
const PLACEHOLDER_WORDS: &str = "any anything api apikey change changeme dummy empty fake here \
    ignored key llama lm lmstudio local me needed no nokey none not notneeded ollama openai \
    placeholder required sk studio token unused used value your 123 1234 abc123 12345678";

/// How the start of some bytes compares with the key.
enum KeyMatch {
    /// The bytes start with the key, which is spelt in this many of them.
    Key(usize),
    /// The bytes end before it is known whether they are the key.
    Unfinished,
    Other,
}

impl ApiKey {
    /// Whether `value` only fills the place of a key, for a server that needs none.
    pub fn is_placeholder_value(value: &str) -> bool {
        let is_filler = |word: &str| {
            word.chars().all(|c| c.eq_ignore_ascii_case(&'x'))
                || PLACEHOLDER_WORDS
                    .split_whitespace()
                    .any(|known| known.eq_ignore_ascii_case(word))
        };
        value.len() < SHORTEST_REAL || value.split(['-', '_', ' ']).all(is_filler)
    }

    /// `marker` stands in for the key in responses. It is `None` if the key is empty or not ASCII.
    pub(crate) fn new(marker: String, secret: &str) -> Option<Self> {
        let spell = |c: char| {
            let n = u32::from(c);
            let mut forms = vec![
                c.into(),
                format!("\\u{n:04x}"),
                format!("\\u{n:04X}"),
                format!("%{n:02x}"),
                format!("%{n:02X}"),
            ];
            forms.extend("/\"\\".contains(c).then(|| format!("\\{c}")));
            forms.dedup();
            forms
        };
        let spellings = secret.chars().map(spell).collect();
        let is_placeholder = Self::is_placeholder_value(secret);
        (!secret.is_empty() && secret.is_ascii()).then_some(Self {
            spellings,
            marker,
            is_placeholder,
        })
    }

    pub(crate) fn redact(&self, bytes: &[u8]) -> Vec<u8> {
        let mut pending = Vec::new();
        [self.redact_chunk(&mut pending, bytes), pending].concat()
    }

    /// Redacts the next chunk of a stream. An ending that could be the start of the key waits in
    /// `pending` for the chunk after it.
    pub(crate) fn redact_chunk(&self, pending: &mut Vec<u8>, chunk: &[u8]) -> Vec<u8> {
        pending.extend(chunk);
        let first = self.spellings[0][0].as_bytes()[0];
        let mut ready = Vec::new();
        let mut rest = pending.as_slice();
        loop {
            let plain = memchr::memchr3(first, b'\\', b'%', rest).unwrap_or(rest.len());
            ready.extend(&rest[..plain]);
            rest = &rest[plain..];
            let (kept, len) = match self.compare(rest) {
                KeyMatch::Key(len) => (self.marker.as_bytes(), len),
                KeyMatch::Other => (&rest[..1], 1),
                KeyMatch::Unfinished => break,
            };
            ready.extend(kept);
            rest = &rest[len..];
        }
        *pending = rest.to_vec();
        ready
    }

    fn compare(&self, bytes: &[u8]) -> KeyMatch {
        let mut ends = vec![0];
        let mut ran_out = false;
        for forms in &self.spellings {
            let tries =
                ends.iter().flat_map(|&end| forms.iter().map(move |form| (end, form.as_bytes())));
            ran_out |= tries.clone().any(|(end, form)| {
                form.len() > bytes.len() - end && form.starts_with(&bytes[end..])
            });
            ends = tries
                .filter(|(end, form)| bytes[*end..].starts_with(form))
                .map(|(end, form)| end + form.len())
                .collect();
            ends.dedup();
            if ends.is_empty() {
                return if ran_out { KeyMatch::Unfinished } else { KeyMatch::Other };
            }
        }
        KeyMatch::Key(ends[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_removed_however_the_stream_is_split() {
        let key = ApiKey::new("[$KEY]".into(), "sk-sk/secret").unwrap();
        let body = br"sk-sk-sk/secret and sk-sk\/secret, sk-sk%2Fsecret, \u0073k\u002Dsk\u002fsecret, sk-s";
        for size in 1..body.len() {
            let mut pending = Vec::new();
            let mut out: Vec<u8> =
                body.chunks(size).flat_map(|chunk| key.redact_chunk(&mut pending, chunk)).collect();
            out.extend(pending);
            assert_eq!(
                String::from_utf8(out).unwrap(),
                "sk-[$KEY] and [$KEY], [$KEY], [$KEY], sk-s"
            );
        }
    }
}
