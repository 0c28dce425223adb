//! Making text fit to print. Text from a run never reaches a terminal as a control sequence.

/// Keeps the line ends and tabs of `text`, and escapes every other control character.
pub fn printable(text: &str) -> String {
    replace_controls(&text.replace("\r\n", "\n"), |c| c.escape_default().to_string())
}

pub fn replace_controls(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && !matches!(c, '\n' | '\t')) || reorders {
            safe.push_str(&spell(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Puts `text` on one line, so that it cannot pass for a line of ours.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', " ")
}

pub fn indented(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

/// Sets rows out in aligned columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let width = |cell: &String| unicode_width::UnicodeWidthStr::width(cell.as_str());
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| width(&row[at])).max().unwrap_or(0));
    let lines = rows.iter().map(|row| {
        let padding = |at: usize| if at + 1 < N { widths[at] - width(&row[at]) + 2 } else { 0 };
        let cells =
            row.iter().enumerate().map(|(at, cell)| cell.clone() + &" ".repeat(padding(at)));
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A count with its noun: `1 file` or `2 files`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}
