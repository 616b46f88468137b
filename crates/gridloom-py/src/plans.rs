//! The compiled part of the package's plans, which wraps a `gridloom::untyped::Plan`.

use std::borrow::Cow;
use std::ffi::{OsString, c_void};
use std::ptr;

use gridloom::untyped::{
    self, Action, Arguments, Between, Call, DotCall, ForeignBlock, GhostSides, Memory, ShellCall,
    Side, Subject, Value,
};
use gridloom::{Complex64, CudaEvent, CudaStream, Operator, Result, Space};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::communicators::Comm;
use crate::data::{Element, Workspace};
use crate::errors::{detached, invalid};
use crate::layouts::Layout;

/// An option's value, as the package passes it.
#[derive(FromPyObject)]
pub enum Setting<'py> {
    Layout(PyRef<'py, Layout>),
    Workspace(PyRef<'py, Workspace>),
    Text(OsString),
    /// The handle of a CUDA stream.
    Stream(usize),
}

type Settings<'py> = Vec<(String, Setting<'py>)>;
/// Each peer, with the indices of the entries that travel to it or from it.
type Lists<'py> = Vec<(usize, PyReadonlyArray1<'py, usize>)>;
/// The address of each field, and the number of elements in one field.
type Fields = (Vec<usize>, usize);

fn borrowed<'a>(lists: &'a Lists) -> PyResult<Vec<(usize, Cow<'a, [usize]>)>> {
    lists.iter().map(|(peer, list)| Ok((*peer, list.as_slice()?.into()))).collect()
}

/// An array for each axis.
type ByAxis<'py, T> = PyResult<Vec<Bound<'py, PyArray1<T>>>>;

fn by_axis<T: numpy::Element>(py: Python<'_>, lists: Vec<Vec<T>>) -> ByAxis<'_, T> {
    Ok(lists.into_iter().map(|list| list.into_pyarray(py)).collect())
}

fn arguments(settings: Settings) -> Arguments {
    let mut arguments = Arguments::default();
    for (name, setting) in settings {
        let value = match setting {
            Setting::Layout(layout) => Value::Layout(Box::new(layout.0.clone())),
            Setting::Workspace(workspace) => Value::Workspace(workspace.0.clone()),
            Setting::Text(text) => Value::Text(text),
            // SAFETY: the package takes the handle from the caller's stream, and keeps that object
            // as long as the plan.
            Setting::Stream(handle) => Value::Stream(unsafe {
                CudaStream::from_raw(ptr::with_exposed_provenance_mut(handle))
            }),
        };
        arguments.set(&name, value);
    }
    arguments
}

/// What the package's `Action` has beside its name.
#[derive(FromPyObject)]
pub enum ActionDetail {
    /// An operator's components, and whether it is transposed.
    Reduction(usize, bool),
    /// The pencil that a transpose goes to. The action's name is the one that it comes from.
    Pencil(String),
    /// A halo's (low, high) pair of switches for each axis.
    Sides(Vec<(bool, bool)>),
}

fn parse_action(name: &str, detail: Option<ActionDetail>) -> Result<Action> {
    let sides = match detail {
        Some(ActionDetail::Reduction(components, is_transposed)) => {
            let reduction = name.parse::<Operator>()?.interleaved(components);
            return Ok(Action::Apply(if is_transposed {
                reduction.transposed()
            } else {
                reduction
            }));
        }
        Some(ActionDetail::Pencil(to)) => return Ok(Action::Transpose(name.parse()?, to.parse()?)),
        Some(ActionDetail::Sides(pairs)) => Some(GhostSides::new(&pairs, pairs.len())?),
        None => None,
    };
    Ok(match name {
        "forward" => Action::Forward,
        "backward" => Action::Backward,
        "update" => Action::Update(sides),
        _ => Action::Accumulate(sides),
    })
}

/// Orders the plan's next run on the stream that its arrays name, if they do.
fn order_on(plan: &mut untyped::Plan, stream: Option<usize>) -> Result<()> {
    // SAFETY: the run's arrays name this stream, and the package holds them.
    let adopt = |handle| unsafe { CudaStream::from_raw(ptr::with_exposed_provenance_mut(handle)) };
    stream.map_or(Ok(()), |handle| plan.on_stream(adopt(handle)))
}

/// A plan, or `None` once it has been closed.
#[pyclass(frozen)]
pub struct Plan(Mutex<Option<untyped::Plan>>);

impl Plan {
    fn new(comm: &Bound<Comm>, settings: Settings, subject: Subject) -> PyResult<Plan> {
        let (py, comm, given) = (comm.py(), &comm.get().0, (subject, arguments(settings)));
        detached(py, || untyped::Plan::new(comm, Ok(given))).map(|plan| Plan(Some(plan).into()))
    }

    /// Makes a plan from this FFT.
    fn around(&self, py: Python, between: Between) -> PyResult<Plan> {
        // SAFETY: the package holds a convolution's factors during the call.
        self.with(py, |fft| unsafe { fft.around(Ok(between)) }).map(|plan| Plan(Some(plan).into()))
    }

    /// Runs `work` without the GIL, unless another thread is using the plan.
    fn locked<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut Option<untyped::Plan>) -> Result<T> + Send,
    ) -> PyResult<T> {
        // Threads that took turns could do so in another order on each rank.
        let busy = || invalid("another thread is using the plan");
        detached(py, || work(&mut *self.0.try_lock().ok_or_else(busy)?))
    }

    /// Runs `work` without the GIL on a plan that must still be open.
    fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut untyped::Plan) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.locked(py, |plan| work(plan.as_mut().ok_or_else(|| invalid("the plan is closed"))?))
    }
}

#[pymethods]
impl Plan {
    #[staticmethod]
    fn fft(
        comm: &Bound<Comm>,
        settings: Settings,
        shape: Vec<usize>,
        element: &Element,
    ) -> PyResult<Plan> {
        Plan::new(comm, settings, Subject::Fft { shape: &shape, element: element.0 })
    }

    #[staticmethod]
    fn redistribute(
        comm: &Bound<Comm>,
        settings: Settings,
        source: &Layout,
        target: &Layout,
        element: &Element,
    ) -> PyResult<Plan> {
        let (source, target, element) = (&source.0, &target.0, element.0);
        Plan::new(comm, settings, Subject::Redistribute { source, target, element })
    }

    #[staticmethod]
    fn transpose(
        comm: &Bound<Comm>,
        settings: Settings,
        shape: Vec<usize>,
        source_axis: usize,
        target_axis: usize,
        element: &Element,
    ) -> PyResult<Plan> {
        let (from, to, element) = (source_axis, target_axis, element.0);
        Plan::new(comm, settings, Subject::Transpose { shape: &shape, from, to, element })
    }

    #[staticmethod]
    fn pencils(
        comm: &Bound<Comm>,
        settings: Settings,
        shape: Vec<usize>,
        grid: Vec<usize>,
        element: &Element,
    ) -> PyResult<Plan> {
        let (shape, grid, element) = (&shape, &grid, element.0);
        Plan::new(comm, settings, Subject::Pencils { shape, grid, is_reversed: false, element })
    }

    #[staticmethod]
    fn halo(
        comm: &Bound<Comm>,
        settings: Settings,
        layout: &Layout,
        element: &Element,
    ) -> PyResult<Plan> {
        Plan::new(comm, settings, Subject::Halo { layout: &layout.0, element: element.0 })
    }

    #[staticmethod]
    fn poisson(
        comm: &Bound<Comm>,
        settings: Settings,
        shape: Vec<usize>,
        element: &Element,
    ) -> PyResult<Plan> {
        Plan::new(comm, settings, Subject::Poisson { shape: &shape, element: element.0 })
    }

    /// `factors` has their address and their number.
    fn convolution(
        &self,
        py: Python,
        fields: [usize; 2],
        factors: (usize, usize),
        element: &Element,
    ) -> PyResult<Plan> {
        let factors = Memory { address: factors.0, elements: factors.1, dtype: element.0.dtype };
        self.around(py, Between::Convolution { inputs: fields[0], outputs: fields[1], factors })
    }

    /// Each term has the two parts of its coefficient, and its two fields.
    fn products(
        &self,
        py: Python,
        inputs: usize,
        rows: Vec<Vec<(f64, f64, usize, usize)>>,
    ) -> PyResult<Plan> {
        let term = |(re, im, i, j)| (Complex64::new(re, im), i, j);
        let rows = rows.into_iter().map(|row| row.into_iter().map(term).collect()).collect();
        self.around(py, Between::Products { inputs, rows })
    }

    /// `addresses` are those of the function, which is not null, and of its context.
    fn map(
        &self,
        py: Python,
        is_physical: bool,
        fields: [usize; 2],
        addresses: [usize; 2],
    ) -> PyResult<Plan> {
        type Function = extern "C" fn(&ForeignBlock, *const c_void, *mut c_void, *mut c_void);
        let [function, context] = addresses.map(ptr::with_exposed_provenance_mut::<c_void>);
        // SAFETY: the package documents that signature, and keeps the function and its context as long as
        // the plan.
        let function = unsafe {
            untyped::foreign_function(
                std::mem::transmute::<*mut c_void, Function>(function),
                context,
            )
        };
        let space = if is_physical { Space::Physical } else { Space::Spectral };
        self.around(py, Between::Map { space, inputs: fields[0], outputs: fields[1], function })
    }

    fn set_shift(&self, py: Python, shift: f64) -> PyResult<()> {
        self.with(py, |plan| plan.set_shift(shift))
    }

    #[staticmethod]
    fn ids(comm: &Bound<Comm>, settings: Settings, ids: PyReadonlyArray1<i64>) -> PyResult<Plan> {
        Plan::new(comm, settings, Subject::Ids(ids.as_slice()?))
    }

    #[staticmethod]
    fn lists(
        comm: &Bound<Comm>,
        settings: Settings,
        len: usize,
        sends: Lists,
        receives: Lists,
    ) -> PyResult<Plan> {
        let (sends, receives) = (borrowed(&sends)?, borrowed(&receives)?);
        Plan::new(comm, settings, Subject::Lists { len, sends, receives })
    }

    /// Runs or starts the plan. With `is_stacked`, a lone array holds all the plan's fields.
    #[pyo3(signature = (action, sources, targets, element, stream=None, is_start=false, is_stacked=false))]
    #[expect(clippy::too_many_arguments, reason = "plain arguments are Python's fastest")]
    fn run(
        &self,
        py: Python,
        action: (String, Option<ActionDetail>),
        sources: Fields,
        targets: Fields,
        element: Option<&Element>,
        stream: Option<usize>,
        is_start: bool,
        is_stacked: bool,
    ) -> PyResult<()> {
        let dtype = element.and_then(|element| element.0.dtype);
        let memories = |(addresses, elements): Fields| -> Vec<_> {
            addresses.into_iter().map(|address| Memory { address, elements, dtype }).collect()
        };
        let ((name, detail), from, to) = (action, &memories(sources), &memories(targets));
        self.with(py, |plan| {
            let action = parse_action(&name, detail).map_err(|reason| plan.refuse(reason))?;
            order_on(plan, stream)?;
            // SAFETY: the package has checked the arrays, and holds them until the run has ended.
            unsafe { plan.run(&Call { action, from, to, may_be_stacked: is_stacked, is_start }) }
        })
    }

    /// Takes the dot product of two fields. `applied` is an operator for the first, and whether it is transposed.
    fn dot(
        &self,
        py: Python,
        fields: ([usize; 2], usize),
        element: &Element,
        components: usize,
        applied: Option<(String, bool)>,
        stream: Option<usize>,
    ) -> PyResult<(f64, f64)> {
        let ((addresses, elements), dtype) = (fields, element.0.dtype);
        let arrays = addresses.map(|address| Memory { address, elements, dtype });
        self.with(py, |plan| {
            let applied = applied.map(|(name, is_transposed)| Ok((name.parse()?, is_transposed)));
            let applied = applied.transpose().map_err(|reason| plan.refuse(reason))?;
            order_on(plan, stream)?;
            // SAFETY: the package has checked the arrays, and holds them during the call.
            unsafe { plan.dot(DotCall { arrays, components, applied }) }.map(|sum| (sum.re, sum.im))
        })
    }

    fn after(&self, py: Python, event: usize) -> PyResult<()> {
        // SAFETY: the package keeps the event until the next run has begun.
        let event = unsafe { CudaEvent::from_raw(ptr::with_exposed_provenance_mut(event)) };
        self.with(py, |plan| plan.after(event))
    }

    /// Tells the other ranks that this rank's arguments to a run are wrong.
    fn refuse(&self, py: Python, reason: String) -> PyResult<()> {
        self.with(py, |plan| {
            plan.refuse(invalid(reason));
            Ok(())
        })
    }

    fn test(&self, py: Python) -> PyResult<bool> {
        self.with(py, |plan| plan.test())
    }

    fn finish(&self, py: Python) -> PyResult<()> {
        self.with(py, |plan| plan.finish())
    }

    fn is_in_flight(&self, py: Python) -> PyResult<bool> {
        self.locked(py, |plan| Ok(plan.as_ref().is_some_and(untyped::Plan::is_in_flight)))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.locked(py, |plan| {
            *plan = None;
            Ok(())
        })
    }

    /// Returns the layout on one side, with the name of its dtype. A side is `input`, `output` or a pencil.
    fn layout(&self, py: Python, side: &str) -> PyResult<(Layout, String)> {
        self.with(py, |plan| {
            let side = match side {
                "input" => Side::Input,
                "output" => Side::Output,
                pencil => Side::Pencil(pencil.parse()?),
            };
            let (layout, element) = plan.layout(side)?;
            Ok((Layout(layout.clone()), element.to_string()))
        })
    }

    fn describe(&self, py: Python) -> PyResult<String> {
        self.with(py, |plan| Ok(plan.to_string()))
    }

    fn report(&self, py: Python) -> PyResult<String> {
        self.with(py, |plan| Ok(plan.report_json()))
    }

    fn modes<'py>(&self, py: Python<'py>) -> ByAxis<'py, isize> {
        by_axis(py, self.with(py, |plan| plan.fft()?.try_modes())?)
    }

    fn wavenumbers<'py>(&self, py: Python<'py>, lengths: Option<Vec<f64>>) -> ByAxis<'py, f64> {
        by_axis(py, self.with(py, |plan| plan.fft()?.wavenumbers(lengths.as_deref()))?)
    }

    fn weights<'py>(&self, py: Python<'py>) -> ByAxis<'py, f64> {
        by_axis(py, self.with(py, |plan| plan.fft()?.try_weights())?)
    }

    /// Sums the shells of the fields at these pairs of addresses, each of which has `elements`.
    fn shell_sums<'py>(
        &self,
        py: Python<'py>,
        pairs: Vec<[usize; 2]>,
        elements: usize,
        lengths: Option<Vec<f64>>,
        width: Option<f64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let pairs = pairs
            .into_iter()
            .map(|pair| pair.map(|address| Memory { address, elements, dtype: None }));
        let call = ShellCall { pairs: pairs.collect(), lengths: lengths.as_deref(), width };
        // SAFETY: the package has checked the arrays against the spectrum's layout, and holds them.
        Ok(self.with(py, |plan| unsafe { plan.shell_sums(Ok(call)) })?.into_pyarray(py))
    }

    fn flags<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let copy = |flags: &[bool]| gridloom::internal::collected(flags.iter().copied());
        Ok(self.with(py, |plan| copy(plan.gather_scatter()?.flags()))?.into_pyarray(py))
    }

    fn multiplicity<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<usize>>> {
        Ok(self.with(py, |plan| plan.gather_scatter()?.multiplicity())?.into_pyarray(py))
    }
}
