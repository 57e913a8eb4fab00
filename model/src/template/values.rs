//! What the variables stand for in one instance.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::escape::plain_text;
use crate::random::Seed;
use crate::rows;
use crate::secrets::Secrets;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Variable {
    /// The same for the whole run, as JSON.
    Constant(String),
    Number,
    Uuid {
        run: Seed,
    },
    Int {
        low: i64,
        high: i64,
        seed: Seed,
    },
    /// Of the instance's row, by its number among the columns in use.
    Column(usize),
    /// A capture, or a member of one if the JSON pointer is not empty.
    Slot {
        slot: usize,
        pointer: String,
    },
}

/// Why a template could not be filled in, with the name of the variable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Gap {
    #[error("${{{0}}} has no value")]
    NoValue(String),
    #[error("${{{0}}} is empty, `.` or `..`, which would make the path name something else")]
    NotForPath(String),
}

#[derive(Clone, Debug, Default)]
pub struct Values<'a> {
    pub n: u64,
    pub row: &'a [u8],
    /// What `setup` captured, as JSON by slot.
    pub shared: &'a [Option<String>],
    /// What this instance has captured, which hides the former.
    pub own: Vec<Option<String>>,
}

impl Values<'_> {
    pub fn get(&self, slot: usize) -> Option<&str> {
        self.own.get(slot).and_then(Option::as_deref).or_else(|| self.shared.get(slot)?.as_deref())
    }

    pub fn set(&mut self, slot: usize, json: Option<String>) {
        self.own.resize(self.own.len().max(slot + 1), None);
        self.own[slot] = json;
    }

    /// All that is known, for later walks and instances to share.
    pub fn captured(&self) -> Vec<Option<String>> {
        (0..self.own.len().max(self.shared.len())).map(|slot| self.get(slot).map(String::from)).collect()
    }

    /// Lends the variable's value as JSON, if it has one.
    pub fn with<T>(&self, variable: &Variable, take: impl FnOnce(&str) -> T) -> Option<T> {
        Some(match *variable {
            Variable::Constant(ref json) => take(json),
            Variable::Number => take(itoa::Buffer::new().format(self.n)),
            Variable::Int { low, high, seed } => take(
                itoa::Buffer::new()
                    .format(low.wrapping_add_unsigned(seed.below(self.n, u128::from(high.abs_diff(low)) + 1))),
            ),
            Variable::Uuid { run } => take(&uuid(run.bits(self.n), run.derive(u64::MAX).bits(self.n))),
            Variable::Column(column) => take(rows::cell(self.row, column)?),
            Variable::Slot { slot, ref pointer } if pointer.is_empty() => take(self.get(slot)?),
            Variable::Slot { slot, ref pointer } => {
                let whole: Value = serde_json::from_str(self.get(slot)?).ok()?;
                take(&whole.pointer(pointer).filter(|member| !member.is_null())?.to_string())
            }
        })
    }

    pub fn add_secrets(&self, tokens: &[Variable], secrets: &mut Secrets) {
        tokens.iter().for_each(|token| _ = self.with(token, |json| secrets.add(&plain_text(json))));
        // A row that is sent whole has no variables.
        if !self.row.is_empty() {
            secrets.add_named_in(&serde_json::from_slice(self.row).unwrap_or_default());
        }
    }
}

/// A version 4 UUID (RFC 9562, section 5.4) of these random bits, as JSON.
fn uuid(high: u64, low: u64) -> String {
    let (time, middle, version) = (high >> 32, high >> 16 & 0xffff, high & 0x0fff | 0x4000);
    let (variant, node) = (low >> 48 & 0x3fff | 0x8000, low & 0xffff_ffff_ffff);
    format!("\"{time:08x}-{middle:04x}-{version:04x}-{variant:04x}-{node:012x}\"")
}
