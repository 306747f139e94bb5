//! Links the program at a fixed address. Relocating it would be a third of a query's time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-no-pie");
}
