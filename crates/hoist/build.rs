//! Links the program at a fixed address. Relocating it would be a quarter of a query's time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
