//! The answers of the `doctor`, `home`, `intelligence` and `plugin` commands.

use lockgate_home::PluginKind;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HomeFacts<'a> {
    pub home: String,
    pub initialized: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation_id: Option<&'a str>,
    /// Each path by its name. They are written as an object, in this order.
    #[serde(serialize_with = "as_object")]
    pub paths: Vec<(&'static str, HomePath)>,
}

#[derive(Serialize)]
pub struct HomePath {
    pub path: Option<String>,
    pub exists: bool,
}

fn as_object<S: Serializer>(paths: &[(&str, HomePath)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(paths.iter().map(|(name, path)| (name, path)))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IntelligenceDefined<'a> {
    pub name: &'a str,
    pub provider: &'a str,
    pub model: &'a str,
    pub reasoning: &'a str,
    pub key_env: Option<&'a str>,
}

#[derive(Serialize)]
pub struct IntelligenceTested<'a> {
    pub name: &'a str,
    pub reply: &'a str,
    pub tokens: Option<u64>,
    pub milliseconds: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginRow<'a> {
    name: &'a str,
    kind: Option<PluginKind>,
    built_in: bool,
    sha256: Option<&'a str>,
}

impl<'a> PluginRow<'a> {
    /// Only a built-in plugin has no hash.
    pub fn new(name: &'a str, kind: PluginKind, sha256: Option<&'a str>) -> Self {
        Self { name, kind: Some(kind), built_in: sha256.is_none(), sha256 }
    }

    /// The row of an added plugin whose kind and hash cannot be read.
    pub fn damaged(name: &'a str) -> Self {
        Self { name, kind: None, built_in: false, sha256: None }
    }
}

#[derive(Serialize)]
pub struct PluginsWarmed<'a> {
    pub cache: &'a str,
}

#[derive(Serialize)]
pub struct Doctor<'a> {
    /// `namespaces` or `landlock`, or null with neither.
    pub tier: Option<String>,
    pub namespaces: Trial<'a>,
    pub overlays: Trial<'a>,
    pub landlock: Trial<'a>,
}

#[derive(Serialize)]
pub struct Trial<'a> {
    works: bool,
    problem: Option<&'a str>,
}

impl<'a> Trial<'a> {
    pub fn of(result: &'a Result<(), String>) -> Self {
        Self { works: result.is_ok(), problem: result.as_ref().err().map(String::as_str) }
    }
}
