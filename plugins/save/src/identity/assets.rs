//! Numbers for the assets without a path, which each page and snapshot writes out anew. With them,
//! all get one asset again, and that is the game's own while the game has it.

use alloc::sync::{Arc, Weak};

use bevy_asset::{StrongHandle, UntypedAssetId, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;

use super::Identities;

#[derive(Resource, Default)]
pub(crate) struct AssetIdentities {
    handles: HashMap<u64, Weak<StrongHandle>>,
    numbers: HashMap<UntypedAssetId, u64>,
    /// How many were left when the freed ones were last dropped.
    count: usize,
}

impl AssetIdentities {
    pub(crate) fn ensure(world: &mut World, handle: &UntypedHandle) -> u64 {
        let known = world
            .get_resource::<Self>()
            .and_then(|all| all.numbers.get(&handle.id()).copied());
        let number = known.unwrap_or_else(|| Identities::new_number(world));
        Self::give(world, handle, number);
        number
    }

    pub(crate) fn find(world: &World, number: u64) -> Option<UntypedHandle> {
        let handle = world.get_resource::<Self>()?.handles.get(&number)?;
        handle.upgrade().map(UntypedHandle::Strong)
    }

    pub(crate) fn give(world: &mut World, handle: &UntypedHandle, number: u64) {
        let all = world.get_resource_or_init::<Self>().into_inner();
        if all.numbers.len() > 2 * all.count {
            all.handles.retain(|_, it| it.strong_count() > 0);
            let is_current = |id: &UntypedAssetId, number: &mut u64| {
                let handle = all.handles.get(number).and_then(Weak::upgrade);
                handle.is_some_and(|it| UntypedHandle::Strong(it).id() == *id)
            };
            all.numbers.retain(is_current);
            all.count = all.numbers.len();
        }
        if let UntypedHandle::Strong(strong) = handle {
            all.handles.insert(number, Arc::downgrade(strong));
            all.numbers.insert(handle.id(), number);
        }
    }
}
