//! `hoist cache`

use std::fmt::Write;

use bytesize::ByteSize;
use clap::{Args, Subcommand};
use hoist_engine::cache::Bucket;
use hoist_model::Result;

use crate::cli::Shared;
use crate::console::size;
use crate::setup;
use crate::site::Site;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Say where the cache is and what it holds (the default)
    Show,
    /// Remove what was used longest ago, until the rest fits
    Trim {
        /// A size such as 5GB [default: the cache's limit]
        size: Option<ByteSize>,
    },
    /// Remove all. The recorded checksums are kept elsewhere, and stay
    Clear,
}

pub fn run(arguments: &Arguments, shared: &Shared) -> Result<()> {
    let cache = setup::cache(&Site::read(shared.site.as_deref())?)?;
    let limit = match arguments.action {
        None | Some(Action::Show) => None,
        Some(Action::Trim { size }) => Some(size.map_or(cache.limit, |size| size.as_u64())),
        Some(Action::Clear) => Some(0),
    };
    let freed = limit.inspect(|_| cache.sweep()).map(|limit| cache.trim(limit)).transpose()?;
    let entries = cache.entries();
    let usage = Bucket::ALL.map(|bucket| {
        let sizes = entries.iter().filter(|entry| entry.bucket == bucket).map(|entry| entry.size);
        (bucket.name(), sizes.clone().count(), sizes.sum::<u64>())
    });
    let total: u64 = usage.iter().map(|row| row.2).sum();
    if shared.json {
        let kinds: serde_json::Map<_, _> = usage
            .into_iter()
            .map(|(name, count, size)| (name.into(), serde_json::json!({"entries": count, "size": size})))
            .collect();
        let path = cache.root().to_string_lossy();
        return setup::print(&format!(
            "{:#}\n",
            serde_json::json!({"path": path, "size": total, "limit": cache.limit, "freed": freed, "kinds": kinds})
        ));
    }
    let mut text = format!("{}\n", cache.root().display());
    for (name, count, bytes) in usage {
        let _ = writeln!(text, "  {name:<11}{:>10}  in {count}", size(bytes));
    }
    let _ = writeln!(text, "  {:<11}{:>10}  of at most {}", "total", size(total), size(cache.limit));
    text.extend(freed.map(|freed| format!("Freed {}\n", size(freed))));
    setup::print(&text)
}
