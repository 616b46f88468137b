//! `MPI_Ineighbor_alltoallv` over packed pieces. A call lists only a rank's own peers, which suits
//! sparse patterns such as reshapes between similar boxes.

use super::{MethodInfo, collective};
use crate::comm::Style;

pub(super) const INFO: MethodInfo = MethodInfo {
    schedules: collective::SCHEDULES,
    is_collective: true,
    ..MethodInfo::new(|context, state| {
        collective::bind_packed(context, state, Style::NeighbourUnits)
    })
};
