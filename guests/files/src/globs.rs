//! Globs as models write them. Where one can be read in two ways, it matches what either would.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

pub const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The globs in one argument, which may be a list, or several that are joined by commas or spaces.
pub fn globs_in(argument: &str) -> Vec<String> {
    let listed = serde_json::from_str(argument).unwrap_or_else(|_| vec![argument.to_owned()]);
    let globs = listed.iter().flat_map(|text: &String| {
        let mut parts = split_outside_brackets(text, |c| c == ',');
        let by_spaces = split_outside_brackets(text, |c| c == ',' || c == ' ');
        if by_spaces.iter().all(|part| part.contains(WILDCARDS)) {
            parts = by_spaces;
        } else if parts.len() > 1 && !parts.iter().any(|part| part.starts_with('!')) {
            // A file's name can have a comma.
            parts.push(text);
        }
        parts
    });
    globs.map(Into::into).collect()
}

fn split_outside_brackets(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(move |c| {
        depth += i32::from(matches!(c, '{' | '[')) - i32::from(matches!(c, '}' | ']'));
        depth == 0 && is_separator(c)
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// A glob from the folder that is searched. One without a slash matches a name at any depth, and
/// one that ends in a slash matches all that is in such a folder.
pub fn anchored(glob: &str) -> String {
    let name = glob.trim_end_matches('/');
    let depth = if name.contains('/') { "" } else { "**/" };
    let inside = if glob.ends_with('/') { "/**" } else { "" };
    format!("{depth}{}{inside}", name.trim_start_matches("./"))
}

pub fn compiled(globs: &[String], ignores_case: bool) -> Result<GlobSet, String> {
    let build = |glob: &str| {
        GlobBuilder::new(glob).literal_separator(true).case_insensitive(ignores_case).build()
    };
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        if glob.contains('|') && ["@(", "+(", "!(", "*(", "?("].iter().any(|it| glob.contains(it)) {
            return Err(format!("The glob `{glob}` cannot have `(a|b)`. Write `{{a,b}}`."));
        }
        set.add(build(glob).map_err(|error| error.to_string())?);
        // Brackets are also a part of names, as in `app/[id]/page.tsx`.
        if glob.contains('[') {
            let escaped = glob.replace('[', r"\[").replace(']', r"\]");
            build(&escaped).into_iter().for_each(|literal| _ = set.add(literal));
        }
    }
    set.build().map_err(|error| error.to_string())
}
