//! The files that are secret by what they hold: a private key, or a provider's key.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use lockgate_sandbox::ApiKey;
use memchr::memmem;
use parking_lot::RwLock;
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use super::secret_kind::SecretKind;

const PIECE_BYTES: u64 = 4 << 20;
/// Pieces overlap by more than the length of any key, so that none is missed at a boundary.
const OVERLAP_BYTES: usize = 64 << 10;

const SOURCE_EXTENSIONS: &str = "bash c cc cjs clj cpp cs cxx dart erl ex exs fs go groovy h hpp \
    hs java jl js jsx kt kts lua m mjs ml mm nim php pl pm ps1 py pyi r rb rs scala sh sql svelte \
    swift tf ts tsx vb vue wasm zig zsh";

/// Each of the patterns below has one of these texts in it, and they are much faster to look for.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"PRIVATE KEY|PuTTY-User-Key|AGE-SECRET-KEY-|LS0tLS1CRUdJTi|"kty""#)
        .expect("the pattern is valid")
});

/// A marker alone, as in a parser or a manual, is no key: the key's own characters must follow it.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // PEM, OpenSSH, SSH2 and PGP, as they are or quoted in JSON, YAML or XML.
        r#"BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-----?(?:[\s"',>#+]|\\+[rn]|&#x?[0-9A-Da-d]+;|[A-Z][A-Za-z-]+: [^\n]*)*(?:[A-Za-z0-9+]|\\?/){40}[A-Za-z0-9+/=\\\s"',>#&;]*-----? ?END "#,
        r"PuTTY-User-Key-File-\d: (?s:.)*Private-Lines: \d+\s+[A-Za-z0-9+/]{40}",
        r"AGE-SECRET-KEY-1[0-9A-Z]{58}",
        // A PEM key in base64 once more, as Kubernetes keeps it: plain, encrypted, RSA, EC and
        // OpenSSH.
        r"LS0tLS1CRUdJTi(?:BQUklWQVRF|BFTkNSWVBURUQg|BSU0EgUFJJVkFU|BFQyBQUklWQVRF|BPUEVOU1NIIFBSSVZB)(?:[A-Za-z0-9+/]\s*){100}",
        // A JSON Web Key, whose private part is `d`.
        r#""kty"[^{}]*"d"\s*:\s*"[\w-]{40}|"d"\s*:\s*"[\w-]{40}[^{}]*"kty""#,
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the patterns are valid")
});

/// The values of the operator's provider keys. It has no `Debug`, so that they cannot be logged.
#[derive(Clone, Default)]
pub struct ProviderKeys(Arc<RwLock<BTreeSet<String>>>);

impl ProviderKeys {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let keys = Self::default();
        values.into_iter().for_each(|value| keys.add(&value));
        keys
    }

    /// Adds a key to every clone of this set. A placeholder is left out, since ordinary files hold
    /// those too.
    pub fn add(&self, value: &str) {
        if !ApiKey::is_placeholder_value(value.trim()) {
            self.0.write().insert(value.trim().into());
        }
    }

    /// A hash that tells this set of keys from another.
    pub fn sha256(&self) -> String {
        let lines: String = self.0.read().iter().map(|key| format!("{key}\n")).collect();
        hex::encode(Sha256::digest(lines))
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.0.read().iter().any(|key| memmem::find(bytes, key.as_bytes()).is_some())
    }

    /// Reads the file `path` from `content`, gives each piece to `sink` once, and says what secret
    /// it holds.
    pub(super) fn scan(
        &self,
        path: &str,
        mut content: impl Read,
        mut sink: impl FnMut(&[u8]),
    ) -> io::Result<Option<SecretKind>> {
        let mut window = Vec::new();
        let mut found = None;
        let mut kind = None;
        loop {
            let overlap = window.len();
            let count = content.by_ref().take(PIECE_BYTES).read_to_end(&mut window)?;
            sink(&window[overlap..]);
            let kind = *kind.get_or_insert_with(|| ContentKind::of(path, &window));
            found = found.max(self.secret_in(&window, kind));
            if (count as u64) < PIECE_BYTES {
                return Ok(found);
            }
            window.drain(..window.len() - OVERLAP_BYTES);
        }
    }

    pub(super) fn scan_whole(&self, path: &str, content: &[u8]) -> Option<SecretKind> {
        self.secret_in(content, ContentKind::of(path, content))
    }

    fn secret_in(&self, bytes: &[u8], kind: ContentKind) -> Option<SecretKind> {
        let text: Cow<[u8]> = match kind {
            ContentKind::Utf16 => bytes.iter().copied().filter(|byte| *byte != 0).collect(),
            _ => bytes.into(),
        };
        let is_private = || match kind {
            ContentKind::DerKey => true,
            ContentKind::Source => false,
            ContentKind::Utf16 | ContentKind::Other => {
                HINT.is_match(&text) && PRIVATE_KEY.is_match(&text)
            }
        };
        if self.are_in(&text) {
            Some(SecretKind::ProviderKey)
        } else {
            is_private().then_some(SecretKind::PrivateKey)
        }
    }
}

#[derive(Clone, Copy)]
enum ContentKind {
    /// The file is code, which may hold a key for its tests and must stay readable.
    Source,
    /// A private key in its binary form.
    DerKey,
    Utf16,
    Other,
}

impl ContentKind {
    fn of(path: &str, start: &[u8]) -> Self {
        let is_bare_key = start.trim_ascii_start().starts_with(b"-----BEGIN ");
        if is_der_key(start) {
            Self::DerKey
        } else if start.starts_with(b"\xFF\xFE") || start.starts_with(b"\xFE\xFF") {
            Self::Utf16
        } else if (is_source_name(path) || start.starts_with(b"#!")) && !is_bare_key {
            Self::Source
        } else {
            Self::Other
        }
    }
}

pub(super) fn is_source_name(path: &str) -> bool {
    static KNOWN: LazyLock<Vec<&str>> = LazyLock::new(|| SOURCE_EXTENSIONS.split(' ').collect());
    let extension = Path::new(path).extension().unwrap_or_default();
    KNOWN.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Whether `bytes` are one ASN.1 sequence that starts as PKCS #1, PKCS #8, SEC 1 or PKCS #12 does.
fn is_der_key(bytes: &[u8]) -> bool {
    let (length, fields) = match bytes {
        [0x30, 0x82, high, low, fields @ ..] => (u16::from_be_bytes([*high, *low]), fields),
        [0x30, 0x81, length, fields @ ..] | [0x30, length @ ..=0x7F, fields @ ..] => {
            (u16::from(*length), fields)
        }
        _ => return false,
    };
    let has_version =
        matches!(fields, [2, 1, 0, 0x02 | 0x30, ..] | [2, 1, 1, 0x04, ..] | [2, 1, 3, 0x30, ..]);
    // An encrypted PKCS #8 key starts with its scheme instead, which is one of PKCS #5 or PKCS #12.
    let is_encrypted =
        matches!(fields, [0x30, _, 6, _, 0x2A, 0x86, 0x48, 0x86, 0xF7, 0x0D, 1, 5 | 12, ..]);
    (has_version || is_encrypted) && usize::from(length) == fields.len()
}
