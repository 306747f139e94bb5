//! PSI's block for libfabric.

use crate::payloads;
use crate::support::Scene;

fn block() -> String {
    format!("{}/libfabric", std::env::var("HOIST_RECIPES").unwrap())
}

#[test]
fn libfabric_plans_as_modbuild_does() {
    let scene = Scene::new();
    let plan = |system| {
        scene.hoist(&["show", &block(), "--json", "--system", system]).ends(0, &["config.yaml:59", "installed"]).json()
    };
    let column = |list: &serde_json::Value, key: &str| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap())).join(" ")
    };
    let (merlin, other) = (plan("x.merlin7.psi.ch"), plan("other"));
    assert_eq!(
        column(&merlin["packages"], "prefix"),
        "Alps/Libraries/libfabric/2.2.0-oss base/Libraries/libfabric/1.18.0"
    );
    assert_eq!(merlin["packages"][0]["loads"].as_array().unwrap().len(), 6);
    assert_eq!([column(&merlin["not_built"], "version"), column(&merlin["not_built"], "action")], ["2.0.0", "remove"]);
    assert_eq!(
        [column(&other["packages"], "version"), column(&other["skipped"], "version")],
        ["1.18.0", "2.2.0-oss 2.0.0"]
    );
    assert_eq!([&merlin, &other].map(|plan| column(&plan["errors"], "version")), ["1.22.0"; 2]);
}

#[test]
fn a_wrong_tarball_is_refused() {
    let scene = Scene::new();
    scene.write("site/gcc/10.4.0", "#%Module\n");
    let script = format!(
        "ln -s {}/libfabric-2.1.0.tar.bz2 libfabric-1.18.0.tar.bz2; MODULEPATH=$PWD/site $HOIST build {}@1.18.0 --sources . --tree tree",
        payloads(),
        block()
    );
    scene.run("bash", &["-c", &script]).ends(2, &["libfabric-1.18.0.tar.bz2", "912fb7c7b3cf"]);
    assert_eq!(scene.files("tree"), [""; 0]);
}

#[test]
fn libfabric_is_bumped_builds_against_a_cuda_module_and_passes_messages() {
    let scene = Scene::new();
    scene.shell(&format!(
        "cp -r --no-preserve=mode {0} libfabric
         sed -i 's|gcc/10.4.0|&, cuda/13|' libfabric/files/config.yaml
         mkdir -p site/gcc; echo '#%Module' >site/gcc/10.4.0
         cat >>libfabric/files/config.yaml <<'END'
        configure_args: [--with-cuda=$CUDA_HOME, --enable-cuda-dlopen, --enable-only, --enable-tcp, --disable-static, CFLAGS=-O0]
END
         $HOIST build $TOOLS/wheels/nvidia_cuda_{{crt,runtime}}-13* {1}/wheels/nvidia_nvml_dev-13* --merge cuda/13 --tree tree
         $HOIST bump libfabric 2.1.0 --like 1.18.0 --from {1}/libfabric-2.1.0.tar.bz2
         MODULEPATH=$PWD/site $HOIST build libfabric@2.1.0 --offline --tree tree",
        block(),
        payloads()
    ));
    let script = "module load libfabric; fi_info --version | head -n 2 | tail -n 1; fi_info -p tcp | grep -m 1 provider
        grep -c cudaMemcpy $LIBFABRIC_HOME/lib/libfabric.so >/dev/null
        unshare -rn bash -ec 'ip link set lo up; ping() { timeout 60 fi_pingpong -p tcp -e msg -I 10 -S 64 \"$@\"; }
          ping >/dev/null & until ss -Hltn | grep -q .; do kill -0 $!; sleep 0.1; done
          ping 127.0.0.1; wait $!' | awk 'NR == 2 { print $1, $2 }'";
    assert_eq!(scene.with_modules("tree", script), "libfabric: 2.1.0\nprovider: tcp\n64 10\n");
}
