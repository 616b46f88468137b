//! Which boxes a copying pass moves. Both backends run these lists, each with its own [`Copier`].

use gridloom_kernels::Located;

use super::kernels::{BufferMemory, Part, PassMemory, PieceId};
use super::pass::{BlockPass, BoxAction, BoxList, BoxPass, Operand, Parts};
use crate::Dtype;
use crate::geometry::{Patch, Region, Selection};
use crate::memory::Span;

/// Takes a box of one field: where it is read, and where it is written.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&Located, &Located);

/// A list of boxes, as a function that visits each. Every thread can walk it.
pub(super) type Pairs<'a> = &'a (dyn Fn(Visit) + Sync);

/// What becomes of the target of each pair.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// The target takes the source's values. `exceeds_cache` says that it is too large for a core's caches.
    Copy {
        exceeds_cache: bool,
    },
    Add(Dtype),
    Zero,
}

/// A backend's kernel for strided boxes of one element size.
pub(super) trait Copier {
    /// # Safety
    /// As for [`Kernels::run`](super::Kernels::run), and no target overlaps another box.
    unsafe fn apply(&self, pairs: Pairs, effect: Effect);
}

/// Runs a pass that has no transforms.
///
/// # Safety
/// As for [`Kernels::run`](super::Kernels::run).
pub(super) unsafe fn copy_blocks(
    copier: &impl Copier,
    pass: &BlockPass,
    memory: &PassMemory,
    part: Part,
) {
    let exceeds_cache = match memory.target {
        BufferMemory::Arrays(arrays) => {
            arrays[0].len() * arrays.len() > gridloom_kernels::CACHED_BYTES
        }
        BufferMemory::Messages(messages) => messages.exceeds_cache,
    };
    let (source_pieces, target_pieces, tile) = match (part, &pass.parts) {
        (Part::Arrived(pieces), _) => (Some(pieces), None, None),
        (Part::Chunk(_, pieces), _) => (None, Some(pieces), None),
        (Part::Slice(index), Parts::Tiles(tiles)) => (None, None, tiles.get(index)),
        _ => (None, None, None),
    };
    let source = PatchList {
        memory: memory.source,
        operand: &pass.source,
        is_source: true,
        pieces: source_pieces,
    };
    let target = PatchList {
        memory: memory.target,
        operand: &pass.target,
        is_source: false,
        pieces: target_pieces,
    };
    let pairs = |visit: Visit| {
        target.for_each(&pass.target.patch.region, |to, target_field| {
            source.for_each(&to.region, |from, source_field| {
                let Some(common) = tile.or_else(|| from.region.intersect(&to.region)) else {
                    return;
                };
                for field in 0..memory.source.fields() {
                    visit(
                        &Located::new(source_field(field), from, &common),
                        &Located::new(target_field(field), to, &common),
                    );
                }
            });
        });
    };
    // SAFETY: the caller lends the memory, and the pieces and patches of a target are disjoint.
    unsafe { copier.apply(&pairs, Effect::Copy { exceeds_cache }) }
}

/// The patches on one side of a copy: those of its arrays, or the pieces of its messages.
struct PatchList<'a> {
    memory: BufferMemory<'a>,
    operand: &'a Operand,
    is_source: bool,
    /// The pieces that take part, unless all do.
    pieces: Option<&'a [PieceId]>,
}

impl PatchList<'_> {
    /// Calls `visit` with each patch that may meet `region`, and with the memory of each field there.
    fn for_each(&self, region: &Region, mut visit: impl FnMut(&Patch, &dyn Fn(usize) -> Span)) {
        let messages = match self.memory {
            BufferMemory::Arrays(arrays) if self.operand.bands.is_empty() => {
                return visit(&self.operand.patch, &|field| arrays[field]);
            }
            BufferMemory::Arrays(arrays) => {
                return self
                    .operand
                    .patches(self.is_source)
                    .for_each(|patch| visit(&patch, &|field| arrays[field]));
            }
            BufferMemory::Messages(messages) => messages,
        };
        let mut visit_piece = |(message, index): PieceId| {
            visit(&messages.messages[message].pieces[index], &|field| {
                messages.field((message, index), field)
            });
        };
        match self.pieces {
            Some(pieces) => pieces.iter().copied().for_each(visit_piece),
            None => messages.messages.iter().enumerate().for_each(|(index, message)| {
                message.pieces_near(region).for_each(|piece| visit_piece((index, piece)));
            }),
        }
    }
}

/// The number of fields in a run of a [`BoxPass`].
pub(super) fn box_fields(memory: &PassMemory) -> usize {
    if let BufferMemory::Arrays(arrays) = memory.source {
        arrays.len()
    } else {
        memory.target.fields()
    }
}

/// The memory in `buffer` that the boxes of a pass's list count in, for one field.
pub(super) fn memory_of_list(
    buffer: &BufferMemory,
    pass: &BoxPass,
    list: usize,
    field: usize,
) -> Span {
    let bytes = pass.lists[list].volume * pass.element_bytes;
    match buffer {
        BufferMemory::Arrays(arrays) => arrays[field],
        BufferMemory::Messages(all) => all.places[list].part(field * bytes..(field + 1) * bytes),
    }
}

/// Runs a pass over listed boxes. With no [`Combination`](super::Combination), as when the tuner times
/// records of an unknown type, it copies instead of adding.
///
/// # Safety
/// As for [`Kernels::run`](super::Kernels::run).
pub(super) unsafe fn move_boxes(copier: &impl Copier, pass: &BoxPass, memory: &PassMemory) {
    let PassMemory { source, target, combination, .. } = memory;
    let fields = box_fields(memory);
    let visit_fields = |(message, list, places): (usize, &BoxList, &[Selection; 2]),
                        visit: Visit| {
        let located = |buffer, is_target: bool, field| Located {
            memory: memory_of_list(buffer, pass, message, field),
            selection: places[usize::from(is_target != list.is_reversed)],
        };
        (0..fields)
            .for_each(|field| visit(&located(source, false, field), &located(target, true, field)));
    };
    let boxes = || {
        pass.lists.iter().enumerate().flat_map(|(message, list)| {
            list.boxes.iter().map(move |places| (message, list, places))
        })
    };
    let all = |visit: Visit| boxes().for_each(|one| visit_fields(one, visit));
    let copy = Effect::Copy { exceeds_cache: false };
    // SAFETY: the caller lends the memory. Only boxes that are added can share a target, and those go one by one.
    unsafe {
        match pass.action {
            BoxAction::Copy => copier.apply(&all, copy),
            BoxAction::Zero => copier.apply(&all, Effect::Zero),
            BoxAction::Add => {
                let effect = combination.map_or(copy, |how| Effect::Add(how.dtype));
                boxes().for_each(|one| copier.apply(&|visit| visit_fields(one, visit), effect));
            }
        }
    }
}
