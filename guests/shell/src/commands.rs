//! Commands whose bashkit versions stop early at a limit that cannot be lifted.

use std::time::Duration;

use bashkit::{Bash, Command, CommandContext, CommandStatus, ExecOptions, Result, async_trait};

use crate::session::CANNOT_RUN;

const KILLED_BY_SIGPIPE: i32 = 141;

/// `yes`, until its reader has had enough.
pub struct Yes;

#[async_trait]
impl Command for Yes {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let line = if context.args.is_empty() { "y".into() } else { context.args.join(" ") };
        let lines = format!("{line}\n").repeat(1024);
        while context.stdout.write_all(lines.as_bytes()).await.is_ok() {}
        Ok(CommandStatus::with_code(KILLED_BY_SIGPIPE))
    }
}

/// `sleep`, for longer than a minute too.
pub struct Sleep;

#[async_trait]
impl Command for Sleep {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let seconds: Option<f64> = context.args.iter().map(|word| seconds(word)).sum();
        let Some(seconds) = seconds.filter(|_| !context.args.is_empty()) else {
            context.stderr.write_all(b"sleep: invalid time interval\n").await?;
            return Ok(CommandStatus::with_code(1));
        };
        tokio::time::sleep(Duration::from_secs_f64(seconds.min(u32::MAX.into()))).await;
        Ok(CommandStatus::success())
    }
}

fn seconds(word: &str) -> Option<f64> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let with_unit = units.iter().find_map(|&(unit, scale)| Some((word.strip_suffix(unit)?, scale)));
    let (number, scale) = with_unit.unwrap_or((word, 1.0));
    number.parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| number * scale)
}

/// `seq`, with no cap on plain integers. Its other forms are left to bashkit.
pub struct Seq;

#[async_trait]
impl Command for Seq {
    async fn execute(&self, context: CommandContext<'_>) -> Result<CommandStatus> {
        let integers: Option<Vec<i64>> =
            context.args.iter().map(|word| word.parse().ok()).collect();
        let (first, step, last) = match integers.as_deref() {
            Some(&[last]) => (1, 1, last),
            Some(&[first, last]) => (first, 1, last),
            Some(&[first, step, last]) if step != 0 => (first, step, last),
            _ => return bashkit_seq(context).await,
        };
        let numbers = std::iter::successors(Some(first), |number| number.checked_add(step));
        let mut numbers = numbers.take_while(|&n| if step > 0 { n <= last } else { n >= last });
        loop {
            let lines: String = numbers.by_ref().take(4096).map(|n| format!("{n}\n")).collect();
            if lines.is_empty() {
                return Ok(CommandStatus::success());
            }
            context.stdout.write_all(lines.as_bytes()).await?;
        }
    }
}

async fn bashkit_seq(context: CommandContext<'_>) -> Result<CommandStatus> {
    let options = ExecOptions::new().positional(context.args.to_vec());
    let result = Bash::new().exec_with_options(r#"seq "$@""#, options).await?;
    if result.stdout_truncated || result.stderr.text_lossy().contains("output truncated") {
        eprintln!("seq: with options or fractions, the limit is 100,000 lines or 1 MiB");
        lockgate_sdk::exit(CANNOT_RUN);
    }
    context.stdout.write_all(result.stdout.as_bytes()).await?;
    context.stderr.write_all(result.stderr.as_bytes()).await?;
    Ok(CommandStatus::with_code(result.exit_code))
}
