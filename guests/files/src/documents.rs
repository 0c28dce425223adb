//! Images and PDFs, which programs of their own turn into what a model can be shown.

use std::io::Read;

use imagesize::ImageType;
use lockgate_sdk::programs::{self, Command, Finished};
use lockgate_sdk::tool::{Block, Image, ToolOutput};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Well under what one call can hand the host.
const PIECE_BYTES: u64 = 8 << 20;

pub enum Document {
    Image,
    Pdf,
}

impl Document {
    /// What a file is, by its first bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        let image = media_type(start).map(|_| Self::Image);
        image.or(start.starts_with(b"%PDF-").then_some(Self::Pdf))
    }
}

fn media_type(start: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(start).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

pub fn image(file: impl Read) -> Result<ToolOutput, String> {
    let Finished { stdout: bytes, stderr: size, .. } = convert("images", "image", file)?;
    let media_type = media_type(&bytes).unwrap_or_default().into();
    let caption = format!("[An image of {}.]", String::from_utf8_lossy(&size));
    let content = vec![Block::Text(caption), Block::Image(Image { media_type, bytes })];
    Ok(ToolOutput { content, failed: false })
}

pub fn pdf_text(file: impl Read) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&convert("pdf", "PDF", file)?.stdout).into_owned())
}

fn convert(program: &str, kind: &str, mut file: impl Read) -> Result<Finished, String> {
    let mut total = 0;
    loop {
        let mut piece = Vec::new();
        file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).map_err(|it| it.to_string())?;
        total += piece.len() as u64;
        if piece.is_empty() {
            break;
        } else if total > MAX_FILE_BYTES {
            return Err(format!("the {kind} passes the limit of 64 MiB"));
        }
        programs::add_input("/dev/stdin", &piece);
    }
    let words = vec![format!("lockgate:{program}"), program.into()];
    let command = Command { words, env: Vec::new(), cwd: "/".into(), stdin: Vec::new() };
    let finished = programs::run(&command)?;
    match finished.code {
        0 => Ok(finished),
        _ if !finished.stdout.is_empty() => {
            let problem = String::from_utf8_lossy(&finished.stderr);
            let note = format!("[The rest of the {kind} cannot be read: {problem}]\n");
            Ok(Finished { stdout: [finished.stdout, note.into()].concat(), ..finished })
        }
        _ => {
            Err(format!("the {kind} cannot be read: {}", String::from_utf8_lossy(&finished.stderr)))
        }
    }
}
