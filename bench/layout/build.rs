//! Links the functions that a wrapper or a hook runs next to each other.
//!
//! Linux maps an executable 64 KiB at a time. Left scattered, a fifth of the code makes nearly all
//! of it resident.

use std::env::var;
use std::process::Command;

const SCRIPT: &str = "bench/layout/order.ld";

fn main() {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let is = |name, value| var(name).is_ok_and(|it| it == value);
    // mold and gold cannot read the script.
    let has_own_linker = var("RUSTC_LINKER").is_ok()
        || var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if let Ok(root) = var("CARGO_MANIFEST_DIR")
        && is("PROFILE", "release")
        && is("CARGO_CFG_TARGET_OS", "linux")
        && !has_own_linker
    {
        println!("cargo::rustc-link-arg-bins=-T{root}/{SCRIPT}");
        // The loader reads all 800 kB of relocations, which pack into 16.
        if var("HOST") == var("TARGET") && glibc_minor() >= Some(36) {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
}

fn glibc_minor() -> Option<u32> {
    let version = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&version).ok()?.trim().split('.').nth(1)?.parse().ok()
}
