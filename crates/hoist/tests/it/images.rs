//! Tars, OCI layouts and SquashFS images.

use crate::support::Scene;

#[test]
fn umoci_and_unsquashfs_see_the_same_files_on_a_base() {
    let scene = Scene::new();
    let wheel = scene.demo_wheel(12, "1.0");
    scene.spec("", "%install\nmkdir %{buildroot}/lib; echo new >%{buildroot}/lib/added\n%files\n/lib/added");
    scene.shell(&format!(
        "umoci init --layout base; umoci new --image base:v1; umoci config --image base:v1 --config.env PATH=/bin --config.env OWN=1
         change() {{ umoci unpack --rootless --image base:v1 b; (cd b/rootfs; eval \"$1\"); umoci repack --image base:v1 b; rm -rf b; }}
         change 'mkdir -p usr/lib gone; ln -s usr/lib lib; touch gone/file usr/lib/kept'; change 'rm -r gone'
         $HOIST build {wheel} demo.spec --to oci,squashfs,tar --base base:v1
         skopeo copy oci:dist/demo-cuda12-1.0.x86_64.oci:1.0 dir:copied; umoci unpack --rootless --image dist/demo-cuda12-1.0.x86_64.oci:1.0 image
         unsquashfs -d squashed dist/*.sqsh; diff -r --no-dereference -x etc -x .singularity.d image/rootfs squashed
         [[ -L squashed/lib && -f squashed/usr/lib/added && ! -e squashed/gone ]]; grep -x OWN=1 squashed/etc/environment
         mkdir x; tar -C x -xf dist/demo-cuda12-1.0-1.x86_64.tar.zst; cmp {{x,squashed}}/usr/lib64/cuda-12/lib/libdemo.so.1"
    ));
    let image: serde_json::Value =
        serde_json::from_str(&scene.shell("skopeo inspect oci:dist/demo-cuda12-1.0.x86_64.oci")).unwrap();
    assert_eq!(image["Layers"].as_array().unwrap().len(), 2 + 4);
    assert!(image["Env"].as_array().unwrap().contains(&"LD_LIBRARY_PATH=/usr/lib64/cuda-12/lib".into()));
    scene.line(&format!("build {wheel} --to oci --base base:v2 -o none")).ends(2, &["no image `v2`"]);
    scene.shell("for blob in base/blobs/sha256/*; do gzip -tq <$blob 2>/dev/null && echo >>$blob; done; :");
    scene.line(&format!("build {wheel} --to oci --base base -o none")).ends(2, &["does not match"]);
    assert!(scene.files("none").is_empty());
}

#[test]
fn squashfs_holds_every_size_of_file_and_directory() {
    let scene = Scene::new();
    scene.shell(
        "mkdir -p in/share/{many,empty}; cd in/share; for n in $(seq 3000); do echo $n >many/a-rather-long-name-$n; done
         for size in 0 1 262143 262144 262145 4194304 9000001; do head -c $size /dev/urandom >random$size; (yes || :) | head -c $size >text$size; done
         ln text262145 hard; ln -s many/a-rather-long-name-7 soft; mkfifo pipe; touch many- many.0",
    );
    for codec in ["zstd", "gzip", "none"] {
        scene.shell(&format!(
            "rm -rf out; for jobs in 1 3; do $HOIST build in --name in --version 1 --license MIT --prefix /p --to squashfs --compress {codec} -j $jobs -o $jobs; done
             cmp 1/*.sqsh 3/*.sqsh; unsquashfs -d out 1/*.sqsh; diff -r -x pipe in out/p; [[ out/p/share/hard -ef out/p/share/text262145 && -p out/p/share/pipe ]]"
        ));
    }
}
