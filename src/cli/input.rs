//! Files that the user names, with `-` for stdin.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Failure;
use crate::gateway::config::read_all;

pub const STDIN: &str = "-";

pub fn open(file: &Path) -> Result<Box<dyn Read>, Failure> {
    if file == STDIN {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(File::open(file).map_err(unreadable(file))?))
}

pub fn text(file: &Path) -> Result<String, Failure> {
    read_all(open(file)?).map_err(unreadable(file))
}

fn unreadable(file: &Path) -> impl FnOnce(io::Error) -> Failure {
    move |cause| Failure::bad_input(format!("cannot read {}: {cause}", file.display()))
}
