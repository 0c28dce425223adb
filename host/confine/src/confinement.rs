//! Finding out which tier this machine has.
//!
//! Only a whole launch shows that. Ubuntu, for one, lets a namespace be made and then not be used.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::disk::DiskUse;
use crate::launch::{Bounds, Ending, Launch, Place, Source, Tier};
use crate::run::{Launcher, Watch};

/// The best confinement that this machine has.
#[derive(Clone, Copy, Debug)]
pub struct Confinement {
    pub tier: Tier,
    /// Whether a place can be a [`Source::Overlay`].
    pub has_overlays: bool,
}

/// The result of a trial launch in each tier. An error says why that one failed.
pub struct Trials {
    pub namespaces: Result<(), String>,
    pub overlays: Result<(), String>,
    pub landlock: Result<(), String>,
}

impl Trials {
    /// Tries every tier. `scratch` is the folder that commands' files will be in.
    pub fn run(launcher: &Launcher, scratch: &Path) -> Self {
        Self {
            namespaces: try_tier(launcher, scratch, Tier::Namespaces, false),
            overlays: try_tier(launcher, scratch, Tier::Namespaces, true),
            landlock: try_tier(launcher, scratch, Tier::Landlock, false),
        }
    }

    pub fn best(&self) -> Option<Confinement> {
        let tier = match (&self.namespaces, &self.landlock) {
            (Ok(()), _) => Tier::Namespaces,
            (_, Ok(())) => Tier::Landlock,
            _ => return None,
        };
        Some(Confinement { tier, has_overlays: self.overlays.is_ok() })
    }
}

impl Confinement {
    /// Finds the best confinement, or says how each tier failed. Most machines take one launch.
    pub fn find(launcher: &Launcher, scratch: &Path) -> Result<Self, Trials> {
        if try_tier(launcher, scratch, Tier::Namespaces, true).is_ok() {
            return Ok(Self { tier: Tier::Namespaces, has_overlays: true });
        }
        let trials = Trials::run(launcher, scratch);
        trials.best().ok_or(trials)
    }
}

fn try_tier(launcher: &Launcher, scratch: &Path, tier: Tier, overlay: bool) -> Result<(), String> {
    let launch = || {
        let folder = TempDir::with_prefix_in("lockgate-", scratch)?;
        let [lower, upper, work] = ["lower", "upper", "work"].map(|name| folder.path().join(name));
        [&lower, &upper, &work].into_iter().try_for_each(fs::create_dir)?;
        let mut places = vec![Place::new("/written", Source::Write(lower.clone()))];
        let own_work = work.join("work");
        places.extend(overlay.then(|| Place::new("/both", Source::Overlay { lower, upper, work })));
        let bounds = Bounds { memory_bytes: 1 << 30, disk_bytes: 1 << 30, output_bytes: 1 << 20 };
        let disk = &mut DiskUse::of(folder.path().into());
        let watch = Watch { printed: &Default::default(), disk, should_stop: &|| false };
        let ending = launcher.run(Launch { tier, command: None, places, bounds }, watch);
        // An overlay leaves an empty folder that its owner may not enter.
        let _ = fs::remove_dir(own_work);
        ending
    };
    match launch().map_err(|error: anyhow::Error| format!("{error:#}"))? {
        Ending::Exited { code: 0, .. } => Ok(()),
        Ending::NotConfined(why) | Ending::NotStarted(why) => Err(why),
        other => Err(format!("a trial launch ended as {other:?}")),
    }
}
