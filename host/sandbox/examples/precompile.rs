//! Writes the built-ins as native code, for `cargo xtask build-release`.

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [target, file] = arguments.as_slice() else {
        anyhow::bail!("usage: precompile TARGET FILE");
    };
    Ok(std::fs::write(file, lockgate_sandbox::precompile_builtins(target)?)?)
}
