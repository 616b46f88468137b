//! How communicators are made, over MPI or threads, and how their ranks end.

mod exit;
mod first_use;
mod handle;
mod mpi;
mod omitted;
mod threads;

pub use exit::exit_in_failure;
pub(crate) use exit::finalize_before_cuda;
pub use handle::MpiComm;
pub use omitted::omitted_communicator;
pub use threads::threads_with_delays;
