//! Telling one version of a file on the host from another, without reading it.

use std::time::{Duration, SystemTime};

use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    len: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        Self { inode: found.ino(), len: found.len(), changed: (found.ctime(), found.ctime_nsec()) }
    }

    /// Whether a write after `time` is sure to give the file another stamp. The clock of a filesystem
    /// moves in ticks, and on some in whole seconds.
    pub fn is_settled_by(&self, time: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick =
            if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| changed + tick < time)
    }
}
