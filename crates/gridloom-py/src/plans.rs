//! Plans.

use std::borrow::Cow;
use std::ffi::OsString;

use gridloom::untyped::{self, Action, Arguments, Call, Memory, Subject, Value};
use gridloom::{Operator, Result};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::communicators::Comm;
use crate::data::{Element, Workspace};
use crate::errors::{detached, invalid};
use crate::layouts::Layout;

#[derive(FromPyObject)]
pub enum Setting<'py> {
    Layout(PyRef<'py, Layout>),
    Workspace(PyRef<'py, Workspace>),
    Text(OsString),
}

type Settings<'py> = Vec<(String, Setting<'py>)>;
/// Each peer with its entries.
type Lists<'py> = Vec<(usize, PyReadonlyArray1<'py, usize>)>;
/// The addresses of the fields, and the elements of each.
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
        };
        arguments.set(&name, value);
    }
    arguments
}

/// From a method's name, or else from an operator, its components and whether it is transposed.
fn action((name, reduction): (&str, Option<(usize, bool)>)) -> Result<Action> {
    Ok(match (name, reduction) {
        ("forward", None) => Action::Forward,
        ("backward", None) => Action::Backward,
        ("update", None) => Action::Update,
        (_, None) => Action::Accumulate,
        (operator, Some((components, is_transposed))) => {
            let how = operator.parse::<Operator>()?.interleaved(components);
            Action::Apply(if is_transposed { how.transposed() } else { how })
        }
    })
}

/// It is empty once it is closed.
#[pyclass(frozen)]
pub struct Plan(Mutex<Option<untyped::Plan>>);

impl Plan {
    fn new(comm: &Bound<Comm>, settings: Settings, subject: Subject) -> PyResult<Plan> {
        let (py, comm, given) = (comm.py(), &comm.get().0, (subject, arguments(settings)));
        detached(py, || untyped::Plan::new(comm, Ok(given))).map(|plan| Plan(Some(plan).into()))
    }

    fn slot<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut Option<untyped::Plan>) -> Result<T> + Send,
    ) -> PyResult<T> {
        // Threads that took turns could do so in another order on each rank.
        let busy = || invalid("another thread is using the plan");
        detached(py, || work(&mut *self.0.try_lock().ok_or_else(busy)?))
    }

    fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut untyped::Plan) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.slot(py, |slot| work(slot.as_mut().ok_or_else(|| invalid("the plan is closed"))?))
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
        axes: (usize, usize),
        element: &Element,
    ) -> PyResult<Plan> {
        let ((from, to), element) = (axes, element.0);
        Plan::new(comm, settings, Subject::Transpose { shape: &shape, from, to, element })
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

    /// The flags say whether it only starts, and whether a lone array may hold several fields.
    fn run(
        &self,
        py: Python,
        what: (String, Option<(usize, bool)>),
        arrays: [Fields; 2],
        element: Option<&Element>,
        stream: Option<usize>,
        flags: (bool, bool),
    ) -> PyResult<()> {
        let (dtype, (is_start, may_be_stacked)) = (element.and_then(|e| e.0.dtype), flags);
        let [from, to] = &arrays.map(|(addresses, elements)| {
            addresses
                .into_iter()
                .map(|address| Memory { address, elements, dtype })
                .collect::<Vec<_>>()
        });
        self.with(py, |plan| {
            let action = action((&what.0, what.1)).map_err(|reason| plan.refuse(reason))?;
            // SAFETY: the package has checked the arrays, and keeps them until the run has ended.
            unsafe {
                stream.map_or(Ok(()), |_| plan.order(stream, None))?;
                plan.run(&Call { action, from, to, may_be_stacked, is_start })
            }
        })
    }

    fn after(&self, py: Python, event: usize) -> PyResult<()> {
        // SAFETY: the package keeps the event until the next run has begun.
        self.with(py, |plan| unsafe { plan.order(None, Some(event)) })
    }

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
        self.with(py, |plan| Ok(plan.is_in_flight()))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.slot(py, |slot| {
            *slot = None;
            Ok(())
        })
    }

    /// With the name of its dtype.
    fn layout(&self, py: Python, side: usize) -> PyResult<(Layout, String)> {
        self.with(py, |plan| plan.layout(side).map(|(it, e)| (Layout(it.clone()), e.to_string())))
    }

    fn describe(&self, py: Python) -> PyResult<String> {
        self.with(py, |plan| Ok(plan.to_string()))
    }

    fn report(&self, py: Python) -> PyResult<String> {
        self.with(py, |plan| Ok(plan.report()))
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

    fn flags<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let copy = |flags: &[bool]| gridloom::internal::collected(flags.iter().copied());
        Ok(self.with(py, |plan| copy(plan.gather_scatter()?.flags()))?.into_pyarray(py))
    }

    fn multiplicity<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<usize>>> {
        Ok(self.with(py, |plan| plan.gather_scatter()?.multiplicity())?.into_pyarray(py))
    }
}
