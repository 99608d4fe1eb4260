//! Reading the text files that people give the gateway.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::policy::values::beside;
use crate::policy::{Diagnostics, Loaded, Mode, Policy};

/// Enough for a trust snapshot, a saved catalog, or a client's file with its history in it. Policies
/// and configs have a lower limit of their own.
const MAX_MIB: u64 = 64;

/// Loads what `--policy` names, in the mode that `--mode` names if it is given.
pub fn load_policy(spec: impl AsRef<Path>, mode: Option<Mode>) -> Result<Loaded, Diagnostics> {
    let mut loaded = Policy::load(spec, &read_text)?;
    loaded.policy.mode = mode.unwrap_or(loaded.policy.mode);
    loaded.policy.files.iter_mut().for_each(|file| *file = from_home(file));
    Ok(loaded)
}

/// The path may start with `~`.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_all(File::open(from_home(path))?)
}

/// The text exactly as it was saved, unless it has no reasonable end.
pub fn read_all(input: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if input.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)? as u64 > MAX_MIB << 20 {
        return Err(io::Error::other(format!("it is larger than {MAX_MIB} MiB")));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text. Save it as UTF-8"))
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
