//! Takes an entity away and puts it back as the same thing, which is what undo needs.

use alloc::sync::Arc;

use bevy_asset::Handle;
use bevy_ecs::{component::ComponentId, entity::EntityIndexSet, prelude::*};
use bevy_lineage_asset::{LoadError, PrefabAsset, SaveError, internal::unsupported};
use bevy_lineage_format::internal::Fault;
use bevy_lineage_hierarchy::internal::{ancestors, children};
use bevy_lineage_prefab::{
    Prefab,
    internal::{
        base_of, has_prefab_plugin,
        overriding::{origin_in_place, type_data},
        saving::{clone_reflected, entities_in, insert_values, note_restored},
    },
};
use bevy_reflect::Reflect;

use crate::{
    identity::{Identities, Referrers, Unloaded, relationships_to, replace_entity},
    loading::{Loading, load_files},
    read_at_once,
    writing::{Scope, finish, write_instances},
};

/// An entity and all below it, as [`snapshot`](crate::SaveWorldExt::snapshot) has found them.
#[derive(Clone, Debug)]
pub struct Snapshot(Arc<Contents>);

/// The numbers in it are identities.
#[derive(Debug)]
struct Contents {
    text: String,
    /// The entity, and what would be despawned with it. Each has its parent, with its place among
    /// that one's children.
    roots: Vec<(u64, Option<(u64, usize)>)>,
    /// Bevy takes these away when their target is despawned.
    relationships: Vec<Relationship>,
    /// Whether the entity is a part that is in its place.
    is_part: bool,
    /// If it is of an open world: how many had been closed before that.
    closings: Option<u64>,
    _pins: Vec<Arc<()>>,
    _files: Vec<Handle<PrefabAsset>>,
}

/// The relationships of what has been restored, to what has not been yet.
#[derive(Resource, Default)]
struct Unrestored(Vec<Relationship>);

#[derive(Debug)]
struct Relationship {
    member: u64,
    target: (u64, Entity),
    id: ComponentId,
    value: Box<dyn Reflect>,
}

impl Relationship {
    /// For one whose target has gone. `None` unless a snapshot could bring that back.
    fn awaiting(
        world: &mut World,
        (member, id, value): (Entity, ComponentId, Box<dyn Reflect>),
    ) -> Option<Self> {
        let target = *entities_in(&type_data(world, id)?, &*value)?.first()?;
        let target = (Identities::of(world, target)?, target);
        world.get_entity(member).ok()?;
        Some(Self {
            member: Identities::ensure(world, member),
            target,
            id,
            value,
        })
    }

    /// Returns whether both of its ends are there.
    fn give_back(&self, world: &mut World) -> bool {
        let [Some(member), Some(target)] =
            [self.member, self.target.0].map(|id| Identities::find(world, id))
        else {
            return false;
        };
        if !world.entity(member).contains_id(self.id)
            && let Ok(mut value) = self.value.reflect_clone()
        {
            replace_entity(
                world.resource(),
                value.as_partial_reflect_mut(),
                self.target.1,
                target,
            );
            insert_values(world, member, vec![(self.id, value)]);
        }
        true
    }
}

/// All that is despawned with an entity.
fn doomed_with(world: &World, entity: Entity) -> EntityIndexSet {
    let (mut all, mut next) = (EntityIndexSet::from([entity]), 0);
    while let Some(&entity) = all.get_index(next) {
        let members = relationships_to(world, entity).into_iter();
        all.extend(members.filter(|it| it.is_linked).map(|it| it.member));
        all.extend(children(world, entity));
        next += 1;
    }
    all
}

pub(crate) fn take(world: &mut World, entity: Entity) -> Result<Snapshot, SaveError> {
    world.flush();
    if world.get::<Unloaded>(entity).is_some() {
        return Err(unsupported(world, entity, "its region is not loaded."));
    } else if !has_prefab_plugin(world)
        || !world
            .get_entity(entity)
            .is_ok_and(|it| !it.contains::<Prefab>())
    {
        write_instances(world, &[entity], Scope::Snapshot)?;
    }
    let inside = doomed_with(world, entity);
    let is_root = |&it: &Entity| {
        ancestors(world, it)
            .next()
            .is_none_or(|it| !inside.contains(&it))
    };
    let (roots, all) = (
        Vec::from_iter(inside.iter().copied().filter(is_root)),
        Vec::from_iter(inside.iter().copied()),
    );
    for [_, target] in Referrers::targets_of(world, &all) {
        if !inside.contains(&target)
            && world
                .get_entity(target)
                .is_ok_and(|it| !it.contains::<Prefab>())
        {
            Identities::ensure(world, target);
        }
    }
    Referrers::refresh(world);
    let (mut pins, mut relationships) = (Vec::new(), Vec::new());
    for &target in &all {
        if roots.contains(&target)
            || Identities::of(world, target).is_some()
            || Referrers::of(world, target)
                .iter()
                .any(|it| !inside.contains(&it.0))
        {
            pins.push(Identities::pin(world, target));
        }
        for it in relationships_to(world, target) {
            if let Some(value) =
                clone_reflected(world, it.id, it.member).filter(|_| !inside.contains(&it.member))
            {
                relationships.push(Relationship {
                    member: Identities::ensure(world, it.member),
                    target: (Identities::ensure(world, target), target),
                    id: it.id,
                    value,
                });
            }
        }
    }
    let places = roots.iter().map(|&root| {
        let parent = world.get(root).map(ChildOf::parent).map(|parent| {
            let index = children(world, parent).iter().position(|&it| it == root);
            (Identities::ensure(world, parent), index.unwrap_or(0))
        });
        (Identities::ensure(world, root), parent)
    });
    let places = places.collect();
    let mut draft = write_instances(world, &roots, Scope::Snapshot)?.draft;
    draft.identify_assets(world);
    let text = finish(world, &roots, draft)?;
    let game = read_at_once(world, &text, "snapshot")
        .map_err(|it| unsupported(world, entity, it.message))?;
    #[cfg(feature = "regions")]
    let is_persistent = crate::regions::root_of(world, entity).is_some();
    #[cfg(not(feature = "regions"))]
    let is_persistent = false;
    Ok(Snapshot(Arc::new(Contents {
        roots: places,
        _files: load_files(world, &game),
        text,
        is_part: origin_in_place(world, entity).is_some(),
        closings: is_persistent.then(|| world.resource::<Identities>().closings),
        relationships,
        _pins: pins,
    })))
}

pub(crate) fn restore(world: &mut World, Snapshot(it): &Snapshot) -> Result<Entity, LoadError> {
    let refuse = |message| Fault::new(0, message).locate(&"snapshot".into(), None);
    world.flush();
    if it
        .closings
        .is_some_and(|it| it != world.get_resource_or_init::<Identities>().closings)
    {
        return Err(refuse(
            "It is from a world of regions that has been closed since. Forget the snapshots when one is opened.",
        ));
    }
    let mut parents = Vec::new();
    for &(root, parent) in &it.roots {
        if !Identities::is_gone(world, root) {
            return Err(refuse(
                "What it shows is still there, loaded or not. Despawn that first.",
            ));
        }
        let find = |(id, _)| {
            Identities::find(world, id).ok_or_else(|| {
                refuse("Its parent has gone, or is not loaded. Bring that back first.")
            })
        };
        parents.push(parent.map(find).transpose()?);
    }
    let game = read_at_once(world, &it.text, "snapshot")?;
    let mut loading = Loading::new(world, game)?.with_identities(parents);
    while !loading.advance(world, usize::MAX)? {}
    loading.finish(world);
    Identities::rewrite_references(world);

    for &(root, parent) in &it.roots {
        if let Some((root, (_, index))) = Identities::find(world, root).zip(parent)
            && let Some(parent) = world.get(root).map(ChildOf::parent)
        {
            world.entity_mut(parent).insert_child(index, root);
        }
    }
    if let Some(root) = it
        .roots
        .first()
        .and_then(|it| Identities::find(world, it.0))
        && it.is_part
        && base_of(world, root).is_some()
    {
        let child_of = world.register_component::<ChildOf>();
        note_restored(world, root, &[child_of]);
    }
    let mut waiting = world.remove_resource::<Unrestored>().unwrap_or_default();
    waiting.0.extend(
        loading
            .dangling
            .into_iter()
            .filter_map(|it| Relationship::awaiting(world, it)),
    );
    it.relationships
        .iter()
        .for_each(|old| _ = old.give_back(world));
    waiting.0.retain(|old| {
        !old.give_back(world)
            && !Identities::is_gone(world, old.member)
            && Identities::of(world, old.target.1).is_some()
    });
    world.insert_resource(waiting);
    world.flush();
    (it.roots
        .first()
        .and_then(|it| Identities::find(world, it.0)))
    .ok_or_else(|| refuse("It has been left out, or the game has despawned it at once."))
}
