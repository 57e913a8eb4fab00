//! The two random numbers that a run begins with.

use mcpramp_model::random::Seed;

use super::Error;

fn random() -> Result<u64, Error> {
    getrandom::u64().map_err(|error| Error::system("cannot get random numbers", error))
}

pub fn new_run_id() -> Result<String, Error> {
    Ok(format!("{:016x}", random()?))
}

/// Small enough to stay exact in any JSON reader.
pub(super) fn new_seed() -> Result<Seed, Error> {
    Ok(Seed(random()? >> 11))
}
