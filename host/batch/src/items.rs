//! Reading a batch's items, from JSON Lines or from CSV as spreadsheets save it.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use lockgate_record::sha256_of;
use lockgate_runtime::{Batch, BatchInput, StartError};
use lockgate_source::{Code, Diagnostic, did_you_mean, first_line_not_utf8};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const KEYS: [&str; 4] = ["id", "request", "in", "intelligence"];
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_ITEMS: usize = 1_000_000;
const MAX_ID_BYTES: usize = 1024;
/// More faults than this are most likely one mistake.
const MAX_FAULTS: usize = 20;
/// A spreadsheet may have a title and empty rows above its header.
const MAX_ROWS_ABOVE_HEADER: usize = 10;

/// An item's id, which a result gives back with the same type.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ItemId {
    Text(String),
    Number(serde_json::Number),
}

impl std::fmt::Display for ItemId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(formatter),
            Self::Number(number) => number.fmt(formatter),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub id: ItemId,
    pub request: String,
    /// Its `in`, as it is written.
    pub place: Option<String>,
    pub intelligence: Option<String>,
    /// The line of the file that it starts on.
    pub line: u64,
}

impl Item {
    /// `folder` is the one that holds the file of items.
    pub fn input(&self, folder: &Path) -> BatchInput {
        BatchInput {
            request: self.request.clone(),
            workspace: self.place.as_ref().map(|place| folder.join(place)),
            intelligence: self.intelligence.clone(),
        }
    }

    /// A hash by which a later start sees that the id still stands for the same work of `workflow`.
    pub fn fingerprint(&self, workflow: &str) -> String {
        let all = serde_json::json!([workflow, self.request, self.place, self.intelligence]);
        format!("{:.16}", sha256_of(all.to_string().as_bytes()).unwrap_or_default())
    }
}

/// A line's number, and its fields or what is wrong with it.
type Row = (u64, Result<Map<String, Value>, String>);

/// Reads every item of the file at `path`, or says which lines are bad. A file that is not named
/// `.csv` or `.tsv` is JSON Lines.
pub fn read_items(path: &Path) -> Result<Vec<Item>, Vec<Diagnostic>> {
    let shown = path.to_string_lossy();
    let fault = |line, sentence: String| {
        Diagnostic::new(Code::RequestInvalid, &*shown, sentence).at_line(line)
    };
    let text = text_of(path).map_err(|(line, sentence)| vec![fault(line, sentence)])?;
    let is_table = path
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("csv") || it.eq_ignore_ascii_case("tsv"));
    let rows = if is_table { table_rows(&text) } else { Box::new(json_rows(&text)) };
    let mut items = Vec::new();
    let mut faults = Vec::new();
    let mut first_lines = HashMap::new();
    for (line, fields) in rows {
        let item = fields.and_then(|fields| item_of(fields, line));
        let item =
            item.and_then(|item| match *first_lines.entry(item.id.to_string()).or_insert(line) {
                first if first == line => Ok(item),
                first => Err(format!(
                    "Line {first} has the id `{}` too. Give each item its own.",
                    item.id
                )),
            });
        match item {
            Ok(item) => items.push(item),
            Err(sentence) => faults.push(fault(Some(line), sentence)),
        }
        if faults.len() == MAX_FAULTS {
            break;
        } else if items.len() > MAX_ITEMS {
            return Err(vec![fault(
                None,
                format!("It passes the limit of {MAX_ITEMS} items. Split it."),
            )]);
        }
    }
    faults.extend(
        (items.is_empty() && faults.is_empty()).then(|| fault(None, "It has no items.".into())),
    );
    if faults.is_empty() { Ok(items) } else { Err(faults) }
}

/// Gives `intelligence` to each item that names none, so that its fingerprint has it too.
pub fn put_on(intelligence: Option<&String>, items: &mut [Item]) {
    for item in items.iter_mut().filter(|item| item.intelligence.is_none()) {
        item.intelligence = intelligence.cloned();
    }
}

/// Refuses the items of the file at `path` that `batch` could not run, each by its line.
pub fn check_items(batch: &Batch, items: &[Item], path: &Path) -> Result<(), Vec<Diagnostic>> {
    let folder = path.parent().unwrap_or(path);
    let faults = items.iter().filter_map(|item| {
        let sentence = match batch.check(&item.input(folder)).err()? {
            StartError::Refused(faults) | StartError::Flow(faults) => {
                faults.into_iter().next()?.sentence
            }
            other => other.to_string(),
        };
        Some(
            Diagnostic::new(Code::RequestInvalid, path.to_string_lossy(), sentence)
                .at_line(Some(item.line)),
        )
    });
    let faults = Vec::from_iter(faults.take(MAX_FAULTS));
    if faults.is_empty() { Ok(()) } else { Err(faults) }
}

fn text_of(path: &Path) -> Result<String, (Option<u64>, String)> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| (None, format!("It cannot be read: {error}.")))? as u64 > MAX_FILE_BYTES
    {
        return Err((None, "It passes the limit of 1 GiB. Split it.".into()));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err((first_line_not_utf8(&bytes), "It is not UTF-8. Save it as UTF-8.".into())),
    }
}

fn json_rows(text: &str) -> impl Iterator<Item = Row> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(|(number, line)| {
        let fields = serde_json::from_str(line).map_err(|error| {
            format!(
                "It is not one JSON object, from column {}. Write each item on one line, as in \
                 {{\"id\": \"a\", \"request\": \"…\"}}, or name a table's file .csv.",
                error.column()
            )
        });
        (number, fields)
    })
}

fn table_rows(text: &str) -> Box<dyn Iterator<Item = Row> + '_> {
    let table = [b',', b';', b'\t'].into_iter().find_map(|delimiter| {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        // The text is UTF-8 and the rows may differ in length, so no record is an error.
        let mut records = reader.into_records().flatten();
        let names = |record: csv::StringRecord| {
            Vec::from_iter(record.iter().map(|it| it.trim().to_lowercase()))
        };
        let mut first = records.by_ref().take(MAX_ROWS_ABOVE_HEADER + 1).map(names);
        let header =
            first.find(|names| KEYS[..2].iter().all(|key| names.iter().any(|it| it == key)))?;
        Some((header, records.peekable()))
    });
    let only = |sentence: String| Box::new(std::iter::once((1, Err(sentence))));
    let Some((header, mut records)) = table else {
        return only("It needs a header with the columns `id` and `request`.".into());
    };
    if let Some(key) = KEYS.into_iter().find(|key| header.iter().filter(|it| it == key).count() > 1)
    {
        return only(format!("Its header has `{key}` twice. Keep one."));
    }
    let mut lines = LineCounter { text, offset: 0, line: 1 };
    let start_of =
        |record: &csv::StringRecord| record.position().map_or(0, |at| at.byte() as usize);
    let rows = std::iter::from_fn(move || {
        let record = records.next()?;
        let written = text
            .get(start_of(&record)..records.peek().map_or(text.len(), start_of))
            .unwrap_or_default();
        let line = lines.line_at(
            start_of(&record) + written.len() - written.trim_start_matches(['\r', '\n']).len(),
        );
        let is_blank = record.iter().all(|cell| cell.trim().is_empty());
        Some((!is_blank).then(|| (line, fields_of(&header, &record, written))))
    });
    Box::new(rows.flatten())
}

/// The reader counts lines only by LF, and not past the blank ones before a row.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: u64,
}

impl LineCounter<'_> {
    fn line_at(&mut self, offset: usize) -> u64 {
        let passed = self.text.get(self.offset..offset).unwrap_or_default();
        self.line += (passed.matches(['\r', '\n']).count() - passed.matches("\r\n").count()) as u64;
        self.offset = offset;
        self.line
    }
}

fn fields_of(
    header: &[String],
    record: &csv::StringRecord,
    written: &str,
) -> Result<Map<String, Value>, String> {
    let has_line_end = record.iter().any(|cell| cell.contains(['\r', '\n']));
    if has_line_end && written.matches('"').count() % 2 == 1 {
        return Err(
            "A quotation mark in this row is never closed, so it takes in the rows after it."
                .into(),
        );
    } else if record.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
        return Err("It has more cells than the header. Put a cell that holds the separator in quotation marks.".into());
    }
    // The reader drops a quotation mark that closes a cell before its end, and reads on.
    let is_as_written =
        |cell: &str| written.contains(cell) || written.contains(&cell.replace('"', "\"\""));
    if written.contains('"') && !record.iter().all(|cell| is_as_written(cell.trim())) {
        return Err("A cell that starts with a quotation mark goes on after the next one. Put the whole cell in quotation marks, and double those inside it.".into());
    }
    let cell = |(name, cell): (&String, &str)| match name.as_str() {
        "request" => (name.clone(), cell.replace("\r\n", "\n").into()),
        _ => (name.clone(), cell.trim().into()),
    };
    Ok(header.iter().zip(record).map(cell).collect())
}

fn item_of(mut fields: Map<String, Value>, line: u64) -> Result<Item, String> {
    // Other keys are the user's own notes, unless one looks like a slip that would pass unseen.
    for key in fields.keys().filter(|key| key.len() < 20 && !KEYS.contains(&key.as_str())) {
        let lacking = KEYS.into_iter().filter(|it| !fields.contains_key(*it));
        let close = lacking.filter(|it| it.len() > 2 || key.eq_ignore_ascii_case(it));
        let nearest = did_you_mean(&key.to_lowercase(), close);
        if !nearest.is_empty() {
            return Err(format!("An item has no `{key}`.{nearest}"));
        }
    }
    let mut take = |key| fields.remove(key).filter(|value| !value.is_null() && value != "");
    let id = match take("id") {
        Some(Value::String(text)) if text.len() <= MAX_ID_BYTES => ItemId::Text(text),
        Some(Value::Number(number)) if !number.is_f64() => ItemId::Number(number),
        _ => {
            return Err(format!(
                "It needs an `id`, which is a whole number or a text of up to {MAX_ID_BYTES} bytes."
            ));
        }
    };
    let request = match take("request").ok_or("It needs a `request`.")? {
        Value::String(text) => text,
        typed => typed.to_string(),
    };
    let mut text = |key| match take(key) {
        Some(Value::String(text)) => Ok(Some(text)),
        None => Ok(None),
        Some(_) => Err(format!("Its `{key}` must be a text.")),
    };
    Ok(Item { id, request, place: text("in")?, intelligence: text("intelligence")?, line })
}
