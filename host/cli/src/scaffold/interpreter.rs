//! Building the Python interpreter, which is too large to ship in the binary.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use lockgate_record::{REASON_BYTES, excerpt};

use super::project::{PYTHON_PIN, PYTHON_WORLD};
use super::{EmbeddedFiles, embed, write};

const SOURCES: EmbeddedFiles = embed!("python":
    "ending.py", "interpreter.py", "launch.py", "library.py", "options.py", "packages.py", "processes.py", "search.py"
);
/// The version that componentize-py has inside it.
const PYTHON_VERSION: &str = "--python-version=3.14";
/// It leaves out native code, which some packages have only to be faster.
const ARCHIVE: &str = "import pathlib, zipfile
with zipfile.ZipFile('packages.zip', 'w', zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
    for file in sorted(pathlib.Path('site').rglob('*')):
        if '.so' not in file.suffixes: archive.write(file, file.relative_to('site'))";

/// Builds the interpreter in the empty `folder` with the user's `python3`, and returns its path. It
/// holds `packages`, and those that they depend on.
pub fn build_python(
    folder: &Path,
    packages: &[String],
    on_step: impl Fn(&str),
) -> anyhow::Result<PathBuf> {
    let folder = &std::path::absolute(folder)?;
    write(folder, &[SOURCES, PYTHON_PIN, PYTHON_WORLD].concat())?;
    let venv = folder.join(".venv");
    let run = |program: &Path, arguments: &[&str]| {
        let mut command = Command::new(program);
        // Without VIRTUAL_ENV, componentize-py would look among the user's own packages.
        command.args(arguments).current_dir(folder).env("VIRTUAL_ENV", &venv).stdin(Stdio::null());
        let ran = command.output().with_context(|| format!("{program:?} cannot be started"))?;
        let printed = excerpt(&[ran.stdout, ran.stderr].concat(), REASON_BYTES);
        ensure!(ran.status.success(), "{}\n{}", ran.status, printed.trim_end());
        Ok(())
    };
    let python3 = Path::new("python3");
    let is_recent = "import sys; sys.exit(sys.version if sys.version_info < (3, 10) else 0)";
    run(python3, &["-c", is_recent])
        .context("the build needs Python 3.10 or later, as `python3` on the PATH")?;
    on_step(&format!("Fetching {} with pip", PYTHON_PIN[0].1.trim()));
    run(python3, &["-m", "venv", ".venv"])
        .context("python3 cannot make a venv; on Debian and Ubuntu, install python3-venv")?;
    let install = ["install", "--quiet", "--only-binary=:all:", "--requirement=requirements.txt"];
    run(&venv.join("bin/pip"), &install)
        .context("pip cannot install componentize-py; check the network and pip's settings")?;
    if !packages.is_empty() {
        on_step(&format!("Fetching {} with pip", packages.join(", ")));
        // Only wheels are taken, so that no code of a package's runs on this machine.
        let install = [
            "install",
            "--quiet",
            "--only-binary=:all:",
            "--no-compile",
            "--target=site",
            PYTHON_VERSION,
            "--",
        ];
        let names = packages.iter().map(String::as_str);
        run(&venv.join("bin/pip"), &Vec::from_iter(install.into_iter().chain(names)))
            .context("pip cannot install the packages, each of which must have a wheel")?;
        run(&venv.join("bin/python"), &["-I", "-c", ARCHIVE])
            .context("the packages cannot be packed")?;
    }
    on_step("Building the interpreter");
    let build = ["--wit-path=command.wit", "componentize", "interpreter", "--output=python3.wasm"];
    run(&venv.join("bin/componentize-py"), &build).context("componentize-py failed")?;
    Ok(folder.join("python3.wasm"))
}
