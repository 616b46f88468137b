//! From options by name to the builders.

use std::borrow::Cow;

use super::arguments::{Arguments, Value, wrong_kind};
use super::plan::{Operation, Plan};
use crate::error::require;
use crate::options::Switch;
use crate::{
    Communicator, Compression, Dtype, Fft, FftBuilder, GatherScatter, Halo, Kind, Layout,
    Redistribute, Result,
};

/// What lies at a point. A record of the caller's has no dtype.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element {
    pub bytes: usize,
    pub dtype: Option<Dtype>,
}

impl From<Dtype> for Element {
    fn from(dtype: Dtype) -> Element {
        Element { bytes: dtype.size(), dtype: Some(dtype) }
    }
}

impl Element {
    fn sample(self, user: &str) -> Result<Dtype> {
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

/// Each peer with its entries.
type Lists<'a> = Vec<(usize, Cow<'a, [usize]>)>;

/// What a plan is for.
pub enum Subject<'a> {
    Fft { shape: &'a [usize], element: Element },
    Redistribute { source: &'a Layout, target: &'a Layout, element: Element },
    Transpose { shape: &'a [usize], from: usize, to: usize, element: Element },
    Halo { layout: &'a Layout, element: Element },
    Ids(&'a [i64]),
    Lists { len: usize, sends: Lists<'a>, receives: Lists<'a> },
}

/// Makes the operation, for another number of fields if one is given. Collective.
pub(super) type Remake = Box<dyn Fn(Option<usize>) -> Result<Operation> + Send + Sync>;

/// Applies a builder's method to an option that may be unset.
macro_rules! optional {
    ($builder:ident: $($method:ident $value:expr),* $(,)?) => {$(
        if let Some(value) = $value {
            $builder = $builder.$method(value);
        }
    )*};
}

impl Plan {
    /// A binding's own failure to read its arguments goes in `given`, so that all ranks get it.
    /// Collective.
    pub fn new<'a>(
        comm: &'a Communicator,
        given: Result<(Subject<'a>, Arguments)>,
    ) -> Result<Plan> {
        type Make<'a> = Box<dyn FnOnce() -> Result<Plan> + 'a>;
        let read = |(subject, mut given): (Subject<'a>, Arguments)| -> Result<Make<'a>> {
            let arguments = &mut given;
            let options = arguments.options()?;
            // The plans for other numbers of fields share it.
            let workspace = arguments.workspace()?.unwrap_or_default();
            macro_rules! common {
                ($builder:expr) => {
                    $builder.comm(comm).options(options).workspace(&workspace)
                };
            }
            let made: Make = match subject {
                Subject::Fft { shape, element } => {
                    let (builder, elements) = fft(shape, element, arguments)?;
                    let builder = common!(builder);
                    Box::new(move || Ok(Plan::of(comm, Operation::Fft(builder.build()?), elements)))
                }
                Subject::Redistribute { source, target, element } => {
                    let builder = common!(Redistribute::builder(source, target));
                    let remake = redistribution(builder, element, arguments)?;
                    Box::new(move || Plan::remakable(comm, remake, element))
                }
                Subject::Transpose { shape, from, to, element } => {
                    let mut builder = common!(Redistribute::transpose(shape, from, to));
                    optional!(builder: grid arguments.by_axis("grid")?.as_deref());
                    let remake = redistribution(builder, element, arguments)?;
                    Box::new(move || Plan::remakable(comm, remake, element))
                }
                Subject::Halo { layout, element } => {
                    let remake = halo(common!(Halo::builder(layout)), layout, element, arguments)?;
                    Box::new(move || Plan::remakable(comm, remake, element))
                }
                Subject::Ids(_) | Subject::Lists { .. } => {
                    let mut builder = common!(match subject {
                        Subject::Lists { len, sends, receives } => {
                            GatherScatter::from_lists(len, sends, receives)
                        }
                        Subject::Ids(ids) => GatherScatter::builder(ids),
                        _ => unreachable!("it was just matched"),
                    });
                    if arguments.switch("unique")? == Some(true) {
                        builder = builder.unique();
                    }
                    let elements = [Dtype::Float64.into(); 2];
                    Box::new(move || {
                        Ok(Plan::of(comm, Operation::Groups(builder.build()?), elements))
                    })
                }
            };
            given.finish("this plan").map(|()| made)
        };
        comm.while_doing("is making a plan", || comm.agree(given.and_then(read)))?()
    }
}

/// With the field's element, and the spectrum's.
fn fft(
    shape: &[usize],
    element: Element,
    arguments: &mut Arguments,
) -> Result<(FftBuilder<f64>, [Element; 2])> {
    let (dtype, axes) = (element.sample("an FFT")?, shape.len());
    let kinds = for_all(arguments.by_axis("kinds")?, axes).unwrap_or(vec![Kind::Fft; axes]);
    let spectrum = match dtype {
        Dtype::Float32 if kinds.contains(&Kind::Fft) => Dtype::Complex64,
        Dtype::Float64 if kinds.contains(&Kind::Fft) => Dtype::Complex128,
        same => same,
    };
    let mut builder = Fft::builder(shape).of_types([dtype, spectrum]).kinds(&kinds);
    optional!(builder:
        norm arguments.one("norm")?,
        batch arguments.one("batch")?,
        compression arguments.one("compression")?,
        padded arguments.by_axis("padded")?.as_deref(),
        grid arguments.by_axis("grid")?.as_deref(),
        order arguments.axes("order", axes)?.as_deref(),
        whole_axes arguments.axes("whole_axes", axes)?.as_deref(),
    );
    if arguments.switch("pad_rows")? == Some(true) {
        builder = builder.pad_rows();
    }
    builder = match arguments.take("input") {
        Some(Value::Layout(layout)) => builder.input(&layout),
        Some(_) => return Err(wrong_kind("input", "a layout")),
        None => builder,
    };
    builder = match arguments.take("output") {
        Some(Value::Layout(layout)) => builder.output(&layout),
        Some(Value::Text(text)) if text == "input" => builder.output_like_input(),
        Some(_) => return Err(wrong_kind("output", "a layout, or \"input\"")),
        None => builder,
    };
    Ok((builder, [dtype, spectrum].map(Element::from)))
}

/// One value stands for all axes.
fn for_all<T: Clone>(list: Option<Vec<T>>, axes: usize) -> Option<Vec<T>> {
    list.map(|list| if let [one] = &list[..] { vec![one.clone(); axes] } else { list })
}

fn redistribution(
    mut builder: crate::RedistributeBuilder<u8>,
    element: Element,
    arguments: &mut Arguments,
) -> Result<Remake> {
    let with_dtype = |how: Compression| element.sample("compression").map(|dtype| (how, dtype));
    let compression = arguments.one("compression")?.map(with_dtype).transpose()?;
    builder = builder.of_elements(element.bytes, compression);
    optional!(builder: fields arguments.one("fields")?);
    if arguments.switch("in_place")? == Some(true) {
        builder = builder.in_place();
    }
    // Tuning must not give another number of fields other layouts.
    let grid = std::sync::OnceLock::<Option<Vec<usize>>>::new();
    Ok(Box::new(move |fields| {
        let mut builder = builder.clone();
        optional!(builder: fields fields, grid grid.get().and_then(Option::as_deref));
        let plan = builder.build()?;
        grid.get_or_init(|| plan.grid().map(<[usize]>::to_vec));
        Ok(Operation::Redistribute(plan))
    }))
}

fn halo(
    mut builder: crate::HaloBuilder<u8>,
    layout: &Layout,
    element: Element,
    arguments: &mut Arguments,
) -> Result<Remake> {
    let switches = |list: Vec<Switch>| list.into_iter().map(|Switch(is_on)| is_on).collect();
    let periodic = for_all(arguments.by_axis("periodic")?.map(switches), layout.shape().len());
    builder = builder.of_elements(element.bytes);
    optional!(builder:
        periodic periodic.as_deref(),
        corners arguments.switch("corners")?,
        widths arguments.pairs("widths")?.as_deref(),
        fields arguments.one("fields")?,
    );
    Ok(Box::new(move |fields| {
        fields.into_iter().fold(builder.clone(), |b, n| b.fields(n)).build().map(Operation::Halo)
    }))
}
