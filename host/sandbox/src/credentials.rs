//! The headers that the host adds to a provider's requests, and the keys among their values.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::key::ApiKey;

/// A key that has been replaced is still taken out of responses, until this many have followed it.
const MAX_KEYS: usize = 32;

/// It has no `Debug`, so it cannot be logged by accident.
#[derive(Clone, Default)]
pub struct Credentials {
    pub(crate) headers: HeaderMap,
    pub(crate) keys: Vec<Arc<ApiKey>>,
}

#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("is not a header's name")]
    Name,
    #[error("must be one line of ASCII")]
    Value,
}

impl Credentials {
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), CredentialsError> {
        let name: HeaderName = name.parse().or(Err(CredentialsError::Name))?;
        let mut value = HeaderValue::from_str(value).or(Err(CredentialsError::Value))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    /// Has `marker` stand in for `secret` in whatever the server sends back.
    pub fn add_secret(&mut self, marker: String, secret: &str) -> Result<(), CredentialsError> {
        let key = ApiKey::new(marker, secret).ok_or(CredentialsError::Value)?;
        if !self.keys.iter().any(|known| **known == key) {
            self.keys.push(key.into());
        }
        Ok(())
    }

    /// Sends `secret` in `header`, as a bearer token if that is `Authorization`.
    pub fn set_key(
        &mut self,
        header: &str,
        marker: String,
        secret: &str,
    ) -> Result<(), CredentialsError> {
        let scheme = if header::AUTHORIZATION == header { "Bearer " } else { "" };
        self.set_header(header, &format!("{scheme}{secret}"))?;
        let is_earlier = |key: &Arc<ApiKey>| key.marker == marker;
        if self.keys.iter().filter(|key| is_earlier(key)).count() >= MAX_KEYS
            && let Some(oldest) = self.keys.iter().position(is_earlier)
        {
            self.keys.remove(oldest);
        }
        self.add_secret(marker, secret)
    }

    /// Takes every real key out of `bytes`.
    pub(crate) fn redact(&self, bytes: &[u8]) -> Vec<u8> {
        let real = self.keys.iter().filter(|key| !key.is_placeholder);
        real.fold(bytes.to_vec(), |bytes, key| key.redact(&bytes))
    }
}
