//! The names that a node can read, with their types.

use crate::fault::{Problem, offer};
use crate::schema::Shape;
use crate::{Address, Schema, outputs};

pub enum Binding {
    /// A node that has ended, with the type of its output.
    Node(Schema),
    Plain(Schema),
    /// An enclosing block, with what it offers to its body.
    Block(Schema),
}

/// A later name hides an earlier one.
#[derive(Default)]
pub struct Scope {
    pub names: Vec<(String, Binding)>,
}

impl Scope {
    pub fn bind(&mut self, name: &str, binding: Binding) {
        self.names.push((name.into(), binding));
    }

    pub fn type_of(&self, address: &Address) -> Result<Schema, Problem> {
        let Address { first, fields } = address;
        let unknown = |message: String| Err(Problem::new("unknown-address", message));
        let Some((_, binding)) = self.names.iter().rfind(|(name, _)| name == first) else {
            let names = offer(first, "Readable here", self.names.iter().rev().map(|it| &*it.0));
            return unknown(format!("`{first}` is nothing that has ended by this point. {names}"));
        };
        let mut schema = match binding {
            Binding::Node(output) if fields.is_empty() => return Ok(output.clone()),
            Binding::Node(output)
                if output.field(&fields[0]).is_some() && !is_field_of_ending(&fields[0]) =>
            {
                let meant = format!("{first}.output.{}", fields.join("."));
                return unknown(format!("`{address}` skips `output`. Did you mean `{meant}`?"));
            }
            Binding::Node(output) => outputs::ended(output.clone()),
            Binding::Block(offered) if fields.is_empty() || offered.fields().is_empty() => {
                let offered = offer("", "Its fields in here", field_names(offered));
                return unknown(format!("`{first}` is still running at this point. {offered}"));
            }
            Binding::Plain(schema) | Binding::Block(schema) => schema.clone(),
        };
        let mut way = first.clone();
        for field in fields {
            schema = match (schema.field(field), schema.shape()) {
                (Some(field), _) => field.schema.clone(),
                (_, Shape::Unknown) => break,
                (_, Shape::Object(_)) => {
                    let known = offer(field, "Its fields", field_names(&schema));
                    return unknown(format!("`{way}` has no field `{field}`. {known}"));
                }
                (_, Shape::Text) => {
                    let fix = "Read all of it, or give its node an `output:`.";
                    let message = format!("`{way}` is a text, so it has no `{field}`. {fix}");
                    return Err(Problem::new("invalid-address", message));
                }
                (_, Shape::Mixed) => {
                    let why = "the cases of its choice end on different types";
                    return unknown(format!("`{way}` has no fields, because {why}."));
                }
                _ => return unknown(format!("`{way}` is `{schema}`, so it has no `{field}`.")),
            };
            way = format!("{way}.{field}");
        }
        Ok(schema)
    }
}

fn is_field_of_ending(field: &str) -> bool {
    matches!(field, "ok" | "output" | "error")
}

fn field_names(schema: &Schema) -> impl Iterator<Item = &str> + Clone {
    schema.fields().iter().map(|field| field.name.as_str())
}
