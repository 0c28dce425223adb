//! What reviewers have asked for, and which of it is still open.

use std::collections::HashSet;

use lockgate_record::Event;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(super) struct Ledger {
    /// The path of the loop or the item that keeps this ledger.
    pub path: String,
    obligations: Mutex<Vec<Obligation>>,
    /// The paths of the visits that have ruled on it.
    pub verdicts: Mutex<Vec<String>>,
}

struct Obligation {
    id: String,
    text: String,
    /// The address of the node that raised it, which alone can close it.
    by: String,
    is_open: bool,
}

/// What earlier runs settled, for one verdict.
#[derive(Default)]
pub(super) struct Precedent {
    /// The ids that this verdict gave to the obligations that it raised.
    pub ids: Vec<String>,
    pub approved: Option<bool>,
    /// The ids that any verdict gave, which a new obligation must not have.
    pub taken: HashSet<String>,
}

impl Ledger {
    pub fn new(path: &str) -> Self {
        Self { path: path.into(), obligations: Mutex::default(), verdicts: Mutex::default() }
    }

    /// What `<id>.ledger` reads.
    pub fn open(&self) -> Value {
        let all = self.obligations.lock();
        all.iter()
            .filter(|one| one.is_open)
            .map(|one| json!({ "id": one.id, "text": one.text }))
            .collect()
    }

    pub fn closable_by(&self, node: &str) -> Vec<String> {
        let all = self.obligations.lock();
        all.iter().filter(|one| one.is_open && one.by == node).map(|one| one.id.clone()).collect()
    }

    /// Enters `node`'s call of `verdict`. Returns the node's output, and the events to record.
    pub fn rule(&self, node: &str, call: &Value, precedent: Precedent) -> (Value, Vec<Event>) {
        let texts =
            |key: &str| call[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut all = self.obligations.lock();
        let mut events = Vec::new();
        for one in all.iter_mut().filter(|one| one.is_open && one.by == node) {
            if texts("resolved").any(|id| id == one.id) {
                one.is_open = false;
                events.push(Event::ObligationClosed {
                    ledger: self.path.clone(),
                    id: one.id.clone(),
                });
            }
        }
        let Precedent { ids, approved, mut taken } = precedent;
        taken.extend(all.iter().map(|one| one.id.clone()));
        let unused = (1u64..).map(|number| format!("o{number}")).filter(|id| !taken.contains(id));
        for (text, id) in texts("raised").map(str::to_owned).zip(ids.into_iter().chain(unused)) {
            events.push(Event::ObligationRaised {
                ledger: self.path.clone(),
                id: id.clone(),
                text: text.clone(),
            });
            all.push(Obligation { id, text, by: node.into(), is_open: true });
        }
        // By id, so that a resumed run reads them in the order that they were first raised in.
        all.sort_by(|one, other| (one.id.len(), &one.id).cmp(&(other.id.len(), &other.id)));
        let is_clear = call["approved"] == true && all.iter().all(|one| !one.is_open);
        let mut output = json!({ "approved": approved.unwrap_or(is_clear) });
        if call["remarks"].is_string() {
            output["remarks"] = call["remarks"].clone();
        }
        (output, events)
    }
}
