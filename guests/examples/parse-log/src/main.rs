//! The first stage of `examples/access-log`: totals for each path in a Common Log Format file.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::{env, fs, process};

use serde_json::json;

#[derive(Default)]
struct Totals {
    requests: u64,
    errors: u64,
    bytes: u64,
}

struct Hit<'a> {
    path: &'a str,
    status: u16,
    bytes: u64,
}

fn main() {
    if let Err(error) = summarise() {
        eprintln!("{error}");
        process::exit(1);
    }
}

fn summarise() -> Result<(), Box<dyn Error>> {
    let log = fs::read_dir(env::var("INPUT")?)?.next().ok_or("there is no input")??.path();
    let mut paths: BTreeMap<String, Totals> = BTreeMap::new();
    for (number, line) in (1..).zip(BufReader::new(fs::File::open(log)?).split(b'\n')) {
        let line = String::from_utf8_lossy(&line?).into_owned();
        if line.trim().is_empty() {
            continue;
        }
        let hit = parse(&line).ok_or(format!("Line {number} is not in Common Log Format."))?;
        let totals = paths.entry(hit.path.into()).or_default();
        totals.requests += 1;
        totals.errors += u64::from(hit.status >= 500);
        totals.bytes += hit.bytes;
    }
    let rows = paths.iter().map(|(path, Totals { requests, errors, bytes })| {
        json!({ "path": path, "requests": requests, "errors": errors, "bytes": bytes })
    });
    Ok(fs::write(env::var("OUTPUT")?, json!({ "paths": rows.collect::<Vec<_>>() }).to_string())?)
}

/// Reads `host - user [time] "GET /path?query HTTP/1.1" 200 512`, and ignores what follows.
fn parse(line: &str) -> Option<Hit<'_>> {
    let (request, rest) = line.split_once("] \"")?.1.split_once("\" ")?;
    let mut fields = rest.split_whitespace();
    Some(Hit {
        path: request.split(' ').nth(1).unwrap_or("-").split('?').next()?,
        status: fields.next()?.parse().ok()?,
        bytes: match fields.next()? {
            "-" => 0,
            bytes => bytes.parse().ok()?,
        },
    })
}
