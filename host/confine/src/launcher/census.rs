//! Counting a command's processes, threads and memory. Without cgroups, this is how they are bounded.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Pid;

use super::fork::SignalFence;
use crate::launch::{Bounds, Launch, PassedLimit, Tier};

/// The first bound that the command's processes have passed. A process that ends meanwhile counts
/// for nothing.
pub(super) fn passed_limit(launch: &Launch, fence: &SignalFence) -> Option<PassedLimit> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let most = Bounds::PROCESSES as usize;
    let processes: Vec<Pid> = ids.filter(|id| fence.holds(*id)).take(most + 1).collect();
    if processes.len() > most {
        return Some(PassedLimit::Processes);
    }
    let statuses: Vec<String> = processes.iter().map(|id| status_of(*id)).collect();
    if statuses.iter().map(|status| sum(status, &["Threads"])).sum::<u64>() > Bounds::THREADS {
        return Some(PassedLimit::Threads);
    }
    let nameless = nameless_files(&processes);
    if nameless.disk_bytes > launch.bounds.disk_bytes {
        return Some(PassedLimit::Disk);
    }
    let in_files = nameless.memory_bytes + shared_memory_bytes(launch.tier);
    let is_over = |kib: u64| (kib << 10) + in_files > launch.bounds.memory_bytes;
    let rough = statuses.iter().map(|status| sum(status, &["RssAnon", "RssShmem", "VmSwap"]));
    // The rough figure counts a page once for each process that shares it. The exact one is slow.
    let exact = processes.iter().zip(rough.clone()).map(|(id, rough)| {
        let shares = read(*id, "smaps_rollup").filter(|text| text.contains("Pss_Anon"));
        shares.map_or(rough, |shares| sum(&shares, &["Pss_Anon", "Pss_Shmem", "SwapPss"]))
    });
    (is_over(rough.sum()) && is_over(exact.sum())).then_some(PassedLimit::Memory)
}

fn read(process: Pid, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/{file}", process.as_raw_nonzero())).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// A process whose first thread has ended shows its memory only under the others.
fn status_of(process: Pid) -> String {
    let tells_memory = |status: &String| status.contains("\nRssAnon:");
    let of_a_thread = || {
        let threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_nonzero())).ok()?;
        let file = |thread: fs::DirEntry| format!("task/{}/status", thread.file_name().display());
        threads.flatten().filter_map(|thread| read(process, &file(thread))).find(tells_memory)
    };
    read(process, "status").filter(tells_memory).or_else(of_a_thread).unwrap_or_default()
}

/// Adds up the lines of the form `NAME: NUMBER` that have one of `names`.
fn sum(text: &str, names: &[&str]) -> u64 {
    let lines = text.lines().filter_map(|line| line.split_once(':'));
    let values = lines.filter(|(name, _)| names.contains(name));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}

/// What is in the command's own `/dev/shm`, which only the namespace tier has.
fn shared_memory_bytes(tier: Tier) -> u64 {
    let found = rustix::fs::statvfs("/dev/shm").ok().filter(|_| tier == Tier::Namespaces);
    found.map_or(0, |found| (found.f_blocks - found.f_bfree) * found.f_frsize)
}

#[derive(Default)]
struct NamelessFiles {
    memory_bytes: u64,
    disk_bytes: u64,
}

/// Measures the open files that are in no folder: those in memory, and those that were deleted.
fn nameless_files(processes: &[Pid]) -> NamelessFiles {
    let tables =
        processes.iter().map(|id| fs::read_dir(format!("/proc/{}/fd", id.as_raw_nonzero())));
    let mut files = HashMap::new();
    for path in tables.flatten().flatten().flatten().map(|entry| entry.path()) {
        if let Ok(found) = path.metadata()
            && found.is_file()
            && found.nlink() == 0
        {
            files.insert((found.dev(), found.ino()), (found.blocks() * 512, path));
        }
    }
    let mut total = NamelessFiles::default();
    for (bytes, path) in files.into_values() {
        let is_in_memory =
            path.read_link().is_ok_and(|it| it.to_string_lossy().starts_with("/memfd:"));
        *(if is_in_memory { &mut total.memory_bytes } else { &mut total.disk_bytes }) += bytes;
    }
    total
}
