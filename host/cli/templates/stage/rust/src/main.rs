//! A program stage: counts the words in the files of `$INPUT`, and writes that to `$OUTPUT`.

use std::error::Error;
use std::{env, fs};

const BLOCKED: u8 = 75;

fn main() -> Result<(), Box<dyn Error>> {
    let mut words = 0;
    for entry in fs::read_dir(env::var("INPUT")?)? {
        words += String::from_utf8_lossy(&fs::read(entry?.path())?).split_whitespace().count();
    }
    if words == 0 {
        println!("The input has no words.");
        lockgate_sdk::exit(BLOCKED);
    }
    Ok(fs::write(env::var("OUTPUT")?, format!("words: {words}\n"))?)
}
