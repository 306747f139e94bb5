//! The example site of docs/stack.md.

use crate::payloads;
use crate::support::{Scene, project};

#[test]
fn the_example_site_builds_through_slurm() {
    let scene = Scene::new();
    scene.shell(&format!(
        "cp -r {}/. .; mkdir -m 700 vendor ~/.gnupg; ln -s {1}/wheels/* {1}/libfabric-* vendor
         gpg -q --batch --passphrase '' --quick-gen-key Site rsa2048 sign never 2>&1; gpg --armor --export-secret-keys >key.asc; gpgconf --kill all",
        project("examples/site"),
        payloads()
    ));
    scene.with_slurm("$HOIST build --slurm");
    scene.line("build --locked").ends(0, &["all is up to date", "a100", "h100"]);
    assert_eq!(
        scene.shell("bsdtar -xOf repo/stack-report-*"),
        "CUDA 12090\nNCCL 22705\nlibfabric 2.1\ncuDNN 9.6.0.74\n"
    );
    assert_eq!(scene.with_modules("modules", "module load stack-probe; stack-probe | tail -n 1"), "libfabric 2.1\n");
    scene.shell("rpm --dbpath $PWD/db --import repo/repodata/repomd.xml.key; rpm --dbpath $PWD/db -K repo/stack-report-* | grep 'signatures OK'; test -s repo/repodata/repomd.xml.asc");
    scene.line("check -m stack-probe -m cudnn").ok().prints(&["a100", "h100"]);
}
