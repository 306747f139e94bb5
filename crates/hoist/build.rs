//! Links the program so that it starts quickly, since starting is most of a query's time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        // At a fixed address, it needs no relocating.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // With the unwinder inside, libgcc_s is not loaded.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
