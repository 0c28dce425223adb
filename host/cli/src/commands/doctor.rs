//! `doctor`: how this machine would confine a native program.

use lockgate_runtime::{Confinement, Runtime, Tier, Trials, WHAT_TO_ENABLE};

use crate::error::Error;
use crate::json::home::{Doctor, Trial};
use crate::out::Out;
use crate::text;

/// Returns 1 if the machine has neither tier.
pub fn doctor(runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let trials = runtime.try_confinement().map_err(Error::home)?;
    let best = trials.best();
    let data = Doctor {
        tier: best.map(|best| best.tier.to_string()),
        namespaces: Trial::of(&trials.namespaces),
        overlays: Trial::of(&trials.overlays),
        landlock: Trial::of(&trials.landlock),
    };
    out.answer(data, || format!("{}\n\n{}", table(&trials), verdict(best)))?;
    Ok(best.is_none().into())
}

fn table(Trials { namespaces, overlays, landlock }: &Trials) -> String {
    let mut rows = vec![("Namespaces", namespaces)];
    rows.extend(namespaces.is_ok().then_some(("Overlays", overlays)));
    rows.push(("Landlock", landlock));
    text::table(rows.into_iter().map(|(name, trial)| {
        [name.into(), trial.as_ref().map_or_else(|why| format!("no: {why}"), |()| "yes".into())]
    }))
}

fn verdict(best: Option<Confinement>) -> String {
    let cold_builds =
        "Commands cannot start from your own build folders, so the first build is a whole one.";
    match best {
        Some(Confinement { tier: Tier::Namespaces, has_overlays: true }) => {
            "--allow-exec uses the namespaces tier.".into()
        }
        Some(Confinement { tier: Tier::Namespaces, .. }) => format!(
            "--allow-exec uses the namespaces tier.\n{cold_builds} To change that, set TMPDIR to a \
             folder that is not itself on an overlay."
        ),
        Some(Confinement { tier: Tier::Landlock, .. }) => format!(
            "--allow-exec uses the landlock tier.\nTests that open a socket, or use /proc or /dev/shm, \
             fail there. {cold_builds}\nFor the namespaces tier, allow unprivileged user namespaces \
             (on Ubuntu: `sysctl kernel.apparmor_restrict_unprivileged_userns=0`)."
        ),
        None => format!(
            "This machine has neither tier, so --allow-exec is refused. All else works.\n{WHAT_TO_ENABLE}"
        ),
    }
}
