//! The names that a node can read, with their types.

use lockgate_source::Code;

use crate::problem::{Problem, offer};
use crate::schema::SchemaKind;
use crate::{Address, Schema, outputs};

pub enum NameType {
    /// A node that has ended, with the type of its output.
    Node(Schema),
    Plain(Schema),
    /// An enclosing block, with what it offers to its body.
    Block(Schema),
}

/// The names that are readable at one point of a flow. A later name hides an earlier one.
#[derive(Default)]
pub struct TypeScope {
    pub names: Vec<(String, NameType)>,
    /// A stored run's own copy is not refused for a comparison that can never be true, since it ran.
    pub is_of_stored_run: bool,
}

impl TypeScope {
    pub fn bind(&mut self, name: &str, binding: NameType) {
        self.names.push((name.into(), binding));
    }

    pub fn type_of(&self, address: &Address) -> Result<Schema, Problem> {
        let Address { first, fields } = address;
        let unknown = |message: String| Err(Problem::new(Code::UnknownAddress, message));
        let Some((_, binding)) = self.names.iter().rfind(|(name, _)| name == first) else {
            let names = offer(first, "Readable here", self.names.iter().rev().map(|it| &*it.0));
            return unknown(format!(
                "`{first}` names no node that has ended by this point. {names}"
            ));
        };
        let mut schema = match binding {
            NameType::Node(output) if fields.is_empty() => return Ok(output.clone()),
            NameType::Node(output)
                if output.field(&fields[0]).is_some() && !is_field_of_ending(&fields[0]) =>
            {
                let meant = format!("{first}.output.{}", fields.join("."));
                return unknown(format!("`{address}` skips `output`. Did you mean `{meant}`?"));
            }
            NameType::Node(output) => outputs::ended(output.clone()),
            NameType::Block(offered) if fields.is_empty() || offered.fields().is_empty() => {
                let offered = offer("", "Its fields in here", field_names(offered));
                return unknown(format!("`{first}` is still running at this point. {offered}"));
            }
            NameType::Plain(schema) | NameType::Block(schema) => schema.clone(),
        };
        let mut way = first.clone();
        for field in fields {
            schema = match (schema.field(field), schema.kind()) {
                (Some(field), _) => field.schema.clone(),
                (_, SchemaKind::Unknown) => break,
                (_, SchemaKind::Object(_)) => {
                    let known = offer(field, "Its fields", field_names(&schema));
                    return unknown(format!("`{way}` has no field `{field}`. {known}"));
                }
                (_, SchemaKind::Text) => {
                    let fix = "Read all of it, or give its node an `output:`.";
                    let message = format!("`{way}` is a text, so it has no `{field}`. {fix}");
                    return Err(Problem::new(Code::InvalidAddress, message));
                }
                (_, SchemaKind::Mixed) => {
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
