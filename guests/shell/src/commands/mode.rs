//! Modes as `chmod` reads them and as `ls` writes them.

use bashkit::{FileType, Metadata};

/// What `written`, such as `644` or `u+x,go-w`, makes of the bits `old`. `None` if it is no mode.
pub fn changed(written: &str, old: u32, is_folder: bool, umask: u32) -> Option<u32> {
    if written.starts_with(|c: char| c.is_ascii_digit()) {
        return u32::from_str_radix(written, 8).ok().filter(|bits| *bits <= 0o7777);
    }
    let mut mode = old;
    for clause in written.split(',') {
        let (classes, mut actions) = clause.split_at(clause.find(['+', '-', '='])?);
        let whose = classes.chars().try_fold(0, |bits, class| Some(bits | class_bits(class)?))?;
        let (cleared, settable) =
            if whose == 0 { (0o7777, 0o7777 & !umask) } else { (whose, whose) };
        while let Some(operator) = actions.chars().next() {
            let end = actions[1..].find(['+', '-', '=']).map_or(actions.len(), |at| at + 1);
            let bits = permission_bits(&actions[1..end], mode, is_folder)? & settable;
            mode = match operator {
                '+' => mode | bits,
                '-' => mode & !bits,
                _ => mode & !cleared | bits,
            };
            actions = &actions[end..];
        }
    }
    Some(mode)
}

fn class_bits(class: char) -> Option<u32> {
    match class {
        'u' => Some(0o4700),
        'g' => Some(0o2070),
        'o' => Some(0o1007),
        'a' => Some(0o7777),
        _ => None,
    }
}

fn permission_bits(letters: &str, mode: u32, is_folder: bool) -> Option<u32> {
    let bits_of = |letter| match letter {
        'r' => Some(0o444),
        'w' => Some(0o222),
        'x' => Some(0o111),
        'X' => Some(if is_folder || mode & 0o111 != 0 { 0o111 } else { 0 }),
        's' => Some(0o6000),
        't' => Some(0o1000),
        _ => None,
    };
    match letters {
        "u" => Some((mode >> 6 & 7) * 0o111),
        "g" => Some((mode >> 3 & 7) * 0o111),
        "o" => Some((mode & 7) * 0o111),
        _ => letters.chars().try_fold(0, |bits, letter| Some(bits | bits_of(letter)?)),
    }
}

/// As in `rw-r--r--`.
pub fn letters(mode: u32) -> String {
    let letter = |(at, letter): (usize, char)| if mode & (0o400 >> at) == 0 { '-' } else { letter };
    "rwxrwxrwx".char_indices().map(letter).collect()
}

/// As in `drwxr-xr-x`.
pub fn with_type(found: &Metadata) -> String {
    let kind = match found.file_type {
        FileType::Directory => 'd',
        FileType::Symlink => 'l',
        FileType::Fifo => 'p',
        FileType::File => '-',
    };
    format!("{kind}{}", letters(found.mode))
}
