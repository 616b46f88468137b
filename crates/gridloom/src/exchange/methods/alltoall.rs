//! `MPI_Ialltoallv` over packed pieces, within each group of ranks that trade with each other: a
//! row or a column of a process grid. It suits MPIs that have tuned this collective to their network.

use super::{MethodInfo, collective};
use crate::comm::Style;

pub(super) const INFO: MethodInfo = MethodInfo {
    schedules: collective::SCHEDULES,
    is_collective: true,
    ..MethodInfo::new(|context, state| collective::bind_packed(context, state, Style::Units))
};
