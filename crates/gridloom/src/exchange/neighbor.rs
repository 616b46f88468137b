//! `MPI_Ineighbor_alltoallv` over packed pieces. A call lists only a rank's own peers, which suits
//! sparse patterns such as reshapes between similar boxes.

use super::state::BufferKind;
use super::{MethodInfo, collective};
use crate::Method;
use crate::comm::Style;

pub(super) const INFO: MethodInfo = MethodInfo {
    method: Method::Neighbor,
    schedules: collective::SCHEDULES,
    homes: |_| [BufferKind::Workspace; 2],
    space: None,
    is_collective: true,
    has_own_memory: false,
    takes_short_pieces: false,
    can_be_persistent: false,
    bind: |context, manifest| collective::bind_packed(context, manifest, Style::NeighbourUnits),
};
