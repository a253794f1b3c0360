//! Lines from a stream that may never end. Nothing waits for more input than it needs.

use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, UTF_8};

use super::encoding::evident;
use crate::format::Compression;

const READ_BYTES: usize = 256 << 10;
const MARK_BYTES: usize = 4;

type Bytes = Box<dyn Read + Send>;

/// `bytes` without gzip or zstd, as UTF-8 if they are UTF-16, and with line feeds if their lines end in carriage
/// returns. Anything else passes unchanged. The first read finds out which it is.
pub fn plain_text(bytes: impl Read + Send + 'static) -> impl Read + Send {
    LineFeeds { bytes: Box::new(bytes), ends: Ends::Unopened }
}

/// As [`plain_text`], but carriage returns stay. It waits for the first bytes.
pub fn decoded(bytes: Bytes) -> io::Result<Bytes> {
    let (head, bytes) = peek(bytes)?;
    let (head, bytes) = peek(Compression::of(&head).decode(bytes)?)?;
    Ok(match evident(&head).filter(|&encoding| encoding != UTF_8) {
        Some(encoding) => {
            let decoder = Some(encoding.new_decoder_with_bom_removal());
            Box::new(Decoded { bytes, decoder, text: Cursor::default() })
        }
        None => bytes,
    })
}

/// What has arrived, once that is enough for a mark or is a whole line; and the stream from its start.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let (mut head, mut len) = (vec![0; READ_BYTES], 0);
    while len < MARK_BYTES && !head[..len].iter().any(|byte| matches!(byte, b'\n' | b'\r')) {
        match bytes.read(&mut head[len..]) {
            Ok(0) => bytes = Box::new(io::empty()),
            Ok(count) => {
                len += count;
                continue;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        break;
    }
    head.truncate(len);
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

struct Decoded {
    bytes: Bytes,
    /// `None` after the end.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl Read for Decoded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(out)?;
            let Some(decoder) = self.decoder.as_mut().filter(|_| count == 0 && !out.is_empty()) else {
                return Ok(count);
            };
            let len = self.bytes.read(out)?;
            let mut text = String::with_capacity(len * 3 + 16);
            let _ = decoder.decode_to_string(&out[..len], &mut text, len == 0);
            self.text = Cursor::new(text.into_bytes());
            self.decoder.take_if(|_| len == 0);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ends {
    Unopened,
    /// No line feed has been seen, so a carriage return ends a line.
    Returns {
        just_ended: bool,
    },
    /// A carriage return is part of its line.
    Feeds,
}

struct LineFeeds {
    bytes: Bytes,
    ends: Ends,
}

impl Read for LineFeeds {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ends == Ends::Unopened {
            self.bytes = decoded(std::mem::replace(&mut self.bytes, Box::new(io::empty())))?;
            self.ends = Ends::Returns { just_ended: false };
        }
        let len = self.bytes.read(out)?;
        let (Ends::Returns { just_ended }, read) = (self.ends, &mut out[..len]) else { return Ok(len) };
        if !read.contains(&b'\n') {
            self.ends = Ends::Returns { just_ended: read.ends_with(b"\r") };
            read.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            return Ok(len);
        }
        self.ends = Ends::Feeds;
        if !just_ended || read[0] != b'\n' {
            return Ok(len);
        }
        // The second half of a line break that has been passed on.
        read.copy_within(1.., 0);
        if len == 1 { self.read(out) } else { Ok(len - 1) }
    }
}
