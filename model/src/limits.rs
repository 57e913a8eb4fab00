//! The limits that `docs/limits.md` states. Input past one is refused at once.

use std::time::Duration;

pub const RATE_PER_S: u64 = 100_000_000;
pub const DURATION: Duration = Duration::from_secs(30 * 24 * 3600);
/// Keeps `${n}` exact in a reader that holds JSON numbers as doubles.
pub const INSTANCES: u64 = 1 << 52;
pub const USERS: u64 = 10_000_000;
pub const STAGES: usize = 10_000;
pub const STEPS: usize = 1_000;
/// In the records of the first instances together.
pub(crate) const RECORDED_STEPS: usize = 250_000;
pub const TOTAL_WEIGHT: u64 = 1_000_000;
pub const THREADS: u32 = 1_024;
pub const AGENTS: usize = 10_000;
pub const DATA_BYTES: u64 = 1 << 30;
/// Of rows as agents get them, in which each cell has the name of its column.
pub const TABLE_BYTES: u64 = 2 * DATA_BYTES;
pub const REPLY_BYTES: usize = 64 << 20;
/// In a member of an MCP result. The JSON reader sets these two.
pub const RESULT_DEPTH: usize = 200;
pub const RESULT_DIGITS: usize = 4_300;
/// Of a result that is built into a tree. With a transcript around it, it is still within what serde_json reads.
pub const TREE_DEPTH: usize = 120;
pub const LIST_PAGES: usize = 10_000;
pub const CLEANUP_PAGES: usize = 1_000_000;
/// Of a call that keeps asking for input.
pub const INPUT_ROUNDS: usize = 100;
pub const CAPTURES: usize = 10_000;
/// Of any file that is neither data nor a report.
pub const DOCUMENT_BYTES: u64 = 16 << 20;
/// Of arguments, and of a document's text once its aliases or its parameters have been written out.
pub const EXPANDED_BYTES: usize = 64 << 20;
/// Of lists and maps in a document.
pub const DEPTH: usize = 64;
/// In a YAML document, counting what each alias stands for.
pub const VALUES: usize = 500_000;
pub const ALIASES: usize = 50_000;
pub const REPORT_BYTES: u64 = 256 << 20;
pub const SESSIONS: u64 = 100_000;
pub const PROCESSES: u64 = 1_024;
