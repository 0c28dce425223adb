//! Reading keys from the terminal, one at a time and without waiting long.

use std::fs::File;

use rustix::io::{Errno, read};
use rustix::process::getpgrp;
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetpgrp, tcsetattr,
};

/// The value that turns a special key off, which POSIX calls `_POSIX_VDISABLE`.
const NO_KEY: u8 = if cfg!(target_os = "linux") { 0 } else { 0xff };
const ESCAPE: u8 = 0x1b;

pub enum KeyPress {
    /// One byte of a typed UTF-8 character.
    Byte(u8),
    Enter,
    Escape,
    Backspace,
    /// Ctrl-U.
    Clear,
    /// No key came within a tenth of a second, or the key means nothing here.
    Nothing,
}

/// The terminal, set to give one key at a time. It has its old settings back when this is dropped.
pub struct Keyboard {
    terminal: File,
    before: Termios,
}

/// Opens the controlling terminal, since standard input may be a pipe with the flow's input. A job in
/// the background gets `None`.
pub fn terminal() -> Option<File> {
    File::open("/dev/tty").ok().filter(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()))
}

impl Keyboard {
    pub fn open() -> Option<Self> {
        let terminal = terminal()?;
        let before = tcgetattr(&terminal).ok()?;
        let mut modes = before.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        modes.special_codes[SpecialCodeIndex::VTIME] = 1;
        // Ctrl-C stays a signal, which stops the run. These two would leave the terminal as it is now.
        modes.special_codes[SpecialCodeIndex::VQUIT] = NO_KEY;
        modes.special_codes[SpecialCodeIndex::VSUSP] = NO_KEY;
        // What was typed before the question was shown is no answer to it.
        tcsetattr(&terminal, OptionalActions::Flush, &modes).ok()?;
        Some(Self { terminal, before })
    }

    /// Reads the next key. It fails if the terminal has gone.
    pub fn next(&self) -> Result<KeyPress, Errno> {
        Ok(match self.byte()? {
            Some(b'\r' | b'\n') => KeyPress::Enter,
            Some(0x7f | 0x08) => KeyPress::Backspace,
            Some(0x15) => KeyPress::Clear,
            Some(ESCAPE) => self.after_escape()?,
            Some(b'\t') => KeyPress::Byte(b' '),
            Some(byte @ b' '..) => KeyPress::Byte(byte),
            _ => KeyPress::Nothing,
        })
    }

    /// An arrow key starts with the same byte, and must not decline a prompt.
    fn after_escape(&self) -> Result<KeyPress, Errno> {
        match self.byte()? {
            None | Some(ESCAPE) => return Ok(KeyPress::Escape),
            Some(b'[' | b'O') => while let Some(b' '..=b'?') = self.byte()? {},
            Some(_) => {}
        }
        Ok(KeyPress::Nothing)
    }

    /// Reads one byte with no buffer, so that nothing typed for this prompt is kept for the next.
    fn byte(&self) -> Result<Option<u8>, Errno> {
        let mut byte = [0];
        match read(&self.terminal, &mut byte) {
            // A terminal that has hung up reads as empty too.
            Ok(0) => tcgetattr(&self.terminal).map(|_| None),
            Ok(_) => Ok(Some(byte[0])),
            Err(Errno::INTR) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        // The rest of a paste must not reach the user's shell.
        let _ = tcsetattr(&self.terminal, OptionalActions::Flush, &self.before);
    }
}
