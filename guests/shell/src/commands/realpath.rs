//! `realpath` and `readlink`.

use std::io::{self, ErrorKind};

use clap::Parser;

use super::invocation::{Command, Invocation, reason};

const MAX_LINK_HOPS: usize = 40;

/// Which parts of a path must exist.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    All,
    AllButLast,
    Nothing,
}

#[derive(Parser)]
pub struct Realpath {
    #[arg(short = 'e', long, overrides_with = "canonicalize_missing")]
    canonicalize_existing: bool,
    #[arg(short = 'm', long)]
    canonicalize_missing: bool,
    #[arg(short, long, alias = "no-symlinks", overrides_with = "physical")]
    strip: bool,
    #[arg(short = 'P', long)]
    physical: bool,
    #[arg(short, long)]
    quiet: bool,
    #[arg(short, long)]
    zero: bool,
    #[arg(long)]
    relative_to: Option<String>,
    #[arg(long)]
    relative_base: Option<String>,
    #[arg(required = true)]
    names: Vec<String>,
}

impl Command for Realpath {
    const NAME: &str = "realpath";

    fn run(&self, call: &mut Invocation) {
        let resolve = |call: &mut Invocation, name: &str| {
            let needs = needs(self.canonicalize_existing, self.canonicalize_missing);
            let path = resolved(call, name, needs, !self.strip);
            match &path {
                Err(_) if self.quiet => call.exit_code = 1,
                Err(error) => call.fail(format!("{name}: {}", reason(error))),
                Ok(_) => {}
            }
            path.ok()
        };
        let start = self.relative_to.as_ref().or(self.relative_base.as_ref());
        let start = start.map(|name| resolve(call, name));
        let base = self.relative_base.as_ref().map_or(Some(Vec::new()), |name| resolve(call, name));
        let Some(base) = base.filter(|_| start != Some(None)) else { return };
        let start = start.flatten().filter(|start| start.starts_with(&base));
        for name in &self.names {
            let Some(path) = resolve(call, name) else { continue };
            let shown = match start.as_ref().filter(|_| path.starts_with(&base)) {
                Some(start) => relative(&path, start),
                None => absolute(&path),
            };
            call.out.extend(shown.bytes().chain([if self.zero { 0 } else { b'\n' }]));
        }
    }
}

#[derive(Parser)]
pub struct Readlink {
    #[arg(short = 'f', long)]
    canonicalize: bool,
    #[arg(short = 'e', long, overrides_with_all = ["canonicalize", "canonicalize_missing"])]
    canonicalize_existing: bool,
    #[arg(short = 'm', long, overrides_with = "canonicalize")]
    canonicalize_missing: bool,
    #[arg(short, long)]
    no_newline: bool,
    #[arg(short, short_alias = 's', long, alias = "silent")]
    quiet: bool,
    #[arg(short, long)]
    zero: bool,
    #[arg(required = true)]
    names: Vec<String>,
}

impl Command for Readlink {
    const NAME: &str = "readlink";

    fn run(&self, call: &mut Invocation) {
        let (is_existing, is_missing) = (self.canonicalize_existing, self.canonicalize_missing);
        for name in &self.names {
            let target = if self.canonicalize || is_existing || is_missing {
                resolved(call, name, needs(is_existing, is_missing), true).map(|it| absolute(&it))
            } else {
                call.link_target(name)
            };
            let Ok(target) = target else {
                call.exit_code = 1;
                continue;
            };
            call.out.extend(target.bytes());
            if !self.no_newline || self.names.len() > 1 {
                call.out.push(if self.zero { 0 } else { b'\n' });
            }
        }
    }
}

/// The names on the way from the root to where `name` is or would be, with links followed.
pub fn real_path(call: &Invocation, name: &str) -> io::Result<Vec<String>> {
    resolved(call, name, Needs::Nothing, true)
}

fn needs(is_existing: bool, is_missing: bool) -> Needs {
    match (is_existing, is_missing) {
        (true, _) => Needs::All,
        (_, true) => Needs::Nothing,
        _ => Needs::AllButLast,
    }
}

/// The names on the way from the root to `name`.
fn resolved(call: &Invocation, name: &str, needs: Needs, follows: bool) -> io::Result<Vec<String>> {
    if name.is_empty() {
        return Err(ErrorKind::NotFound.into());
    }
    let whole = call.context.cwd.join(name);
    let mut ahead: Vec<String> = whole.to_string_lossy().rsplit('/').map(Into::into).collect();
    let (mut path, mut hops) = (Vec::new(), 0);
    while let Some(step) = ahead.pop() {
        match step.as_str() {
            "" | "." => continue,
            ".." => _ = path.pop(),
            _ => path.push(step),
        }
        let here = absolute(&path);
        let is_last = ahead.iter().all(String::is_empty);
        match if follows { call.lstat(&here) } else { call.stat(&here) } {
            Ok(found) if found.file_type.is_symlink() && hops < MAX_LINK_HOPS => {
                let target = call.link_target(&here)?;
                path.truncate(if target.starts_with('/') { 0 } else { path.len() - 1 });
                ahead.extend(target.rsplit('/').map(Into::into));
                hops += 1;
            }
            _ if needs == Needs::Nothing => {}
            Ok(found) if found.file_type.is_symlink() => {
                return Err(io::Error::other("Too many levels of symbolic links"));
            }
            Ok(found) if found.file_type.is_dir() || ahead.is_empty() => {}
            Ok(_) => return Err(ErrorKind::NotADirectory.into()),
            Err(error) => {
                let may_be_missing = needs == Needs::AllButLast && (is_last || !follows);
                if !may_be_missing || error.kind() != ErrorKind::NotFound {
                    return Err(error);
                }
            }
        }
    }
    Ok(path)
}

fn absolute(path: &[String]) -> String {
    format!("/{}", path.join("/"))
}

fn relative(path: &[String], start: &[String]) -> String {
    let shared = path.iter().zip(start).take_while(|(one, other)| one == other).count();
    let up = start[shared..].iter().map(|_| "..");
    let steps: Vec<&str> = up.chain(path[shared..].iter().map(String::as_str)).collect();
    if steps.is_empty() { ".".into() } else { steps.join("/") }
}
