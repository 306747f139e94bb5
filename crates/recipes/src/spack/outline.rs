//! A resolved spec as a stack sees it.

use hoist_model::Result;

use super::Installer;
use crate::outline::{ModuleOutline, Outline, SourceFile};

impl Installer<'_> {
    pub fn outline(&self, outline: &mut Outline) -> Result<()> {
        let indexes = Vec::from_iter(self.modules.keys().copied());
        for wanted in self.all_wanted(&indexes)?.into_iter().flatten().flatten() {
            let source = &wanted.source;
            outline.sources.push(SourceFile {
                name: wanted.file_name(),
                urls: wanted.urls.iter().cloned().chain(wanted.git().map(String::from)).collect(),
                checksum: source.checksum.clone(),
                places: wanted.places(),
                revision: wanted.git().map(|_| (wanted.revision().into(), source.submodules)),
                branch: wanted.branch().map(|pair| pair.1.into()),
                is_lazy: true,
                ..SourceFile::default()
            });
        }
        for index in indexes {
            let node = &self.graph.nodes[index];
            outline.versions.insert(format!("{} {}", node.name, node.version));
            outline.reads.extend(self.repository.get(&node.name)?.inputs.iter().cloned());
            outline.reads.extend(self.repository.directory(&node.name).map(Into::into));
        }
        let roots =
            self.graph.roots.iter().filter_map(|root| Some((&self.graph.nodes[*root], self.modules.get(root)?)));
        outline.modules.extend(roots.map(|(node, module)| ModuleOutline {
            called: format!("{}/{}", node.name, node.version),
            ..ModuleOutline::of(module.clone())
        }));
        outline.meaning.extend(self.graph.nodes.iter().map(|node| node.hash.as_str()));
        outline.graph = Some(self.graph.clone());
        Ok(())
    }
}
