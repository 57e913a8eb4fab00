//! The revisions of MCP.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;

/// A revision of the protocol, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Revision {
    Nov2024,
    Mar2025,
    Jun2025,
    Nov2025,
    Jul2026,
}

impl Revision {
    pub const ALL: [Self; 5] = [Self::Nov2024, Self::Mar2025, Self::Jun2025, Self::Nov2025, Self::Jul2026];
    pub const NEWEST: Self = Self::Jul2026;
    pub const NEWEST_LEGACY: Self = Self::Nov2025;

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nov2024 => "2024-11-05",
            Self::Mar2025 => "2025-03-26",
            Self::Jun2025 => "2025-06-18",
            Self::Nov2025 => "2025-11-25",
            Self::Jul2026 => "2026-07-28",
        }
    }

    /// Modern revisions are stateless. Legacy ones open with `initialize`.
    pub fn is_modern(self) -> bool {
        self > Self::NEWEST_LEGACY
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Revision {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == text).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            Mistake::new(format!("`{text}` is not a known revision of MCP"), format!("Choose from: {known}."))
        })
    }
}
