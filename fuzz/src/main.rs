//! Fuzzes the law that `LAW` names. See `fuzz/run`.

#![no_main]

use std::sync::LazyLock;

use mcpramp_fuzz::{LAWS, Law};

static LAW: LazyLock<Law> = LazyLock::new(|| {
    let wanted = std::env::var("LAW").unwrap_or_default();
    LAWS.into_iter().find(|(name, _)| *name == wanted).expect("LAW names a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| LAW(input));
