//! Translating between a guest's paths and a command's, where a slot cannot be at its own path.

use std::path::Path;

use memchr::memmem;

#[derive(Default)]
pub(super) struct PathMap {
    /// Each guest path that the command has elsewhere, and where.
    pub moved: Vec<(String, String)>,
    /// The host's paths that the command has as they are, though they may start like a slot's.
    pub fixed: Vec<String>,
}

impl PathMap {
    /// Translates each guest path in a word of the command's.
    pub fn to_native(&self, word: &str) -> String {
        let mut native = String::new();
        let mut rest = word;
        let mut may_start = true;
        while let Some(next) = rest.chars().next() {
            let is_at = |path: &str| may_start && starts_with_path(rest.as_bytes(), path);
            let moved = self.moved.iter().find(|(guest, _)| is_at(guest));
            let moved = moved.filter(|_| !self.fixed.iter().any(|path| is_at(path)));
            let length = moved.map_or(next.len_utf8(), |(guest, _)| guest.len());
            native += moved.map_or(&rest[..length], |(_, to)| to);
            may_start = moved.is_none() && may_come_before_path(next);
            rest = &rest[length..];
        }
        native
    }

    /// Translates each moved path in what the command has printed.
    pub fn to_guest(&self, printed: Vec<u8>) -> Vec<u8> {
        self.moved.iter().fold(printed, |printed, (guest, native)| {
            let mut translated = Vec::with_capacity(printed.len());
            let mut done = 0;
            for at in memmem::find_iter(&printed, native) {
                if starts_with_path(&printed[at..], native) {
                    translated.extend([&printed[done..at], guest.as_bytes()].concat());
                    done = at + native.len();
                }
            }
            translated.extend(&printed[done..]);
            translated
        })
    }

    pub fn add_moved(&mut self, guest: &str, native: &Path) {
        let native = native.to_string_lossy();
        self.moved.extend((guest != native).then(|| (guest.into(), native.into())));
    }
}

fn may_come_before_path(before: char) -> bool {
    before.is_whitespace() || "=:,;'\"`(<>|&[@".contains(before)
}

/// Whether `word` has the absolute `path` in it, or a path under that.
pub(crate) fn names_path(word: &str, path: &str) -> bool {
    word.match_indices(path).any(|(at, _)| {
        word[..at].chars().next_back().is_none_or(may_come_before_path)
            && starts_with_path(&word.as_bytes()[at..], path)
    })
}

/// Whether `text` starts with `path` itself, or with a path under it.
fn starts_with_path(text: &[u8], path: &str) -> bool {
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte) || *byte > 127;
    text.strip_prefix(path.as_bytes()).is_some_and(|rest| !rest.first().is_some_and(is_in_name))
}

#[cfg(test)]
mod tests {
    use super::{PathMap, names_path};

    #[test]
    fn a_path_is_named_only_by_its_whole_names() {
        assert!(
            ["/script", "--file=/script/a", "cat '/script/a'"]
                .iter()
                .all(|it| names_path(it, "/script"))
        );
        assert!(
            !["./scripts/a", "a/script/b", "/scripts"].iter().any(|it| names_path(it, "/script"))
        );
    }

    fn map() -> PathMap {
        let moved = [("/workspace", "/s/root/workspace"), ("/tmp", "/s/root/tmp")];
        let moved = moved.map(|(guest, native)| (guest.into(), native.into())).into();
        PathMap { moved, fixed: vec!["/tmp/tools".into()] }
    }

    #[test]
    fn a_slot_is_translated_only_where_a_path_starts_with_it() {
        for (guest, native) in [
            ("/workspace", "/s/root/workspace"),
            ("--out=/tmp/é:/workspace/b", "--out=/s/root/tmp/é:/s/root/workspace/b"),
            ("open('/tmp/a')", "open('/s/root/tmp/a')"),
            ("/workspaces /var/tmp a/tmp /tmp.d", "/workspaces /var/tmp a/tmp /tmp.d"),
            ("/tmp/tools/bin", "/tmp/tools/bin"),
        ] {
            assert_eq!(map().to_native(guest), native);
            assert_eq!(map().to_guest(native.into()), guest.as_bytes());
        }
    }
}
