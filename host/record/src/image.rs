//! The kinds of image that a model is shown, and that a run keeps.

use imagesize::ImageType;

#[derive(Clone, Copy, PartialEq)]
pub struct ImageKind {
    pub media_type: &'static str,
    pub extension: &'static str,
}

impl ImageKind {
    /// What a file is by its first bytes, if it is a PNG, a JPEG, a GIF or a WebP.
    pub fn of(start: &[u8]) -> Option<Self> {
        let (media_type, extension) = match imagesize::image_type(start).ok()? {
            ImageType::Png => ("image/png", "png"),
            ImageType::Jpeg => ("image/jpeg", "jpg"),
            ImageType::Gif => ("image/gif", "gif"),
            ImageType::Webp => ("image/webp", "webp"),
            _ => return None,
        };
        Some(Self { media_type, extension })
    }
}
