//! Finding the prefabs that files name, and the order to build them in.

use alloc::sync::Arc;
use core::cell::LazyCell;

use bevy_asset::AssetPath;
use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::{Fault, PrefabName, SCENE, suggest};
use bevy_lineage_prefab::internal::saving::{Catalogue, describe_ambiguity};
use bevy_platform::collections::HashMap;
use petgraph::{algo::kosaraju_scc, graph::DiGraph};

use crate::{
    LoadError,
    build::{FileId, Library},
    document::{Document, Node},
};

/// One prefab of the files that are being built.
pub(super) struct Unit {
    pub(super) file: usize,
    index: usize,
}

pub(super) struct Member {
    pub(super) id: FileId,
    pub(super) document: Arc<Document>,
    first_unit: usize,
    /// One for each of the document's `files`.
    needs: Vec<Need>,
    /// The game's prefabs that a glTF names without a path, or why each cannot be found.
    of_game: HashMap<Arc<str>, Result<Entity, String>>,
}

impl Member {
    pub(super) fn awaited(&self) -> impl Iterator<Item = &Arc<str>> {
        self.of_game
            .iter()
            .filter(|it| it.1.is_err())
            .map(|it| it.0)
    }
}

fn prefabs_of_game(
    world: &World,
    document: &Document,
) -> HashMap<Arc<str>, Result<Entity, String>> {
    let (mut all, catalogue) = (HashMap::new(), LazyCell::new(|| Catalogue::of(world)));
    let imported = document.prefabs.iter().filter(|_| document.text.is_none());
    for node in imported.flat_map(|it| it.1.tree()) {
        let is_outside =
            |it: &&PrefabName| it.file.is_none() && !document.by_name.contains_key(&it.name);
        if let Some(PrefabName { name, .. }) = node.base.as_ref().filter(is_outside) {
            let start = || {
                format!(
                    "The node `{}` stands for `{name}`, but",
                    node.name.as_deref().unwrap_or_default()
                )
            };
            all.entry(name.clone())
                .or_insert_with(|| match catalogue.find(name) {
                    &[prefab] => Ok(prefab),
                    [] => Err(format!(
                        "{} no prefab has that `Name`. The level waits for one.{}",
                        start(),
                        suggest(name, catalogue.labels())
                    )),
                    several => Err(format!(
                        "{} {}",
                        start(),
                        describe_ambiguity(world, name, several)
                    )),
                });
        }
    }
    all
}

enum Need {
    Member(usize),
    /// The prefabs of a file outside the knot, if it has ever been built.
    Outside(Option<Arc<HashMap<Arc<str>, Entity>>>),
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    Unit(usize),
    Built(Entity),
}

impl Target {
    pub(super) fn entity(self, roots: &[Entity]) -> Entity {
        match self {
            Self::Unit(unit) => roots[unit],
            Self::Built(entity) => entity,
        }
    }
}

pub(super) struct Names {
    pub(super) files: Vec<Member>,
    pub(super) units: Vec<Unit>,
}

impl Names {
    /// Each file of the knot must have a document.
    pub(super) fn new(world: &World, library: &Library, knot: &[FileId]) -> Self {
        let (mut files, mut units) = (Vec::new(), Vec::new());
        let members: HashMap<FileId, usize> = knot.iter().copied().zip(0..).collect();
        for (position, &id) in knot.iter().enumerate() {
            let file = &library.files[&id];
            let document = file
                .latest
                .clone()
                .expect("a file is built once it has been read");
            let need = |id: &FileId| match members.get(id) {
                Some(&member) => Need::Member(member),
                None => Need::Outside(library.files[id].roots.clone()),
            };
            let first_unit = units.len();
            units.extend((0..document.prefabs.len()).map(|index| Unit {
                file: position,
                index,
            }));
            files.push(Member {
                id,
                of_game: prefabs_of_game(world, &document),
                document,
                first_unit,
                needs: file.needs.iter().map(need).collect(),
            });
        }
        Self { files, units }
    }

    pub(super) fn document(&self, unit: &Unit) -> &Document {
        &self.files[unit.file].document
    }

    pub(super) fn prefab(&self, unit: &Unit) -> (&Arc<str>, &Node) {
        let (name, node) = &self.document(unit).prefabs[unit.index];
        (name, node)
    }

    /// The prefab that the file at `from` means.
    pub(super) fn find(&self, from: usize, name: &PrefabName) -> Result<Target, Fault> {
        let here = &self.files[from];
        if let Some(found) = here.of_game.get(&name.name).filter(|_| name.file.is_none()) {
            return found
                .clone()
                .map(Target::Built)
                .map_err(|message| Fault::new(name.at, message));
        }
        let path = name.file.map_or(&here.document.path, |file| {
            &here.document.dependencies.files[file].0
        });
        let own = Need::Member(from);
        let found = match name.file.map_or(&own, |file| &here.needs[file]) {
            &Need::Member(member) => {
                let Member {
                    document,
                    first_unit,
                    ..
                } = &self.files[member];
                let index = document.by_name.get(&name.name);
                (index.map(|index| Target::Unit(first_unit + index)))
                    .ok_or_else(|| no_such_prefab(path, &name.name, document.names()))
            }
            Need::Outside(Some(roots)) => (roots.get(&name.name).map(|&root| Target::Built(root)))
                .ok_or_else(|| no_such_prefab(path, &name.name, roots.keys().map(|name| &**name))),
            Need::Outside(None) => Err(format!(
                "`{path}` is missing or could not be loaded. Correct the path, which starts at the \
                 asset folder, or mend that file."
            )),
        };
        found.map_err(|message| Fault::new(name.at, message))
    }

    /// The units, each after its bases and those of its parts.
    pub(super) fn in_order(&self) -> Result<Vec<usize>, LoadError> {
        let mut graph = DiGraph::<(), usize>::new();
        let nodes: Vec<_> = self.units.iter().map(|_| graph.add_node(())).collect();
        for (unit, &from) in self.units.iter().zip(&nodes) {
            let nodes_below = self.prefab(unit).1.tree().into_iter();
            for (node, base) in nodes_below.flat_map(|node| node.bases().map(move |it| (node, it)))
            {
                // A glTF has no lines to point at.
                let found = self
                    .find(unit.file, base)
                    .map_err(|fault| match &node.name {
                        Some(name) if self.document(unit).text.is_none() && base.file.is_some() => {
                            Fault::new(0, format!("The node `{name}`: {}", fault.message))
                        }
                        _ => fault,
                    });
                if let Target::Unit(to) =
                    found.map_err(|fault| self.document(unit).locate(fault))?
                {
                    graph.add_edge(from, nodes[to], base.at);
                }
            }
        }
        let mut order = Vec::with_capacity(nodes.len());
        for mut knot in kosaraju_scc(&graph) {
            knot.sort_unstable();
            let Some(edge) = knot.iter().find_map(|&to| graph.find_edge(knot[0], to)) else {
                order.push(knot[0].index());
                continue;
            };
            let unit = &self.units[knot[0].index()];
            let listed = knot.iter().take(8).map(|node| {
                let other = &self.units[node.index()];
                match (self.prefab(other).0, &self.document(other).path) {
                    (name, path) if &**name == SCENE => format!("`{path}`"),
                    (name, _) if other.file == unit.file => format!("`{name}`"),
                    (name, path) => format!("`{path}#{name}`"),
                }
            });
            let message = format!(
                "This base makes a cycle, in which a prefab inherits from or contains itself: {}. \
                 Move what they have in common into another prefab.",
                listed.collect::<Vec<_>>().join(", "),
            );
            return Err(self.document(unit).locate(Fault::new(graph[edge], message)));
        }
        Ok(order)
    }
}

pub(crate) fn no_such_prefab<'a>(
    path: &AssetPath,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> String {
    let mut known = known.filter(|&name| name != SCENE).peekable();
    match (name, known.peek()) {
        (SCENE, Some(example)) => {
            format!("`{path}` has no `scene`. Name one of its prefabs, as `{path}#{example}`.")
        }
        (_, None) => format!("`{path}` has no prefab `{name}`. Add it under `prefabs`."),
        _ => format!("`{path}` has no prefab `{name}`.{}", suggest(name, known)),
    }
}
