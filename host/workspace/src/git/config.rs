//! Git's settings, with those that the environment gives, and who git would say makes a commit.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use git2::{ConfigLevel, Signature, Time};

use super::includes::{in_home, included_file};

const NO_FILE: &str = "/dev/null";

pub(super) struct GitConfig<'a> {
    git: &'a git2::Repository,
    settings: git2::Config,
}

#[derive(Clone, Copy)]
pub(super) enum Person {
    Author,
    Committer,
}

impl<'a> GitConfig<'a> {
    pub fn of(git: &'a git2::Repository) -> Result<Self, git2::Error> {
        Ok(Self { git, settings: git.config()? })
    }

    /// Puts the files that git's variables name in the place of the user's and the system's.
    pub fn use_files_of_environment(git: &git2::Repository) -> Result<(), git2::Error> {
        let mut config = git.config()?;
        if let Some(global) = env::var_os("GIT_CONFIG_GLOBAL") {
            config.add_file(global.as_ref(), ConfigLevel::Global, true)?;
            config.add_file(NO_FILE.as_ref(), ConfigLevel::XDG, true)?;
        }
        let has_no_system = env::var("GIT_CONFIG_NOSYSTEM")
            .is_ok_and(|it| git2::Config::parse_bool(it) == Ok(true));
        let system = has_no_system.then(|| NO_FILE.into()).or(env::var_os("GIT_CONFIG_SYSTEM"));
        system.map_or(Ok(()), |path| config.add_file(path.as_ref(), ConfigLevel::System, true))
    }

    pub fn text(&self, name: &str) -> Result<Option<String>, git2::Error> {
        let mut value = None;
        self.settings.entries(None)?.for_each(|entry| {
            if entry.name_bytes().eq_ignore_ascii_case(name.as_bytes()) && entry.has_value() {
                value = Some(String::from_utf8_lossy(entry.value_bytes()).into());
            } else if let Some(file) = included_file(self.git, entry) {
                let included = git2::Config::open(&file).and_then(|it| it.get_string(name));
                value = included.ok().or(value.take());
            }
        })?;
        Ok(from_environment(name).pop().or(value))
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.settings.get_bool(name).ok()
    }

    pub fn path(&self, name: &str) -> Result<Option<PathBuf>, git2::Error> {
        Ok(self.text(name)?.as_deref().map(in_home))
    }

    /// Each value of `name` that does not come from the repository itself.
    pub fn operators_values(&self, name: &str) -> Result<Vec<String>, git2::Error> {
        let mut values = from_environment(name);
        self.settings.multivar(name, None)?.for_each(|entry| {
            use ConfigLevel::{Global, System, XDG};
            if matches!(entry.level(), System | XDG | Global) && entry.has_value() {
                values.push(String::from_utf8_lossy(entry.value_bytes()).into());
            }
        })?;
        Ok(values)
    }

    /// As git has it: `GIT_AUTHOR_NAME`, then `author.name`, then `user.name`, and so for the rest.
    pub fn signature(&self, person: Person) -> anyhow::Result<Signature<'static>> {
        let section = match person {
            Person::Author => "author",
            Person::Committer => "committer",
        };
        let variable = |field: &str| format!("GIT_{section}_{field}").to_uppercase();
        let first_set = |field: &str, last: Option<String>| -> Result<_, git2::Error> {
            let own = self.text(&format!("{section}.{field}"))?;
            let general = self.text(&format!("user.{field}"))?;
            let values = [env::var(variable(field)).ok(), own, general, last];
            Ok(values.into_iter().flatten().find(|value| !value.trim().is_empty()))
        };
        // Git drops these characters, where the library would refuse them.
        let plain = |text: String| text.replace(['<', '>', '\n'], "");
        let name = first_set("name", None)?.map_or("Lockgate".into(), plain);
        let email = first_set("email", env::var("EMAIL").ok())?;
        let email = email.map_or("lockgate@localhost".into(), plain);
        let Some(date) = env::var(variable("date")).ok().filter(|date| !date.is_empty()) else {
            return Ok(Signature::now(&name, &email)?);
        };
        let time = gix_date::parse(&date, Some(gix_date::ZonedDateTime::now()));
        let time = time.map_err(|_| anyhow!("${} is not a date", variable("date")))?;
        Signature::new(&name, &email, &Time::new(time.seconds, time.offset / 60))
            .with_context(|| format!("`{name}` cannot be the {section} of a commit"))
    }
}

/// The values that `GIT_CONFIG_COUNT` and its pairs of variables give to `name`, in order.
fn from_environment(name: &str) -> Vec<String> {
    let count = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
    let keys = (0..count.unwrap_or(0u32))
        .map_while(|number| Some((number, env::var(format!("GIT_CONFIG_KEY_{number}")).ok()?)));
    keys.filter(|(_, key)| key.eq_ignore_ascii_case(name))
        .filter_map(|(number, _)| env::var(format!("GIT_CONFIG_VALUE_{number}")).ok())
        .collect()
}
