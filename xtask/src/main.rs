//! The tasks of `cargo xtask`, which [`USAGE`] lists.

mod bashkit;
mod guests;
mod jq;
mod layers;
mod registry;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "usage: cargo xtask TASK
  build-guests   rebuild the committed components whose sources have changed
  check-guests   fail if there are any
  verify-guests  rebuild every component, and fail if any differs from the committed one
  lint-guests    run clippy on the guests, and on bashkit as it is patched
  check-layers   fail if a crate's top-level modules import each other in a circle
  build-release  build the binary of a release, which carries the built-ins as native code";

fn main() -> Result<()> {
    // It is read now and not at build time, since several checkouts may share one build folder.
    let own = env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
    env::set_current_dir(Path::new(&own).join(".."))?;
    match env::args().nth(1).as_deref() {
        Some("build-guests") => guests::build_stale(),
        Some("check-guests") => guests::check(),
        Some("verify-guests") => guests::verify(),
        Some("lint-guests") => guests::lint(),
        Some("check-layers") => layers::check(),
        Some("build-release") => build_release(),
        _ => bail!(USAGE),
    }
}

fn target_dir() -> Result<PathBuf> {
    let target_dir = env::var_os("CARGO_TARGET_DIR").map_or("target".into(), PathBuf::from);
    Ok(std::path::absolute(target_dir)?)
}

fn build_release() -> Result<()> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).output()?.stdout;
    let precompiled = target_dir()?.join("precompiled-builtins");
    run(Command::new("cargo")
        .args(["run", "--locked", "--example", "precompile", "--", str::from_utf8(&host)?.trim()])
        .arg(&precompiled))?;
    run(Command::new("cargo")
        .args(["build", "--locked", "--release", "--features", "lockgate/precompiled"])
        .env("LOCKGATE_PRECOMPILED", precompiled))
}

fn run(command: &mut Command) -> Result<()> {
    // Build scripts watch these, so xtask's own would have cargo build their crates again.
    let is_own =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    env::vars().map(|(name, _)| name).filter(is_own).for_each(|name| _ = command.env_remove(name));
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(())
}
