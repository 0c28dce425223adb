//! The commands that are programs of their own, which ship with Lockgate: jq, and uutils' coreutils.
//!
//! A program costs some milliseconds a call. So bashkit's own version of a command that gates call
//! in loops still takes the options that it is known to get right.

/// The names that the host has for the programs.
const DATES: &str = "lockgate:dates";
const DIGESTS: &str = "lockgate:digests";
const JQ: &str = "lockgate:jq";
const UTILITIES: &str = "lockgate:utilities";

pub struct Utility {
    pub name: &'static str,
    pub program: &'static str,
    input: Input,
    /// The short options that take a value.
    valued: &'static str,
    /// The short options that bashkit's own command may be given, if it is used at all.
    built_in: Option<&'static str>,
}

#[derive(Clone, Copy)]
enum Input {
    /// It reads stdin only if it is named.
    Named,
    /// It reads stdin unless it has operands.
    Filter,
    Always,
    Jq,
}

/// What a command line does with the stdin that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum StdinUse {
    None,
    /// It gets a copy, and leaves a loop its lines.
    Unknown,
    All,
}

const fn program(
    name: &'static str,
    program: &'static str,
    input: Input,
    valued: &'static str,
) -> Utility {
    Utility { name, program, input, valued, built_in: None }
}

const fn filter(name: &'static str, valued: &'static str) -> Utility {
    program(name, UTILITIES, Input::Filter, valued)
}

const fn digest(name: &'static str, valued: &'static str) -> Utility {
    program(name, DIGESTS, Input::Filter, valued)
}

pub static ALL: [Utility; 40] = [
    program("jq", JQ, Input::Jq, ""),
    program("date", DATES, Input::Named, "dfrs"),
    program("touch", DATES, Input::Named, "drt").built_in_for(""),
    digest("b2sum", "l"),
    digest("base32", "w"),
    digest("base64", "w").built_in_for("dw"),
    digest("basenc", "w"),
    digest("cksum", "al"),
    digest("md5sum", "").built_in_for(""),
    digest("sha1sum", "").built_in_for(""),
    digest("sha224sum", ""),
    digest("sha256sum", "").built_in_for(""),
    digest("sha384sum", ""),
    digest("sha512sum", ""),
    digest("sum", ""),
    program("basename", UTILITIES, Input::Named, "s").built_in_for(""),
    program("dirname", UTILITIES, Input::Named, "").built_in_for(""),
    program("expr", UTILITIES, Input::Named, ""),
    program("tr", UTILITIES, Input::Always, "").built_in_for("cds"),
    program("truncate", UTILITIES, Input::Named, "rs"),
    filter("cat", "").built_in_for(""),
    filter("cut", "bcdf").built_in_for("bcdfs"),
    filter("expand", "t"),
    filter("factor", ""),
    filter("fmt", "gpw"),
    filter("fold", "w"),
    filter("head", "cn").built_in_for("cn0123456789"),
    filter("join", "12aejotv"),
    filter("numfmt", "d"),
    filter("od", "AjNSt"),
    filter("paste", "d"),
    filter("pr", "hlNowW"),
    filter("shuf", "ino"),
    filter("sort", "koStT").built_in_for("cCfgknrtu"),
    filter("split", "abClnt"),
    filter("tail", "cns").built_in_for("cn0123456789"),
    filter("tsort", ""),
    filter("unexpand", "t"),
    filter("uniq", "fsw").built_in_for("cdu"),
    filter("wc", "").built_in_for("clw"),
];

pub fn named(name: &str) -> Option<&'static Utility> {
    ALL.iter().find(|utility| utility.name == name)
}

/// A command line, as `getopt` reads it.
#[derive(Default)]
struct Line<'a> {
    short: String,
    values: Vec<&'a str>,
    has_long: bool,
    operands: Vec<&'a str>,
}

impl Utility {
    const fn built_in_for(self, options: &'static str) -> Self {
        Self { built_in: Some(options), ..self }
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
            && !line.has_long
            && line.short.chars().all(|short| known.contains(short))
    }

    /// What these arguments ask for that the program would get wrong.
    pub fn lack(&self, arguments: &[String]) -> Option<&'static str> {
        self.lack_in(&self.read(arguments))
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
        line.operands.iter().find_map(|operand| match self.name {
            "sort" if operand.starts_with('+') => Some("give a key with -k, and not with +N"),
            "touch" if *operand == "-" => Some("it cannot touch stdout"),
            _ => None,
        })
    }

    pub fn stdin_use(&self, arguments: &[String]) -> StdinUse {
        let names_stdin =
            |word: &str| matches!(word.rsplit('=').next(), Some("/dev/stdin" | "/dev/fd/0"));
        let line = self.read(arguments);
        match self.input {
            _ if arguments.iter().any(|word| names_stdin(word)) => StdinUse::All,
            Input::Always => StdinUse::All,
            Input::Jq => stdin_use_of_jq(arguments),
            Input::Filter if line.operands.contains(&"-") => StdinUse::All,
            // With these options, `shuf` makes up its own lines.
            Input::Filter if self.name == "shuf" && line.short.contains(['e', 'i']) => {
                StdinUse::None
            }
            Input::Filter if line.operands.is_empty() => StdinUse::All,
            // What looks like an operand may be a long option's value.
            Input::Filter if line.has_long => StdinUse::Unknown,
            Input::Named if arguments.iter().any(|word| word.ends_with('-')) => StdinUse::Unknown,
            Input::Filter | Input::Named => StdinUse::None,
        }
    }

    fn read<'a>(&self, arguments: &'a [impl AsRef<str>]) -> Line<'a> {
        let mut line = Line::default();
        let mut words = arguments.iter().map(AsRef::as_ref);
        while let Some(word) = words.next() {
            match word.strip_prefix('-') {
                None | Some("") => line.operands.push(word),
                Some("-") => line.operands.extend(words.by_ref()),
                Some(long) if long.starts_with('-') => line.has_long = true,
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

fn stdin_use_of_jq(arguments: &[String]) -> StdinUse {
    let (mut operands, mut has_no_input, mut takes_files) = (Vec::new(), false, true);
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "--arg" | "--argjson" | "--rawfile" | "--slurpfile" => _ = words.nth(1),
            "--indent" | "-L" => _ = words.next(),
            "--args" | "--jsonargs" => takes_files = false,
            "--null-input" => has_no_input = true,
            _ if word.starts_with("--") => {}
            _ if word.strip_prefix('-').is_some_and(|it| it.starts_with(char::is_alphabetic)) => {
                has_no_input |= word.contains('n');
            }
            _ if takes_files || operands.is_empty() => operands.push(word),
            _ => {}
        }
    }
    match operands[..] {
        [_, ref files @ ..] if files.contains(&"-") => StdinUse::All,
        [_, _, ..] => StdinUse::None,
        [program] if program.contains("inputs") => StdinUse::All,
        // Its program may still ask for one `input`.
        _ if has_no_input => StdinUse::Unknown,
        _ => StdinUse::All,
    }
}
