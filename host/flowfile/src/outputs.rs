//! The types of the values that Lockgate makes itself.

use strum::VariantArray;

use crate::ErrorKind;
use crate::schema::{Schema, SchemaField, SchemaKind};

fn string(name: &str) -> SchemaField {
    SchemaField::new(name, SchemaKind::String)
}

fn boolean(name: &str) -> SchemaField {
    SchemaField::new(name, SchemaKind::Boolean)
}

/// The type of a node as it ended, which has either `output` or an error.
pub fn ended(output: Schema) -> Schema {
    let error = Schema::object([
        SchemaField::new("kind", Schema::one_of(ErrorKind::VARIANTS)),
        string("message"),
    ]);
    Schema::object([
        boolean("ok"),
        SchemaField::new("output?", output),
        SchemaField::new("error?", error),
    ])
}

/// The type of an object that holds each of a sequence's nodes as it ended, by id.
pub fn all_ended(outputs: &[(String, Schema)]) -> Schema {
    Schema::object(outputs.iter().map(|(id, output)| SchemaField::new(id, ended(output.clone()))))
}

/// The type of a branch of a `parallel` or, with `item`, of an entry of a `map`.
pub fn branch(item: Option<Schema>, output: Schema, copies: bool) -> Schema {
    let mut fields = Vec::from_iter(item.map(|item| SchemaField::new("item", item)));
    fields.extend_from_slice(ended(output).fields());
    if copies {
        fields.extend([boolean("landed"), string("refused?")]);
    }
    Schema::object(fields)
}

/// The type of a `choice`'s output. `ends` has the last output of each case and then of the
/// default, with `None` where nothing runs.
pub fn choice(ends: &[Option<Schema>]) -> Schema {
    let cases = (1..ends.len()).map(|number| number.to_string()).chain(["default".into()]);
    let output = ends.iter().flatten().cloned().reduce(|all, next| {
        if all == next {
            all
        } else if all.is_unknown() || next.is_unknown() {
            Schema::unknown()
        } else {
            SchemaKind::Mixed.into()
        }
    });
    let name = if ends.contains(&None) { "output?" } else { "output" };
    let output = output.map(|output| SchemaField::new(name, output));
    Schema::object([SchemaField::new("case", Schema::one_of(cases))].into_iter().chain(output))
}

pub fn looped(last: Schema) -> Schema {
    Schema::object([
        boolean("converged"),
        SchemaField::new("stop", Schema::one_of(["until", "give-up", "cap"])),
        SchemaField::new("iterations", SchemaKind::Number),
        SchemaField::new("last", last),
    ])
}

pub fn ledger() -> Schema {
    Schema::list(Schema::object([string("id"), string("text")]))
}

pub fn verdict() -> Schema {
    Schema::object([boolean("approved"), string("remarks?")])
}

pub fn verdict_call() -> Schema {
    let texts = |name| SchemaField::new(name, Schema::list(SchemaKind::String));
    Schema::object([boolean("approved"), string("remarks?"), texts("resolved?"), texts("raised?")])
}

pub fn check() -> Schema {
    Schema::object([boolean("passed"), string("report")])
}

pub fn commit() -> Schema {
    Schema::object([boolean("committed"), string("sha?"), string("branch")])
}

pub fn confirmation() -> Schema {
    Schema::object([boolean("yes")])
}

/// The output of a question that has options, whose answer has the type `answer`.
pub fn selection(answer: Schema) -> Schema {
    Schema::object([boolean("answered"), SchemaField::new("answer?", answer), boolean("custom?")])
}
