//! The apps, components and checks that the tests share.

use std::ops::{Deref, DerefMut};

use bevy::{
    ecs::{entity_disabling::Disabled, storage::TableId, system::RunSystemOnce},
    prelude::*,
};
use bevy_lineage::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::logs;

/// Copied, by reflection.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
pub struct Health(pub u32);

/// Copied, though it is only `Clone`.
#[derive(Component, Clone, Debug, PartialEq)]
pub struct Speed(pub u32);

/// Shared.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
pub struct Attack(pub u32);

/// Shared, and it owns memory.
#[derive(Component, Clone, Debug, PartialEq)]
pub struct Loot(pub Vec<u32>);

/// Never inherited.
#[derive(Component, Clone, Debug, Default, PartialEq)]
pub struct Note(pub u32);

/// A headless app with the plugins, which stands in for its world.
pub struct Game {
    pub app: App,
}

impl Deref for Game {
    type Target = World;

    fn deref(&self) -> &World {
        self.app.world()
    }
}

impl DerefMut for Game {
    fn deref_mut(&mut self) -> &mut World {
        self.app.world_mut()
    }
}

impl Game {
    pub fn new() -> Self {
        Self::with(GroupSettings::default())
    }

    /// Even one entity gets a table of its own.
    pub fn eager() -> Self {
        Self::with(GroupSettings::default().with_min_group_size(1))
    }

    pub fn with(settings: GroupSettings) -> Self {
        let mut app = App::new();
        app.add_plugins((logs::watch, MinimalPlugins, TransformPlugin, LineagePlugins))
            .insert_resource(settings)
            .share_component::<Attack>()
            .share_component::<Loot>()
            .never_inherit::<Note>();
        Self { app }
    }

    pub fn update(&mut self) {
        self.app.update();
    }

    pub fn add(&mut self, bundle: impl Bundle) -> Entity {
        self.spawn(bundle).id()
    }

    pub fn prefab(&mut self, bundle: impl Bundle) -> Entity {
        self.add((Prefab, bundle))
    }

    pub fn child(&mut self, parent: Entity, name: &'static str, bundle: impl Bundle) -> Entity {
        self.add((Name::new(name), ChildOf(parent), bundle))
    }

    pub fn set(&mut self, entity: Entity, bundle: impl Bundle) {
        self.entity_mut(entity).insert(bundle);
    }

    pub fn unset<B: Bundle>(&mut self, entity: Entity) {
        self.entity_mut(entity).remove::<B>();
    }

    pub fn run<Out: 'static, M>(&mut self, system: impl IntoSystem<(), Out, M>) -> Out {
        self.run_system_once(system).unwrap()
    }

    /// The value that an entity owns.
    pub fn own<T: Component + Clone>(&self, entity: Entity) -> Option<T> {
        self.get(entity).cloned()
    }

    /// The value that an entity owns or inherits. Every way to read it must agree.
    #[track_caller]
    pub fn seen<T: Component + Clone + PartialEq + std::fmt::Debug>(
        &mut self,
        entity: Entity,
    ) -> Option<T> {
        let mut query = self
            .query_filtered::<(Entity, Shared<T>, SharedRef<T>), (Allow<Prefab>, Allow<Disabled>)>(
            );
        let direct = self.get_shared::<T>(entity);
        let iterated = query.iter(self).find(|row| row.0 == entity);
        assert_eq!(query.get(self, entity).ok().map(|row| row.1), direct);
        assert_eq!(iterated.map(|row| row.1), direct);
        assert_eq!(iterated.map(|row| row.2.into_inner()), direct);
        direct.cloned()
    }

    #[track_caller]
    pub fn at(&self, root: Entity, path: &str) -> Entity {
        self.lookup(root, path)
            .unwrap_or_else(|| panic!("there is no {path}"))
    }

    pub fn children(&self, parent: Entity) -> Vec<Entity> {
        self.get::<Children>(parent)
            .map_or_else(Vec::new, |children| children.to_vec())
    }

    pub fn parent(&self, child: Entity) -> Option<Entity> {
        self.get(child).map(ChildOf::parent)
    }

    /// The names below an entity, such as `a(b c) d`. An entity without one is `_`.
    pub fn outline(&self, root: Entity) -> String {
        let describe = |child| {
            assert_eq!(self.parent(child), Some(root));
            let name = self.get::<Name>(child).map_or("_", Name::as_str);
            match self.outline(child) {
                below if below.is_empty() => name.to_owned(),
                below => format!("{name}({below})"),
            }
        };
        self.children(root)
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn exists(&self, entity: Entity) -> bool {
        self.get_entity(entity).is_ok()
    }

    pub fn table(&self, entity: Entity) -> TableId {
        self.entity(entity).location().table_id
    }

    pub fn entity_count(&self) -> u32 {
        self.entities().count_spawned()
    }
}

/// Asserts that every entity that transforms reach has what a plain walk from the roots gives.
/// Returns how many it reaches.
#[track_caller]
pub fn assert_propagated(world: &mut World) -> usize {
    let mut nodes = world.query::<(&Transform, &GlobalTransform, Option<&Children>)>();
    let mut roots = world.query_filtered::<Entity, (With<Transform>, Without<ChildOf>)>();
    let mut unvisited: Vec<(Entity, Option<GlobalTransform>)> =
        roots.iter(world).map(|root| (root, None)).collect();
    let mut reached = 0;
    while let Some((entity, above)) = unvisited.pop() {
        if let Ok((&local, &global, children)) = nodes.get(world, entity) {
            let expected = above.map_or(local.into(), |above| above.mul_transform(local));
            assert_eq!(global, expected, "at {}", world.path(entity));
            unvisited.extend(
                children
                    .into_iter()
                    .flatten()
                    .map(|&child| (child, Some(expected))),
            );
            reached += 1;
        }
    }
    reached
}

/// Asserts that every parent lists its children, once each, and nothing else.
#[track_caller]
pub fn assert_sound(world: &mut World) {
    type All = (Allow<Prefab>, Allow<Disabled>);
    let mut lists = world.query_filtered::<(Entity, &Children), All>();
    let mut links = world.query_filtered::<(Entity, &ChildOf), All>();
    let listed = lists
        .iter(world)
        .flat_map(|(parent, children)| children.iter().map(move |child| (parent, child)));
    let mut listed: Vec<_> = listed.collect();
    let mut linked: Vec<_> = links
        .iter(world)
        .map(|(child, link)| (link.parent(), child))
        .collect();
    listed.sort_unstable();
    linked.sort_unstable();
    assert_eq!(listed, linked);
}

/// The same cases in every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        // `PROPTEST_CASES` asks for a longer search.
        cases: if std::env::var_os("PROPTEST_CASES").is_some() {
            Config::default().cases
        } else {
            cases
        },
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The top of an entity's tree.
pub fn root_of(world: &World, entity: Entity) -> Entity {
    (world.get::<ChildOf>(entity)).map_or(entity, |link| root_of(world, link.parent()))
}
