//! Waiting for processes to come and go.

use std::fs;
use std::time::Duration;

/// Whether any process has `mark` in its command line.
pub fn is_running(mark: &str) -> bool {
    let lines = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|it| fs::read(it.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(mark))
}

pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    (0..3000).any(|_| {
        holds() || {
            std::thread::sleep(Duration::from_millis(10));
            false
        }
    })
}

/// A number of seconds that no other test sleeps for.
pub fn own_seconds() -> String {
    format!("600.{}", rand::random::<u32>())
}
