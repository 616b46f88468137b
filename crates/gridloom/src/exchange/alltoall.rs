//! `MPI_Ialltoallv` over packed pieces, within each group of ranks that trade with each other: a
//! row or a column of a process grid. It suits MPIs that have tuned this collective to their network.

use super::state::BufferKind;
use super::{MethodInfo, collective};
use crate::Method;
use crate::comm::Style;

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Alltoall,
    schedules: collective::SCHEDULES,
    homes: |_| [BufferKind::Workspace; 2],
    space: None,
    is_collective: true,
    has_own_memory: false,
    takes_short_pieces: false,
    can_be_persistent: false,
    bind: |context, manifest| collective::bind_packed(context, manifest, Style::Units),
};
