//! `cargo xtask build-guests` rebuilds the committed components whose sources have changed.
//! `cargo xtask check-guests` fails if there are any.

mod bashkit;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// Each guest's crate under `guests/`, and where its component is committed.
const GUESTS: [(&str, &str); 13] = [
    ("anthropic", "host/sandbox/builtins/anthropic.wasm.zst"),
    ("control", "host/sandbox/builtins/control.wasm.zst"),
    ("files", "host/sandbox/builtins/files.wasm.zst"),
    ("gemini", "host/sandbox/builtins/gemini.wasm.zst"),
    ("openai-responses", "host/sandbox/builtins/openai-responses.wasm.zst"),
    ("openai", "host/sandbox/builtins/openai.wasm.zst"),
    ("scripted", "host/sandbox/builtins/scripted.wasm.zst"),
    ("shell", "host/sandbox/builtins/shell.wasm.zst"),
    ("examples/parse-log", "examples/access-log/flows/report/01-parse/stage.wasm"),
    ("fixtures/probe", "tests/fixtures/probe.wasm"),
    ("fixtures/spy-provider", "tests/fixtures/spy-provider.wasm"),
    ("fixtures/shout-tool", "tests/fixtures/shout-tool.wasm"),
    ("fixtures/typed-gate", "tests/fixtures/typed-gate.wasm"),
];
const SHARED_SOURCES: [&str; 4] = ["wit", "guests/sdk", "guests/Cargo.toml", "guests/Cargo.lock"];
/// One line for each guest: its name, the hash of its sources, the hash of its component.
const STAMPS: &str = "host/sandbox/builtins/stamps.txt";
const TARGET: &str = "wasm32-wasip2";

fn main() -> Result<()> {
    env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    match env::args().nth(1).as_deref() {
        Some("build-guests") => build_stale(),
        Some("check-guests") => {
            let names: Vec<&str> = stale()?.iter().map(|(name, _)| *name).collect();
            ensure!(names.is_empty(), "out of date: {names:?}; run `cargo xtask build-guests`");
            println!("{} committed guests match their sources", GUESTS.len());
            Ok(())
        }
        _ => bail!("usage: cargo xtask build-guests | check-guests"),
    }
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
    let own = format!("guests/{name}");
    let mut sources = Sha256::new();
    for root in SHARED_SOURCES.into_iter().chain([own.as_str()]) {
        for entry in WalkDir::new(root).sort_by_file_name() {
            let path = entry?.into_path();
            if path
                .extension()
                .is_some_and(|e| ["rs", "wit", "toml", "lock", "patch"].iter().any(|x| e == *x))
            {
                sources.update(path.to_string_lossy().as_bytes());
                sources.update(Sha256::digest(fs::read(path)?));
            }
        }
    }
    let component = Sha256::digest(fs::read(committed)?);
    Ok(format!("{name} {} {}\n", hex::encode(sources.finalize()), hex::encode(component)))
}

fn build_stale() -> Result<()> {
    // This also brings the lock file up to date, which the stamps cover.
    run(Command::new("cargo").current_dir("guests").arg("fetch"))?;
    let target_dir = env::var_os("CARGO_TARGET_DIR").map_or("target".into(), PathBuf::from);
    let target_dir = std::path::absolute(target_dir)?;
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
    let package = name.rsplit('/').next().unwrap_or(name);
    // The builder's paths must stay out of the components' panic messages.
    let mut registries = registries()?;
    let mut cargo = Command::new("cargo");
    if name == "shell" {
        let patched = target_dir.join("patched");
        let copy = bashkit::patched(&registries, &patched)?;
        // Unlike `[patch]`, this leaves the lock file alone.
        cargo.arg("--config").arg(format!("paths=[{copy:?}]"));
        registries.push(patched.display().to_string());
    }
    let flags = registries.iter().map(|path| format!("--remap-path-prefix={path}=/crates"));
    let flags = flags.chain(["-Ctarget-feature=+simd128".into()]);
    run(cargo
        .current_dir("guests")
        .args(["build", "--release", "--target", TARGET, "--package", package])
        .env("CARGO_TARGET_DIR", target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.collect::<Vec<_>>().join("\x1f")))?;
    let is_library = Path::new("guests").join(name).join("src/lib.rs").exists();
    let file = if is_library { package.replace('-', "_") } else { package.into() };
    let mut component = fs::read(target_dir.join(TARGET).join("release").join(file + ".wasm"))?;
    // The flags do not reach a standard library that was built from source on this machine.
    for path in &registries {
        while let Some(at) = memchr::memmem::find(&component, path.as_bytes()) {
            component[at..at + path.len()].fill(b'/');
        }
    }
    Ok(component)
}

/// The folders that cargo unpacks dependencies into.
fn registries() -> Result<Vec<String>> {
    let cargo_home = PathBuf::from(env::var_os("CARGO_HOME").context("run this through cargo")?);
    let folders = WalkDir::new(cargo_home.join("registry/src")).min_depth(1).max_depth(1);
    folders
        .sort_by_file_name()
        .into_iter()
        .map(|folder| Ok(folder?.path().display().to_string()))
        .collect()
}

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(())
}
