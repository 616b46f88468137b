//! The MPI functions in use, declared once and called with the handle width of the loaded ABI.

use std::ffi::{c_char, c_int, c_void};
use std::mem::transmute;

use crate::Result;
use crate::abi::{Abi, Handle};

/// An argument's C type in the ABI with narrow handles (MPICH) and in those with wide ones.
trait Argument: Sized {
    type Narrow;
    type Wide;
    fn into_narrow(self) -> Self::Narrow;
    fn into_wide(self) -> Self::Wide;
}

impl Argument for Handle {
    type Narrow = c_int;
    type Wide = usize;
    fn into_narrow(self) -> c_int {
        self.narrow()
    }
    fn into_wide(self) -> usize {
        self.wide()
    }
}

/// An argument that is the same in every ABI.
trait Plain {}
impl Plain for c_int {}
impl Plain for usize {}
impl<T> Plain for *mut T {}
impl<T> Plain for *const T {}

impl<T: Plain> Argument for T {
    type Narrow = T;
    type Wide = T;
    fn into_narrow(self) -> T {
        self
    }
    fn into_wide(self) -> T {
        self
    }
}

/// Declares `Functions`, with the address of each listed function and a method that calls it.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Functions {
            abi: Abi,
            $($name: usize,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Functions {
            pub(crate) fn find(
                abi: Abi,
                address_of: impl Fn(&str) -> Result<usize>,
            ) -> Result<Self> {
                Ok(Functions { abi, $($name: address_of(stringify!($name))?,)* })
            }

            $(
                /// # Safety
                /// The arguments are valid as the MPI standard requires of this function.
                pub(crate) unsafe fn $name(&self, $($argument: $type),*) -> ReturnCode {
                    type Narrow = unsafe extern "C" fn($(<$type as Argument>::Narrow),*) -> c_int;
                    type Wide = unsafe extern "C" fn($(<$type as Argument>::Wide),*) -> c_int;
                    // SAFETY: the address is that of the C function with this signature.
                    let code = unsafe {
                        if self.abi == Abi::Mpich {
                            transmute::<usize, Narrow>(self.$name)($($argument.into_narrow()),*)
                        } else {
                            transmute::<usize, Wide>(self.$name)($($argument.into_wide()),*)
                        }
                    };
                    ReturnCode { function: stringify!($name), code }
                }
            )*
        }
    };
}

/// What an MPI function returned.
#[must_use]
pub(crate) struct ReturnCode {
    pub(crate) function: &'static str,
    pub(crate) code: c_int,
}

functions! {
    MPI_Get_library_version(text: *mut c_char, length: *mut c_int);
    MPI_Error_string(code: c_int, text: *mut c_char, length: *mut c_int);
    MPI_Initialized(flag: *mut c_int);
    MPI_Finalized(flag: *mut c_int);
    MPI_Init_thread(argc: *mut c_int, argv: *mut c_void, required: c_int, provided: *mut c_int);
    MPI_Query_thread(provided: *mut c_int);
    MPI_Is_thread_main(flag: *mut c_int);
    MPI_Finalize();
    MPI_Abort(comm: Handle, status: c_int);

    MPI_Comm_rank(comm: Handle, rank: *mut c_int);
    MPI_Comm_size(comm: Handle, size: *mut c_int);
    MPI_Comm_test_inter(comm: Handle, flag: *mut c_int);
    MPI_Comm_group(comm: Handle, group: *mut Handle);
    MPI_Group_translate_ranks(from: Handle, count: c_int, ranks: *const c_int, to: Handle,
        translated: *mut c_int);
    MPI_Group_free(group: *mut Handle);
    MPI_Comm_dup(comm: Handle, copy: *mut Handle);
    MPI_Comm_split(comm: Handle, color: c_int, key: c_int, part: *mut Handle);
    MPI_Dist_graph_create_adjacent(comm: Handle, incoming: c_int, sources: *const c_int,
        source_weights: *const c_int, outgoing: c_int, targets: *const c_int,
        target_weights: *const c_int, info: Handle, reorder: c_int, graph: *mut Handle);
    MPI_Comm_split_type(comm: Handle, kind: c_int, key: c_int, info: Handle, part: *mut Handle);
    MPI_Comm_free(comm: *mut Handle);
    MPI_Comm_set_errhandler(comm: Handle, handler: Handle);
    MPI_Comm_create_keyval(copy: usize, delete: usize, key: *mut c_int, state: *mut c_void);
    MPI_Comm_set_attr(comm: Handle, key: c_int, value: *mut c_void);
    MPI_Comm_get_attr(comm: Handle, key: c_int, value: *mut *mut c_void, flag: *mut c_int);

    MPI_Isend(data: *const u8, count: c_int, datatype: Handle, peer: c_int, tag: c_int,
        comm: Handle, request: *mut Handle);
    MPI_Issend(data: *const u8, count: c_int, datatype: Handle, peer: c_int, tag: c_int,
        comm: Handle, request: *mut Handle);
    MPI_Irecv(data: *mut u8, count: c_int, datatype: Handle, peer: c_int, tag: c_int,
        comm: Handle, request: *mut Handle);
    MPI_Send_init(data: *const u8, count: c_int, datatype: Handle, peer: c_int, tag: c_int,
        comm: Handle, request: *mut Handle);
    MPI_Recv_init(data: *mut u8, count: c_int, datatype: Handle, peer: c_int, tag: c_int,
        comm: Handle, request: *mut Handle);
    MPI_Start(request: *mut Handle);
    MPI_Request_free(request: *mut Handle);
    MPI_Iprobe(peer: c_int, tag: c_int, comm: Handle, flag: *mut c_int, status: usize);
    MPI_Test(request: *mut Handle, flag: *mut c_int, status: usize);

    MPI_Ibarrier(comm: Handle, request: *mut Handle);
    MPI_Bcast(data: *mut u8, count: c_int, datatype: Handle, root: c_int, comm: Handle);
    MPI_Allgather(mine: *const u8, send_count: c_int, send_type: Handle, all: *mut u8,
        receive_count: c_int, receive_type: Handle, comm: Handle);
    MPI_Ialltoall(from: *const u8, send_count: c_int, send_type: Handle, to: *mut u8,
        receive_count: c_int, receive_type: Handle, comm: Handle, request: *mut Handle);
    MPI_Ialltoallv(from: *const u8, send_counts: *const c_int, send_places: *const c_int,
        send_type: Handle, to: *mut u8, receive_counts: *const c_int, receive_places: *const c_int,
        receive_type: Handle, comm: Handle, request: *mut Handle);
    MPI_Ineighbor_alltoallv(from: *const u8, send_counts: *const c_int, send_places: *const c_int,
        send_type: Handle, to: *mut u8, receive_counts: *const c_int, receive_places: *const c_int,
        receive_type: Handle, comm: Handle, request: *mut Handle);
    MPI_Ialltoallw(from: *const u8, send_counts: *const c_int, send_places: *const c_int,
        send_types: *const usize, to: *mut u8, receive_counts: *const c_int,
        receive_places: *const c_int, receive_types: *const usize, comm: Handle,
        request: *mut Handle);

    MPI_Type_contiguous(count: c_int, old: Handle, new: *mut Handle);
    MPI_Type_create_hvector(count: c_int, block: c_int, stride: usize, old: Handle,
        new: *mut Handle);
    MPI_Type_create_hindexed_block(count: c_int, block: c_int, offsets: *const isize, old: Handle,
        new: *mut Handle);
    MPI_Type_create_resized(old: Handle, lower_bound: usize, extent: usize, new: *mut Handle);
    MPI_Type_commit(datatype: *mut Handle);
    MPI_Type_free(datatype: *mut Handle);

    MPI_Win_allocate(bytes: usize, unit: c_int, info: Handle, comm: Handle, start: *mut *mut u8,
        window: *mut Handle);
    MPI_Win_set_errhandler(window: Handle, handler: Handle);
    MPI_Win_lock_all(assertion: c_int, window: Handle);
    MPI_Win_unlock_all(window: Handle);
    MPI_Win_sync(window: Handle);
    MPI_Win_free(window: *mut Handle);
    MPI_Rget(to: *mut u8, count: c_int, datatype: Handle, peer: c_int, offset: usize,
        peer_count: c_int, peer_type: Handle, window: Handle, request: *mut Handle);
}
