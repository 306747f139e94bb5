//! Facts read from binaries, and the checks that use them.

pub mod cpu;
pub mod driver;
pub mod elf;
pub mod glibc;
