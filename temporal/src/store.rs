//! The object store, whose keys are paths with `/` between their names.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone)]
pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    /// `place` is a folder, or `s3://BUCKET/PREFIX`. S3 is set up by the usual `AWS_` variables.
    /// A request to S3 that fails is tried again for about `patience`.
    pub fn open(place: &str, patience: Duration) -> anyhow::Result<Self> {
        let open = || -> anyhow::Result<Arc<dyn ObjectStore>> {
            let Some(rest) = place.strip_prefix("s3://") else {
                anyhow::ensure!(!place.contains("://"), "it is neither a folder nor s3://BUCKET");
                std::fs::create_dir_all(place)?;
                return Ok(Arc::new(LocalFileSystem::new_with_prefix(place)?));
            };
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            anyhow::ensure!(!bucket.is_empty(), "it names no bucket");
            let retry =
                RetryConfig { max_retries: 1000, retry_timeout: patience, ..Default::default() };
            let bucket =
                AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build()?;
            Ok(Arc::new(PrefixStore::new(bucket, Path::parse(prefix)?)))
        };
        open().map(Self).with_context(|| format!("the store {place} cannot be used"))
    }

    pub async fn put(&self, key: &str, bytes: Vec<u8>) -> anyhow::Result<()> {
        self.0.put(&Path::parse(key)?, bytes.into()).await.map(drop).map_err(failed)
    }

    pub async fn get(&self, key: &str) -> anyhow::Result<Vec<u8>> {
        let found = self.0.get(&Path::parse(key)?).await.map_err(failed)?;
        Ok(found.bytes().await.map_err(failed)?.into())
    }

    pub async fn put_json(&self, key: &str, value: &impl Serialize) -> anyhow::Result<()> {
        self.put(key, serde_json::to_vec(value)?).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, key: &str) -> anyhow::Result<T> {
        serde_json::from_slice(&self.get(key).await?)
            .with_context(|| format!("the store's {key} is damaged"))
    }

    /// What follows `folder/` in each key that starts so, in order.
    pub async fn list(&self, folder: &str) -> anyhow::Result<Vec<String>> {
        let listing = self.0.list(Some(&Path::parse(folder)?));
        let objects: Vec<_> = listing.try_collect().await.map_err(failed)?;
        let inside =
            |key: &Path| Some(key.as_ref().strip_prefix(folder)?.strip_prefix('/')?.to_owned());
        let mut keys = Vec::from_iter(objects.iter().filter_map(|object| inside(&object.location)));
        keys.sort();
        Ok(keys)
    }
}

/// The library's message quotes its causes, so a chain would repeat them.
fn failed(error: object_store::Error) -> anyhow::Error {
    anyhow::anyhow!("the store has failed: {error}")
}
