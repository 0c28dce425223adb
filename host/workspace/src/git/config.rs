//! Git's settings, with those that the environment gives, and who git would say makes a commit.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use git2::{ConfigLevel, Signature, Time};
use lockgate_source::Environment;

use super::config_files::in_home;
use super::includes::included_file;

pub(super) struct GitConfig<'a> {
    git: &'a git2::Repository,
    settings: git2::Config,
    environment: &'a Environment,
}

#[derive(Clone, Copy)]
pub(super) enum Person {
    Author,
    Committer,
}

impl<'a> GitConfig<'a> {
    pub fn of(
        git: &'a git2::Repository,
        environment: &'a Environment,
    ) -> Result<Self, git2::Error> {
        Ok(Self { git, settings: git.config()?, environment })
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, git2::Error> {
        let mut value = None;
        self.settings.entries(None)?.for_each(|entry| {
            if entry.name_bytes().eq_ignore_ascii_case(name.as_bytes()) && entry.has_value() {
                value = Some(String::from_utf8_lossy(entry.value_bytes()).into());
            } else if let Some(file) = included_file(self.git, entry, self.environment) {
                let included = git2::Config::open(&file).and_then(|it| it.get_string(name));
                value = included.ok().or(value.take());
            }
        })?;
        Ok(from_environment(name, self.environment).pop().or(value))
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.settings.get_bool(name).ok()
    }

    pub fn path(&self, name: &str) -> Result<Option<PathBuf>, git2::Error> {
        Ok(self.text(name)?.map(|path| in_home(&path, self.environment)))
    }

    /// Each value of `name` that does not come from the repository itself.
    pub fn operators_values(&self, name: &str) -> Result<Vec<String>, git2::Error> {
        let mut values = from_environment(name, self.environment);
        self.settings.multivar(name, None)?.for_each(|entry| {
            use ConfigLevel::{Global, System, XDG};
            if matches!(entry.level(), System | XDG | Global) && entry.has_value() {
                values.push(String::from_utf8_lossy(entry.value_bytes()).into());
            }
        })?;
        Ok(values)
    }

    /// Makes a signature as git does: from `GIT_AUTHOR_NAME`, then `author.name`, then `user.name`,
    /// and so for the rest.
    pub fn signature(&self, person: Person) -> anyhow::Result<Signature<'static>> {
        let section = match person {
            Person::Author => "author",
            Person::Committer => "committer",
        };
        let variable = |field: &str| format!("GIT_{section}_{field}").to_uppercase();
        let from_variable = |name: &str| self.environment.text(name).map(String::from);
        let first_set = |field: &str, last: Option<String>| -> Result<_, git2::Error> {
            let own = self.text(&format!("{section}.{field}"))?;
            let general = self.text(&format!("user.{field}"))?;
            let values = [from_variable(&variable(field)), own, general, last];
            Ok(values.into_iter().flatten().find(|value| !value.trim().is_empty()))
        };
        // Git drops these characters, where the library would refuse them.
        let plain = |text: String| text.replace(['<', '>', '\n'], "");
        let name = first_set("name", None)?.map_or("Lockgate".into(), plain);
        let email = first_set("email", from_variable("EMAIL"))?;
        let email = email.map_or("lockgate@localhost".into(), plain);
        let Some(date) = from_variable(&variable("date")).filter(|date| !date.is_empty()) else {
            return Ok(Signature::now(&name, &email)?);
        };
        let time = gix_date::parse(&date, Some(gix_date::ZonedDateTime::now()));
        let time = time.map_err(|_| anyhow!("${} is not a date", variable("date")))?;
        Signature::new(&name, &email, &Time::new(time.seconds, time.offset / 60))
            .with_context(|| format!("`{name}` cannot be the {section} of a commit"))
    }
}

/// The values that `GIT_CONFIG_COUNT` and its pairs of variables give to `name`, in order.
fn from_environment(name: &str, environment: &Environment) -> Vec<String> {
    let count = environment.text("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok());
    let keys = (0..count.unwrap_or(0u32))
        .map_while(|number| Some((number, environment.text(&format!("GIT_CONFIG_KEY_{number}"))?)));
    keys.filter(|(_, key)| key.eq_ignore_ascii_case(name))
        .filter_map(|(number, _)| environment.text(&format!("GIT_CONFIG_VALUE_{number}")))
        .map(String::from)
        .collect()
}
