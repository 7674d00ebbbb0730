//! One run of a small game, with its prefabs and its meddling observers.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_lineage::prelude::*;
use scenes::knight::Knight;

use crate::{
    files::project::{Aim, Project},
    fixture::{Attack, Health, assert_sound},
};

/// It follows by field.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
pub struct Life {
    pub now: u32,
    pub most: u32,
}

#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
#[relationship(relationship_target = Owns)]
pub struct OwnedBy(pub Entity);

#[derive(Component, Reflect, Debug)]
#[reflect(Component)]
#[relationship_target(relationship = OwnedBy)]
pub struct Owns(Vec<Entity>);

/// Keeps a part from being folded, and so despawned, while something names it. It names
/// the part too, so that it cannot be an override.
#[derive(Component, Reflect, Clone)]
#[reflect(Component)]
pub struct Wanted(#[entities] pub Entity);

/// It needs meshes.
#[derive(Component, Reflect, Clone, Default)]
#[reflect(Component, Default)]
pub struct Selected;

/// How often a `ClipFinished` has been triggered on an entity.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
pub struct Endings(pub u32);

/// Follows the roots out of the world and back.
#[derive(Resource, Reflect)]
#[reflect(Resource)]
struct Roots(Vec<Entity>);

/// An edit of the prefabs, which a later run of the game has too.
#[derive(Clone, Copy, Debug)]
pub enum Patch {
    Rebalance(u32),
    /// The file of the house is written anew.
    Reload(u32),
    /// An instance has a part moved, and that is applied to its prefab.
    Apply(usize, u8),
}

pub struct Run {
    project: Project,
    pub folds: bool,
    pub roots: Vec<Entity>,
    /// The soldier, its variant, the house, and a camp that nests those.
    pub bases: [Entity; 4],
    pub mixin: Entity,
    /// One that is only a look, and one with gameplay.
    pub tools: [Entity; 2],
    pub knight: Entity,
    /// The last moves only one arm.
    pub clips: [Handle<AnimationClip>; 3],
    /// Everything is near it, except during [`Run::walk`].
    player: Entity,
    patches: Vec<Patch>,
    _house: Handle<PrefabAsset>,
}

impl Deref for Run {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Run {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

const FILE: &str = "house.prefab.ron";

fn house_file(folds: bool, version: u32, mark: usize) -> String {
    let chimney = [r#"(name: "chimney", components: [Transform])"#, ""][version as usize % 2];
    let nearby = if folds { "UnfoldedNearby" } else { "" };
    format!(
        r#"(prefabs: {{ "mark {mark}": (), "House": (components: [Transform, Visibility, Health({}), {}], parts: [
            (name: "door", components: [Transform(translation: ({version}, 0, 0))], parts: [
                (name: "knob", components: [Transform(translation: (0, 1, 0))]),
            ]),
            (name: "stove", components: [Transform, Attack({version})]),
            (name: "cellar", components: [Transform, Life(now: 3, most: 3), {nearby}], parts: [
                (name: "cask", components: [Transform(translation: (0, -1, 0)), Health(6)]),
            ]),
            {chimney}
        ]) }})"#,
        version + 20,
        if folds { "Folded" } else { "" },
    )
}

/// Each of these values of `Health` is gone by the time its command has been applied.
fn meddle(
    event: On<Insert, Health>,
    all: Query<&Health, Allow<bevy::ecs::entity_disabling::Disabled>>,
    mut commands: Commands,
) {
    let mut entity = commands.entity(event.entity);
    match all.get(event.entity) {
        Ok(Health(0)) => entity.try_despawn(),
        Ok(Health(1)) => _ = entity.try_insert((Health(50), Attack(50))),
        Ok(Health(2)) => _ = entity.try_remove::<Health>(),
        _ => {}
    }
}

/// Whether or not it succeeds, it must not panic.
fn autosave(event: On<Add, Life>, world: &World) {
    _ = world.instances_to_ron(&[event.entity]);
}

fn count_ending(event: On<ClipFinished>, mut commands: Commands) {
    let mut entity = commands.entity(event.entity);
    entity
        .entry::<Endings>()
        .or_default()
        .and_modify(|mut it| it.0 += 1);
}

impl Run {
    pub fn new(folds: bool) -> Self {
        let mut project = Project::animated();
        let step = TimeUpdateStrategy::ManualDuration(Duration::from_millis(137));
        (project.app.insert_resource(step).follow_by_field::<Life>())
            .needs_meshes::<Selected>()
            .insert_resource(StreamingSettings::default().with_time_per_frame(Duration::MAX))
            .add_observer(meddle)
            .add_observer(autosave)
            .add_observer(count_ending);
        project.resource_mut::<Time<Virtual>>().pause();
        project.write(FILE, house_file(folds, 0, 0));
        let handle = project.load(&format!("{FILE}#House"));
        let house = project.outcome(&handle).unwrap();

        let game = &mut project.game;
        let at = |x| Transform::from_xyz(x, 0.0, 0.0);
        let life = Life { now: 10, most: 10 };
        let soldier = game.prefab((Name::new("Soldier"), at(0.0), Health(10), Attack(1), life));
        let arm = game.child(soldier, "arm", (at(1.0), Health(4)));
        let hand = game.child(arm, "hand", (at(0.5), Attack(5)));
        game.child(soldier, "hat", at(0.1));
        game.set(soldier, Aim(hand));
        let captain = game.prefab((Name::new("Captain"), IsA(soldier), Attack(9)));
        game.child(captain, "plume", at(0.2));
        let camp = game.prefab((Name::new("Camp"), at(0.0)));
        game.child(camp, "hut", (IsA(house), at(5.0)));
        game.child(camp, "guard", (IsA(soldier), Health(12)));
        let mixin = game.prefab((Name::new("Winged"), Attack(7)));
        game.child(mixin, "wing", (at(2.0), Health(3)));

        let axe = game.prefab((Name::new("Axe"), at(0.3)));
        game.child(axe, "blade", at(0.7));
        let torch = game.prefab((Name::new("Torch"), at(0.4), Health(8)));

        let (knight, mut model) = (game.prefab(Name::new("Knight")), Knight::new(game));
        // A save can name a clip that has no file only by its UUID.
        let mut clips = game.resource_mut::<Assets<AnimationClip>>();
        for (number, clip) in [(1, &mut model.walk), (2, &mut model.strike)] {
            let named = Handle::from(bevy::asset::uuid::Uuid::from_u128(number));
            let value = clips.get(&*clip).unwrap().clone();
            clips.insert(&named, value).unwrap();
            *clip = named;
        }
        let wave = Handle::from(bevy::asset::uuid::Uuid::from_u128(77));
        let mut arm = clips.get(&model.strike).unwrap().clone();
        (arm.curves_mut()).retain(|&id, _| id == scenes::knight::target("right arm"));
        clips.insert(&wave, arm).unwrap();
        model.build(&mut game.entity_mut(knight));
        if folds {
            [captain, knight]
                .into_iter()
                .for_each(|it| game.set(it, Folded));
        }
        let player = game.add(UnfoldRadius(1e6));
        (0..2).for_each(|_| game.update());
        Self {
            project,
            folds,
            roots: Vec::new(),
            bases: [soldier, captain, house, camp],
            mixin,
            tools: [axe, torch],
            knight,
            clips: [model.walk, model.strike, wave],
            player,
            patches: Vec::new(),
            _house: handle,
        }
    }

    /// Time passes only here, since the runs wait for their files for different numbers of frames.
    pub fn frame(&mut self) {
        self.resource_mut::<Time<Virtual>>().unpause();
        self.update();
        self.resource_mut::<Time<Virtual>>().pause();
        self.update();
        let roots = std::mem::take(&mut self.roots);
        self.roots = roots.into_iter().filter(|&it| self.exists(it)).collect();
        assert_sound(self);
    }

    /// Takes the player far away, or back.
    pub fn walk(&mut self, is_away: bool) {
        let player = self.player;
        self.set(
            player,
            Transform::from_xyz(if is_away { 1e7 } else { 0.0 }, 0.0, 0.0),
        );
        (0..3).for_each(|_| self.update());
    }

    pub fn patch(&mut self, patch: Patch) {
        self.patches.push(patch);
        let ([soldier, ..], mark) = (self.bases, self.patches.len());
        match patch {
            Patch::Rebalance(number) => {
                let (arm, most) = (self.at(soldier, "arm"), 20 + number);
                self.set(soldier, (Life { now: most, most }, Attack(most)));
                self.set(arm, Health(most + mark as u32 * 100));
                self.refresh_instances(soldier);
            }
            Patch::Reload(version) => {
                self.save(FILE, house_file(self.folds, version, mark));
                self.until(|it| it.prefab_named(&format!("mark {mark}")).is_some());
            }
            Patch::Apply(base, height) => {
                let path = ["arm/hand", "hat", "door/knob", "hut/door"][base];
                let (base, place) = (
                    self.bases[base],
                    Transform::from_xyz(0.0, height.into(), 0.0),
                );
                let sample = self.add(IsA(base));
                self.entity_mut(sample).insert_at(path, place);
                for difference in self.differences(sample) {
                    self.apply_difference(&difference).unwrap();
                }
                assert_eq!(self.differences(sample), []);
                assert_eq!(self.get_at(base, path), Some(&place));
                self.despawn(sample);
            }
        }
    }

    pub fn text(&self) -> String {
        self.instances_to_ron(&self.roots).unwrap()
    }

    pub fn undo(&mut self, index: usize) {
        let root = self.roots[index];
        if self.exists(root) {
            let snapshot = self.snapshot(root).unwrap();
            self.despawn(root);
            self.roots[index] = self.restore(&snapshot).unwrap();
        }
    }

    pub fn unload_and_load(&mut self) {
        let (mut roots, folder) = (self.roots.clone(), tempfile::tempdir().unwrap());
        roots.retain(|&it| self.exists(it));
        roots.iter().for_each(|&it| self.set(it, Persistent));
        self.insert_resource(Roots(roots));
        let opening = self.commands().open_regions(&folder).id();
        self.flush();
        self.until(|it| !it.exists(opening));
        let loader = self.add(RegionLoader::default());
        for (x, is_away) in [(1e4, true), (0.0, false)] {
            self.set(loader, Transform::from_xyz(x, 0.0, 0.0));
            self.until(|it| {
                let mut roots = it.resource::<Roots>().0.iter();
                roots.all(|&root| it.entity(root).contains::<Unloaded>() == is_away)
            });
        }
        self.roots = self.remove_resource::<Roots>().unwrap().0;
        self.roots
            .clone()
            .into_iter()
            .for_each(|it| self.unset::<Persistent>(it));
        self.despawn(loader);
        self.commands().close_regions();
        self.flush();
    }

    /// The next run of the game, with what this one has saved.
    pub fn save_and_load(self) -> Self {
        let (text, mut next) = (self.text(), Self::new(self.folds));
        self.patches.iter().for_each(|&patch| next.patch(patch));
        let loaded = next.instances_from_ron(&text);
        next.roots = loaded.unwrap_or_else(|error| panic!("{error}\n{text}"));
        next
    }
}
