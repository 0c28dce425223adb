//! What makes a file a secret.

use lockgate_sandbox::fs::Secret;

/// The kinds are in order of weight. No grant opens the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SecretKind {
    WellKnownName,
    PrivateKey,
    ProviderKey,
}

impl SecretKind {
    pub const fn reason(self) -> &'static str {
        match self {
            Self::WellKnownName => "it is a well-known secret file",
            Self::PrivateKey => "it holds a private key",
            Self::ProviderKey => "it holds a provider's key, which no guest can be given",
        }
    }
}

impl From<SecretKind> for Secret {
    fn from(kind: SecretKind) -> Self {
        Self {
            reason: kind.reason(),
            is_known_by_name: kind == SecretKind::WellKnownName,
            can_be_revealed: kind != SecretKind::ProviderKey,
        }
    }
}
