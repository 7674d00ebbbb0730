//! Copies of components that own nothing, which another thread can read through reflection.
#![expect(unsafe_code, reason = "the type is known only at run time")]

use core::{mem::MaybeUninit, ptr::NonNull};

use bevy_ecs::{
    archetype::Archetype, component::ComponentId, prelude::*, ptr::Ptr, storage::TableRow,
};
use bevy_reflect::{Reflect, ReflectFromPtr, TypeRegistry};

/// It gives the copies their alignment.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Block(#[expect(dead_code, reason = "it is read as bytes")] MaybeUninit<[u8; 16]>);

/// Some values of one component.
#[derive(Clone)]
pub struct Copies {
    from_ptr: ReflectFromPtr,
    size: usize,
    count: usize,
    blocks: Vec<Block>,
}

impl Copies {
    /// The values, in the order in which they were copied.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Reflect> {
        let start = NonNull::from(&self.blocks[..]).cast::<u8>();
        (0..self.count).map(move |index| {
            // SAFETY: `Copier::push` has put `count` values of the type of `from_ptr` there, `size`
            // apart. A size is a multiple of its alignment, which is at most that of `Block`. The
            // type has nothing to drop, so a copy names nothing that its original could have freed.
            unsafe { (self.from_ptr).as_reflect(Ptr::new(start.add(index * self.size))) }
        })
    }
}

/// Copies rows of one column.
pub struct Copier<'w> {
    column: Ptr<'w>,
    rows: usize,
    copies: Copies,
}

impl<'w> Copier<'w> {
    /// `None` unless the archetype has entities, and the component is reflected, is in its table
    /// and has nothing to drop.
    pub fn new(
        world: &'w World,
        registry: &TypeRegistry,
        archetype: &Archetype,
        id: ComponentId,
    ) -> Option<Self> {
        let info = world.components().get_info(id)?;
        let from_ptr = registry.get_type_data::<ReflectFromPtr>(info.type_id()?)?;
        let table = world.storages().tables.get(archetype.table_id())?;
        let is_plain = info.drop().is_none() && info.layout().align() <= align_of::<Block>();
        if !is_plain || table.is_empty() || Some(from_ptr.type_id()) != info.type_id() {
            return None;
        }
        Some(Self {
            // SAFETY: the table is not empty, so it has a first row.
            column: unsafe { table.get_component(id, TableRow::new(Default::default())) }?,
            rows: table.entities().len(),
            copies: Copies {
                from_ptr: from_ptr.clone(),
                size: info.layout().size(),
                count: 0,
                blocks: Vec::new(),
            },
        })
    }

    /// Copies the value in a row of the table.
    #[inline]
    pub fn push(&mut self, row: usize) {
        assert!(row < self.rows);
        let Copies {
            size,
            count,
            blocks,
            ..
        } = &mut self.copies;
        let (start, end) = (*count * *size, (*count + 1) * *size);
        if end > size_of_val(&blocks[..]) {
            blocks.resize(
                2 * end.div_ceil(size_of::<Block>()),
                Block(MaybeUninit::uninit()),
            );
        }
        // SAFETY: the column has `rows` values of `size` bytes, and its world is borrowed shared.
        // `blocks` is another allocation, with room for `end` bytes of any kind.
        unsafe {
            let (from, to) = (
                self.column.as_ptr().add(row * *size),
                blocks.as_mut_ptr().cast::<u8>(),
            );
            to.add(start).copy_from_nonoverlapping(from, *size);
        }
        *count += 1;
    }

    /// The values that have been copied since the last call.
    pub fn take(&mut self) -> Copies {
        let Copies {
            from_ptr,
            size,
            count,
            blocks,
        } = &mut self.copies;
        Copies {
            blocks: blocks[..(*count * *size).div_ceil(size_of::<Block>())].to_vec(),
            from_ptr: from_ptr.clone(),
            size: *size,
            count: core::mem::take(count),
        }
    }
}
