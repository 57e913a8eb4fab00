//! The files that a run reads and writes.

mod reading;
mod writing;

pub use reading::read_text;
pub(super) use reading::{
    read_bytes, read_certificates, read_limited, read_private_key, read_rows, read_standard_input,
};
pub use writing::{Claims, OutputFile, Sink, json_line, unless_abandoned, write_json};
pub(super) use writing::{draft, replace};
