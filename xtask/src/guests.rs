//! Building the committed components, and checking them against their sources.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::{bashkit, jq, registry, run, target_dir};

/// Each guest's folder under `guests/`, and where its component is committed. After a `:` comes the
/// name of one of a crate's several programs.
const GUESTS: [(&str, &str); 19] = [
    ("anthropic", "host/sandbox/builtins/anthropic.wasm.zst"),
    ("control", "host/sandbox/builtins/control.wasm.zst"),
    ("coreutils:dates", "host/sandbox/builtins/dates.wasm.zst"),
    ("coreutils:digests", "host/sandbox/builtins/digests.wasm.zst"),
    ("coreutils:utilities", "host/sandbox/builtins/utilities.wasm.zst"),
    ("documents:images", "host/sandbox/builtins/images.wasm.zst"),
    ("documents:pdf", "host/sandbox/builtins/pdf.wasm.zst"),
    ("gemini", "host/sandbox/builtins/gemini.wasm.zst"),
    ("jq", "host/sandbox/builtins/jq.wasm.zst"),
    ("openai-responses", "host/sandbox/builtins/openai-responses.wasm.zst"),
    ("openai", "host/sandbox/builtins/openai.wasm.zst"),
    ("scripted", "host/sandbox/builtins/scripted.wasm.zst"),
    ("shell", "host/sandbox/builtins/shell.wasm.zst"),
    ("files", "host/sandbox/builtins/files.wasm.zst"),
    ("examples/parse-log", "examples/access-log/flows/report/01-parse/stage.wasm"),
    ("fixtures/probe", "tests/fixtures/probe.wasm"),
    ("fixtures/spy-provider", "tests/fixtures/spy-provider.wasm"),
    ("fixtures/shout-tool", "tests/fixtures/shout-tool.wasm"),
    ("fixtures/typed-gate", "tests/fixtures/typed-gate.wasm"),
];
const SYSROOT_SCRIPT: &str = ".ci/guest-sysroot";
const SHARED_SOURCES: [&str; 5] =
    [SYSROOT_SCRIPT, "wit", "guests/sdk", "guests/Cargo.toml", "guests/Cargo.lock"];
/// One line for each guest: its name, the hash of its sources, the hash of its component.
const STAMPS: &str = "host/sandbox/builtins/stamps.txt";
const SOURCE_EXTENSIONS: [&str; 7] = ["c", "h", "lock", "patch", "rs", "toml", "wit"];
const TARGET: &str = "wasm32-wasip2";
/// Outside the guests' workspace, this copy's path would change the shell's bytes.
const PATCHED: &str = "guests/target/patched";

pub fn check() -> Result<()> {
    let names: Vec<&str> = stale()?.iter().map(|(name, _)| *name).collect();
    ensure!(names.is_empty(), "out of date: {names:?}; run `cargo xtask build-guests`");
    println!("{} committed guests match their sources", GUESTS.len());
    Ok(())
}

fn stale() -> Result<Vec<(&'static str, &'static str)>> {
    let stamps = fs::read_to_string(STAMPS).unwrap_or_default();
    let mut stale = Vec::new();
    for (name, committed) in GUESTS {
        if !Path::new(committed).exists() || !stamps.contains(&stamp(name, committed)?) {
            stale.push((name, committed));
        }
    }
    Ok(stale)
}

fn stamp(name: &str, committed: &str) -> Result<String> {
    let (folder, name) = name.split_once(':').unwrap_or((name, name));
    let own = format!("guests/{folder}");
    let mut sources = Sha256::new();
    for root in SHARED_SOURCES.into_iter().chain([own.as_str()]) {
        for entry in WalkDir::new(root).sort_by_file_name() {
            let path = entry?.into_path();
            let is_source =
                path.extension().is_some_and(|e| SOURCE_EXTENSIONS.iter().any(|x| e == *x));
            if is_source || path == Path::new(SYSROOT_SCRIPT) {
                sources.update(path.to_string_lossy().as_bytes());
                sources.update(Sha256::digest(fs::read(path)?));
            }
        }
    }
    let component = Sha256::digest(fs::read(committed)?);
    Ok(format!("{name} {} {}\n", hex::encode(sources.finalize()), hex::encode(component)))
}

/// Fetches the guests' dependencies, and returns the folder to build in.
fn prepare() -> Result<PathBuf> {
    // This also unpacks each crate, and brings the lock file up to date, which the stamps cover.
    let mut cargo = Command::new("cargo");
    run(cargo
        .current_dir("guests")
        .args(["metadata", "--format-version=1"])
        .stdout(Stdio::null()))?;
    target_dir()
}

/// A cargo command for the guests, which takes bashkit from the patched copy.
fn cargo(command: &str, target_dir: &Path) -> Result<Command> {
    let copy = bashkit::patched(&std::path::absolute(PATCHED)?)?;
    let mut cargo = Command::new("cargo");
    // Unlike `[patch]`, `paths` leaves the lock file alone.
    cargo.args([command, "--target", TARGET, "--config", &format!("paths=[{copy:?}]")]);
    cargo.current_dir("guests").env("CARGO_TARGET_DIR", target_dir);
    Ok(cargo)
}

pub fn lint() -> Result<()> {
    // `cargo clippy` would pass over bashkit, which is no member of the workspace.
    run(cargo("check", &prepare()?)?
        .args(["--locked", "--workspace", "--all-targets"])
        .env("RUSTC_WRAPPER", "clippy-driver")
        .env("RUSTFLAGS", "-Dwarnings"))
}

pub fn verify() -> Result<()> {
    // This also fails if fetching the dependencies has changed the lock file.
    prepare().and_then(|_| check())?;
    // Nothing that an earlier build has left is trusted.
    let fresh = tempfile::tempdir()?;
    let mut unlike = Vec::new();
    for (name, committed) in GUESTS {
        let mut bytes = fs::read(committed)?;
        if committed.ends_with(".zst") {
            bytes = zstd::decode_all(bytes.as_slice())?;
        }
        if build(name, fresh.path())? != bytes {
            unlike.push(committed);
        }
    }
    ensure!(unlike.is_empty(), "their sources give other bytes: {unlike:?}");
    println!("{} committed guests are what their sources give, byte for byte", GUESTS.len());
    Ok(())
}

pub fn build_stale() -> Result<()> {
    let target_dir = prepare()?;
    for (name, committed) in stale()? {
        let component = build(name, &target_dir)?;
        let bytes = match committed.ends_with(".zst") {
            true => zstd::encode_all(component.as_slice(), 19)?,
            false => component,
        };
        fs::write(committed, bytes).with_context(|| format!("writing {committed}"))?;
    }
    let stamps = GUESTS.iter().map(|(name, committed)| stamp(name, committed));
    Ok(fs::write(STAMPS, stamps.collect::<Result<String>>()?)?)
}

fn build(name: &str, target_dir: &Path) -> Result<Vec<u8>> {
    if name == "jq" {
        return jq::build(&target_dir.join("jq"));
    }
    // An edit to the script makes a new sysroot, and cargo then builds everything again.
    let recipe = hex::encode(Sha256::digest(fs::read(SYSROOT_SCRIPT)?));
    let sysroot = target_dir.join(format!("guest-sysroot-{recipe:.16}"));
    run(Command::new(SYSROOT_SCRIPT).arg(&sysroot))?;
    let (folder, program) = name.split_once(':').unzip();
    let folder = folder.unwrap_or(name);
    let package = folder.rsplit('/').next().unwrap_or(folder);
    // The builder's paths must stay out of the components' panic messages.
    let mut registries = registry::folders()?;
    registries
        .extend([std::path::absolute(PATCHED)?.display().to_string(), "target/patched".into()]);
    let flags = registries.iter().map(|path| format!("--remap-path-prefix={path}=/crates"));
    let flags = flags
        .chain(["-Ctarget-feature=+simd128".into(), format!("--sysroot={}", sysroot.display())]);
    run(cargo("build", target_dir)?
        .args(["--locked", "--release", "--package", package])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.collect::<Vec<_>>().join("\x1f")))?;
    let is_library = Path::new("guests").join(folder).join("src/lib.rs").exists();
    let file = match program {
        Some(program) => program.into(),
        None if is_library => package.replace('-', "_"),
        None => package.to_owned(),
    };
    Ok(fs::read(target_dir.join(TARGET).join("release").join(file + ".wasm"))?)
}
