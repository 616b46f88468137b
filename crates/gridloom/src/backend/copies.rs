//! Which boxes a copying pass moves. Both backends run these lists, each with its own [`Copier`].

use gridloom_kernels::Located;

use super::kernels::{BufferMemory, MessageMemory, Part, PassMemory, PieceId};
use super::pass::{BlockPass, BoxAction, BoxList, BoxPass, Operand, Parts};
use crate::Dtype;
use crate::geometry::{Patch, Region, Selection};
use crate::memory::Span;

/// A list that every thread can walk.
pub(super) trait SharedList<T>: Iterator<Item = T> + Clone + Sync {}
impl<T, I: Iterator<Item = T> + Clone + Sync> SharedList<T> for I {}

/// A box of one field: where it is read, and where it is written.
pub(super) type Pair = (Located, Located);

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
    unsafe fn apply(&self, pairs: impl SharedList<Pair>, effect: Effect);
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
    use BufferMemory::{Arrays, Messages};
    let exceeds_cache = match memory.target {
        Arrays(arrays) => arrays[0].len() * arrays.len() > gridloom_kernels::CACHED_BYTES,
        Messages(messages) => messages.exceeds_cache,
    };
    let (effect, swapped) = (Effect::Copy { exceeds_cache }, |(array, piece): Pair| (piece, array));
    // SAFETY: the caller lends the memory, and the pieces and patches of a target are disjoint.
    unsafe {
        match (memory.source, memory.target, part) {
            (Arrays(sources), Arrays(targets), _) => {
                let tile = match (part, pass.parts) {
                    (Part::Slice(index), Parts::Tiles(tiles)) => tiles.get(index),
                    _ => None,
                };
                copier.apply(between_arrays(pass, sources, targets, tile.as_ref()), effect);
            }
            (Arrays(arrays), Messages(outbox), Part::Chunk(_, pieces)) => {
                let pieces = pieces.iter().copied();
                copier.apply(beside_pieces((&pass.source, true), arrays, outbox, pieces), effect);
            }
            (Messages(inbox), Arrays(arrays), Part::Arrived(pieces)) => {
                let pairs =
                    beside_pieces((&pass.target, false), arrays, inbox, pieces.iter().copied());
                copier.apply(pairs.map(swapped), effect);
            }
            (Messages(inbox), Arrays(arrays), _) => {
                let pieces = pieces_near(inbox, &pass.target.patch.region);
                let pairs = beside_pieces((&pass.target, false), arrays, inbox, pieces);
                copier.apply(pairs.map(swapped), effect);
            }
            (Messages(inbox), Messages(outbox), Part::Chunk(_, pieces)) => {
                copier.apply(between_pieces(inbox, outbox, pieces), effect);
            }
            (_, Messages(_), _) => unreachable!("messages are filled chunk by chunk"),
        }
    }
}

/// Each field's pair for the points of `common`, which both patches have.
fn by_field(
    common: Option<Region>,
    (from, sources): (Patch, impl SharedList<Span>),
    (to, targets): (Patch, impl SharedList<Span>),
) -> impl SharedList<Pair> {
    let selections = common.map(|common| (from.select(&common), to.select(&common)));
    sources.zip(targets).map_while(move |(source, target)| {
        let (read, written) = selections?;
        Some((
            Located { memory: source, selection: read },
            Located { memory: target, selection: written },
        ))
    })
}

/// The points that both operands have, or only those of `tile`.
fn between_arrays(
    pass: &BlockPass,
    sources: &[Span],
    targets: &[Span],
    tile: Option<&Region>,
) -> impl SharedList<Pair> {
    let patches =
        pass.source.patches(true).flat_map(|a| pass.target.patches(false).map(move |b| (a, b)));
    patches.flat_map(move |(from, to)| {
        let common = tile.copied().or_else(|| from.region.intersect(&to.region));
        by_field(common, (from, sources.iter().copied()), (to, targets.iter().copied()))
    })
}

/// The points of each piece: first in the operand's arrays, and then in the piece's own memory.
fn beside_pieces(
    (operand, is_source): (&Operand, bool),
    arrays: &[Span],
    messages: MessageMemory,
    pieces: impl SharedList<PieceId>,
) -> impl SharedList<Pair> {
    operand.patches(is_source).flat_map(move |patch| {
        pieces.clone().flat_map(move |id| {
            let (piece, fields) = messages.piece(id);
            by_field(
                patch.region.intersect(&piece.region),
                (patch, arrays.iter().copied()),
                (*piece, fields),
            )
        })
    })
}

/// The points of some pieces of the outbox, each from the piece of the inbox that has them.
fn between_pieces(
    inbox: MessageMemory,
    outbox: MessageMemory,
    pieces: &[PieceId],
) -> impl SharedList<Pair> {
    pieces.iter().flat_map(move |&id| {
        let (to, targets) = outbox.piece(id);
        pieces_near(inbox, &to.region).flat_map(move |id| {
            let (from, sources) = inbox.piece(id);
            by_field(from.region.intersect(&to.region), (*from, sources), (*to, targets.clone()))
        })
    })
}

fn pieces_near(inbox: MessageMemory, region: &Region) -> impl SharedList<PieceId> {
    let messages = inbox.messages.iter().enumerate();
    messages
        .flat_map(|(index, message)| message.pieces_near(region).map(move |piece| (index, piece)))
}

/// Runs a pass over listed boxes. With no [`Combination`](super::Combination), as when the tuner times
/// records of an unknown type, it copies instead of adding.
///
/// # Safety
/// As for [`Kernels::run`](super::Kernels::run).
pub(super) unsafe fn move_boxes(copier: &impl Copier, pass: &BoxPass, memory: &PassMemory) {
    let PassMemory { source, target, combination, .. } = memory;
    let fields =
        if let BufferMemory::Arrays(arrays) = source { arrays.len() } else { target.fields() };
    let field_of = move |buffer: &BufferMemory, message: usize, list: &BoxList, field: usize| {
        let bytes = list.volume * pass.element_bytes;
        match buffer {
            BufferMemory::Arrays(arrays) => arrays[field],
            BufferMemory::Messages(all) => {
                all.places[message].part(field * bytes..(field + 1) * bytes)
            }
        }
    };
    let boxes = pass.lists.iter().enumerate().flat_map(move |(message, list)| {
        list.boxes.iter().map(move |places: &[Selection; 2]| {
            let located = move |buffer, is_target: bool, field| Located {
                memory: field_of(buffer, message, list, field),
                selection: places[usize::from(is_target != list.is_reversed)],
            };
            (0..fields)
                .map(move |field| (located(source, false, field), located(target, true, field)))
        })
    });
    let copy = Effect::Copy { exceeds_cache: false };
    // SAFETY: the caller lends the memory. Only boxes that are added can share a target, and those go one by one.
    unsafe {
        match pass.action {
            BoxAction::Copy => copier.apply(boxes.flatten(), copy),
            BoxAction::Zero => copier.apply(boxes.flatten(), Effect::Zero),
            BoxAction::Add => {
                let effect = combination.map_or(copy, |how| Effect::Add(how.dtype));
                boxes.for_each(|fields| copier.apply(fields, effect));
            }
        }
    }
}
