//! Names a download's licence.

use hoist_model::{Tree, paths};

const NVIDIA: &str = "LicenseRef-NVIDIA-Proprietary";

/// Words that only one licence has, in lower case. NVIDIA's comes first, since it quotes others.
const TELLING: [(&[&str], &str); 4] = [
    (&["nvidia", "license agreement"], NVIDIA),
    (&["apache license version 2.0, january 2004"], "Apache-2.0"),
    (&["redistribution and use in source and binary forms", "neither the name"], "BSD-3-Clause"),
    (&["permission is hereby granted, free of charge", "shall be included in all copies"], "MIT"),
];

pub fn is_licence_file(path: &str) -> bool {
    let name = paths::file_name(path).to_ascii_lowercase();
    ["license", "licence", "copying", "eula", "copyright"].iter().any(|word| name.starts_with(word))
        && [".h", ".py", ".pyc", ".c", ".json"].iter().all(|code| !name.ends_with(code))
}

/// Gives the usual spellings as SPDX has them.
pub fn tidy(stated: &str) -> String {
    match stated.trim() {
        "NVIDIA Proprietary Software" => NVIDIA,
        "Apache License 2.0" | "Apache 2.0" => "Apache-2.0",
        "MIT License" => "MIT",
        other => other,
    }
    .to_owned()
}

/// From the licence file nearest the top. A text that is not known gets a name that only refers to that file.
pub fn of_files(tree: &Tree, name: &str) -> Option<String> {
    let files = tree
        .iter()
        .filter(|(path, _)| is_licence_file(path))
        .filter_map(|(path, entry)| Some((path, entry.content()?)));
    let (path, content) = files.min_by_key(|(path, _)| path.matches('/').count())?;
    let text = Vec::from_iter(content.text(path).ok()?.split_whitespace()).join(" ").to_lowercase();
    // A long file holds several licences, of which the first need not cover all.
    let tells = |(words, name): &&(&[&str], &str)| {
        let longest = match *name {
            NVIDIA => usize::MAX,
            "Apache-2.0" => 12_000,
            _ => 2_500,
        };
        text.len() < longest && words.iter().all(|word| text.contains(word))
    };
    Some(TELLING.iter().find(tells).map_or_else(|| format!("LicenseRef-{}", name.replace('+', "")), |row| row.1.into()))
}
