//! The characters of a file that may not be UTF-8, and the bytes that each one takes.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};

/// The characters of the bytes 0x80 to 0x9F in Windows-1252. Its other bytes are those of Latin-1.
const WINDOWS_1252: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}',
    '\u{90}', '‘', '’', '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// A stray byte is read as Windows-1252, in which every byte is a character.
    Utf8,
    /// The file has bytes past ASCII, and none of them is UTF-8.
    Windows1252,
    Utf16 {
        is_big_endian: bool,
    },
}

impl Encoding {
    pub fn of(bytes: &[u8]) -> Self {
        let is_legacy = || {
            str::from_utf8(bytes).is_err() && bytes.utf8_chunks().all(|it| it.valid().is_ascii())
        };
        Self::by_mark(bytes)
            .unwrap_or_else(|| if is_legacy() { Self::Windows1252 } else { Self::Utf8 })
    }

    fn by_mark(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0xFF, 0xFE, ..] => Some(Self::Utf16 { is_big_endian: false }),
            [0xFE, 0xFF, ..] => Some(Self::Utf16 { is_big_endian: true }),
            _ => None,
        }
    }

    /// Each character of `bytes`, with the number of bytes that it takes.
    pub fn chars(self, bytes: &[u8]) -> Box<dyn Iterator<Item = (char, usize)> + '_> {
        let Self::Utf16 { is_big_endian } = self else {
            return Box::new(bytes.utf8_chunks().flat_map(|chunk| {
                let valid = chunk.valid().chars().map(|c| (c, c.len_utf8()));
                valid.chain(chunk.invalid().iter().map(|byte| (from_windows_1252(*byte), 1)))
            }));
        };
        let unit = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let chars = char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit));
        Box::new(
            chars.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).map(|c| (c, 2 * c.len_utf16())),
        )
    }

    /// Adds `c` to `bytes`, or says that the encoding has no such character.
    pub fn encode(self, c: char, bytes: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Self::Utf8 => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
            Self::Windows1252 => {
                let byte = u8::try_from(c).ok().filter(|byte| from_windows_1252(*byte) == c);
                let byte = byte.or_else(|| (0x80..0xA0).find(|byte| from_windows_1252(*byte) == c));
                bytes.push(byte.ok_or(format!("the file is not UTF-8, and cannot hold `{c}`"))?);
            }
            Self::Utf16 { is_big_endian } => {
                let to_bytes = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                bytes.extend(c.encode_utf16(&mut [0; 2]).iter().copied().flat_map(to_bytes));
            }
        }
        Ok(())
    }

    fn decode(self, bytes: &[u8]) -> String {
        if let Self::Utf16 { .. } = self {
            return self.chars(bytes).map(|(c, _)| c).collect();
        }
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().copied().map(from_windows_1252));
        }
        text
    }
}

fn from_windows_1252(byte: u8) -> char {
    let special = byte.checked_sub(0x80).and_then(|at| WINDOWS_1252.get(usize::from(at)));
    special.copied().unwrap_or(byte.into())
}

/// The reader that [`lines`] takes.
pub fn buffered(file: File) -> BufReader<File> {
    BufReader::with_capacity(64 * 1024, file)
}

/// A file's lines, each with its line end, and with no byte-order mark.
pub fn lines(file: BufReader<File>) -> io::Result<impl Iterator<Item = io::Result<String>>> {
    let mut reader = unmarked(file)?;
    Ok(std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = reader.read_until(b'\n', &mut line).map(|count| count > 0);
        read.map(|has_line| has_line.then(|| text_of(&line).into())).transpose()
    }))
}

/// What follows a file's byte-order mark, as bytes for [`text_of`].
pub fn unmarked(mut file: BufReader<File>) -> io::Result<Box<dyn BufRead>> {
    let mut reader: Box<dyn BufRead> = match Encoding::by_mark(file.fill_buf()?) {
        Some(encoding) => {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Box::new(Cursor::new(encoding.decode(&bytes)))
        }
        None => Box::new(file),
    };
    let mark = "\u{FEFF}".as_bytes();
    if reader.fill_buf()?.starts_with(mark) {
        reader.consume(mark.len());
    }
    Ok(reader)
}

pub fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| Encoding::Utf8.decode(bytes).into(), Cow::from)
}
