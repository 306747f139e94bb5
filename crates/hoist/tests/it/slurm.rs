//! `hoist build --slurm`, against a real Slurm.

use crate::site::{chain, content, link};

#[test]
fn jobs_are_ordered_followed_resumed_and_cancelled() {
    let scene = chain();
    scene.write(
        "site.toml",
        String::from_utf8(scene.read("site.toml")).unwrap()
            + "[packages.arm]\ninput = 'arm.spec'\narch = ['aarch64']\n[slurm.aarch64]\npartition = 'arm'\naccount = 'gpu'\ntime = '7'\nprogram = './hoist'\n",
    );
    link(&scene, "arm", &[], "", "");
    link(&scene, "bad", &[], "", "echo the reason; false");
    link(&scene, "after", &["bad"], "", "");
    // It runs until the test lets it end.
    link(&scene, "slow", &[], "", &format!("echo waiting; until [ -e {}/open ]; do sleep 0.1; done", scene.at("gate")));
    let printed = scene.with_slurm(
        r#"ln -s $HOIST hoist; mkdir gate; export HOIST_CACHE="$PWD/it's 100%j é"; set -m
        $HOIST build --slurm -q >/dev/null
        squeue -ht all -o '%j %P %a %l' | sed 's/\.[^ ]*//' | grep arm
        $HOIST build --slurm 2>&1 >/dev/null | tail -n 1
        $HOIST build --slurm bad.spec after.spec 2>failed && exit 1

        follow() { env --default-signal=HUP $HOIST build --slurm slow.spec --bind gate >/dev/null 2>$1 & }
        await() { for _ in {1..600}; do "$@" && return; sleep 0.1; done; false; }
        runs() { grep -qs waiting "$HOIST_CACHE"/logs-v1/slow.spec-*; }
        ended() { [[ -z $(squeue -h) ]] && rm "$HOIST_CACHE"/logs-v1/slow*; }
        follow interrupted; await runs; kill -INT $!; wait $! || echo $?; await ended
        follow cancelled; await runs; scancel --me; wait $! || echo $?; await ended
        follow dropped; await runs; kill -HUP $!; wait $! || squeue -ho %T
        follow resumed; await grep -q 'is already Slurm job' resumed; touch gate/open; wait $!"#,
    );
    assert_eq!(printed, "hoist-arm-aarch64 arm gpu 7:00\nnote: all is up to date\n130\n1\nRUNNING\n");
    assert_eq!([content(&scene, "c"), content(&scene, "slow")], ["a b c ", "slow "]);
    scene.shell("grep -q 'the reason' failed; grep -q 'after.spec is not built' failed; grep -q 'was cancelled' cancelled; grep -q waiting cancelled");
}
