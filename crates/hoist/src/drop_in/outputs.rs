//! Writes packages where and how rpm's macros say.

use std::path::{Path, PathBuf};

use hoist_engine::Engine;
use hoist_engine::publish::RpmSettings;
use hoist_engine::scratch::FinishedFile;
use hoist_formats::digest::Algorithm;
use hoist_formats::rpm::{self, QueryFormat};
use hoist_model::{Codec, Compression, Package, Result, bad_input, check_interrupt};
use hoist_recipes::spec::Build;
use hoist_spec::Macros;

/// All the packages are binary ones, or all are source ones.
pub fn stage(engine: &Engine, build: &Build, packages: &[Package]) -> Result<Vec<(FinishedFile, PathBuf)>> {
    let macros = &build.recipe.spec.macros;
    let is_source = packages.iter().any(|package| package.source.is_some());
    let (kind, directory) = if is_source { ("source", "_srcrpmdir") } else { ("binary", "_rpmdir") };
    let directory = PathBuf::from(macros.value(directory)?);
    let compression = compression(build, kind)?;
    build.make_room(packages)?;
    let digest = macros.value(&format!("_{kind}_filedigest_algorithm"))?.parse().ok().and_then(Algorithm::from_number);
    let settings = RpmSettings { compression, file_digest: digest.unwrap_or(Algorithm::Sha256), with_md5: true };
    let name_format = QueryFormat::parse(&macros.value("_rpmfilename")?)?;
    let name =
        |package| if is_source { Ok(rpm::file_name(package)) } else { name_format.render(&rpm::describe(package)) };
    let files = engine.stage_rpms(packages, &directory, settings)?;
    files
        .into_iter()
        .zip(packages)
        .map(|(file, package)| Ok((file, directory.join(name(package)?.trim_start_matches('/')))))
        .collect()
}

/// `kind` is `binary` or `source`.
pub fn compression(build: &Build, kind: &str) -> Result<Compression> {
    // An installed rpm's own default, which its users' older systems may depend on.
    let usual = if build.recipe.has_host_macros() {
        Compression { codec: Codec::Gzip, level: 9 }
    } else {
        Compression::DEFAULT
    };
    Ok(payload_setting(&build.recipe.spec.macros, kind)?.unwrap_or(usual))
}

pub fn payload_setting(macros: &Macros, kind: &str) -> Result<Option<Compression>> {
    let setting = macros.value(&format!("_{kind}_payload"))?;
    let invalid = || bad_input!("%_{kind}_payload is `{setting}`").help("write it as in w3.zstdio or w9.gzdio");
    (!setting.is_empty()).then(|| parse_payload(&setting).ok_or_else(invalid)).transpose()
}

/// Reads `w[LEVEL][FLAGS].TYPE`. The flags ask for threads and a long window, which hoist always uses.
fn parse_payload(setting: &str) -> Option<Compression> {
    let (flags, kind) = setting.strip_prefix('w')?.split_once('.')?;
    let codec = match kind {
        "ufdio" => return Compression::new(Codec::None, 0).ok(),
        "gzdio" => Codec::Gzip,
        "bzdio" => Codec::Bzip2,
        "lzdio" => Codec::Lzma,
        "xzdio" => Codec::Xz,
        "zstdio" => Codec::Zstd,
        _ => return None,
    };
    let level = flags.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok();
    Compression::new(codec, level.filter(|&level| level > 0 || codec != Codec::Zstd).unwrap_or(codec.usual_level()))
        .ok()
}

pub fn publish(engine: &Engine, staged: Vec<(FinishedFile, PathBuf)>) -> Result<()> {
    check_interrupt()?;
    for (file, path) in staged {
        let path: PathBuf = Path::components(&path).collect();
        file.publish(&path)?;
        engine.reporter.echo(&format!("Wrote: {}", path.display()));
    }
    Ok(())
}

/// The package from which mock learns the generated BuildRequires.
pub fn write_build_requirements(engine: &Engine, build: &Build) -> Result<()> {
    let package = build.source_package(false)?;
    let name = format!("{}-{}-{}.buildreqs.nosrc.rpm", package.name, package.version, package.release);
    publish(
        engine,
        stage(engine, build, &[package])?.into_iter().map(|(file, path)| (file, path.with_file_name(&name))).collect(),
    )
}
