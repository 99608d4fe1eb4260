//! Reading policies and configs from disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::policy::{Diagnostics, Loaded, Mode, Policy};

/// Enough for a trust snapshot. Policies and configs have a lower limit of their own.
const MAX_BYTES: u64 = 64 << 20;

/// Loads what `--policy` names, in the mode that `--mode` names if it is given.
pub fn load_policy(spec: impl AsRef<Path>, mode: Option<Mode>) -> Result<Loaded, Diagnostics> {
    let mut loaded = Policy::load(spec, &read_text)?;
    loaded.policy.mode = mode.unwrap_or(loaded.policy.mode);
    Ok(loaded)
}

/// Reads a text file, refusing one that has no reasonable end.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {MAX_BYTES} bytes")));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))
}
