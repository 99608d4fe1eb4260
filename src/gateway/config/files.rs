//! Reading policies and configs from disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::policy::values::beside;
use crate::policy::{Diagnostics, Loaded, Mode, Policy};

/// Enough for a trust snapshot. Policies and configs have a lower limit of their own.
const MAX_BYTES: u64 = 64 << 20;

/// Loads what `--policy` names, in the mode that `--mode` names if it is given.
pub fn load_policy(spec: impl AsRef<Path>, mode: Option<Mode>) -> Result<Loaded, Diagnostics> {
    let mut loaded = Policy::load(spec, &read_text)?;
    loaded.policy.mode = mode.unwrap_or(loaded.policy.mode);
    loaded.policy.files.iter_mut().for_each(|file| *file = from_home(file));
    Ok(loaded)
}

/// Reads a text file, refusing one that has no reasonable end.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(from_home(path))?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES
    {
        return Err(io::Error::other(format!("it is larger than {MAX_BYTES} bytes")));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))
}

/// A path written in `file`, for the gateway itself to open.
pub(super) fn file_beside(file: &Path, path: &Path) -> PathBuf {
    from_home(&beside(file, path))
}

fn from_home(path: &Path) -> PathBuf {
    let expanded =
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.to_owned())
}
