//! A short seeded run of what the fuzzer does at length.

use hoist_harness::{PARSERS, feed};

use crate::support::{Scene, project};

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..bytes.len().max(1)).min(bytes.len());
    let end = (at + random.usize(1..9)).min(bytes.len());
    let piece = match random.u8(..5) {
        0 => Vec::new(),
        1 => vec![0xff; end - at],
        2 => bytes[at..end].repeat(random.usize(2..40)),
        3 => random.choice(["%", "{", "}", "(", "é", "\n", "\\", "-", ".", "99999999999999999999"]).unwrap().into(),
        _ => (at..end).map(|_| random.u8(..)).collect(),
    };
    bytes.splice(at..end, piece);
}

#[test]
fn each_parser_takes_its_examples_and_survives_their_mutations() {
    let (scene, mut random) = (Scene::new(), fastrand::Rng::with_seed(11));
    scene.run(project(".ci/fuzz/seeds"), &["seeds"]).ok();
    for (name, parser) in PARSERS {
        let seeds = Vec::from_iter(scene.files(&format!("seeds/{name}")).iter().map(|path| scene.read(path)));
        assert!(seeds.iter().any(|seed| feed(parser, seed)), "{name} takes none of its examples");
        let mut try_one = || {
            let mut bytes = random.choice(&seeds).unwrap().clone();
            (0..random.usize(1..5)).for_each(|_| mutate(&mut bytes, &mut random));
            feed(parser, &bytes)
        };
        assert!((0..300).filter(|_| !try_one()).count() > 0, "{name} refuses nothing");
    }
}
