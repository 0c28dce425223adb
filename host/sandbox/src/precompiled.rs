//! The built-ins as native code, which a release binary carries so that its first run compiles nothing.

use wasmtime::{Config, Engine};

#[cfg(feature = "precompiled")]
pub(crate) const IN_THIS_BINARY: &[u8] = include_bytes!(env!("LOCKGATE_PRECOMPILED"));
#[cfg(not(feature = "precompiled"))]
pub(crate) const IN_THIS_BINARY: &[u8] = &[];

/// What x86-64 processors have had since about 2015.
const X86_FEATURES: [&str; 12] = [
    "has_avx",
    "has_avx2",
    "has_bmi1",
    "has_bmi2",
    "has_cmpxchg16b",
    "has_fma",
    "has_lzcnt",
    "has_popcnt",
    "has_sse3",
    "has_sse41",
    "has_sse42",
    "has_ssse3",
];
const COMPRESSION_LEVEL: i32 = 15;

/// An engine that compiles for `target` as `config` says, and not for this machine's own processor.
#[expect(
    unsafe_code,
    reason = "wasmtime cannot check that a processor has a feature as it compiles"
)]
pub(crate) fn portable_engine(mut config: Config, target: &str) -> anyhow::Result<Engine> {
    config.target(target)?;
    for feature in X86_FEATURES.iter().filter(|_| target.starts_with("x86_64")) {
        // SAFETY: this engine runs nothing, and one that loads its code refuses a feature that the
        // processor lacks.
        unsafe { config.cranelift_flag_enable(feature) };
    }
    Ok(Engine::new(&config)?)
}

/// Makes one file of `entries`, each of which is a key of the cache and its compiled code.
pub(crate) fn pack(mut entries: Vec<(Vec<u8>, Vec<u8>)>) -> anyhow::Result<Vec<u8>> {
    for (_, code) in &mut entries {
        *code = zstd::bulk::compress(code, COMPRESSION_LEVEL)?;
    }
    Ok(postcard::to_stdvec(&entries)?)
}

/// The compiled code that `packed` has for `key`.
pub(crate) fn entry(packed: &[u8], key: &[u8]) -> Option<Vec<u8>> {
    let entries: Vec<(&[u8], &[u8])> = postcard::from_bytes(packed).ok()?;
    zstd::decode_all(entries.into_iter().find(|(own, _)| *own == key)?.1).ok()
}
