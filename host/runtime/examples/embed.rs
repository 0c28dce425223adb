//! Runs an assembly from a program of your own, with the home and keys that `lockgate` would use:
//!
//!     cargo run --example embed -- ./examples/access-log/report "$(cat examples/access-log/sample/access.log)"

use lockgate_runtime::record::Event;
use lockgate_runtime::{Environment, Home, RunEvent, RunOptions, Runtime, Workflow, block_on};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    lockgate_runtime::serve_as_helper();
    let arguments: Vec<String> = std::env::args().collect();
    let [_, target, request] = &arguments[..] else { Err("usage: embed TARGET REQUEST")? };
    #[expect(clippy::disallowed_methods, reason = "a program may read its own environment")]
    let environment = Environment::from_iter(std::env::vars_os());
    let home = Home::locate(None, &environment)?;
    let runtime = Runtime::builder().home(home).environment(environment).build()?;
    let result = block_on(async {
        let options = RunOptions::with_request(request.as_str());
        let mut run = runtime.prepare(Workflow::assembly(target), options).await?.start();
        while let Some(event) = run.next_event().await {
            if let RunEvent::Recorded { entry, .. } = event
                && let (Some(at), Event::StageEnd { ending, .. }) = (entry.at, entry.event)
            {
                eprintln!("{:?}: {}", at.stage, ending.cause);
            }
        }
        run.result().await
    })??;
    let output = result.read_output()?.ok_or_else(|| format!("{:?}", result.ending))?;
    Ok(std::io::Write::write_all(&mut std::io::stdout(), &output)?)
}
