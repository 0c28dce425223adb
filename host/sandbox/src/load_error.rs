//! Why a `.wasm` file cannot become a guest.

/// The version of both packages in `wit/`, less its patch number.
pub(crate) const WIT_VERSION: [u64; 2] = [0, 1];

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is not valid WebAssembly ({0:#})")]
    Invalid(anyhow::Error),
    #[error("it needs something that Lockgate does not offer ({0:#})")]
    Imports(anyhow::Error),
    #[error(
        "it was built for {package}@{}.{}, which is too {} for this Lockgate's {}.{}",
        .version[0], .version[1], if *.version < WIT_VERSION { "old" } else { "new" },
        WIT_VERSION[0], WIT_VERSION[1]
    )]
    Version { package: &'static str, version: [u64; 2] },
    #[error(
        "it was built for the provider and tool interfaces of Lockgate 0.1, which are too old. \
         Rebuild it for `lockgate:agent`, in a project from `lockgate plugin new provider`, and \
         add it again with `lockgate plugin add`"
    )]
    Retired,
    #[error("the compile cache cannot be written ({0:#})")]
    Cache(anyhow::Error),
}
