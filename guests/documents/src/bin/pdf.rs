//! Prints the text of a PDF, with a line before each page.

use std::process::ExitCode;

use pdf_extract::{Document, PlainTextOutput, output_doc_page};

fn main() -> ExitCode {
    documents::filter(text_of)
}

fn text_of(file: Vec<u8>) -> documents::Converted {
    let mut document = Document::load_mem(&file)?;
    if document.is_encrypted() {
        document.decrypt("").or(Err("it needs a password"))?;
    }
    let pages = document.get_pages();
    for &number in pages.keys() {
        let mut text = String::new();
        let read = output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number);
        // Each page is printed at once, since the next may make the decoder panic.
        let page = match (read, text.trim()) {
            (Err(error), _) => format!("[Page {number} cannot be read: {error}]\n"),
            (Ok(()), "") => format!("[Page {number} has no text. It may be a scan.]\n"),
            (Ok(()), text) => format!("[Page {number}]\n{text}\n"),
        };
        print!("{page}");
    }
    if pages.is_empty() { Err("it has no pages".into()) } else { Ok(Vec::new()) }
}
