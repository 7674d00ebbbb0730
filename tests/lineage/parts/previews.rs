//! `Preview`.

use super::*;

#[derive(Resource, Default)]
struct Built(usize);

/// A guard with `Health`, and with a lamp.
fn lit(town: &mut Town) -> Entity {
    let prefab = town.guard;
    let lit = town.prefab((Name::new("Lit"), IsA(prefab), Health(10)));
    town.child(lit, "lamp", PointLight::default());
    town.init_resource::<Built>();
    town.add_observer(|_: On<InstanceReady>, mut built: ResMut<Built>| built.0 += 1);
    lit
}

/// The lamps, the entities with `Health`, and the events so far.
fn signs_of_life(town: &mut Town) -> [usize; 3] {
    town.update();
    [
        town.query::<&PointLight>().iter(town).count(),
        town.query::<&Health>().iter(town).count(),
        town.resource::<Built>().0,
    ]
}

#[test]
fn a_preview_has_only_a_look_until_it_is_built() {
    either_way(|town, guard| {
        town.despawn(guard);
        let prefab = lit(town);
        let ghost = town.add((IsA(prefab), Preview, at(10.0, 0.0)));
        town.entity_mut(ghost)
            .insert_at("**/hat", RED)
            .insert_at("**/hand", Health(1));
        assert_eq!(signs_of_life(town), [0; 3]);
        assert_eq!(town.outline(ghost), "");
        town.assert_place(ghost, "**/hand", [12.0, 0.0]);
        town.unset::<Preview>(ghost);
        assert_eq!(signs_of_life(town), [1, 2, 1]);
        assert_eq!(town.tint(ghost, "**/hat"), Some(RED));
        assert!(town.is_solid(12.0, 0.0));
    });
}

#[test]
fn a_preview_changes_its_prefab_and_is_despawned_without_being_built() {
    either_way(|town, guard| {
        town.despawn(guard);
        let (prefab, axe) = (lit(town), town.axe);
        let ghost = town.add((IsA(axe), Preview));
        town.set(ghost, IsA(prefab));
        assert_eq!(signs_of_life(town), [0; 3]);
        town.assert_place(ghost, "**/hat", [0.0, 3.0]);
        town.despawn(ghost);
        assert_eq!(signs_of_life(town), [0; 3]);
    });
}

#[test]
fn a_saved_preview_loads_as_one() {
    either_way(|town, guard| {
        town.despawn(guard);
        let prefab = lit(town);
        let ghost = town.add((IsA(prefab), Preview));
        town.entity_mut(ghost).insert_at("**/hat", RED);
        let text = town.instances_to_ron(&[ghost]).unwrap();
        let loaded = town.instances_from_ron(&text).unwrap()[0];
        assert_eq!(signs_of_life(town), [0; 3], "{text}");
        town.unset::<Preview>(loaded);
        assert_eq!(signs_of_life(town), [1; 3]);
        assert_eq!(town.tint(loaded, "**/hat"), Some(RED));
    });
}

#[test]
fn an_instance_that_becomes_a_preview_keeps_its_look() {
    either_way(|town, guard| {
        let axe = town.axe;
        town.entity_mut(guard)
            .insert_at("**/hat", (RED, Health(1)))
            .attach_at("**/hand", axe)
            .insert(Preview);
        town.update();
        assert_eq!(town.outline(guard), "");
        town.unset::<Preview>(guard);
        assert_eq!(
            (
                town.tint(guard, "**/hat"),
                town.attached_at(guard, "**/hand")
            ),
            (Some(RED), Some(axe))
        );
    });
}

#[test]
fn changes_that_need_entities_wait_in_their_order_and_a_save_says_so() {
    either_way(|town, _| {
        let (prefab, axe) = (town.guard, town.axe);
        let ghost = town.add((IsA(prefab), Preview));
        town.entity_mut(ghost)
            .attach_at("**/hand", axe)
            .insert_at("**/blade", RED)
            .insert_at("head", Health(1))
            .revert_at::<Health>("head");
        town.update();
        assert_eq!(town.outline(ghost), "");
        let error = town.instances_to_ron(&[ghost]).unwrap_err().to_string();
        assert!(error.contains("`Preview` to be built"), "{error}");
        town.unset::<Preview>(ghost);
        town.update();
        assert_eq!(
            (
                town.tint(ghost, "**/blade"),
                town.get_at::<Health>(ghost, "head")
            ),
            (Some(RED), None)
        );
    });
}
