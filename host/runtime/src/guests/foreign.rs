//! The commands that a shell script calls and the shell lacks.

use std::time::Duration;

use lockgate_assembly::Program;
use lockgate_sandbox::fs::{Access, DiskQuota, File, Mount, Overlay};
use lockgate_sandbox::{Call, Entropy, Guest, Preopens};

const READING_TIME: Duration = Duration::from_secs(10);

pub(crate) struct ForeignCommand {
    pub name: String,
    /// Whether the script cannot succeed without calling it.
    pub is_certain: bool,
}

/// Has `shell` read `script`, so that no stranger's text is parsed outside the sandbox. The error says
/// why it could not.
pub(crate) async fn foreign_commands(
    shell: &Guest,
    script: &Program,
) -> Result<Vec<ForeignCommand>, String> {
    // The mount is read-only, so nothing is ever put in this quota's folder.
    let tree = Overlay::empty(&DiskQuota::new("".as_ref(), u64::MAX, Default::default()));
    tree.add("script", &File::from_bytes(script.file.bytes.clone()))
        .map_err(|it| it.to_string())?;
    let mut call = Call::bare(Entropy::fresh(), READING_TIME, Default::default());
    call.mounts.push(Mount::new("/script", &tree, Access::Read));
    let arguments = ["sh", "--list-foreign-commands", "/script/script"].map(String::from);
    let outcome = shell.run(&call, &arguments, Preopens::Root).await;
    let printed = String::from_utf8_lossy(&outcome.printed);
    let command = |(kind, name): (&str, &str)| ForeignCommand {
        name: name.into(),
        is_certain: kind == "certain",
    };
    match outcome.result {
        Ok(0) => Ok(printed.lines().filter_map(|line| line.split_once(' ')).map(command).collect()),
        Ok(_) => Err(format!("The shell cannot read it: {}", printed.trim())),
        Err(halt) => Err(format!("The shell {halt} while reading it.")),
    }
}
