//! Notices the files that arrive or change, and decides when each is built.
//!
//! A file is built after the files that it names, and again whenever one of those is. Files that
//! name each other, directly or through others, are a *knot*, and are built together.

use alloc::sync::Arc;
use core::cell::LazyCell;

use bevy_asset::{AssetEvent, AssetPath, AssetServer, Assets, UntypedHandle};
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_lineage_format::internal::{Fault, SCENE, is_prefab_file};
use bevy_lineage_prefab::internal::{authoring::refresh_instances, saving::Catalogue};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_world_serialization::WorldAsset;
use petgraph::{algo::kosaraju_scc, graph::DiGraph};
use tracing::error;

use crate::{
    LoadError, LoadedPrefabs, PrefabAsset,
    asset::Content,
    build::{File, FileId, Library, build, keep_names, no_such_prefab},
    document::Document,
    import::import,
    loader::LoaderLink,
};

pub(crate) fn has_work(
    (library, link): (Res<Library>, Res<LoaderLink>),
    assets: Res<Assets<PrefabAsset>>,
    mut scenes: MessageReader<AssetEvent<WorldAsset>>,
) -> bool {
    let is_unsettled = |file: &File| {
        file.is_due || !file.loading.is_empty() || (file.latest.is_none() && file.error.is_none())
    };
    scenes.read().count() > 0
        || assets.is_changed()
        || link.has_arriving()
        || library.files.values().any(is_unsettled)
}

pub(crate) fn update(world: &mut World, mut events: Local<MessageCursor<AssetEvent<WorldAsset>>>) {
    let mut changed = Vec::new();
    world.resource_scope(|world, mut library: Mut<Library>| {
        for file in world.resource::<LoaderLink>().take_arriving() {
            library.add(file.untyped());
        }
        // A file that has been freed may be asked for again while its asset is still there.
        let assets = world.resource::<Assets<PrefabAsset>>();
        let is_unread = |(id, file): (&FileId, &File)| {
            file.latest.is_none()
                && file.error.is_none()
                && id.try_typed().is_ok_and(|id| assets.contains(id))
        };
        let has_news = world.is_resource_changed::<Assets<PrefabAsset>>()
            || library.files.iter().any(is_unread);
        if has_news {
            library.read_assets(world);
        }
        let has_failed = library.import_scenes(world, &mut events);
        if library.build_due_files(world, &mut changed) || has_news || has_failed {
            library.publish(&mut world.get_resource_or_init());
        }
        library.report_missing_assets(world.resource());
    });
    if !changed.is_empty() {
        refresh_instances(world, &changed);
    }
}

/// A look at all prefabs is too slow for every frame.
pub(crate) fn is_any_awaited(library: Res<Library>, mut frame: Local<u32>) -> bool {
    *frame += 1;
    frame.is_multiple_of(8) && library.files.values().any(|it| !it.awaited.is_empty())
}

/// Builds a level again once the game has made a prefab that it names.
pub(crate) fn find_awaited(world: &mut World) {
    world.resource_scope(|world, mut library: Mut<Library>| {
        let catalogue = LazyCell::new(|| Catalogue::of(world));
        for file in library.files.values_mut() {
            file.is_due |= file
                .awaited
                .iter()
                .any(|name| catalogue.find(name).len() == 1);
        }
    });
}

/// Whether this app loads prefab files at all.
pub fn are_files_loaded(world: &World) -> bool {
    world.contains_resource::<Library>()
}

/// Whether a file has been built or has failed. It is loaded if it is not known yet.
pub fn has_settled(world: &mut World, path: &AssetPath<'static>) -> bool {
    let server = world.get_resource::<AssetServer>().cloned();
    server
        .zip(world.get_resource_mut::<Library>())
        .is_none_or(|(server, mut library)| {
            let id = library.request(&server, path);
            !library.files[&id].is_due
        })
}

impl Library {
    fn add(&mut self, handle: UntypedHandle) -> FileId {
        let id = handle.id();
        self.files.entry(id).or_insert_with(|| File {
            handle,
            latest: None,
            blank: None,
            needs: Vec::new(),
            uses: Vec::new(),
            awaited: Vec::new(),
            is_due: true,
            error: None,
            loading: Vec::new(),
            prefabs: HashMap::new(),
            roots: None,
            inline_assets: HashMap::new(),
        });
        id
    }

    /// Unlike `load`, this does not try a broken file again.
    fn request(&mut self, server: &AssetServer, path: &AssetPath<'static>) -> FileId {
        fn handle<A: bevy_asset::Asset>(
            server: &AssetServer,
            path: &AssetPath<'static>,
        ) -> UntypedHandle {
            (server
                .get_handle::<A>(path)
                .unwrap_or_else(|| server.load(path)))
            .untyped()
        }
        self.add(if is_prefab_file(path) {
            handle::<PrefabAsset>(server, path)
        } else {
            handle::<WorldAsset>(server, path)
        })
    }

    fn read_assets(&mut self, world: &World) {
        let (assets, server) = (world.resource::<Assets<PrefabAsset>>(), world.resource());
        self.assets.retain(|&id, _| assets.contains(id));
        for (id, asset) in assets.iter() {
            if let Content::File {
                document, files, ..
            } = &asset.0
            {
                let file = self.request(server, &document.path);
                self.set_document(server, file, document);
                files.lock().iter_mut().for_each(|files| files.clear());
            }
            if self
                .assets
                .get(&id)
                .is_none_or(|(file, _)| !self.files.contains_key(file))
            {
                let entry = match &asset.0 {
                    Content::File { document, .. } => {
                        (self.request(server, &document.path), SCENE.into())
                    }
                    Content::Named { file, name, .. } => (self.request(server, file), name.clone()),
                    Content::World { scene, .. } => {
                        (self.add(scene.clone().untyped()), SCENE.into())
                    }
                };
                self.assets.insert(id, entry);
            }
        }
    }

    fn set_document(&mut self, server: &AssetServer, id: FileId, document: &Arc<Document>) {
        let file = self.file_mut(id);
        // Many tools empty a file before they write it.
        if document.is_blank && file.latest.as_ref().is_some_and(|latest| !latest.is_blank) {
            if file.blank.replace(document.clone()).is_none() {
                let message = "The file has become empty. If that is meant, write `()` in it.";
                file.fail(Arc::new(document.locate(Fault::new(0, message))), true);
            }
            return;
        }
        file.is_due |= file.blank.take().is_some();
        // The same name in a glTF may have come to mean another of its assets.
        let is_known = |latest: &Arc<Document>| {
            let [old, new] =
                [latest, document].map(|it| it.dependencies.assets.iter().map(|asset| &asset.path));
            Arc::ptr_eq(latest, document) || (latest.text == document.text && old.eq(new))
        };
        if file.latest.as_ref().is_some_and(is_known) {
            file.latest = Some(document.clone());
            return;
        }
        self.set_latest(server, id, document);
    }

    fn set_latest(&mut self, server: &AssetServer, id: FileId, document: &Arc<Document>) {
        let needs = (document.dependencies.files.iter())
            .map(|(path, _)| self.request(server, path))
            .collect();
        let file = self.file_mut(id);
        (file.latest, file.needs, file.is_due) = (Some(document.clone()), needs, true);
        file.loading = (0..document.dependencies.assets.len()).collect();
    }

    /// Returns whether any has been refused.
    fn import_scenes(
        &mut self,
        world: &World,
        events: &mut MessageCursor<AssetEvent<WorldAsset>>,
    ) -> bool {
        let modified: HashSet<FileId> = (events.read(world.resource()))
            .filter_map(|event| match event {
                AssetEvent::Added { id } | AssetEvent::Modified { id } => Some(id.untyped()),
                _ => None,
            })
            .collect();
        let (mut imported, mut has_failed) = (Vec::new(), false);
        for (id, file) in &mut self.files {
            let is_new = file.latest.is_none() && file.error.is_none();
            if (is_new || modified.contains(id))
                && let Ok(scene) = id.try_typed()
                && let Some(scene) = world.resource::<Assets<WorldAsset>>().get(scene)
            {
                let path = file.handle.path().cloned().unwrap_or_default();
                match import(&scene.world, path, world) {
                    Ok(document) => imported.push((*id, Arc::new(document))),
                    Err(error) => {
                        let is_news = file
                            .error
                            .as_ref()
                            .is_none_or(|old| old.message != error.message);
                        file.fail(Arc::new(error), is_news);
                        has_failed = true;
                    }
                }
            }
        }
        for (id, document) in imported {
            self.set_latest(world.resource(), id, &document);
        }
        has_failed
    }

    /// Every file is in one knot, most of them alone. Each knot comes after those that it needs.
    fn knots(&self) -> Vec<Vec<FileId>> {
        let mut graph = DiGraph::<FileId, ()>::new();
        let nodes: HashMap<_, _> = self
            .files
            .keys()
            .map(|&id| (id, graph.add_node(id)))
            .collect();
        for (id, file) in &self.files {
            for need in &file.needs {
                graph.add_edge(nodes[id], nodes[need], ());
            }
        }
        let knots = kosaraju_scc(&graph).into_iter();
        knots
            .map(|knot| knot.into_iter().map(|node| graph[node]).collect())
            .collect()
    }

    /// Returns whether any file has been built or refused.
    fn build_due_files(&mut self, world: &mut World, changed: &mut Vec<Entity>) -> bool {
        if self.files.values().all(|file| !file.is_due) {
            return false;
        }
        let server = world.resource::<AssetServer>().clone();
        let mut rebuilt = HashSet::<FileId>::new();
        let mut any = false;
        for knot in self.knots() {
            let members: HashSet<FileId> = knot.iter().copied().collect();
            let files = || knot.iter().map(|id| &self.files[id]);
            let needs = || {
                files()
                    .flat_map(|file| &file.needs)
                    .filter(|need| !members.contains(*need))
            };
            let is_due =
                files().any(|file| file.is_due) || needs().any(|need| rebuilt.contains(need));
            let waits = match self.files[&knot[0]].latest {
                Some(_) => needs().any(|need| self.files[need].is_due),
                None => server.load_state(knot[0]).is_loading(),
            };
            knot.iter()
                .for_each(|&id| self.file_mut(id).is_due = is_due && waits);
            if !is_due || waits || self.files[&knot[0]].latest.is_none() {
                continue;
            }
            any = true;
            match build(world, self, &knot) {
                Ok(prefabs) => {
                    changed.extend(prefabs);
                    knot.iter().for_each(|&id| self.file_mut(id).succeed());
                    rebuilt.extend(knot);
                }
                Err(error) => {
                    let error = Arc::new(error);
                    for &id in &knot {
                        let file = self.file_mut(id);
                        file.fail(error.clone(), id == knot[0]);
                        file.prefabs
                            .values_mut()
                            .for_each(|built| keep_names(world, built));
                    }
                }
            }
        }
        any
    }

    /// Bevy's own error does not say who asked for the asset.
    fn report_missing_assets(&mut self, server: &AssetServer) {
        for file in self.files.values_mut() {
            let Some(document) = &file.latest else {
                continue;
            };
            file.loading.retain(|&index| {
                let asset = &document.dependencies.assets[index];
                let state = asset
                    .handle
                    .as_ref()
                    .map(|handle| server.load_state(handle));
                if state.as_ref().is_some_and(|state| state.is_failed()) {
                    error!("{}", document.locate(Fault::new(asset.at, format!(
                        "`{}` is missing or could not be loaded. Correct the path, which starts \
                         at the asset folder, or mend that file.",
                        asset.path,
                    ))));
                }
                state.is_some_and(|state| state.is_loading())
            });
        }
    }
}

impl File {
    fn succeed(&mut self) {
        let current = self.prefabs.iter().filter(|(_, built)| !built.retired);
        self.roots = Some(Arc::new(
            current
                .map(|(name, built)| (name.clone(), built.root))
                .collect(),
        ));
        self.uses.clone_from(&self.needs);
        self.error = None;
    }

    fn fail(&mut self, error: Arc<LoadError>, log: bool) {
        if log && self.roots.is_some() {
            error!("{error} The last good version stays.");
        } else if log {
            error!("{error}");
        }
        self.error = Some(error);
    }
}

impl Library {
    pub(crate) fn publish(&self, loaded: &mut LoadedPrefabs) {
        *loaded = LoadedPrefabs::default();
        for (&asset, (file, name)) in &self.assets {
            let Some(file) = self.files.get(file) else {
                continue;
            };
            let error = || {
                let (roots, path) = (file.roots.as_ref()?, file.handle.path()?);
                let missing = || no_such_prefab(path, name, roots.keys().map(|name| &**name));
                (!file.is_due && !roots.contains_key(name))
                    .then(|| Arc::new(Fault::new(0, missing()).locate(path, None)))
            };
            loaded
                .prefabs
                .extend(file.prefabs.get(name).map(|built| (asset, built.root)));
            loaded.errors.extend(
                file.error
                    .clone()
                    .or_else(error)
                    .map(|error| (asset, error)),
            );
        }
        for file in self.files.values() {
            let roots = file.roots.iter().flat_map(|roots| roots.iter());
            loaded.paths.extend(roots.filter_map(|(name, &root)| {
                // Nothing can load the meshes of a level by themselves.
                let path = (file.handle.path())
                    .filter(|it| &**name == SCENE || is_prefab_file(it))?
                    .clone();
                Some((
                    root,
                    if &**name == SCENE {
                        path
                    } else {
                        path.with_label(name.to_string())
                    },
                ))
            }));
        }
    }
}
