//! Random edits of prefabs and instances, against a model that stores every value plainly.

use std::collections::BTreeMap;

use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;
use proptest::prelude::*;

use crate::{fixture::*, logs};

/// `Health` and `Speed` are copied, and `Attack` and `Loot` are shared.
const SLOTS: usize = 4;
const COPIED: usize = 2;
const PARTS: [&str; 3] = ["a", "b", "c"];

type Values = [Option<u32>; SLOTS];

/// The first number of each picks among the live prefabs or instances.
#[derive(Clone, Debug)]
enum Edit {
    NewPrefab(Option<usize>),
    SetOnPrefab(usize, usize, u32),
    UnsetOnPrefab(usize, usize),
    RebasePrefab(usize, usize),
    SwitchPart(usize, usize, u32),
    DespawnPrefab(usize),
    Spawn(usize, bool),
    Override(usize, usize, u32),
    /// Inserts the value that the instance sees already.
    Pin(usize, usize),
    Revert(usize, usize),
    Rebase(usize, usize),
    Refresh(usize),
    Despawn(usize),
    /// Adds or removes a part that has only a place.
    SwitchOrnament(usize, usize, u32),
    SwitchFolded(usize),
    Unfold(usize),
    Fold(usize),
    Frame,
}

fn edit() -> impl Strategy<Value = Edit> {
    let (pick, slot, value) = (|| 0..1000usize, || 0..SLOTS, || 0..1000u32);
    prop_oneof![
        3 => proptest::option::weighted(0.6, pick()).prop_map(Edit::NewPrefab),
        7 => (pick(), slot(), value()).prop_map(|(prefab, slot, value)| Edit::SetOnPrefab(prefab, slot, value)),
        2 => (pick(), slot()).prop_map(|(prefab, slot)| Edit::UnsetOnPrefab(prefab, slot)),
        1 => (pick(), pick()).prop_map(|(prefab, base)| Edit::RebasePrefab(prefab, base)),
        4 => (pick(), 0..PARTS.len(), value()).prop_map(|(prefab, part, value)| Edit::SwitchPart(prefab, part, value)),
        1 => pick().prop_map(Edit::DespawnPrefab),
        5 => (pick(), any::<bool>()).prop_map(|(prefab, batch)| Edit::Spawn(prefab, batch)),
        // A write in place that equals a value of the prefab would count as no change.
        3 => (pick(), slot(), 1000..2000u32).prop_map(|(instance, slot, value)| Edit::Override(instance, slot, value)),
        2 => (pick(), 0..COPIED).prop_map(|(instance, slot)| Edit::Pin(instance, slot)),
        2 => (pick(), slot()).prop_map(|(instance, slot)| Edit::Revert(instance, slot)),
        3 => (pick(), pick()).prop_map(|(instance, prefab)| Edit::Rebase(instance, prefab)),
        3 => pick().prop_map(Edit::Refresh),
        1 => pick().prop_map(Edit::Despawn),
        4 => (pick(), 0..PARTS.len(), value()).prop_map(|(prefab, part, x)| Edit::SwitchOrnament(prefab, part, x)),
        2 => pick().prop_map(Edit::SwitchFolded),
        3 => pick().prop_map(Edit::Unfold),
        3 => pick().prop_map(Edit::Fold),
        2 => Just(Edit::Frame),
    ]
}

#[derive(Clone, Default)]
struct PrefabModel {
    base: Option<Entity>,
    own: Values,
    /// The `Health` of each part that it adds, by name. Each prefab's names are its own.
    parts: BTreeMap<String, u32>,
    /// The x of each part that can fold.
    ornaments: BTreeMap<String, u32>,
    is_folded: bool,
}

#[derive(Default)]
struct InstanceModel {
    base: Option<Entity>,
    own: Values,
    handed: Values,
    parts: BTreeMap<String, u32>,
    /// Those that are entities. `None` while it is folded.
    ornaments: Option<BTreeMap<String, u32>>,
    is_unfolded: bool,
}

struct Model {
    game: Game,
    prefabs: BTreeMap<Entity, PrefabModel>,
    instances: BTreeMap<Entity, InstanceModel>,
}

fn pick<T>(all: &BTreeMap<Entity, T>, index: usize) -> Option<Entity> {
    all.keys().nth(index.checked_rem(all.len())?).copied()
}

fn write(game: &mut Game, entity: Entity, slot: usize, value: Option<u32>) {
    match (slot, value) {
        (0, Some(value)) if game.get::<Health>(entity).is_some() => {
            game.get_mut::<Health>(entity).unwrap().0 = value
        }
        (0, Some(value)) => game.set(entity, Health(value)),
        (1, Some(value)) => game.set(entity, Speed(value)),
        (2, Some(value)) => game.set(entity, Attack(value)),
        (_, Some(value)) => game.set(entity, Loot(vec![value])),
        (0, None) => game.unset::<Health>(entity),
        (1, None) => game.unset::<Speed>(entity),
        (2, None) => game.unset::<Attack>(entity),
        (_, None) => game.unset::<Loot>(entity),
    }
}

fn revert(game: &mut Game, entity: Entity, slot: usize) {
    let mut entity = game.entity_mut(entity);
    match slot {
        0 => entity.revert_component::<Health>(),
        1 => entity.revert_component::<Speed>(),
        2 => entity.revert_component::<Attack>(),
        _ => entity.revert_component::<Loot>(),
    };
}

impl Model {
    fn chain(&self, prefab: Option<Entity>) -> Vec<Entity> {
        std::iter::successors(prefab, |prefab| self.prefabs[prefab].base).collect()
    }

    fn values(&self, prefab: Option<Entity>) -> Values {
        std::array::from_fn(|slot| {
            self.chain(prefab)
                .iter()
                .find_map(|prefab| self.prefabs[prefab].own[slot])
        })
    }

    fn ornaments(&self, prefab: Option<Entity>) -> BTreeMap<String, u32> {
        let chain = self.chain(prefab).into_iter();
        (chain.flat_map(|prefab| self.prefabs[&prefab].ornaments.clone())).collect()
    }

    fn is_folded(&self, prefab: Option<Entity>) -> bool {
        (self.chain(prefab).iter()).any(|prefab| self.prefabs[prefab].is_folded)
    }

    fn set_unfolded(&mut self, instance: usize, is_unfolded: bool) -> Option<()> {
        let instance = pick(&self.instances, instance)?;
        let model = &self.instances[&instance];
        if !self.is_folded(model.base) || model.ornaments.is_some() == is_unfolded {
            return None;
        }
        if is_unfolded {
            self.game.entity_mut(instance).unfold();
        } else {
            self.game.entity_mut(instance).fold();
        }
        self.instances.get_mut(&instance)?.is_unfolded = is_unfolded;
        self.hand_out(instance);
        Some(())
    }

    fn refresh(&mut self, prefab: Entity) {
        self.game.refresh_instances(prefab);
        let affected = (self.instances.iter())
            .filter(|(_, model)| self.chain(model.base).contains(&prefab))
            .map(|(&instance, _)| instance);
        for instance in affected.collect::<Vec<_>>() {
            self.hand_out(instance);
        }
    }

    fn hand_out(&mut self, instance: Entity) {
        let base = self.instances[&instance].base;
        let parts = self
            .chain(base)
            .iter()
            .flat_map(|prefab| self.prefabs[prefab].parts.clone())
            .collect();
        let mut handed = self.values(base);
        handed[COPIED..].fill(None);
        let (ornaments, is_folded) = (self.ornaments(base), self.is_folded(base));
        let model = self.instances.get_mut(&instance).unwrap();
        model.ornaments = (model.is_unfolded || !is_folded).then_some(ornaments);
        (model.handed, model.parts) = (handed, parts);
    }

    fn apply(&mut self, edit: Edit) -> Option<()> {
        match edit {
            Edit::NewPrefab(base) => {
                let base = base.and_then(|base| pick(&self.prefabs, base));
                let prefab = match base {
                    Some(base) => self.game.prefab(IsA(base)),
                    None => self.game.prefab(()),
                };
                self.prefabs
                    .insert(prefab, PrefabModel { base, ..default() });
            }
            Edit::SetOnPrefab(prefab, slot, value) => {
                let prefab = pick(&self.prefabs, prefab)?;
                write(&mut self.game, prefab, slot, Some(value));
                self.prefabs.get_mut(&prefab)?.own[slot] = Some(value);
            }
            Edit::UnsetOnPrefab(prefab, slot) => {
                let prefab = pick(&self.prefabs, prefab)?;
                self.prefabs.get_mut(&prefab)?.own[slot].take()?;
                match self.values(Some(prefab))[slot] {
                    Some(_) => revert(&mut self.game, prefab, slot),
                    None => write(&mut self.game, prefab, slot, None),
                }
            }
            Edit::RebasePrefab(prefab, base) => {
                let (prefab, base) = (pick(&self.prefabs, prefab)?, pick(&self.prefabs, base)?);
                self.game.set(prefab, IsA(base));
                match self.chain(Some(base)).contains(&prefab) {
                    true => logs::assert_error(&["keeps the bases"]),
                    false => self.prefabs.get_mut(&prefab)?.base = Some(base),
                }
            }
            Edit::SwitchPart(prefab, part, health) => {
                let prefab = pick(&self.prefabs, prefab)?;
                let name = format!("{} of {prefab}", PARTS[part]);
                if self.prefabs.get_mut(&prefab)?.parts.remove(&name).is_some() {
                    let part = self.game.at(prefab, &name);
                    self.game.despawn(part);
                } else {
                    self.game.add((
                        Name::new(name.clone()),
                        Health(health),
                        Attack(health),
                        ChildOf(prefab),
                    ));
                    self.prefabs.get_mut(&prefab)?.parts.insert(name, health);
                }
            }
            Edit::DespawnPrefab(index) => {
                self.despawn_prefab(pick(&self.prefabs, index)?, index % 2 == 0)
            }
            Edit::Spawn(prefab, batch) => {
                let prefab = pick(&self.prefabs, prefab)?;
                for instance in if batch {
                    self.game.spawn_instances(prefab, [(); 3])
                } else {
                    vec![self.game.add(IsA(prefab))]
                } {
                    self.instances.insert(
                        instance,
                        InstanceModel {
                            base: Some(prefab),
                            ..default()
                        },
                    );
                    self.hand_out(instance);
                }
            }
            Edit::Override(instance, slot, value) => {
                let instance = pick(&self.instances, instance)?;
                write(&mut self.game, instance, slot, Some(value));
                self.instances.get_mut(&instance)?.own[slot] = Some(value);
            }
            Edit::Pin(instance, slot) => {
                let instance = pick(&self.instances, instance)?;
                let model = self.instances.get_mut(&instance)?;
                let value = model.own[slot].or(model.handed[slot])?;
                model.own[slot] = Some(value);
                match slot {
                    0 => self.game.set(instance, Health(value)),
                    _ => self.game.set(instance, Speed(value)),
                }
            }
            Edit::Revert(instance, slot) => {
                let instance = pick(&self.instances, instance)?;
                let value = self.values(self.instances[&instance].base)[slot]?;
                revert(&mut self.game, instance, slot);
                let model = self.instances.get_mut(&instance)?;
                (model.own[slot], model.handed[slot]) = (None, (slot < COPIED).then_some(value));
            }
            Edit::Rebase(instance, prefab) => {
                let (instance, prefab) = (
                    pick(&self.instances, instance)?,
                    pick(&self.prefabs, prefab)?,
                );
                let old = self.instances[&instance].base?;
                self.game.set(instance, IsA(prefab));
                if old != prefab {
                    self.instances.get_mut(&instance)?.base = Some(prefab);
                    self.hand_out(instance);
                }
            }
            Edit::Refresh(prefab) => self.refresh(pick(&self.prefabs, prefab)?),
            Edit::Despawn(instance) => {
                let instance = pick(&self.instances, instance)?;
                self.game.despawn(instance);
                self.instances.remove(&instance);
            }
            Edit::SwitchOrnament(prefab, part, x) => {
                let prefab = pick(&self.prefabs, prefab)?;
                let name = format!("ornament {} of {prefab}", PARTS[part]);
                let ornaments = &mut self.prefabs.get_mut(&prefab)?.ornaments;
                if ornaments.remove(&name).is_some() {
                    let part = self.game.at(prefab, &name);
                    self.game.despawn(part);
                } else {
                    let place = Transform::from_xyz(x as f32, 0.0, 0.0);
                    (self.game).add((Name::new(name.clone()), place, ChildOf(prefab)));
                    ornaments.insert(name, x);
                }
            }
            Edit::SwitchFolded(prefab) => {
                let prefab = pick(&self.prefabs, prefab)?;
                let is_inherited = self.is_folded(self.prefabs[&prefab].base);
                let model = self.prefabs.get_mut(&prefab)?;
                model.is_folded = !model.is_folded;
                if model.is_folded {
                    self.game.set(prefab, Folded);
                } else if is_inherited {
                    self.game.entity_mut(prefab).revert_component::<Folded>();
                } else {
                    self.game.unset::<Folded>(prefab);
                }
            }
            Edit::Unfold(instance) => self.set_unfolded(instance, true)?,
            Edit::Fold(instance) => self.set_unfolded(instance, false)?,
            Edit::Frame => self.game.update(),
        }
        Some(())
    }

    fn despawn_prefab(&mut self, prefab: Entity, leaves_first: bool) {
        // Until a refresh, a folded instance shows a new part as folded, whatever that has.
        let is_folded = |it: &InstanceModel| it.base == Some(prefab) && it.ornaments.is_none();
        if self.instances.values().any(is_folded) {
            self.refresh(prefab);
        }
        // Variants keep their copies as of the last frame.
        self.game.update();
        let (values, ornaments) = (self.values(Some(prefab)), self.ornaments(Some(prefab)));
        _ = if leaves_first {
            self.game.despawn_tree(prefab)
        } else {
            self.game.despawn(prefab)
        };
        let gone = self.prefabs.remove(&prefab).unwrap();
        for instance in self
            .instances
            .values_mut()
            .filter(|instance| instance.base == Some(prefab))
        {
            instance.base = None;
            instance.ornaments.get_or_insert_with(|| ornaments.clone());
            (COPIED..SLOTS)
                .for_each(|slot| instance.own[slot] = instance.own[slot].or(values[slot]));
        }
        for variant in self
            .prefabs
            .values_mut()
            .filter(|variant| variant.base == Some(prefab))
        {
            variant.base = gone.base;
            variant.own = std::array::from_fn(|slot| variant.own[slot].or(gone.own[slot]));
            variant.parts.extend(gone.parts.clone());
            variant.ornaments.extend(gone.ornaments.clone());
            variant.is_folded |= gone.is_folded;
        }
    }

    fn check(&mut self) {
        assert_sound(&mut self.game);
        let mut query = self.game.query::<(
            Option<&Health>,
            Option<&Speed>,
            Option<Shared<Attack>>,
            Option<Shared<Loot>>,
        )>();
        let read = |query: &mut QueryState<_>, entity| -> Values {
            let (health, speed, attack, loot): (
                Option<&Health>,
                Option<&Speed>,
                Option<&Attack>,
                Option<&Loot>,
            ) = query.get(&self.game, entity).unwrap();
            [
                health.map(|it| it.0),
                speed.map(|it| it.0),
                attack.map(|it| it.0),
                loot.map(|it| it.0[0]),
            ]
        };
        for (&instance, model) in &self.instances {
            let shared = self.values(model.base);
            let expected: Values = std::array::from_fn(|slot| {
                model.own[slot].or(if slot < COPIED {
                    model.handed[slot]
                } else {
                    shared[slot]
                })
            });
            assert_eq!(read(&mut query, instance), expected, "{instance}");

            let (mut parts, mut ornaments) = (Vec::new(), Vec::new());
            for part in self.game.children(instance) {
                let name = self.game.get::<Name>(part).unwrap().to_string();
                if name.starts_with("ornament") {
                    let place = self.game.get::<Transform>(part).unwrap();
                    ornaments.push((name, place.translation.x as u32));
                    continue;
                }
                let [health, _, attack, _] = read(&mut query, part);
                assert_eq!(health, attack);
                parts.push((name, health.unwrap()));
            }
            ornaments.sort();
            let expected = model.ornaments.clone().unwrap_or_default();
            assert_eq!(ornaments, Vec::from_iter(expected), "{instance}");
            if model.ornaments.is_none() {
                for (name, x) in self.ornaments(model.base) {
                    let place = self.game.part_transform(instance, &name);
                    assert_eq!(place.map(|it| it.translation().x), Some(x as f32), "{name}");
                }
            }
            parts.sort();
            assert_eq!(
                parts,
                model.parts.clone().into_iter().collect::<Vec<_>>(),
                "{instance}"
            );
        }
        assert_eq!(logs::take(Level::ERROR), [""; 0]);
    }
}

fn run(settings: GroupSettings, edits: Vec<Edit>) {
    let mut model = Model {
        game: Game::with(settings.with_min_group_size(2)),
        prefabs: default(),
        instances: default(),
    };
    for edit in edits {
        model.apply(edit);
        model.check();
    }
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn random_edits_match_the_model(edits in proptest::collection::vec(edit(), 1..100)) {
        run(GroupSettings::default(), edits);
    }

    #[test]
    fn random_edits_match_the_model_with_a_pool_of_two_markers(edits in proptest::collection::vec(edit(), 1..100)) {
        run(GroupSettings::default().with_max_markers(2), edits);
    }
}
