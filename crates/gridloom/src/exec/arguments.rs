//! The arguments of a run, and their checks against what the plan takes.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::program::Placement;
use super::signature::Signature;
use crate::arrays::{read, written};
use crate::backend::Combination;
use crate::comm::AllReduce;
use crate::error::require;
use crate::geometry::Index;
use crate::memory::{self, Span};
use crate::{Direction, Dtype, Elements, ElementsMut, Layout, Reduction, Result};

const MOST_FIELDS: usize = 1 << 20;

/// The caller's memory, which a run may read, or also write, during `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Borrowed<'a, const IS_WRITABLE: bool> {
    span: Span,
    /// Whether safe code can touch the memory from the host once the borrow ends.
    is_host_slice: bool,
    lifetime: PhantomData<&'a [u8]>,
}

pub(crate) type Readable<'a> = Borrowed<'a, false>;
pub(crate) type Writable<'a> = Borrowed<'a, true>;

impl<'a> Readable<'a> {
    pub fn new<T: Pod>(array: &'a (impl Elements<T> + ?Sized)) -> Self {
        let span = read(array);
        Borrowed { span, is_host_slice: !span.is_on_device(), lifetime: PhantomData }
    }
}

impl<'a> Writable<'a> {
    pub fn new<T: Pod>(array: &'a mut (impl ElementsMut<T> + ?Sized)) -> Self {
        let span = written(array);
        Borrowed { span, is_host_slice: !span.is_on_device(), lifetime: PhantomData }
    }
}

impl<const IS_WRITABLE: bool> Borrowed<'_, IS_WRITABLE> {
    /// # Safety
    /// The memory is valid until the run is over, which on a GPU may be after its call. Meanwhile
    /// nobody else writes it, or reads what the run writes.
    pub unsafe fn from_raw(span: Span) -> Self {
        Borrowed { span, is_host_slice: false, lifetime: PhantomData }
    }

    pub fn bytes(&self) -> usize {
        self.span.len()
    }

    pub fn span(&self) -> Span {
        self.span
    }
}

/// The fields of one of a run's arrays.
pub(crate) enum Fields<'a, B> {
    /// One array that holds them one after another.
    Stacked(B),
    /// An array for each.
    Separate(&'a mut dyn ExactSizeIterator<Item = B>),
}

pub(crate) enum RunArrays<'a> {
    /// A source and a target. A field of one may begin where the same field of the other does.
    Apart(Fields<'a, Readable<'a>>, Fields<'a, Writable<'a>>),
    /// Source and target at the start of the same memory.
    InPlace(Writable<'a>),
    /// The only array of a halo or a gather-scatter.
    Updated(Fields<'a, Writable<'a>>),
}

impl<'a> RunArrays<'a> {
    /// A source and a target that each hold all their fields.
    pub fn stacked<A: Pod, B: Pod>(
        source: &'a (impl Elements<A> + ?Sized),
        target: &'a mut (impl ElementsMut<B> + ?Sized),
    ) -> Self {
        RunArrays::Apart(
            Fields::Stacked(Readable::new(source)),
            Fields::Stacked(Writable::new(target)),
        )
    }

    /// A source and a target in raw memory, that each hold all their fields.
    ///
    /// # Safety
    /// Both are as [`Borrowed::from_raw`] needs.
    pub unsafe fn stacked_raw(source: Span, target: Span) -> Self {
        // SAFETY: the caller keeps both valid, and leaves them to the run.
        let (source, target) = unsafe { (Readable::from_raw(source), Writable::from_raw(target)) };
        RunArrays::Apart(Fields::Stacked(source), Fields::Stacked(target))
    }
}

/// The arguments of one run. Its arrays are aligned for the plan's elements.
pub(crate) struct Run<'a> {
    pub direction: Direction,
    pub arrays: RunArrays<'a>,
    /// The type of the values and how to combine them, for a gather-scatter or a halo's accumulation.
    pub reduction: Option<(Dtype, Reduction)>,
    /// Whether the caller reads the target between start and finish, so that arrivals are unpacked only at the finish.
    pub is_read_meanwhile: bool,
}

impl<'a> Run<'a> {
    pub fn new(direction: Direction, arrays: RunArrays<'a>) -> Self {
        Run { direction, arrays, reduction: None, is_read_meanwhile: false }
    }
}

/// The arrays that a plan takes.
#[derive(Clone)]
pub(crate) struct Interface {
    /// What a forward run reads. None for a halo or a gather-scatter, which update their output.
    pub input: Option<ArraySpec>,
    pub output: ArraySpec,
    pub fields: FieldCount,
}

#[derive(Clone)]
pub(crate) struct ArraySpec {
    /// What error messages call the array. With none, it is "the source" or "the target" of each run.
    pub name: Option<&'static str>,
    pub layout: Layout,
    pub element_bytes: usize,
}

/// How many fields a run has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldCount {
    /// Always this many. In place, the target's fields follow each other as closely as the source's.
    Exactly(usize),
    /// One to this many, as the ranks agree in each run. In place, each field has room for either side.
    UpTo(usize),
    /// Any number, of any type, whose values of one entry make a record of at most `element_bytes`.
    Records,
    /// Always so many in the source, which a map turns into so many in the target. In place, both
    /// begin at the start of the array.
    Mapped { inputs: usize, outputs: usize },
}

impl FieldCount {
    /// The most fields of a temporary buffer or a message. A record counts as one.
    pub fn most_in_a_buffer(self) -> usize {
        match self {
            FieldCount::Exactly(fields) | FieldCount::UpTo(fields) => fields,
            FieldCount::Records => 1,
            FieldCount::Mapped { inputs, outputs } => inputs.max(outputs),
        }
    }

    /// The most fields in the source of a run, and in its target.
    pub fn most_in_arrays(self) -> [usize; 2] {
        match self {
            FieldCount::Mapped { inputs, outputs } => [inputs, outputs],
            _ => [self.most_in_a_buffer(); 2],
        }
    }
}

impl ArraySpec {
    /// The bytes of one field.
    pub fn bytes(&self) -> usize {
        self.layout.len() * self.element_bytes
    }
}

impl Interface {
    /// The source, if there is one, and the target of a run in this direction.
    pub fn source_and_target(&self, direction: Direction) -> (Option<&ArraySpec>, &ArraySpec) {
        match (&self.input, direction) {
            (Some(input), Direction::Backward) => (Some(&self.output), input),
            (input, _) => (input.as_ref(), &self.output),
        }
    }

    /// The elements of the output's type that hold one field of either side.
    pub fn in_place_len(&self) -> usize {
        let bytes = self.input.iter().map(ArraySpec::bytes).fold(self.output.bytes(), usize::max);
        bytes.div_ceil(self.output.element_bytes)
    }
}

/// A run's arguments after their checks. The lists keep their memory from run to run.
pub(super) struct Checked {
    pub sources: Vec<Span>,
    pub targets: Vec<Span>,
    pub combination: Option<Combination>,
    /// Whether the caller could touch an array from the host as soon as the run has ended.
    pub has_host_slices: bool,
    /// Lets the ranks compare their numbers of fields, if runs can differ in that.
    poll: Option<AllReduce<[usize; 2]>>,
}

impl Checked {
    pub fn new(interface: &Interface, poll: Option<AllReduce<[usize; 2]>>) -> Result<Checked> {
        let fields = match interface.fields {
            FieldCount::Records => interface.output.element_bytes / size_of::<f32>(),
            fields => fields.most_in_a_buffer(),
        };
        let sources = memory::reserved(if interface.input.is_some() { fields } else { 0 })?;
        Ok(Checked {
            sources,
            targets: memory::reserved(fields)?,
            combination: None,
            has_host_slices: false,
            poll,
        })
    }

    /// Checks a run's arguments and lists its fields. Returns the names of its source and target.
    /// Collective if the plan takes [up to](FieldCount::UpTo) several fields.
    pub fn take(&mut self, interface: &Interface, run: Run) -> Result<[&'static str; 2]> {
        let (source, target) = interface.source_and_target(run.direction);
        let names = [
            source.and_then(|spec| spec.name).unwrap_or("the source"),
            target.name.unwrap_or("the target"),
        ];
        self.sources.clear();
        self.targets.clear();
        self.has_host_slices = false;
        self.combination = run.reduction.map(|(dtype, Reduction { operator, components, .. })| {
            Combination { dtype, operator, components, signature: 0 }
        });
        match (run.arrays, source) {
            (RunArrays::Apart(sources, targets), Some(source)) => {
                let counts = self.agree_on_counts(interface, |batch| {
                    let own = sources.count(names[0], source, batch);
                    own.or_else(|| targets.count(names[1], target, batch))
                })?;
                self.has_host_slices =
                    sources.list(names[0], source, counts[0], &mut self.sources)?
                        | targets.list(names[1], target, counts[1], &mut self.targets)?;
            }
            (RunArrays::InPlace(array), Some(source)) => {
                self.has_host_slices = array.is_host_slice;
                self.list_in_place(interface, array.span, [source, target])?;
            }
            (RunArrays::Updated(fields), None) if interface.fields == FieldCount::Records => {
                self.list_records(target, fields)?;
            }
            (RunArrays::Updated(fields), None) => {
                let count = interface.fields.most_in_a_buffer();
                self.has_host_slices = fields.list(names[1], target, count, &mut self.targets)?;
            }
            _ => unreachable!("each operation passes the arrays that its plan takes"),
        }
        Ok(names)
    }

    /// Which fields of the source begin where those of the target do.
    pub fn placement(&self) -> Placement {
        let is_shared = |(a, b): (&Span, &Span)| a.start() == b.start() && a.len().min(b.len()) > 0;
        match self.sources.iter().zip(&self.targets).filter(|&pair| is_shared(pair)).count() {
            0 => Placement::Apart,
            all if all == self.sources.len() => Placement::InPlace,
            _ => Placement::Mixed,
        }
    }

    /// The run's number of fields in the source and in the target. `own` finds it from this rank's arrays,
    /// given the most that the plan allows. A rank with no points cannot tell from stacked arrays, and
    /// learns it from the others.
    fn agree_on_counts(
        &mut self,
        interface: &Interface,
        own: impl FnOnce(usize) -> Option<Result<usize>>,
    ) -> Result<[usize; 2]> {
        let FieldCount::UpTo(batch) = interface.fields else {
            return Ok(interface.fields.most_in_arrays());
        };
        let own = own(batch).transpose()?;
        if let Some(own) = own {
            require!(
                (1..=batch).contains(&own),
                "{own} fields are given, but the plan's batch allows 1 to {batch}"
            );
        }
        let [least, most] = self.poll.as_mut().map_or(Ok([1; 2]), |poll| poll.extremes(own))?;
        require!(least == most, "some ranks have given {least} fields, and others {most}");
        Ok([least; 2])
    }

    fn list_in_place(
        &mut self,
        interface: &Interface,
        array: Span,
        sides: [&ArraySpec; 2],
    ) -> Result<()> {
        let (element_bytes, each) = (interface.output.element_bytes, interface.in_place_len());
        let len = array.len() / element_bytes;
        let counts =
            self.agree_on_counts(interface, |batch| stacked_count("the array", len, each, batch))?;
        let (needed, is_packed) =
            (counts[0].max(counts[1]) * each, !matches!(interface.fields, FieldCount::UpTo(_)));
        require!(
            !is_packed || len >= needed,
            "the array has {len} elements, but needs {needed} to hold both source and target"
        );
        require!(
            is_packed || len == needed,
            "the array has {len} elements, but a field in place takes {each}"
        );
        let lists = [&mut self.sources, &mut self.targets];
        for ((side, list), count) in sides.into_iter().zip(lists).zip(counts) {
            let stride = if is_packed { side.bytes() } else { each * element_bytes };
            list.extend(
                (0..count).map(|field| array.part(field * stride..field * stride + side.bytes())),
            );
        }
        Ok(())
    }

    fn list_records(&mut self, spec: &ArraySpec, fields: Fields<Writable>) -> Result<()> {
        let how = self.combination.as_mut().expect("a run on records says how to combine them");
        let (arrays, entries, components) = (fields.len(), spec.layout.len(), how.components);
        let signature =
            Signature::checked(how.dtype, how.operator, components.saturating_mul(arrays))?;
        how.signature = signature.0;
        self.has_host_slices = fields.append_to(&mut self.targets, 1);
        for (index, array) in self.targets.iter().enumerate() {
            let len = array.len() / how.dtype.size();
            let name = || {
                if arrays == 1 { "the array".into() } else { format!("array {:?}", Index(index)) }
            };
            let each = || {
                if components == 1 { String::new() } else { format!(" of {components} components") }
            };
            require!(
                len == entries * components,
                "{} has {len} values, but the plan has {entries} entries{}",
                name(),
                each()
            );
        }
        require!(
            signature.record_bytes() <= spec.element_bytes,
            "the plan has no room to apply {signature}"
        );
        Ok(())
    }
}

impl<const IS_WRITABLE: bool> Fields<'_, Borrowed<'_, IS_WRITABLE>> {
    /// The number of arrays.
    pub fn len(&self) -> usize {
        if let Fields::Separate(each) = self { each.len() } else { 1 }
    }

    /// The number of fields, unless an array with no points hides it.
    fn count(&self, name: &str, spec: &ArraySpec, batch: usize) -> Option<Result<usize>> {
        match self {
            Fields::Stacked(all) => {
                stacked_count(name, all.bytes() / spec.element_bytes, spec.layout.len(), batch)
            }
            Fields::Separate(each) => Some(Ok(each.len())),
        }
    }

    /// Lists the fields, of which a stacked array has `count`. Returns whether any is a host slice.
    fn append_to(self, list: &mut Vec<Span>, count: usize) -> bool {
        match self {
            Fields::Stacked(all) => {
                list.extend(all.span.split(count));
                all.is_host_slice
            }
            Fields::Separate(each) => each.fold(false, |any, field| {
                list.push(field.span);
                any | field.is_host_slice
            }),
        }
    }

    /// As `append_to`, with an error unless these are `count` fields of `spec`.
    fn list(
        self,
        name: &str,
        spec: &ArraySpec,
        count: usize,
        list: &mut Vec<Span>,
    ) -> Result<bool> {
        let (layout, each) = (&spec.layout, spec.layout.len());
        match &self {
            Fields::Stacked(all) => {
                let len = all.bytes() / spec.element_bytes;
                require!(
                    count == 1 || len == count * each,
                    "{name} has {len} elements, but the plan has {count} fields of {each}"
                );
                require!(
                    count > 1 || len <= each || !len.is_multiple_of(each),
                    "{name} has {len} elements, as {} fields of {each} would, but the plan was made for one field",
                    len / each
                );
            }
            Fields::Separate(arrays) => {
                let given = arrays.len();
                require!(given == count, "{name} has {given} fields, but the plan has {count}");
            }
        }
        let has_host_slices = self.append_to(list, count);
        let lengths = list.iter().map(|field| field.len() / spec.element_bytes);
        match lengths.enumerate().find(|&(_, len)| len != each) {
            Some((_, len)) if count == 1 => layout.check_len(name, len)?,
            Some((index, len)) => {
                layout.check_len(&format!("field {:?} of {name}", Index(index)), len)?
            }
            None => {}
        }
        Ok(has_host_slices)
    }
}

/// How many fields of `each` elements an array of `len` holds, unless they are empty.
fn stacked_count(name: &str, len: usize, each: usize, batch: usize) -> Option<Result<usize>> {
    (each > 0).then(|| {
        require!(
            batch == 1 || (len.is_multiple_of(each) && (1..=batch).contains(&(len / each))),
            "{name} has {len} elements, but the plan takes 1 to {batch} fields of {each}"
        );
        Ok((len / each).clamp(1, batch))
    })
}

/// An error unless a plan can take `fields` arrays of `len` elements. Staging is at most a few times
/// their size, and its size must not overflow either.
pub(crate) fn checked_fields(fields: usize, element_bytes: usize, len: usize) -> Result<()> {
    require!(element_bytes > 0, "an element must have at least one byte");
    require!(
        (1..=MOST_FIELDS).contains(&fields),
        "fields must be 1 to {MOST_FIELDS}, not {fields}"
    );
    let bytes = len.saturating_mul(element_bytes).saturating_mul(fields);
    require!(
        bytes < isize::MAX as usize / 8,
        "{fields} fields of {element_bytes} bytes a point are too many bytes to index"
    );
    Ok(())
}
