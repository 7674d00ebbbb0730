use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::Storage;
use crate::{fixture::*, logs};

under_both_storages! {
    fn a_cycle_of_any_length_is_refused_and_the_old_place_stays(game, storage) {
        for length in [1, 2, 3, 17, 18, 500] {
            let (parent, children) = storage.family(game, ["a", "b", "c"]);
            let below = (1..length).fold(children[1], |parent, _| storage.node(game, "n", parent));
            game.set(children[1], ChildOf(below));

            logs::assert_error(&["/parent/b", "its own ancestor", "Detach"]);
            storage.assert_children(game, parent, &children);
            assert_eq!(game.depth(below), Some(length));
            game.update();
            assert!(game.get::<Children>(below).is_none());
        }
    }

    fn a_root_that_is_refused_stays_a_root(game, storage) {
        let [a, b] = storage.chain(game, ["a", "b"]);
        game.set(a, ChildOf(b));
        logs::assert_error(&["/a/b"]);
        assert_eq!((game.parent(a), game.outline(a)), (None, "b".to_owned()));
    }

    fn a_cycle_through_any_of_bevys_methods_is_refused(game, storage) {
        let methods: [fn(&mut EntityWorldMut, Entity); 4] = [
            |parent, child| _ = parent.add_child(child),
            |parent, child| _ = parent.insert_children(0, &[child]),
            |parent, child| _ = parent.replace_children(&[child]),
            |parent, child| {
                let id = parent.id();
                parent.world_scope(|world| _ = world.entity_mut(child).reparent_in_place(id));
            },
        ];
        for method in methods {
            let [root, a, b] = storage.chain(game, ["root", "a", "b"]);
            method(&mut game.entity_mut(b), a);
            game.update();
            logs::assert_error(&["/root/a"]);
            assert_eq!(game.outline(root), "a(b)");
        }
    }

    fn a_cycle_made_in_one_batch_is_broken(game, storage) {
        let [a, b, c] = ["a", "b", "c"].map(|name| storage.node(game, name, None));
        game.insert_batch([(a, ChildOf(b)), (b, ChildOf(c)), (c, ChildOf(a))]);
        game.update();

        logs::assert_error(&["its own ancestor"]);
        assert_eq!([a, b, c].iter().filter(|&&entity| game.parent(entity).is_none()).count(), 1);
        assert_eq!(assert_propagated(game), 3);
    }
}
