//! Undoes a reply's `Content-Encoding` as its bytes come, so that a compressed stream of events is not held up.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use mcpramp_model::limits;

use crate::fault::Fault;

pub(super) struct Inflater {
    decoder: Box<dyn Write>,
    sink: Sink,
    /// Where the connection puts what it reads.
    pub(super) compressed: Vec<u8>,
}

/// Refuses to grow past the limit on replies, however well they compress.
#[derive(Clone, Default)]
struct Sink(Rc<RefCell<Vec<u8>>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut body = self.0.borrow_mut();
        if body.len() + bytes.len() > limits::REPLY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        body.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Inflater {
    pub(super) fn new(encoding: &str, compressed: Vec<u8>) -> Result<Self, Fault> {
        let sink = Sink::default();
        let decoder: Box<dyn Write> = match encoding.to_ascii_lowercase().as_str() {
            "identity" | "" => Box::new(sink.clone()),
            "gzip" | "x-gzip" => Box::new(flate2::write::MultiGzDecoder::new(sink.clone())),
            "deflate" => Box::new(flate2::write::ZlibDecoder::new(sink.clone())),
            "br" => Box::new(brotli_decompressor::DecompressorWriter::new(sink.clone(), 16 << 10)),
            "zstd" => Box::new(
                zstd::stream::write::Decoder::new(sink.clone())
                    .map_err(|error| Fault::io("cannot decompress", &error))?,
            ),
            _ => return Err(Fault::protocol(format!("the reply has the unknown Content-Encoding {encoding}"))),
        };
        Ok(Self { decoder, sink, compressed })
    }

    /// Appends to `body` all that can be made of what has been read.
    pub(super) fn inflate(&mut self, body: &mut Vec<u8>) -> Result<(), Fault> {
        if self.compressed.is_empty() {
            return Ok(());
        }
        std::mem::swap(body, &mut self.sink.0.borrow_mut());
        let inflated = self.decoder.write_all(&self.compressed).and_then(|()| self.decoder.flush());
        std::mem::swap(body, &mut self.sink.0.borrow_mut());
        self.compressed.clear();
        inflated.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => Fault::too_large(),
            _ => Fault::protocol(format!("the reply cannot be decompressed: {error}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::Compression;
    use flate2::read::{GzEncoder, ZlibEncoder};

    use super::*;

    fn all(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn inflate(encoding: &str, compressed: &[u8], piece: usize) -> Result<Vec<u8>, Fault> {
        let (mut inflater, mut body) = (Inflater::new(encoding, Vec::new())?, Vec::new());
        for piece in compressed.chunks(piece) {
            inflater.compressed.extend(piece);
            inflater.inflate(&mut body)?;
        }
        Ok(body)
    }

    #[test]
    fn each_encoding_is_undone_in_pieces_of_any_size() {
        let text = "data: load test\n\n".repeat(5000).into_bytes();
        for (encoding, compressed) in [
            ("GZIP", all(GzEncoder::new(&*text, Compression::fast()))),
            ("deflate", all(ZlibEncoder::new(&*text, Compression::fast()))),
            ("zstd", zstd::encode_all(&*text, 1).unwrap()),
        ] {
            for piece in [1, 7, usize::MAX] {
                assert!(inflate(encoding, &compressed, piece) == Ok(text.clone()), "{encoding} in pieces of {piece}");
            }
            assert!(inflate(encoding, &text, 100).is_err());
        }
        // One uncompressed meta-block, and an empty last one (RFC 7932, section 9.2).
        assert_eq!(inflate("br", b"\x0b\x01\x80abc\x03", 1), Ok(b"abc".to_vec()));
    }

    #[test]
    fn a_small_reply_that_inflates_past_the_limit_is_refused() {
        let bomb = zstd::encode_all(io::repeat(0).take(limits::REPLY_BYTES as u64 + 1), 1).unwrap();
        assert!(inflate("zstd", &bomb, usize::MAX) == Err(Fault::too_large()));
    }
}
