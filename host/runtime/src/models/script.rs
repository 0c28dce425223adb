//! `--script FILE`: which reply an agent gets next. The scripted provider reads the reply itself.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use lockgate_record::ChildLink;
use parking_lot::Mutex;
use serde_json::{Value, json};

const MAX_SCRIPT_BYTES: u64 = 256 << 20;

pub(crate) enum Script {
    /// One queue for the whole run.
    Shared(Replies),
    /// Each agent reads its own array from the start.
    Keyed(BTreeMap<String, Vec<Value>>),
}

#[derive(Clone, Default)]
pub(crate) struct Replies(Arc<Mutex<VecDeque<Value>>>);

/// What a script's key can say about an agent.
pub(crate) struct ScriptKeys<'a> {
    pub flow: &'a str,
    pub stage: &'a str,
    pub repeat: Option<u32>,
    pub lineage: &'a [ChildLink],
}

impl Script {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        let file = std::fs::File::open(path).context("it cannot be read")?;
        file.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes).context("it cannot be read")?;
        ensure!(bytes.len() as u64 <= MAX_SCRIPT_BYTES, "it passes the limit of 256 MiB");
        let text = str::from_utf8(&bytes).context("it is not UTF-8")?;
        let json = serde_json::from_str(text.trim_start_matches('\u{FEFF}'));
        match json.context("it is not JSON")? {
            Value::Array(replies) => Ok(Self::Shared(Replies::of(replies))),
            keyed @ Value::Object(_) => Ok(Self::Keyed(
                serde_json::from_value(keyed).context("each key must hold an array")?,
            )),
            _ => bail!("it must be an array of replies, or an object of such arrays"),
        }
    }

    /// Every reply that is not plain text, as the provider's options, with its place in the file.
    pub fn structured(&self) -> Vec<(String, String)> {
        let numbered = |of: String, replies: Vec<Value>| {
            (1..)
                .zip(replies)
                .filter(|(_, reply)| !reply.is_string())
                .map(move |(number, reply)| (format!("reply {number}{of}"), options(reply)))
        };
        match self {
            Self::Shared(replies) => {
                numbered(String::new(), replies.0.lock().clone().into()).collect()
            }
            Self::Keyed(keyed) => keyed
                .iter()
                .flat_map(|(key, all)| numbered(format!(" of `{key}`"), all.clone()))
                .collect(),
        }
    }

    /// The replies under the first of `keys` that it has.
    pub fn replies_for(&self, keys: &[String]) -> Replies {
        let keyed = match self {
            Self::Shared(replies) => return replies.clone(),
            Self::Keyed(keyed) => keyed,
        };
        Replies::of(keys.iter().find_map(|key| keyed.get(key)).cloned().unwrap_or_default())
    }
}

impl ScriptKeys<'_> {
    /// Every key that fits, the most specific first: by how much it says, and then an item before a
    /// repeat before a flow. Of several items, the nearest comes first.
    pub fn keys(&self) -> Vec<String> {
        let or_none =
            |parts: Vec<String>| parts.into_iter().map(Some).chain([None]).collect::<Vec<_>>();
        let items =
            or_none(self.lineage.iter().rev().map(|child| format!("[{}]", child.item)).collect());
        let repeats = or_none(self.repeat.iter().map(|repeat| format!("#{repeat}")).collect());
        let flows = or_none(vec![format!("{}:", self.flow)]);
        let stage = Some(self.stage.to_owned());
        let mut keys = Vec::new();
        for item in &items {
            for repeat in &repeats {
                keys.extend(flows.iter().map(|flow| [flow, &stage, repeat, item]));
            }
        }
        keys.sort_by_key(|parts| parts.iter().filter(|part| part.is_none()).count());
        keys.iter().map(|parts| parts.iter().copied().flatten().cloned().collect()).collect()
    }
}

impl Replies {
    fn of(replies: Vec<Value>) -> Self {
        Self(Arc::new(Mutex::new(replies.into())))
    }

    /// The provider's options for the next turn.
    pub fn next(&self) -> Option<String> {
        self.0.lock().pop_front().map(options)
    }
}

fn options(reply: Value) -> String {
    json!({ "reply": reply }).to_string()
}
