//! Reads an `ask` node.

use lockgate_source::Code;
use serde_json::{Value, json};

use super::node::KindAndOutput;
use super::{FlowReader, YamlKey};
use crate::problem::offer;
use crate::schema::{OPTION_COUNT, SchemaKind};
use crate::{Ask, Choice, Form, Kind, Question, Schema, outputs};

impl FlowReader<'_, '_> {
    pub(super) fn ask(&mut self, node: &YamlKey, main: &YamlKey) -> KindAndOutput {
        let form = self.form(node, main);
        let enough = node.get("enough").and_then(|key| self.text(&key));
        let reads = self.reads(node);
        let timeout = self.timeout(node);
        let Some(form) = form else { return (None, Schema::unknown()) };
        if let (Some(key), Form::Confirm(_) | Form::Text(_)) = (node.get("enough"), &form) {
            self.report_at(&key, Code::AskFormConflict, "`enough` needs `options` or `ask-from`.");
        }
        let default = node.get("default").and_then(|key| self.default(&key, &form));
        let output = output_of(&form);
        (Some(Kind::Ask(Ask { form, enough, default, reads, timeout })), output)
    }

    fn form(&mut self, node: &YamlKey, main: &YamlKey) -> Option<Form> {
        let confirms = self.flag(node, "confirm");
        if main.name == "ask-from" {
            for key in ["options", "confirm"].iter().filter_map(|name| node.get(name)) {
                let message = format!("`ask-from` brings its own options. Remove `{}`.", key.name);
                self.report_at(&key, Code::AskFormConflict, message);
            }
            let from = self.address_of(main, "a `Question`", |it| *it == Schema::question());
            return Some(Form::From(from?.0));
        }
        let question = self.text(main);
        let Some(key) = node.get("options") else {
            return question.map(if confirms { Form::Confirm } else { Form::Text });
        };
        let options = self.options(&key);
        if confirms {
            let message = "Keep `options` or `confirm`.";
            return self.refuse(&node.place_of("confirm"), Code::AskFormConflict, message);
        }
        Some(Form::Options(Question { question: question?, header: None, options: options? }))
    }

    fn options(&mut self, key: &YamlKey) -> Option<Vec<Choice>> {
        let items = self.list(key, "a list of labels")?;
        if !OPTION_COUNT.contains(&items.len()) {
            let message = format!("A question has 2 to 4 options, and this has {}.", items.len());
            self.report_at(key, Code::AskOptionsCount, message);
        }
        let mut options: Vec<Choice> = Vec::new();
        for item in &items {
            let Some(option) = self.option(item) else { continue };
            if options.iter().any(|earlier| earlier.label == option.label) {
                let message = format!("`{}` is offered twice.", option.label);
                self.report_at(item, Code::AskOptionsDuplicate, message);
            }
            options.push(option);
        }
        (options.len() == items.len()).then_some(options)
    }

    fn option(&mut self, item: &YamlKey) -> Option<Choice> {
        if item.value.entries().is_none() {
            return Some(Choice { label: self.text(item)?, description: None });
        }
        self.refuse_other_keys(item, "An option", &["label", "description"]);
        let description = item.get("description").and_then(|key| self.text(&key));
        let label = self.required(item, "label").and_then(|key| self.text(&key))?;
        Some(Choice { label, description })
    }

    /// Reads the node's `default`, and returns the output that it stands for.
    fn default(&mut self, key: &YamlKey, form: &Form) -> Option<Value> {
        let message = match (form, key.value.as_str(), key.value.as_bool()) {
            (Form::Confirm(_), _, Some(yes)) => return Some(json!({"yes": yes})),
            (Form::Text(_), Some(text), _) => return Some(text.into()),
            (Form::From(_), Some(text), _) => {
                return Some(json!({"answered": true, "answer": text, "custom": true}));
            }
            (Form::Options(question), text, _) => {
                let labels = question.options.iter().map(|option| option.label.as_str());
                if labels.clone().any(|label| Some(label) == text) {
                    return Some(json!({"answered": true, "answer": text}));
                }
                offer(text.unwrap_or_default(), "`default` must be one of the labels", labels)
            }
            (Form::Confirm(_), ..) => "With `confirm`, `default` is `true` or `false`.".into(),
            (Form::Text(_) | Form::From(_), ..) => "Here `default` must be a text.".into(),
        };
        self.refuse(key, Code::AskDefaultMismatch, message)
    }
}

fn output_of(form: &Form) -> Schema {
    match form {
        Form::Text(_) => SchemaKind::String.into(),
        Form::Confirm(_) => outputs::confirmation(),
        Form::From(_) => outputs::selection(SchemaKind::FreeString.into()),
        Form::Options(question) => {
            outputs::selection(Schema::one_of(question.options.iter().map(|it| &it.label)))
        }
    }
}
