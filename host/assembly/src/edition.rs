//! The rules that a workflow is read under.

/// A run records the edition that it ran under. Its own copy of the workflow is read under that
/// one for good, so that a stricter rule never stops a stored run from replaying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edition(pub u32);

impl Edition {
    /// The edition of a run that records none.
    pub const FIRST: Self = Self(1);
    /// From this edition on, a checklist's heading may have any case, backups and Markdown that is
    /// not UTF-8 are refused, a flow's check runs as a gate does, tools take loose arguments,
    /// and an empty reply is no output.
    pub const SECOND: Self = Self(2);
    pub const CURRENT: Self = Self::SECOND;
}
