//! Makes an image small enough for every model's API. It says on stderr what the image is.

use std::io::Cursor;
use std::process::ExitCode;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Pixel, Rgba, RgbaImage};

/// Vendors scale a larger image down themselves, or refuse it.
const MAX_SIDE: u32 = 2000;
/// Every later request of the conversation carries the image again.
const MAX_BYTES: usize = 1 << 20;
/// The decoded image must fit in a guest's memory, beside its scaled copy.
const MAX_DECODED_BYTES: u64 = 256 << 20;
const JPEG_QUALITY: u8 = 80;
const JPEG_END: [u8; 2] = [0xFF, 0xD9];

fn main() -> ExitCode {
    documents::filter(fit)
}

fn fit(file: Vec<u8>) -> documents::Converted {
    let format = image::guess_format(&file)?;
    let mut decoder = ImageReader::with_format(Cursor::new(&file), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    if decoder.total_bytes() > MAX_DECODED_BYTES {
        return Err(format!("its {width}x{height} pixels pass the limit of 256 MiB").into());
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    let is_small = width.max(height) <= MAX_SIDE;
    // Some APIs take no GIF, and none turns a photo the right way up.
    let is_plain = format != ImageFormat::Gif && orientation == Orientation::NoTransforms;
    // The decoder takes a JPEG that is cut short, which a vendor would refuse.
    let is_whole = format != ImageFormat::Jpeg || file.ends_with(&JPEG_END);
    if is_small && is_plain && is_whole && file.len() <= MAX_BYTES {
        eprint!("{width}x{height} pixels");
        return Ok(file);
    }
    if !is_small {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    image.apply_orientation(orientation);
    let mut encoded = encode(&image, format)?;
    while encoded.len() > MAX_BYTES {
        let side = image.width().max(image.height()) / 4 * 3;
        image = image.thumbnail(side, side);
        encoded = encode(&image, ImageFormat::Jpeg)?;
    }
    eprint!("{width}x{height} pixels, shown as {}x{}", image.width(), image.height());
    Ok(encoded)
}

/// A screenshot's text stays sharp as a PNG, so only a photo or a large file becomes a JPEG.
fn encode(image: &DynamicImage, source: ImageFormat) -> image::ImageResult<Vec<u8>> {
    let mut encoded = Vec::new();
    if source != ImageFormat::Jpeg {
        image.write_to(Cursor::new(&mut encoded), ImageFormat::Png)?;
        if encoded.len() <= MAX_BYTES {
            return Ok(encoded);
        }
        encoded.clear();
    }
    let opaque = if image.color().has_alpha() { on_white(image.to_rgba8()) } else { image.clone() };
    JpegEncoder::new_with_quality(&mut encoded, JPEG_QUALITY).encode_image(&opaque.into_rgb8())?;
    Ok(encoded)
}

/// Without this, dark text on a clear background would be black on black.
fn on_white(mut image: RgbaImage) -> DynamicImage {
    for pixel in image.pixels_mut() {
        let mut white = Rgba([u8::MAX; 4]);
        white.blend(pixel);
        *pixel = white;
    }
    image.into()
}
