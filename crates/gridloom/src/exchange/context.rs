//! What all the parts of a plan are bound with.

use std::fmt;
use std::sync::Arc;

use super::Workspace;
use crate::backend::Backend;
use crate::backend::timer::{Activity, Timer};
use crate::comm::Communicator;
use crate::options::Settings;

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub name: &'a PlanName,
    pub comm: &'a Communicator,
    pub settings: &'a Settings,
    pub workspace: &'a Workspace,
    pub backend: &'a Arc<dyn Backend>,
}

/// What messages call a plan.
#[derive(Clone)]
pub(crate) struct PlanName {
    /// Such as "an FFT of shape [8, 8]".
    pub operation: String,
    /// Counts the plans of its communicator from 1.
    pub number: usize,
}

impl PlanName {
    /// What follows "rank 3" in a message about a rank that is at `step` of a run.
    pub fn activity(&self, step: impl fmt::Display) -> String {
        format!("is in {} (plan {}, {step})", self.operation, self.number)
    }
}

impl Context<'_> {
    pub fn timer(&self, activity: Activity) -> Timer {
        Timer::new(activity, self.settings.time_stages, self.backend)
    }
}
