//! Finds import circles between the top-level modules of each crate under `host/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use walkdir::WalkDir;

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// Prints each crate's layers, lowest first, and fails on a circle.
pub fn check() -> Result<()> {
    let mut is_layered = true;
    for entry in WalkDir::new("host").min_depth(1).max_depth(1).sort_by_file_name() {
        let folder = entry?.into_path();
        if !folder.is_dir() {
            continue;
        }
        let layers = imports_in(&folder.join("src")).and_then(layers_of);
        is_layered &= layers.is_ok();
        let drawn = layers.map(|layers| Vec::from_iter(layers.iter().map(|layer| layer.join(" "))));
        let text =
            drawn.map_or_else(|error| format!("error: {error}"), |layers| layers.join(" < "));
        println!("{}: {text}", folder.display());
    }
    ensure!(is_layered, "a crate's modules do not form layers");
    Ok(())
}

fn imports_in(source: &Path) -> Result<Imports> {
    let mut imports = Imports::new();
    let mut exporters = BTreeMap::new();
    for entry in WalkDir::new(source) {
        let path = entry?.into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let tokens = tokens_of(&fs::read_to_string(&path)?)?;
        let inside = path.strip_prefix(source)?.with_extension("");
        let names = inside.iter().filter_map(|name| name.to_str());
        let module: Vec<&str> = names.filter(|name| *name != "mod").collect();
        match module[..] {
            [] | ["lib" | "main"] => exporters = exporters_in(&tokens)?,
            [top, ..] => {
                imports.entry(top.into()).or_default().extend(root_names(&tokens, module.len()));
            }
        }
    }
    let modules: BTreeSet<String> = imports.keys().cloned().collect();
    for (module, names) in &mut imports {
        let module_of =
            |name: &String| modules.get(name).or_else(|| modules.get(exporters.get(name)?));
        *names = names.iter().filter_map(module_of).filter(|it| *it != module).cloned().collect();
    }
    Ok(imports)
}

fn tokens_of(code: &str) -> Result<Vec<TokenTree>> {
    let stream: TokenStream = code.parse().map_err(|error| anyhow!("{error}"))?;
    Ok(stream.into_iter().collect())
}

/// For each name that the crate's root brings in with `use`, the module that it comes from.
fn exporters_in(root: &[TokenTree]) -> Result<BTreeMap<String, String>> {
    let mut exporters = BTreeMap::new();
    for item in root.split(|token| is(token, ";")) {
        let Some(start) = item.iter().position(|token| is(token, "use")) else { continue };
        let path = TokenStream::from_iter(item[start + 1..].iter().cloned()).to_string();
        ensure!(!path.contains('*'), "`use {path}` hides where names come from; list them");
        let words = path.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut words = words.filter(|word| !["", "crate", "self"].contains(word));
        let module = words.next().unwrap_or_default();
        exporters.extend(words.map(|name| (name.to_owned(), module.to_owned())));
    }
    Ok(exporters)
}

/// The names that `tokens` take from the crate's root, which is `depth` modules above them.
/// A module called `tests` may name anything.
fn root_names(tokens: &[TokenTree], depth: usize) -> Vec<String> {
    let mut names = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match (token, &tokens[..at]) {
            (TokenTree::Group(body), before) => {
                let inside: Vec<_> = body.stream().into_iter().collect();
                match before {
                    [.., keyword, name] if is(keyword, "mod") && is(name, "tests") => {}
                    [.., keyword, _] if is(keyword, "mod") => {
                        names.extend(root_names(&inside, depth + 1));
                    }
                    _ => names.extend(root_names(&inside, depth)),
                }
            }
            (_, [.., colon, other]) if is(colon, ":") && is(other, ":") => {}
            _ => {
                names.extend(after_root(&tokens[at..], depth).map(first_names).unwrap_or_default())
            }
        }
    }
    names
}

/// What follows the start of `path`, if that start leads to the crate's root.
fn after_root(path: &[TokenTree], depth: usize) -> Option<&TokenTree> {
    match path {
        [start, colon, _, rest @ ..] if is(colon, ":") => match start.to_string().as_str() {
            "super" if depth > 1 => after_root(rest, depth - 1),
            "super" | "crate" => rest.first(),
            _ => None,
        },
        _ => None,
    }
}

/// `a` for the token `a`, and `a` and `c` for `{a::b, c}`.
fn first_names(token: &TokenTree) -> Vec<String> {
    match token {
        TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
            let tokens: Vec<_> = list.stream().into_iter().collect();
            let paths = tokens.split(|token| is(token, ","));
            paths.filter_map(|path| path.first()).flat_map(first_names).collect()
        }
        name => vec![name.to_string()],
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// Sorts the modules into layers, each of which names only those before it.
fn layers_of(mut imports: Imports) -> Result<Vec<Vec<String>>> {
    let mut layers = Vec::new();
    while !imports.is_empty() {
        let lowest = imports.extract_if(.., |_, named| named.is_empty());
        let layer: Vec<String> = lowest.map(|(module, _)| module).collect();
        if layer.is_empty() {
            bail!("these modules import each other: {}", circle_in(&imports).join(" -> "));
        }
        for named in imports.values_mut() {
            named.retain(|module| !layer.contains(module));
        }
        layers.push(layer);
    }
    Ok(layers)
}

/// One circle among `imports`, in which every module names another.
fn circle_in(imports: &Imports) -> Vec<&str> {
    let mut way: Vec<&str> = Vec::new();
    for module in std::iter::successors(imports.keys().next(), |module| imports[*module].first()) {
        let start = way.iter().position(|seen| seen == module);
        way.push(module);
        if let Some(start) = start {
            return way.split_off(start);
        }
    }
    way
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layers of a crate in which `a` imports `b`, and `file` has `code`.
    fn layers(file: &str, code: &str) -> Result<String, String> {
        let source = tempfile::tempdir().unwrap();
        fs::create_dir(source.path().join("b")).unwrap();
        let root = ("lib.rs", "mod a; mod b; pub use a::{Thing, other as renamed};");
        for (path, text) in [root, ("a.rs", "use crate::b::X;"), ("b/mod.rs", ""), (file, code)] {
            fs::write(source.path().join(path), text).unwrap();
        }
        let layers = imports_in(source.path()).and_then(layers_of);
        layers.map(|layers| layers.concat().join(" ")).map_err(|error| error.to_string())
    }

    #[test]
    fn a_circle_is_found_however_its_import_is_written() {
        for (file, code) in [
            ("b/mod.rs", "use crate::a::Thing;"),
            ("b/mod.rs", "use crate::{b::X, a::{Thing}};"),
            ("b/mod.rs", "use crate::Thing;"),
            ("b/mod.rs", "use super::renamed;"),
            ("b/mod.rs", "mod inner { use super::super::a; }"),
            ("b/deep.rs", "fn f() { println!(\"{}\", super::super::a::f()) }"),
        ] {
            let circle = "these modules import each other: a -> b -> a";
            assert_eq!(layers(file, code), Err(circle.into()), "{code}");
        }
    }

    #[test]
    fn a_sibling_a_comment_and_a_test_make_no_circle() {
        for code in ["use super::a;", "/// [`crate::a`]\nfn f() {}", "mod tests { use crate::a; }"]
        {
            assert_eq!(layers("b/deep.rs", code), Ok("b a".into()), "{code}");
        }
    }
}
