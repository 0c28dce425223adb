//! The commands that are written here, because they need the sandbox's modes or its network, or
//! because bashkit's would give wrong answers.

mod bc;
mod chmod;
mod copy;
mod curl;
mod diff;
mod invocation;
mod ls;
mod mkdir;
mod mode;
mod patch;
mod realpath;
mod remove;
mod stat;

use bashkit::BashBuilder;

use invocation::builtin;

pub fn add(builder: BashBuilder) -> BashBuilder {
    builder
        .command("curl", curl::Curl)
        .builtin("bc", Box::new(bc::Bc))
        .builtin("chmod", builtin::<chmod::Chmod>())
        .builtin("cp", builtin::<copy::Cp>())
        .builtin("diff", Box::new(diff::Diff))
        .builtin("install", builtin::<copy::Install>())
        .builtin("ln", builtin::<copy::Ln>())
        .builtin("ls", builtin::<ls::Ls>())
        .builtin("mkdir", builtin::<mkdir::Mkdir>())
        .builtin("mv", builtin::<copy::Mv>())
        .builtin("patch", builtin::<patch::Patch>())
        .builtin("readlink", builtin::<realpath::Readlink>())
        .builtin("realpath", builtin::<realpath::Realpath>())
        .builtin("rm", builtin::<remove::Rm>())
        .builtin("rmdir", builtin::<remove::Rmdir>())
        .builtin("stat", builtin::<stat::Stat>())
}
