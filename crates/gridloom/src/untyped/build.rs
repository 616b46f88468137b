//! Turns options by name into an operation's arguments.

use std::borrow::Cow;
use std::sync::Arc;

use super::Action;
use super::arguments::{Arguments, Value, wrong_kind};
use super::plan::{Operation, Plan};
use super::solvers;
use super::variant::{Remake, Variant};
use crate::error::require;
use crate::ops::common::Common;
use crate::ops::fft::FftArguments;
use crate::ops::halo::HaloArguments;
use crate::ops::redistribute::{Endpoints, RedistributeArguments};
use crate::options::Switch;
use crate::{
    Communicator, Compression, Dtype, GatherScatter, Kind, Layout, Pencil, Pencils, PencilsBuilder,
    Result,
};

/// What lies at each point of an array.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element {
    /// The element's size.
    pub bytes: usize,
    /// The element's type, unless it is a record of the caller's.
    pub dtype: Option<Dtype>,
}

impl From<Dtype> for Element {
    fn from(dtype: Dtype) -> Element {
        Element { bytes: dtype.size(), dtype: Some(dtype) }
    }
}

impl Element {
    /// The type, if an FFT or compression can take it. The error says that `user` cannot.
    pub(super) fn sample(self, user: &str) -> Result<Dtype> {
        use Dtype::{Complex64, Complex128, Float32, Float64};
        let found =
            self.dtype.filter(|dtype| [Float32, Float64, Complex64, Complex128].contains(dtype));
        require!(
            found.is_some(),
            "{user} takes float32, float64, complex64 or complex128, not {self}"
        );
        Ok(found.expect("just checked"))
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.dtype {
            Some(dtype) => dtype.fmt(f),
            None => write!(f, "records of {} bytes", self.bytes),
        }
    }
}

/// Each peer, with the indices of the entries that go to it or come from it.
type Lists<'a> = Vec<(usize, Cow<'a, [usize]>)>;

/// The operation of a plan, with the arguments that it cannot do without.
#[expect(missing_docs, reason = "the fields are the arguments of the typed builders")]
pub enum Subject<'a> {
    /// An FFT, with the arguments of [`Fft::builder`](crate::Fft::builder).
    Fft { shape: &'a [usize], element: Element },
    /// A redistribution, with the arguments of
    /// [`Redistribute::builder`](crate::Redistribute::builder).
    Redistribute { source: &'a Layout, target: &'a Layout, element: Element },
    /// A transpose, with the arguments of
    /// [`Redistribute::transpose`](crate::Redistribute::transpose).
    Transpose { shape: &'a [usize], from: usize, to: usize, element: Element },
    /// A plan of pencils, with the argument of [`Pencils::builder`] and its builder's `grid`. For Fortran both
    /// lists are reversed, so that x is the last axis. The transposes between x and y and between y and z are
    /// made at once, for this element.
    Pencils { shape: &'a [usize], grid: &'a [usize], is_reversed: bool, element: Element },
    /// A halo exchange, with the argument of [`Halo::builder`](crate::Halo::builder).
    Halo { layout: &'a Layout, element: Element },
    /// A Poisson solver, with the argument of [`Poisson::builder`](crate::Poisson::builder). The two
    /// arguments of its builder's `faces` are the options `stretched_axis` and `faces`.
    Poisson { shape: &'a [usize], element: Element },
    /// A gather-scatter, with the argument of [`GatherScatter::builder`].
    Ids(&'a [i64]),
    /// A gather-scatter, with the arguments of [`GatherScatter::from_lists`].
    Lists { len: usize, sends: Lists<'a>, receives: Lists<'a> },
}

/// Makes the plan, once all ranks have read their arguments. Collective.
type Make<'a> = Box<dyn FnOnce() -> Result<Plan> + 'a>;

impl Plan {
    /// Makes a plan. A binding's own failure to read its arguments goes in `given`, so that all ranks
    /// get it. Collective.
    pub fn new<'a>(
        comm: &'a Communicator,
        given: Result<(Subject<'a>, Arguments)>,
    ) -> Result<Plan> {
        let read = |(subject, mut arguments): (Subject<'a>, Arguments)| {
            let make = read(comm, subject, &mut arguments)?;
            arguments.finish("this plan").map(|()| make)
        };
        comm.while_doing("is making a plan", || comm.agree(given.and_then(read)))?()
    }
}

/// Takes the options that the subject knows from `arguments`, on this rank alone.
fn read<'a>(
    comm: &'a Communicator,
    subject: Subject<'a>,
    arguments: &mut Arguments,
) -> Result<Make<'a>> {
    if let Subject::Fft { element, .. }
    | Subject::Redistribute { element, .. }
    | Subject::Transpose { element, .. }
    | Subject::Pencils { element, .. }
    | Subject::Poisson { element, .. }
    | Subject::Halo { element, .. } = subject
    {
        let Element { bytes, dtype } = element;
        require!(
            dtype.is_none_or(|dtype| dtype.size() == bytes),
            "{element} does not have {bytes} bytes"
        );
    }
    let options = arguments.options()?;
    // The variants of a plan share the workspace, but those made from an FFT do not.
    let own_workspace = || (!matches!(subject, Subject::Fft { .. })).then(Default::default);
    let workspace = arguments.workspace()?.or_else(own_workspace);
    let common = Common { comm: Some(comm.clone()), options, workspace, compression: None };
    let remakable = |(remake, fields), element| -> Make<'a> {
        Box::new(move || Plan::remakable(comm, remake, Variant::new(fields, element)))
    };
    let mut builder = match subject {
        Subject::Fft { shape, element } => {
            let fft = fft(common, shape, element, arguments)?;
            let elements = [fft.field_dtype, fft.spectrum_dtype].map(Element::from);
            return Ok(Box::new(move || {
                Ok(Plan::of(comm, Operation::Fft(fft.build()?), elements))
            }));
        }
        Subject::Redistribute { source, target, element } => {
            let endpoints = Endpoints::Layouts(Box::new([source.clone(), target.clone()]));
            return Ok(remakable(redistribution(common, endpoints, element, arguments)?, element));
        }
        Subject::Transpose { shape, from, to, element } => {
            let endpoints = Endpoints::Pencils { shape: shape.to_vec(), axes: [from, to] };
            return Ok(remakable(redistribution(common, endpoints, element, arguments)?, element));
        }
        Subject::Pencils { shape, grid, is_reversed, element } => {
            let mut builder = Pencils::builder(shape)
                .grid(grid)
                .remainder(arguments.one("remainder")?.unwrap_or_default())
                .fields(arguments.one("fields")?.unwrap_or(1));
            if let Some(order) = arguments.axes("order", shape.len())? {
                builder = builder.order(&order);
            }
            (builder.common, builder.is_reversed) = (common, is_reversed);
            return Ok(Box::new(move || pencils(comm, builder, element)));
        }
        Subject::Halo { layout, element } => {
            return Ok(remakable(halo(common, layout, element, arguments)?, element));
        }
        Subject::Poisson { shape, element } => {
            let poisson = solvers::poisson(common, shape, element, arguments)?;
            return Ok(Box::new(move || {
                Ok(Plan::of(comm, Operation::Poisson(poisson.build()?), [element; 2]))
            }));
        }
        Subject::Ids(ids) => GatherScatter::builder(ids),
        Subject::Lists { len, sends, receives } => GatherScatter::from_lists(len, sends, receives),
    };
    builder.common = common;
    if arguments.switch("unique")? == Some(true) {
        builder = builder.unique();
    }
    // Each run of a gather-scatter names its own type.
    let elements = [Dtype::Float64.into(); 2];
    Ok(Box::new(move || Ok(Plan::of(comm, Operation::GatherScatter(builder.build()?), elements))))
}

fn fft(
    common: Common,
    shape: &[usize],
    element: Element,
    arguments: &mut Arguments,
) -> Result<FftArguments> {
    let (dtype, axes) = (element.sample("an FFT")?, shape.len());
    let kinds = for_all(arguments.by_axis("kinds")?, axes).unwrap_or(vec![Kind::Fft; axes]);
    let spectrum_dtype = FftArguments::spectrum_dtype(dtype, &kinds);
    let mut fft = FftArguments {
        kinds: Some(kinds),
        norm: arguments.one("norm")?.unwrap_or_default(),
        batch: arguments.one("batch")?,
        common: Common {
            compression: arguments.one("compression")?.map(|how| (how, dtype)),
            ..common
        },
        padded: arguments.by_axis("padded")?,
        grid: arguments.by_axis("grid")?,
        order: arguments.axes("order", axes)?,
        output_order: arguments.axes("output_order", axes)?,
        whole_axes: arguments.axes("whole_axes", axes)?.unwrap_or_default(),
        pads_rows: arguments.switch("pad_rows")?.unwrap_or_default(),
        overwrites_padding: arguments.switch("overwrite_padding")?.unwrap_or_default(),
        ..FftArguments::new(shape, dtype, spectrum_dtype)
    };
    match arguments.take("input") {
        Some(Value::Layout(layout)) => fft.input = Some(*layout),
        Some(_) => return Err(wrong_kind("input", "a layout")),
        None => {}
    }
    match arguments.take("output") {
        Some(Value::Layout(layout)) => fft.output = Some(*layout),
        Some(Value::Text(text)) if text.to_string_lossy().trim().eq_ignore_ascii_case("input") => {
            fft.output_like_input = true
        }
        Some(_) => return Err(wrong_kind("output", "a layout, or \"input\"")),
        None => {}
    }
    Ok(fft)
}

/// Repeats a lone value for all axes.
pub(super) fn for_all<T: Clone>(list: Option<Vec<T>>, axes: usize) -> Option<Vec<T>> {
    list.map(|list| if let [one] = &list[..] { vec![one.clone(); axes] } else { list })
}

/// Returns the maker of a redistribution's variants, and the number of fields that was asked for.
fn redistribution(
    common: Common,
    endpoints: Endpoints,
    element: Element,
    arguments: &mut Arguments,
) -> Result<(Remake, usize)> {
    let (grid, orders) = match &endpoints {
        Endpoints::Pencils { shape, .. } => {
            let orders = [
                arguments.axes("order", shape.len())?,
                arguments.axes("output_order", shape.len())?,
            ];
            (arguments.by_axis("grid")?, orders)
        }
        Endpoints::Layouts(_) => Default::default(),
    };
    let with_dtype = |how: Compression| element.sample("compression").map(|dtype| (how, dtype));
    let asked = RedistributeArguments {
        grid,
        orders,
        common: Common {
            compression: arguments.one("compression")?.map(with_dtype).transpose()?,
            ..common
        },
        fields: arguments.one("fields")?.unwrap_or(1),
        in_place: arguments.switch("in_place")?.unwrap_or_default(),
        ..RedistributeArguments::new(endpoints, element.bytes, element.to_string())
    };
    // Tuning must not give another number of fields other layouts.
    let (first_grid, fields) = (std::sync::OnceLock::new(), asked.fields);
    let remake = move |&Variant { fields, .. }: &Variant| {
        let grid = first_grid.get().unwrap_or(&asked.grid).clone();
        let plan = RedistributeArguments { fields, grid, ..asked.clone() }.build()?;
        first_grid.get_or_init(|| plan.grid().map(<[usize]>::to_vec));
        Ok(Operation::Redistribute(plan))
    };
    Ok((Box::new(remake), fields))
}

/// Collective.
fn pencils(comm: &Communicator, builder: PencilsBuilder, element: Element) -> Result<Plan> {
    let pencils = Arc::new(builder.build()?);
    let pair = Some([Pencil::X, Pencil::Y]);
    let (usual, maker) =
        (Variant { pencils: pair, ..Variant::new(pencils.fields(), element) }, pencils.clone());
    let remake = move |&Variant { fields, element, pencils, .. }: &Variant| {
        let (pair, element) =
            (pencils.expect("a transpose has two"), (element.bytes, element.to_string()));
        maker.make_transpose(pair, element, fields).map(Operation::Redistribute)
    };
    let mut plan = Plan::remakable(comm, Box::new(remake), usual)?;
    plan.pencils = Some(pencils);
    plan.select(Action::Transpose(Pencil::Y, Pencil::Z), None, element)?;
    Ok(plan)
}

/// Returns the maker of a halo's variants, and the number of fields that was asked for.
fn halo(
    common: Common,
    layout: &Layout,
    element: Element,
    arguments: &mut Arguments,
) -> Result<(Remake, usize)> {
    let switches = |list: Vec<Switch>| list.into_iter().map(|Switch(is_on)| is_on).collect();
    let usual = HaloArguments::new(layout, element.bytes, element.to_string());
    let asked = HaloArguments {
        common,
        periodic: for_all(arguments.by_axis("periodic")?.map(switches), layout.shape().len())
            .unwrap_or(usual.periodic),
        corners: arguments.switch("corners")?.unwrap_or(usual.corners),
        widths: arguments.pairs("widths")?.unwrap_or(usual.widths),
        fields: arguments.one("fields")?.unwrap_or(usual.fields),
        ..usual
    };
    let fields = asked.fields;
    let remake = move |&Variant { fields, sides, .. }: &Variant| {
        let narrowed = sides.map_or_else(|| asked.clone(), |sides| asked.on_sides(sides));
        HaloArguments { fields, ..narrowed }.build().map(Operation::Halo)
    };
    Ok((Box::new(remake), fields))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_element_must_have_the_size_of_its_dtype() {
        let element = Element { bytes: 1, dtype: Some(Dtype::Float64) };
        let subject = Subject::Transpose { shape: &[2, 2], from: 0, to: 1, element };
        let refusal = Plan::new(&Communicator::solo(), Ok((subject, Arguments::default()))).err();
        assert_eq!(refusal.unwrap().to_string(), "float64 does not have 1 bytes");
    }
}
