// SPDX-License-Identifier: GPL-2.0

//! Links a program against the guest's libibverbs.

fn main() {
    let root = std::env::var("GUEST_ROOT").expect("GUEST_ROOT names the guest's root");
    println!("cargo::rerun-if-env-changed=GUEST_ROOT");
    // By path, because a search directory would bring the guest's libc with it.
    println!("cargo::rustc-link-arg-bins={root}/usr/lib/x86_64-linux-gnu/libibverbs.so.1");
    println!("cargo::rustc-link-arg-bins=-Wl,--allow-shlib-undefined");
}
