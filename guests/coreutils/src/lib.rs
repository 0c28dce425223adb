//! uutils' coreutils, as three programs that the shell runs under each command's name.
//!
//! They are apart so that a script waits only for the one that it needs to be compiled.

/// The exit code of a command that is not there.
pub const NOT_FOUND: i32 = 127;

/// Makes `main`, from each command's name and crate.
#[macro_export]
macro_rules! commands {
    ($($name:literal => $command:ident,)*) => {
        fn main() {
            let name = $crate::prepare();
            let arguments = uucore::args_os();
            let code = match name.as_str() {
                $($name => $command::uumain(arguments),)*
                _ => $crate::NOT_FOUND,
            };
            lockgate_sdk::exit(code as u8)
        }
    };
}

/// Returns the command's name.
pub fn prepare() -> String {
    // If the folder has gone, only a relative path fails.
    let _ = std::env::set_current_dir(std::env::var_os("PWD").unwrap_or_default());
    let name = std::env::args().next().unwrap_or_default();
    // Without its messages a command still works, and prints their keys.
    let _ = uucore::locale::setup_localization(&name);
    name
}
