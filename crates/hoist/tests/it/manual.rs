//! The manual's commands are run, on small stand-ins for the files that they name.

use crate::bump::filled;
use crate::site::link;
use crate::support::{Scene, project};

/// The commands of a page's shell examples.
fn commands(page: &str) -> String {
    let text = fs_err::read_to_string(project(&format!("docs/{page}"))).unwrap().replace("\\\n", "");
    let mut lines = Vec::new();
    for block in text.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", body) => lines.extend(body.lines()),
            ("console", body) => lines.extend(body.lines().filter_map(|line| line.strip_prefix("$ "))),
            _ => {}
        }
    }
    // Nothing outside the test's directory is written, and a registry is out of reach.
    let script = Vec::from_iter(lines.into_iter().filter(|line| !line.starts_with("skopeo copy docker:"))).join("\n");
    [" /sw", " /srv", ">/etc"].iter().fold(script, |script, top| script.replace(top, &top.replace('/', "$PWD/")))
}

fn stand_ins() -> Scene {
    let scene = Scene::new();
    for name in ["a", "b", "c", "cudnn", "libfabric", "cuda-cudnn"] {
        link(
            &scene,
            name,
            &[],
            if name == "cuda-cudnn" { "Source0: http://127.0.0.1:8000/a-%{version}.tgz" } else { "" },
            "",
        );
    }
    let versions = "defaults: {urls: [{url: 'http://127.0.0.1:8000/a-$V.tgz'}]}\nversions:\n  1.18.0:\n  2.1.0:";
    scene.block("libfabric", versions, "pbuild::compile() { :; }\npbuild::install() { touch $PREFIX/done; }");
    let package = |name: &str, body: &str| {
        format!(
            "from spack.package import *\nclass {name}(Package):\n    {body}\n    def install(self, spec, prefix):\n        touch(prefix.done)\n"
        )
    };
    for (name, class, variant) in [
        ("libfabric", "Libfabric", "'cuda', default=False"),
        ("nccl", "Nccl", "'cuda_arch', default='80', values=('80', '90')"),
    ] {
        scene.write(
            &format!("spack-packages/spack_repo/site/packages/{name}/package.py"),
            package(class, &format!("has_code = False; version('1'); variant({variant})")),
        );
    }
    scene.write("spack.lock", r#"{"_meta": {"file-type": "spack-lockfile"}, "roots": [{"hash": "abcdefgh"}], "concrete_specs": {"abcdefgh": {"name": "nccl", "version": "1", "hash": "abcdefgh", "parameters": {"cuda_arch": "80"}, "arch": {"target": "x86_64"}}}}"#);
    scene.write(
        "py-nvidia-dali/package.py",
        filled(&package("Dali", "version('1.36.0', sha256='<1>', url='https://h/dali-1.36.0.zip')")),
    );
    scene.write("dali-index.html", filled("<a href='https://h/dali-1.41.0.zip#sha256=<2>'>"));
    for (name, version) in [
        ("nvidia-cudnn-cu12", "9.6.0.74"),
        ("nvidia-nccl-cu13", "2.29.7"),
        ("nvidia-cuda-nvcc", "13.0"),
        ("nvidia-cuda-crt", "13.0"),
        ("nvidia-cuda-runtime", "13.0"),
        ("nvidia-nvvm", "13.0"),
    ] {
        let stem = name.split('-').skip(1).filter(|part| !part.starts_with("cu1")).last().unwrap();
        scene.library(&format!("trees/{name}/nvidia/{stem}/lib/lib{stem}x.so.1"), "int one;", "");
        scene.wheel(&format!("trees/{name}"), name, version, "License: MIT\n");
    }
    scene.write(
        "pmodules/config/Pmodules.yaml",
        format!("Overlays:\n  base:\n    install_root: {}\n", scene.at("pmodules")),
    );
    scene.shell(
        r#"mv trees/*.whl .; mkdir -p bin etc/yum.repos.d specs served ~/bin ~/downloads ~/roots; ln -s $HOIST bin/hoist; ln -s hoist bin/modbuild
        ln -s / ~/roots/el8; mv blocks/Group/libfabric .; ln -s libfabric/{build,files,modulefile} .
        echo 'repo: {namespace: site, api: v2.2}' >spack-packages/spack_repo/site/repo.yaml; echo 'packages: {}' >packages.yaml
        cp nvidia_cudnn*.whl cudnn.whl; cp cudnn.whl new.whl; cp nvidia_nccl*.whl nccl.whl; cp -r trees/nvidia-nvvm venv
        cp cudnn.whl nvidia_cudnn_cu12-9.6.0.74-py3-none-manylinux_2_27_x86_64.whl; cp venv/nvidia/nvvm/lib/* libcudnn_adv.so.9
        mkdir -p top/lib; cp libcudnn_adv.so.9 top/lib; echo 'NVIDIA CORPORATION End User License Agreement' >top/LICENSE
        for version in 1 2 2.1.0; do tar -czf served/a-$version.tgz top; done
        makeself --quiet top cuda_12.6.3_560.35.05_linux.run label true
        mkdir -p data/include; echo >data/include/a.h; tar -czf archive.tgz data
        file='{"relative_path": "archive.tgz", "sha256": "'$(sha256sum <archive.tgz | head -c 64)'"}'; both="{\"cuda11\": $file, \"cuda12\": $file}"
        echo "{\"cudnn\": {\"version\": \"9.6\", \"license\": \"MIT\", \"linux-x86_64\": $both, \"linux-sbsa\": $both}}" >redistrib_9.6.0.json
        umoci init --layout base; umoci new --image base:9
        mkdir -m 700 ~/.gnupg; gpg -q --batch --passphrase '' --quick-gen-key packages@example.org ed25519 sign never 2>&1
        gpg -a --export-secret-keys >site.asc; gpg -a --export >nvidia.pub; gpgconf --kill all
        sed 's/^Name: a/Name: libnccl-devel\nRequires: libcuda.so.1/; s/^Version: 1/Version: 2.29.7/' a.spec >nccl.spec
        $HOIST build nccl.spec --arch aarch64 -o .; $HOIST repack libnccl*.rpm --set Release=1 --sign-key site.asc -o signed; mv signed/* .; cp libnccl*.rpm old.rpm
        sed 's/^Version: 1/Version: 2.1.0/' cuda-cudnn.spec >specs/current.spec; cp -r libfabric blocks/Group"#,
    );
    scene
}

#[test]
fn each_pages_commands_run() {
    let scene = stand_ins();
    // The benchmarks take long, and the example site needs the vendors' files, so tests/real builds it.
    let pages = scene.shell(&format!("cd {}; ls *.md | grep -vx 'benchmarks.md\\|example-site.md'", project("docs")));
    let before = |page| match page {
        "checking.md" => "$HOIST build nccl.whl --tree tree; echo 'tree = \"tree\"' >site.toml",
        "stack.md" => "echo 'packages.nccl.input = \"a.spec\"' >site.toml",
        _ => ":",
    };
    let scripts =
        pages.lines().map(|page| format!("(rm -f site.toml; {}\nset -x\n{}\n)\n", before(page), commands(page)));
    let start = "export PATH=$PWD/bin:$PATH PMODULES_ROOT=$PWD/pmodules PMODULES_TMPDIR=$PWD/work; source /usr/share/modules/init/bash
        python3 -m http.server -b 127.0.0.1 -d served 8000 2>/dev/null &
        until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do kill -0 $!; sleep 0.1; done";
    assert!(
        scene
            .with_slurm(&format!("{start}\n{}", String::from_iter(scripts)))
            .contains("dist/libnccl-devel-2.29.7-2.aarch64.rpm")
    );
}

#[test]
fn the_reference_is_current_and_links_lead_somewhere() {
    let scene = Scene::new();
    let (stored, made) =
        (fs_err::read_to_string(project("docs/reference.md")).unwrap(), scene.line("manual").ok().stdout);
    assert!(stored == made, "run `hoist manual >docs/reference.md`");
    for page in scene.shell(&format!("ls {} {}/*.md", project("README.md"), project("docs"))).lines() {
        let text = fs_err::read_to_string(page).unwrap();
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.into() } else { std::path::Path::new(page).with_file_name(path) };
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(['\'', '`', ',', '?'], "")
                    .replace(' ', "-")
            };
            let has_anchor = || {
                fs_err::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{link} in {page}");
        }
    }
}
