//! The Landlock rules. They are all of the Landlock tier's filesystem, and a second wall in the other.

use std::path::Path;

use anyhow::Context;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};

use super::fork::SignalFence;
use crate::launch::{Launch, Source, Tier};

pub(super) const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// What programs read to size their pools of threads. It tells of no process.
const MACHINE_FACTS: [&str; 4] = ["/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg"];

/// Below this version, signals get out.
const NEEDED: ABI = ABI::V6;
/// This version also keeps a command from the Unix sockets of others, in folders that it can see.
const WANTED: ABI = ABI::V9;

/// Puts the supervisor in a domain that restricts only its signals. The command's lies inside it.
pub(super) fn fence_signals() -> anyhow::Result<SignalFence> {
    let fence = || {
        // Any domain forbids moving a file between folders, unless it says otherwise.
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .scope(Scope::Signal)?
            .handle_access(AccessFs::Refer)?
            .create()?
            .add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?
            .restrict_self()?;
        anyhow::Ok(())
    };
    fence().ok().context("the kernel has no Landlock of version 6 or later")?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    SignalFence::check()
}

/// Restricts this process, and all that it starts, to the launch's places.
pub(super) fn restrict(launch: &Launch) -> anyhow::Result<()> {
    let mut readable: Vec<&Path> = Vec::new();
    let mut writable: Vec<&Path> = Vec::new();
    let mut rules = Ruleset::default();
    match launch.tier {
        Tier::Namespaces => {
            readable.push("/".as_ref());
            writable.extend(["/dev/shm", "/dev/pts"].map(Path::new));
            let is_written =
                |source: &Source| matches!(source, Source::Write(_) | Source::Overlay { .. });
            writable
                .extend(launch.places.iter().filter(|it| is_written(&it.source)).map(|it| &*it.at));
        }
        Tier::Landlock => {
            readable.extend(MACHINE_FACTS.map(Path::new));
            for place in &launch.places {
                match &place.source {
                    Source::Read(host) => readable.push(host),
                    Source::Write(host) => writable.push(host),
                    _ => {}
                }
            }
            rules = rules
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(AccessFs::from_all(NEEDED))?
                .handle_access(AccessNet::from_all(NEEDED))?
                .scope(Scope::from_all(NEEDED))?
                .set_compatibility(CompatLevel::BestEffort);
        }
    }
    // A command needs no right to reach the sockets that it has made itself.
    let never = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix;
    let changes = AccessFs::from_all(WANTED) & !never;
    rules
        .handle_access(AccessFs::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEEDED)))?
        .add_rules(path_beneath_rules(writable, changes))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::ReadFile | AccessFs::WriteFile))?
        .restrict_self()?;
    Ok(())
}
