//! A request that is an image, which an agent is shown with its task.

use std::io::Read;
use std::time::Duration;

use lockgate_record::ImageKind;
use lockgate_sandbox::Builtin;
use lockgate_sandbox::fs::File;
use lockgate_sandbox::plugin::{Block, Image};
use lockgate_sandbox::programs::{Finished, Inputs};

use super::{Role, StageContext};
use crate::failure::Outcome;

/// Enough of a file to tell what kind of image it is.
const START_BYTES: u64 = 16;

impl StageContext {
    /// The request in `$INPUT`, scaled in a guest as `read` would scale it, or nothing if it is no image.
    pub async fn request_image(&self, timeout: Duration) -> Outcome<Vec<Block>> {
        let names = self.slots.input.list("")?.into_iter().map(|(name, _)| name);
        let mut requests = names.filter(|name| name.starts_with("request."));
        let found = requests.find_map(|name| Some((self.slots.input.file(&name)?, name)));
        // No model sees a replay's messages.
        let Some((file, name)) = found.filter(|(file, _)| self.replay.is_none() && is_image(file))
        else {
            return Ok(Vec::new());
        };
        let program = Builtin::Images.name();
        let argv = vec![format!("lockgate:{program}"), program.into()];
        let inputs = Inputs::of_stdin(file.read_all()?.into());
        let call = self.bare_call(program, timeout)?;
        let problem = match self.launcher(Role::Worker).launch(call, argv, inputs).await.result {
            Ok(Ok(Finished { stdout: bytes, stderr, .. })) => {
                let said = String::from_utf8_lossy(&stderr).into_owned();
                let Some(kind) = ImageKind::of(&bytes) else { return Ok(unreadable(&name, &said)) };
                let caption = Block::Text(format!("[`$INPUT/{name}` is this image, of {said}.]"));
                return Ok(vec![
                    caption,
                    Block::Image(Image { media_type: kind.media_type.into(), bytes }),
                ]);
            }
            Ok(Err(problem)) => problem,
            Err(halt) => {
                self.run.budget.propagate_fatal(&halt)?;
                format!("its decoder {halt}")
            }
        };
        Ok(unreadable(&name, &problem))
    }
}

fn is_image(file: &File) -> bool {
    let mut start = Vec::new();
    file.reader().take(START_BYTES).read_to_end(&mut start).is_ok()
        && ImageKind::of(&start).is_some()
}

fn unreadable(name: &str, problem: &str) -> Vec<Block> {
    vec![Block::Text(format!("[`$INPUT/{name}` is an image that cannot be read: {problem}]"))]
}
