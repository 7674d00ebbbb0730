//! Random edits of a hierarchy, against a plain tree.

use bevy::{ecs::entity_disabling::Disabled, log::Level, prelude::*};
use bevy_lineage::prelude::*;
use proptest::prelude::*;

use crate::{fixture::*, logs};

/// The numbers pick among the live nodes.
#[derive(Clone, Debug)]
enum Edit {
    Spawn(Option<usize>),
    Instantiate(usize),
    Reparent(usize, Option<usize>),
    SwitchStorage(usize),
    Rename(usize, bool),
    Move(usize, u8),
    MoveAllForSomeFrames,
    SwitchTransform(usize),
    SwitchDisabled(usize),
    Despawn(usize),
    Frame,
}

fn edit() -> impl Strategy<Value = Edit> {
    let node = || 0..1000usize;
    prop_oneof![
        8 => proptest::option::weighted(0.9, node()).prop_map(Edit::Spawn),
        2 => node().prop_map(Edit::Instantiate),
        5 => (node(), proptest::option::weighted(0.85, node())).prop_map(|(child, parent)| Edit::Reparent(child, parent)),
        3 => node().prop_map(Edit::SwitchStorage),
        2 => (node(), any::<bool>()).prop_map(|(node, in_place)| Edit::Rename(node, in_place)),
        4 => (node(), any::<u8>()).prop_map(|(node, seed)| Edit::Move(node, seed)),
        1 => Just(Edit::MoveAllForSomeFrames),
        1 => node().prop_map(Edit::SwitchTransform),
        2 => node().prop_map(Edit::SwitchDisabled),
        1 => node().prop_map(Edit::Despawn),
        4 => Just(Edit::Frame),
    ]
}

struct Node {
    entity: Entity,
    name: String,
    parent: Option<Entity>,
    children: Vec<Entity>,
    grouped: bool,
}

struct Model {
    game: Game,
    nodes: Vec<Node>,
    prefab: Entity,
    names: u32,
}

fn place(seed: u8) -> Transform {
    let value = f32::from(seed);
    Transform::from_xyz(value, 1.0, -2.0)
        .with_rotation(Quat::from_rotation_z(value))
        .with_scale(Vec3::new(1.0, if seed < 60 { -1.0 } else { 0.5 }, 1.25))
}

impl Model {
    fn new(settings: GroupSettings) -> Self {
        let mut game = Game::with(settings);
        let prefab = game.prefab(place(1));
        game.child(prefab, "part", place(2));
        Self {
            game,
            nodes: Vec::new(),
            prefab,
            names: 0,
        }
    }

    fn pick(&self, index: usize) -> Option<Entity> {
        Some(self.nodes.get(index.checked_rem(self.nodes.len())?)?.entity)
    }

    fn node(&mut self, entity: Entity) -> &mut Node {
        self.nodes
            .iter_mut()
            .find(|node| node.entity == entity)
            .unwrap()
    }

    fn line(&self, entity: Entity) -> Vec<&Node> {
        let find = |entity| self.nodes.iter().find(|node| node.entity == entity);
        std::iter::successors(find(entity), |node| find(node.parent?)).collect()
    }

    fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn add(&mut self, entity: Entity, name: String, parent: Option<Entity>) {
        self.nodes.push(Node {
            entity,
            name,
            parent: None,
            children: Vec::new(),
            grouped: false,
        });
        self.link(entity, parent);
    }

    fn link(&mut self, child: Entity, parent: Option<Entity>) {
        if let Some(old) = std::mem::replace(&mut self.node(child).parent, parent) {
            self.node(old).children.retain(|&other| other != child);
        }
        if let Some(parent) = parent {
            self.node(parent).children.push(child);
        }
    }

    fn apply(&mut self, edit: Edit) -> Option<()> {
        match edit {
            Edit::Spawn(parent) => {
                let (parent, name) = (
                    parent.and_then(|parent| self.pick(parent)),
                    self.fresh_name(),
                );
                let bundle = (Name::new(name.clone()), place(self.names as u8));
                let entity = match parent {
                    Some(parent) => self.game.add((bundle, ChildOf(parent))),
                    None => self.game.add(bundle),
                };
                self.add(entity, name, parent);
            }
            Edit::Instantiate(parent) => {
                let (parent, name) = (self.pick(parent)?, self.fresh_name());
                let bundle = (Name::new(name.clone()), ChildOf(parent));
                let root = match self.names % 2 {
                    0 => self.game.spawn_instances(self.prefab, [bundle])[0],
                    _ => self.game.add((IsA(self.prefab), bundle)),
                };
                self.add(root, name, Some(parent));
                let (part, name) = (self.game.at(root, "part"), self.fresh_name());
                self.game.set(part, Name::new(name.clone()));
                self.add(part, name, Some(root));
            }
            Edit::Reparent(child, parent) => {
                let (child, parent) = (
                    self.pick(child)?,
                    parent.and_then(|parent| self.pick(parent)),
                );
                let cyclic = parent.is_some_and(|parent| {
                    self.line(parent).iter().any(|node| node.entity == child)
                });
                match parent {
                    Some(parent) => self.game.set(child, ChildOf(parent)),
                    None => self.game.unset::<ChildOf>(child),
                }
                assert_eq!(logs::take(Level::ERROR).len(), usize::from(cyclic));
                if !cyclic {
                    self.link(child, parent);
                }
            }
            Edit::SwitchStorage(node) => {
                let entity = self.pick(node)?;
                let order = self.game.children(entity);
                let node = self.node(entity);
                node.grouped = !node.grouped;
                if node.grouped {
                    self.game.set(entity, GroupedChildren);
                } else {
                    node.children = order;
                    self.game.unset::<GroupedChildren>(entity);
                }
            }
            Edit::Rename(node, in_place) => {
                let (entity, name) = (self.pick(node)?, self.fresh_name());
                match in_place && self.game.parent(entity).is_some() {
                    true => self.game.get_mut::<Name>(entity)?.set(name.clone()),
                    false => self.game.set(entity, Name::new(name.clone())),
                }
                self.node(entity).name = name;
            }
            Edit::Move(node, seed) => {
                let entity = self.pick(node)?;
                *self.game.get_mut::<Transform>(entity)? = place(seed);
            }
            Edit::MoveAllForSomeFrames => (0..5).for_each(|_| {
                self.game.run(|mut all: Query<&mut Transform>| {
                    all.iter_mut()
                        .for_each(|mut transform| transform.translation.y += 1.0)
                });
                self.frame();
            }),
            Edit::SwitchTransform(node) => {
                let entity = self.pick(node)?;
                match self.game.get::<Transform>(entity) {
                    Some(_) => self.game.unset::<Transform>(entity),
                    None => self.game.set(entity, place(3)),
                }
            }
            Edit::SwitchDisabled(node) => {
                let entity = self.pick(node)?;
                match (self.game.get::<Disabled>(entity).is_some(), node % 2 == 0) {
                    (true, true) => _ = self.game.entity_mut(entity).enable_tree(),
                    (false, true) => _ = self.game.entity_mut(entity).disable_tree(),
                    (true, false) => self.game.unset::<Disabled>(entity),
                    (false, false) => self.game.set(entity, Disabled),
                }
            }
            Edit::Despawn(node) => {
                let root = self.pick(node)?;
                let entities = self.nodes.iter().map(|node| node.entity);
                let gone: Vec<Entity> = entities
                    .filter(|&entity| self.line(entity).iter().any(|node| node.entity == root))
                    .collect();
                _ = if node % 2 == 0 {
                    self.game.despawn_tree(root)
                } else {
                    self.game.despawn(root)
                };
                assert!(gone.iter().all(|&entity| !self.game.exists(entity)));
                self.link(root, None);
                self.nodes.retain(|node| !gone.contains(&node.entity));
            }
            Edit::Frame => self.frame(),
        }
        Some(())
    }

    fn frame(&mut self) {
        self.game.update();
        assert_propagated(&mut self.game);
    }

    fn check(&mut self) {
        for node in &self.nodes {
            let storage = if node.grouped {
                super::Storage::Grouped
            } else {
                super::Storage::Ordered
            };
            storage.assert_children(&self.game, node.entity, &node.children);
            let line = self.line(node.entity);
            let path: String = line
                .iter()
                .rev()
                .flat_map(|node| ["/", &node.name])
                .collect();
            assert_eq!(self.game.depth(node.entity), Some(line.len() - 1));
            assert_eq!(self.game.path(node.entity), path);
            assert_eq!(self.game.lookup(None, &path), Some(node.entity));
        }
    }

    fn check_slices(&mut self) {
        let parents: Vec<Entity> = self.nodes.iter().map(|node| node.entity).collect();
        self.game.run(
            move |mut query: ChildQuery<(), Or<(With<Disabled>, Without<Disabled>)>>,
                  lists: Query<&Children, Allow<Disabled>>| {
                for &parent in &parents {
                    let mut found = Vec::new();
                    query.for_each_slice(parent, |entities, ()| found.extend_from_slice(entities));
                    let mut expected = lists
                        .get(parent)
                        .map_or(Vec::new(), |children| children.to_vec());
                    found.sort();
                    expected.sort();
                    assert_eq!(found, expected);
                }
            },
        );
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn random_edits_match_a_plain_tree(
        edits in proptest::collection::vec(edit(), 1..120),
        max_markers in prop_oneof![Just(512), Just(3)],
        min_group_size in 0..3usize,
    ) {
        let mut model = Model::new(GroupSettings::default().with_max_markers(max_markers).with_min_group_size(min_group_size));
        for edit in edits {
            model.apply(edit);
            model.check();
        }
        model.check_slices();
        model.frame();
    }
}
