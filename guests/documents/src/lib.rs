//! Two programs that turn a file into what a model can be shown: `images` and `pdf`.
//!
//! Each reads the file from stdin. They are apart from the file tools, so that only a run that
//! needs one waits for it to be compiled.

use std::error::Error;
use std::io::{self, Read, Write};
use std::process::ExitCode;

/// What a file has become, or why it cannot be read.
pub type Converted = Result<Vec<u8>, Box<dyn Error>>;

/// Writes what `convert` makes of stdin to stdout, or else its complaint to stderr.
pub fn filter(convert: fn(Vec<u8>) -> Converted) -> ExitCode {
    // A decoder may panic on a damaged file, and a trap would end the tool that called this.
    std::panic::set_hook(Box::new(|panic| {
        eprint!("{}", panic.payload_as_str().unwrap_or("it is damaged"));
        std::process::exit(1);
    }));
    let run = || -> Result<(), Box<dyn Error>> {
        let mut file = Vec::new();
        io::stdin().read_to_end(&mut file)?;
        io::stdout().write_all(&convert(file)?)?;
        Ok(io::stdout().flush()?)
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprint!("{error}");
            ExitCode::FAILURE
        }
    }
}
