//! Where in a run a node of the plan is met. One node can be met in many places.

use std::rc::Rc;

use crate::event::Attempt;
use crate::plan::{Plan, PlanNode, PlanShape};

/// A visit's path names a folder of the run, so no real one is longer.
const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone)]
pub(super) enum PlanPosition {
    /// Keys are whole names, and only the repeat of a loop tells their visits apart.
    Repeat(Option<u32>),
    /// Keys are segments, and this is what comes before them in a path.
    Under(Rc<str>),
    /// The position is deeper than any visit can be.
    Beyond,
}

impl PlanPosition {
    pub fn top(plan: &Plan) -> Self {
        if plan.has_paths { Self::Under("".into()) } else { Self::Repeat(None) }
    }

    /// What the record would call the visit of `node` here.
    pub fn attempt(&self, node: &PlanNode) -> Option<Attempt> {
        let key = node.key.as_ref()?;
        let (stage, repeat) = match self {
            Self::Repeat(repeat) => (key.clone(), *repeat),
            Self::Under(start) => (format!("{start}{key}"), None),
            Self::Beyond => return None,
        };
        Some(Attempt { stage, repeat, retry: 1 })
    }

    /// What the record would call the iteration or the item that this is the inside of.
    pub fn own_attempt(&self) -> Option<Attempt> {
        let Self::Under(start) = self else { return None };
        Some(Attempt { stage: start.strip_suffix('/')?.into(), repeat: None, retry: 1 })
    }

    pub fn inside(&self, node: &PlanNode) -> Self {
        self.below(node, "")
    }

    /// The position inside one repeat of the loop `node`, or one item of the map.
    pub fn round(&self, node: &PlanNode, number: u32) -> Self {
        match self {
            Self::Repeat(_) => Self::Repeat(Some(number)),
            _ => self.below(node, &numbered(node, number)),
        }
    }

    fn below(&self, node: &PlanNode, number: &str) -> Self {
        match (self, &node.key) {
            (Self::Under(start), Some(key)) if start.len() + key.len() > MAX_PATH_BYTES => {
                Self::Beyond
            }
            (Self::Under(start), Some(key)) => Self::Under(format!("{start}{key}{number}/").into()),
            _ => self.clone(),
        }
    }
}

/// The suffix of a numbered round: `[2]` for a map's item, and `#2` for a loop's repeat.
pub(super) fn numbered(node: &PlanNode, number: u32) -> String {
    match node.shape {
        PlanShape::Map { .. } => format!("[{number}]"),
        _ => format!("#{number}"),
    }
}
