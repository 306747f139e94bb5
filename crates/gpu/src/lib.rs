//! Facts read from binaries, and the checks that use them.

pub mod check;
pub mod code;
pub mod cpu;
mod cubin;
pub mod driver;
pub mod elf;
pub mod facts;
mod fatbin;
pub mod glibc;
pub mod knowledge;
mod loader;
pub mod node;
mod outline;
pub mod release;
pub mod stack;
pub mod suggest;
pub mod summary;
mod sweep;
mod symbols;
