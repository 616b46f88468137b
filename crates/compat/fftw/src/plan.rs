//! The plans that the program holds.

use std::ptr;
use std::sync::Arc;

use gridloom::untyped::{Action, Call, Memory};

use crate::group::{self, SharedPlan};
use crate::report::fatal;
use crate::turns::CallId;

/// An `fftw_plan`: FFTW's or gridloom's. FFTW's are aligned, so the lowest bit tells them apart for nothing.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Handle(usize);

/// One of FFTW's plans, as gridloom serves it.
pub struct Plan {
    pub shared: Arc<SharedPlan>,
    pub id: CallId,
    pub action: Action,
    /// The addresses of the input and the output that the planner was given.
    pub arrays: [usize; 2],
}

impl Handle {
    pub const NULL: Handle = Handle(0);

    pub fn new(plan: Plan) -> Handle {
        Handle(Box::into_raw(Box::new(plan)).expose_provenance() | 1)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The plan, if it is gridloom's. It is valid until it is destroyed.
    #[inline]
    pub fn ours(self) -> Option<*mut Plan> {
        (self.0 & 1 == 1).then(|| ptr::with_exposed_provenance_mut(self.0 - 1))
    }
}

impl Plan {
    /// Runs the plan on the arrays at these addresses. FFTW's interface cannot return an error, so one ends
    /// the process. Collective.
    ///
    /// # Safety
    /// Each array holds the rank's block, and nothing else uses them during the call.
    pub unsafe fn execute(&self, [input, output]: [usize; 2]) {
        let (SharedPlan { group, plan, .. }, action) = (&*self.shared, self.action);
        let result = group.turns.take(self.id, || {
            let plan = &mut *plan.lock();
            let memory = |address, side| {
                let elements = plan.layout(side)?.0.len();
                gridloom::Result::Ok([Memory { address, elements, dtype: None }])
            };
            let [read, written] = action.sides();
            let (from, to) = (&memory(input, read)?, &memory(output, written)?);
            let call = Call { action, from, to, may_be_stacked: false, is_start: false };
            // SAFETY: the caller leaves both arrays to this call, and the run ends within it.
            unsafe { plan.run(&call) }
        });
        result.unwrap_or_else(|error| fatal(format_args!("a plan's run has failed: {error}")));
    }

    pub fn destroy(self) {
        gridloom::internal::masked(|| group::retire(self.shared));
    }

    /// This rank's share of the customary count of floating-point operations.
    pub fn flops(&self) -> f64 {
        let SharedPlan { spec, group, .. } = &*self.shared;
        gridloom::internal::masked(|| (spec.flops() / group.comm.size() as f64).round())
    }

    pub fn description(&self) -> String {
        let direction = if self.action == Action::Forward { "forward" } else { "backward" };
        gridloom::internal::masked(|| format!("gridloom, {direction}: {}", self.shared.plan.lock()))
    }
}
