//! `%{__rpmuncompress} [-x [-C DIR]] FILE`: prints a file decompressed, or unpacks an archive here.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use hoist_engine::place::lay_out;
use hoist_engine::reissue::Original;
use hoist_engine::scratch::Scratch;
use hoist_engine::unpack;
use hoist_formats::decode;
use hoist_model::{Result, bad_input, failed};
use hoist_recipes::helpers::{CONTROL_VARIABLE, STAGED_ARCHIVES};
use hoist_spec::parse_options;

/// Rarer formats, by their endings, with the script that unpacks `$1` into the current directory.
const BY_OTHER_TOOLS: [(&str, &str); 5] = [
    (".lz", r#"lzip -t "$1" && lzip -dc "$1" | tar -xof -"#),
    (".Z", r#"tar -xzof "$1""#),
    (".7z", r#"7za x -y -bso0 -bsp0 "$1""#),
    (".gem", r#"gem unpack "$1" && gem spec "$1" --ruby >"$(basename "$1" .gem).gemspec""#),
    (".tar", r#"tar -xof "$1""#),
];

pub fn run(arguments: &[String]) -> Result<()> {
    let options = parse_options("__rpmuncompress", "xvC:", arguments)?;
    let [file] = options.operands.as_slice() else { return Err(bad_input!("give one file to uncompress")) };
    let file = std::path::absolute(file)?;
    if !options.has('x') {
        let mut text = decode::reader(BufReader::new(fs_err::File::open(&file)?), 1)?;
        return io::copy(&mut text, &mut io::stdout().lock())
            .map(drop)
            .map_err(|error| failed!("cannot read {}: {error}", file.display()));
    }
    let scratch = Scratch::new(Path::new("."), "unpacked");
    let unpacked = match staged(&file) {
        Some(staged) => staged,
        None => unpack_now(&file, scratch.path()).map(|()| scratch.path().to_owned())?,
    };
    let Some(directory) = options.value('C') else { return unpack::merge(&unpacked, Path::new(".")) };
    // -C drops the archive's top directory, if it has just one.
    let top: Vec<_> = fs_err::read_dir(&unpacked)?.collect::<Result<_, _>>()?;
    if let [only] = top.as_slice()
        && only.file_type()?.is_dir()
    {
        unpack::merge(&only.path(), directory.as_ref())?;
    }
    unpack::merge(&unpacked, directory.as_ref())
}

/// Lays a package's files out here, for the spec that `rpmrebuild -s` writes.
pub fn extract_rpm(package: &Path) -> Result<()> {
    let original = Original::open(package, Scratch::new(Path::new("."), "contents"))?;
    original.unpack(rayon::current_num_threads(), &Default::default())?;
    lay_out(&original.package.tree, Path::new("."), &Default::default())
}

/// The contents that hoist unpacked for this call before the step began.
fn staged(archive: &Path) -> Option<PathBuf> {
    let copies = Path::new(&std::env::var_os(CONTROL_VARIABLE)?).join(STAGED_ARCHIVES).join(archive.file_name()?);
    Some(fs_err::read_dir(copies).ok()?.next()?.ok()?.path())
}

fn unpack_now(archive: &Path, directory: &Path) -> Result<()> {
    if unpack::unpack_once(rayon::current_num_threads(), archive, directory)? {
        return Ok(());
    }
    let name = archive.to_string_lossy();
    let (_, script) = BY_OTHER_TOOLS.iter().find(|row| name.ends_with(row.0)).ok_or_else(|| {
        bad_input!("{name} is not an archive that %setup can unpack")
            .help("check the file; to use it as it is, write `%setup -c -T` and copy it")
    })?;
    fs_err::create_dir(directory)?;
    let status = Command::new("sh").args(["-c", script, "sh", &name]).current_dir(directory).status()?;
    status.success().then_some(()).ok_or_else(|| failed!("cannot unpack {name}"))
}
