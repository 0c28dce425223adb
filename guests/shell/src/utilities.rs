//! The commands that are programs of their own, which ship with Lockgate: jq, and uutils' coreutils.
//!
//! A program costs some milliseconds a call. So bashkit's own version of a command that gates call
//! in loops still takes the options that it is known to get right.

use std::path::Path;

/// The names that the host has for the programs.
const DATES: &str = "lockgate:dates";
const DIGESTS: &str = "lockgate:digests";
const JQ: &str = "lockgate:jq";
const UTILITIES: &str = "lockgate:utilities";

pub struct Utility {
    pub name: &'static str,
    pub program: &'static str,
    /// Whether it reads stdin without being given a name for it.
    is_filter: bool,
    /// The short options that take a value, where its command line has to be read.
    valued: &'static str,
    /// The short options that bashkit's own command may be given, if it is used at all.
    built_in: Option<&'static str>,
}

const fn program(name: &'static str, program: &'static str) -> Utility {
    Utility { name, program, is_filter: false, valued: "", built_in: None }
}

const fn filter(name: &'static str) -> Utility {
    Utility { is_filter: true, ..program(name, UTILITIES) }
}

const fn digest(name: &'static str) -> Utility {
    Utility { program: DIGESTS, ..filter(name) }
}

pub static ALL: [Utility; 39] = [
    Utility { program: JQ, ..filter("jq") },
    program("date", DATES),
    program("touch", DATES).built_in_for("").valued("drt"),
    digest("b2sum"),
    digest("base32"),
    digest("base64").built_in_for("dw").valued("w"),
    digest("basenc"),
    digest("cksum"),
    digest("md5sum").built_in_for(""),
    digest("sha1sum").built_in_for(""),
    digest("sha224sum"),
    digest("sha256sum").built_in_for(""),
    digest("sha384sum"),
    digest("sha512sum"),
    digest("sum"),
    program("basename", UTILITIES).built_in_for(""),
    program("dirname", UTILITIES).built_in_for(""),
    program("expr", UTILITIES),
    program("truncate", UTILITIES),
    filter("cat").built_in_for(""),
    filter("cut").built_in_for("bcdfs").valued("bcdf"),
    filter("expand").valued("t"),
    filter("factor"),
    filter("fold").valued("w"),
    filter("head").built_in_for("cn0123456789").valued("cn"),
    filter("join"),
    filter("numfmt"),
    filter("od"),
    filter("paste").valued("d"),
    filter("pr"),
    filter("shuf").valued("ino"),
    filter("sort").built_in_for("cCfgknrtu").valued("koStT"),
    filter("split"),
    filter("tail").built_in_for("cn0123456789").valued("cns"),
    filter("tr").built_in_for("cds"),
    filter("tsort"),
    filter("unexpand"),
    filter("uniq").built_in_for("cdu").valued("fsw"),
    filter("wc").built_in_for("clmw"),
];

pub fn named(name: &str) -> Option<&'static Utility> {
    ALL.iter().find(|utility| utility.name == name)
}

/// A command line, as `getopt` reads it.
#[derive(Default)]
struct Line<'a> {
    short: String,
    values: Vec<&'a str>,
    long: Vec<&'a str>,
    operands: Vec<&'a str>,
}

fn jq_has_other_input(line: &Line) -> bool {
    let values = line.long.iter().map(|long| match *long {
        "--arg" | "--argjson" | "--rawfile" | "--slurpfile" => Some(2),
        "--indent" => Some(1),
        "--compact-output" | "--exit-status" | "--null-input" | "--raw-output" | "--slurp"
        | "--sort-keys" | "--tab" => Some(0),
        _ => None,
    });
    let Some(values) = values.sum::<Option<usize>>() else { return false };
    // With too few operands, what looks like `-n` is the value of an option.
    let is_null = line.operands.len() > values
        && (line.short.contains('n') || line.long.contains(&"--null-input"));
    let may_ask = line.short.contains('f') || line.operands.iter().any(|it| it.contains("input"));
    // The first of the other operands is the program.
    !line.short.contains('L') && (line.operands.len() > values + 1 || is_null && !may_ask)
}

impl Utility {
    const fn built_in_for(self, options: &'static str) -> Self {
        Self { built_in: Some(options), ..self }
    }

    const fn valued(self, valued: &'static str) -> Self {
        Self { valued, ..self }
    }

    pub fn is_ever_built_in(&self) -> bool {
        self.built_in.is_some()
    }

    /// Whether bashkit's own command gives the real one's answer for these arguments.
    pub fn is_built_in_for(&self, arguments: &[impl AsRef<str>]) -> bool {
        let Some(known) = self.built_in else { return false };
        let line = self.read(arguments);
        let is_count = |word: &&str| word.parse::<u32>().is_ok();
        let has_known_words = match self.name {
            "head" | "tail" => line.values.iter().all(is_count),
            "uniq" => line.operands.len() < 2,
            _ => true,
        };
        has_known_words
            && self.lack_in(&line).is_none()
            && line.long.is_empty()
            && line.short.chars().all(|short| known.contains(short))
    }

    /// What these arguments ask for that the program would get wrong.
    pub fn lack(&self, arguments: &[String], is_c_locale: bool) -> Option<&'static str> {
        let line = self.read(arguments);
        let counts_characters =
            line.short.contains('m') || line.long.iter().any(|long| long.starts_with("--ch"));
        if self.name == "wc" && is_c_locale && counts_characters {
            return Some("in the C locale, count with -c");
        }
        self.lack_in(&line)
    }

    fn lack_in(&self, line: &Line) -> Option<&'static str> {
        let makes_files = match self.name {
            "split" | "touch" | "truncate" => true,
            "shuf" | "sort" => line.short.contains('o'),
            "uniq" => line.operands.len() > 1,
            _ => false,
        };
        if makes_files && bashkit::creation_mask().is_some_and(|mask| mask & 0o644 != 0) {
            return Some("it takes no notice of a umask. Write the file with `>`");
        }
        // A long option may be cut short.
        let has_long = |start| line.long.iter().any(|long| long.starts_with(start));
        if self.name == "tail" && (line.short.contains(['f', 'F']) || has_long("--f")) {
            return Some("it cannot follow a file");
        }
        if self.name == "split" && has_long("--f") {
            return Some("it cannot run a filter");
        }
        line.operands.iter().find_map(|operand| match self.name {
            "sort" if operand.starts_with('+') => Some("give a key with -k, and not with +N"),
            "tail" if operand.starts_with('+') && operand.ends_with('f') => {
                Some("it cannot follow a file")
            }
            "touch" if *operand == "-" => Some("it cannot touch stdout"),
            _ => None,
        })
    }

    /// If not, a loop's input need not be copied for it.
    pub fn may_read_stdin(&self, arguments: &[String]) -> bool {
        let names_stdin = |word: &String| word.ends_with('-') || word.contains("/dev/");
        self.is_filter && !self.has_other_input(arguments) || arguments.iter().any(names_stdin)
    }

    /// Whether a filter is sure to have been given something to read in the place of stdin.
    fn has_other_input(&self, arguments: &[String]) -> bool {
        let line = self.read(arguments);
        // The word after a long option may be its value, and `tail +2` has no file.
        let values = line.long.iter().filter(|long| !long.contains('=')).count();
        let operands = line.operands.iter().filter(|word| !word.starts_with('+')).count();
        match self.name {
            "jq" => jq_has_other_input(&line),
            "base64" | "cat" | "cut" | "expand" | "fold" | "head" | "md5sum" | "paste"
            | "sha1sum" | "sha256sum" | "sha512sum" | "shuf" | "sort" | "tail" | "uniq" | "wc" => {
                operands > values
            }
            _ => false,
        }
    }

    /// Whether it may open a file by a relative path, for which it needs `PWD`.
    pub fn needs_folder(&self, arguments: &[String], folder: &Path) -> bool {
        let may_open = |word: &String| {
            folder.join(word).exists() && word != "."
                || ["import", "include", "modulemeta"].iter().any(|it| word.contains(it))
        };
        self.program != JQ || arguments.iter().any(may_open)
    }

    /// What it printed, as coreutils 9.1 would have: a checked file's name is not in quotes.
    pub fn mended(&self, arguments: &[String], stdout: Vec<u8>) -> Vec<u8> {
        let checks =
            || self.read(arguments).short.contains('c') || arguments.contains(&"--check".into());
        if self.program != DIGESTS || !checks() {
            return stdout;
        }
        let text = String::from_utf8_lossy(&stdout);
        text.split_inclusive('\n').map(|line| self.unquoted(line)).collect::<String>().into()
    }

    fn unquoted(&self, line: &str) -> String {
        let (name, verdict) = line.rsplit_once(": ").unwrap_or_default();
        if !name.starts_with(['\'', '"']) {
            return line.into();
        }
        match name.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')) {
            Some(name) if !name.contains(['\'', '\\']) => format!("{name}: {verdict}"),
            _ => {
                crate::fault::refusal(self.name, "it cannot print the name of that file");
                line.into()
            }
        }
    }

    fn read<'a>(&self, arguments: &'a [impl AsRef<str>]) -> Line<'a> {
        let mut line = Line::default();
        let mut words = arguments.iter().map(AsRef::as_ref);
        while let Some(word) = words.next() {
            match word.strip_prefix('-') {
                None | Some("") => line.operands.push(word),
                Some("-") => line.operands.extend(words.by_ref()),
                Some(long) if long.starts_with('-') => line.long.push(word),
                Some(cluster) => {
                    let valued = cluster.find(|short| self.valued.contains(short));
                    let (shorts, value) =
                        cluster.split_at(valued.map_or(cluster.len(), |at| at + 1));
                    line.short += shorts;
                    if valued.is_some() {
                        line.values.extend(if value.is_empty() {
                            words.next()
                        } else {
                            Some(value)
                        });
                    }
                }
            }
        }
        line
    }
}
