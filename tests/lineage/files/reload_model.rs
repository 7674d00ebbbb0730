//! Random edits of a file, against loading the last version afresh.

use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use proptest::prelude::*;

use super::project::*;
use crate::{
    fixture::{Attack, Game, Health, seeded},
    logs,
};

const PREFABS: usize = 4;
const NAMES: [&str; 4] = ["a", "b", "c", ""];

/// What one node of a file says. Its bases are earlier prefabs.
#[derive(Clone, Default)]
struct Node {
    name: &'static str,
    before: Option<&'static str>,
    base: Option<usize>,
    mixins: Vec<usize>,
    /// `Some(None)` is an entry of `without`.
    components: [Option<Option<u32>>; 4],
    parts: Vec<Node>,
    overrides: Vec<(&'static str, Node)>,
    without_parts: Vec<&'static str>,
}

impl Node {
    fn text(&self) -> String {
        let join = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
        let stated = |index: usize, value: u32| match index {
            0 => format!("Health({value})"),
            1 => format!("Attack({value})"),
            2 => format!(
                "Transform(translation: ({}: {value}))",
                ["x", "y"][value as usize % 2]
            ),
            _ => format!("Inventory(items: [\"{value}\"])"),
        };
        let named = |index: usize| ["Health", "Attack", "Transform", "Inventory"][index].to_owned();
        let components = self.components.iter().enumerate();
        let fields = [
            Some(self.name)
                .filter(|name| !name.is_empty())
                .map(|name| format!("name: {name:?}")),
            self.before.map(|name| format!("before: {name:?}")),
            self.base.map(|base| format!("base: \"P{base}\"")),
        ];
        let lists = [
            (
                "mixins: [",
                join(&mut self.mixins.iter().map(|mixin| format!("\"P{mixin}\""))),
                "]",
            ),
            (
                "components: [",
                join(
                    &mut components
                        .clone()
                        .filter_map(|(index, value)| Some(stated(index, (*value)??))),
                ),
                "]",
            ),
            (
                "without: [",
                join(
                    &mut components
                        .filter(|it| *it.1 == Some(None))
                        .map(|it| named(it.0)),
                ),
                "]",
            ),
            (
                "parts: [",
                join(&mut self.parts.iter().map(Self::text)),
                "]",
            ),
            (
                "overrides: {",
                join(
                    &mut self
                        .overrides
                        .iter()
                        .map(|(path, node)| format!("{path:?}: {}", node.text())),
                ),
                "}",
            ),
            (
                "without_parts: [",
                join(&mut self.without_parts.iter().map(|path| format!("{path:?}"))),
                "]",
            ),
        ];
        let lists = lists.into_iter().filter(|list| !list.1.is_empty());
        let lists = lists.map(|(open, items, close)| format!("{open}{items}{close}"));
        format!("({})", join(&mut fields.into_iter().flatten().chain(lists)))
    }

    /// Changes one thing, here or below. `earlier` is the number of prefabs that it may name.
    fn edit(&mut self, random: &mut Rng, earlier: usize, depth: usize) {
        let prefab = (earlier > 0).then(|| random.usize(..earlier));
        let name = NAMES[random.usize(..3)];
        let part = (!self.parts.is_empty()).then(|| random.usize(..self.parts.len()));
        match (random.u8(..23), part) {
            (0..3, _) => self.components[random.usize(..4)] = Some(Some(random.u32(1..5))),
            (3, _) => self.components[random.usize(..4)] = Some(None),
            (4, _) => self.components[random.usize(..4)] = None,
            (5..7, _) => self.base = prefab.filter(|_| random.u8(..4) > 0),
            (7, _) => self.mixins.extend(prefab),
            (8, _) => _ = self.mixins.pop(),
            (9..12, _) if depth < 2 => {
                let name = NAMES[random.usize(..4)];
                self.parts.insert(
                    random.usize(..=self.parts.len()),
                    Self { name, ..default() },
                );
            }
            (12, Some(part)) => _ = self.parts.remove(part),
            (13, Some(part)) if random.bool() => self.parts[part].name = name,
            (13, Some(part)) => self.parts[part].before = random.bool().then_some(name),
            (14..17, Some(part)) => self.parts[part].edit(random, earlier, depth + 1),
            (17, _) if depth < 2 => {
                let mut node = Self::default();
                node.edit(random, earlier, depth + 1);
                self.overrides
                    .push(([name, "a/b", "b/a"][random.usize(..3)], node));
            }
            (18, _) if random.bool() => _ = self.overrides.pop(),
            (18, _) => _ = self.without_parts.pop(),
            (19, _) => self.without_parts.push(name),
            (20.., Some(part)) => {
                self.base = prefab;
                self.parts[part].base = prefab.map(|_| random.usize(..earlier));
            }
            _ => {}
        }
    }
}

fn describe(game: &Game, entity: Entity) -> String {
    let values = (
        game.get::<Name>(entity).map(Name::as_str),
        game.get::<Health>(entity),
        (
            game.get::<Attack>(entity),
            game.get_shared::<Attack>(entity),
        ),
        game.get::<Transform>(entity).map(|place| place.translation),
        game.get::<Inventory>(entity)
            .map(|inventory| &inventory.items),
    );
    let parts = game
        .children(entity)
        .into_iter()
        .map(|part| describe(game, part));
    format!("{values:?} [{}]", parts.collect::<Vec<_>>().join(", "))
}

fn text_of(nodes: &[Node]) -> String {
    let entries = nodes
        .iter()
        .enumerate()
        .map(|(index, node)| format!("\"P{index}\": {},\n", node.text()));
    entries.collect()
}

/// An instance of each prefab of a file of its own, unless that is refused.
fn load_afresh(project: &mut Project, path: &str, text: &str) -> Option<Vec<String>> {
    project.write(path, file_of(text));
    let handles: Vec<_> = (0..PREFABS)
        .map(|index| project.load(&format!("{path}#P{index}")))
        .collect();
    let describe_instance = |handle| {
        let prefab = project.outcome(handle).ok()?;
        let instance = project.add(IsA(prefab));
        let description = describe(project, instance);
        project.despawn(instance);
        Some(description)
    };
    handles.iter().map(describe_instance).collect()
}

fn run(seed: u64) {
    let (mut project, mut random) = (Project::new(), Rng::with_seed(seed));
    harness::choose_executors(&mut project.app);
    let mut nodes = vec![Node::default(); PREFABS];
    project.write(MAIN, file_of(&text_of(&nodes)));
    let instances: Vec<Entity> = (0..PREFABS)
        .map(|index| project.instance(&format!("{MAIN}#P{index}")))
        .collect();

    for version in 0..40 {
        let mut edited = nodes.clone();
        for _ in 0..random.usize(1..5) {
            let index = random.usize(..PREFABS);
            edited[index].edit(&mut random, index, 0);
        }
        let text = text_of(&edited);
        let Some(expected) = load_afresh(&mut project, &format!("{version}.prefab.ron"), &text)
        else {
            logs::take(Level::ERROR);
            continue;
        };
        project.edit(&text);
        for (index, (&instance, expected)) in instances.iter().zip(expected).enumerate() {
            let prefab = project.get::<IsA>(instance).unwrap().0;
            let new = project.add(IsA(prefab));
            let change = format!("P{index}, from\n{}to\n{text}", text_of(&nodes));
            assert_eq!(
                describe(&project, new),
                expected,
                "a new instance of {change}"
            );
            assert_eq!(
                describe(&project, instance),
                expected,
                "the instance of {change}"
            );
            project.despawn(new);
        }
        assert_eq!(logs::take(Level::ERROR), [""; 0]);
        nodes = edited;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(12) })]

    #[test]
    fn after_any_reload_an_untouched_instance_equals_one_from_a_fresh_load(seed: u64) {
        run(seed);
    }
}
