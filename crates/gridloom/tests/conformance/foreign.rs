//! A program that runs MPI itself and hands gridloom its own communicators.
//!
//! Its MPI calls are in C, compiled against the real header.

use std::env;
use std::ffi::c_int;

use gridloom::{Communicator, Dtype, ErrorKind, Fft, Layout, Method, Options, Redistribute};
use gridloom_check::layouts;
use gridloom_check::redistribute::RedistributeCase;
use gridloom_testkit::{Finished, Missing, Mpi, run};
use libloading::Library;

use crate::trial::Trial;

/// Names the compiled foreign.c.
const LIBRARY: &str = "GRIDLOOM_TEST_LIBRARY";

/// Runs `task` under an MPI, with foreign.c at hand.
pub fn launch(mpi: Mpi, ranks: usize, task: &str) -> Result<Finished, Missing> {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/foreign.c");
    let library = folder.path().join("foreign.so");
    mpi.compile(&["-shared", "-fPIC", source], &library)?;
    let mut command = mpi.launch(ranks, env::current_exe().unwrap())?;
    // The MPI in the process wins over the variable.
    command.env("GRIDLOOM_LIBMPI", "absent.so").env(crate::CHILD, task).env(LIBRARY, library);
    Ok(run(&mut command))
}

/// The MPI of a program that [`launch`] has started.
pub struct Program {
    library: Library,
    pub rank: usize,
}

impl Program {
    pub fn start() -> Program {
        Program::start_with(false)
    }

    /// With `MPI_THREAD_MULTIPLE` if threads `are_concurrent`, and else with `MPI_THREAD_SERIALIZED`.
    pub fn start_with(are_concurrent: bool) -> Program {
        // SAFETY: foreign.c has no initializers, and this function has this signature.
        unsafe {
            let library = Library::new(env::var_os(LIBRARY).unwrap()).unwrap();
            let rank = library.get::<extern "C" fn(c_int) -> c_int>("start_with_threads").unwrap()(
                are_concurrent.into(),
            );
            Program { library, rank: rank as usize }
        }
    }

    /// A new communicator of the ranks that give the same `color`. Collective over the world.
    pub fn handle_of_part(&self, color: c_int) -> usize {
        // SAFETY: the signature is that in foreign.c.
        unsafe { self.library.get::<extern "C" fn(c_int) -> usize>("part").unwrap()(color) }
    }

    /// As `handle_of_part`, for a communicator that only gridloom keeps.
    pub fn part(&self, color: c_int) -> Communicator {
        let handle = self.handle_of_part(color);
        // SAFETY: the signature is that in foreign.c, and the handle lives until its release.
        unsafe {
            let comm = Communicator::from_mpi(handle).unwrap();
            self.library.get::<extern "C" fn(usize)>("release").unwrap()(handle);
            comm
        }
    }

    pub fn barrier(&self) {
        // SAFETY: the signature is that in foreign.c.
        unsafe { self.library.get::<extern "C" fn()>("barrier").unwrap()() }
    }

    pub fn finish(self) {
        // SAFETY: the signature is that in foreign.c.
        unsafe { self.library.get::<extern "C" fn()>("finish").unwrap()() };
        // Unloading would take MPI away from under gridloom.
        std::mem::forget(self.library);
    }
}

pub fn test(mpi: Mpi) -> Result<(), Missing> {
    // UCX adds warnings of the messages that a poisoned communicator leaves unmatched.
    let report = launch(mpi, 6, "foreign")?.success();
    assert_eq!(report.lines().filter(|&line| line == "done").count(), 6, "{report}");
    Ok(())
}

pub fn child() {
    // SAFETY: these are the signatures in foreign.c, and handles are used only while they live.
    unsafe {
        assert!(Communicator::from_mpi(1).unwrap_err().to_string().contains("not initialized"));
        let program = Library::new(env::var_os(LIBRARY).unwrap()).unwrap();
        let start = program.get::<extern "C" fn() -> c_int>("start").unwrap();
        let reversed = program.get::<extern "C" fn(c_int) -> usize>("reversed").unwrap();
        let to_fortran = program.get::<extern "C" fn(usize) -> c_int>("to_fortran").unwrap();
        let null = program.get::<extern "C" fn() -> usize>("null").unwrap();
        let release = program.get::<extern "C" fn(usize)>("release").unwrap();
        let finish = program.get::<extern "C" fn()>("finish").unwrap();
        let world_rank = start() as usize;

        let handle = reversed(1);
        let comm = Communicator::from_mpi(handle).unwrap();
        assert_eq!(comm.rank(), 5 - world_rank);
        let brick = Layout::split(&[2, 3], &[2, 3], &comm).unwrap();
        assert_eq!(brick.start(), [comm.rank() / 3, comm.rank() % 3]);
        let pencils = Trial { grid: Some(vec![2, 3]), ..Trial::new(&[10, 7, 9], Dtype::Float64) };
        pencils.run(&Communicator::from_mpi_fortran(to_fortran(handle)).unwrap());
        // MPICH has about 2,048 contexts, so neither wrapping nor planning may use one up.
        for _ in 0..2100 {
            Communicator::from_mpi(handle).unwrap();
        }
        release(handle);
        pencils.run(&comm);

        // MPI reuses the handle, which must not bring back the old communicator.
        let halves = reversed(2);
        let half = Communicator::from_mpi(halves).unwrap();
        assert_eq!((half.rank(), half.size()), (2 - world_rank / 2, 3));
        Trial::new(&[16, 16, 16], Dtype::Complex128).run(&half);
        // Both halves make their windows at the same moment, and must not get the same memory.
        for _ in 0..if env::var_os("OMPI_COMM_WORLD_SIZE").is_some() { 20 } else { 1 } {
            comm.barrier().unwrap();
            let random = &mut fastrand::Rng::with_seed(world_rank as u64 % 2);
            let [sources, targets] = [(); 2].map(|()| layouts::tiling(random, &[30, 30], 3));
            RedistributeCase::between(sources, targets)
                .check(&half, Options::new().method(Method::Rma))
                .unwrap();
        }
        let both = [(&comm, Method::P2p), (&half, Method::Shared)].repeat(2);
        crate::overlap::finish_in_any_order(both.into_iter(), world_rank);
        release(halves);
        let alone = |_| {
            let handle = reversed(-1);
            Fft::<f32>::builder(&[4])
                .comm(&Communicator::from_mpi(handle).unwrap())
                .build()
                .unwrap();
            release(handle);
        };
        (0..if world_rank == 0 { 5000 } else { 0 }).for_each(alone);

        assert!(Communicator::from_mpi(null()).unwrap_err().to_string().contains("null"));
        let world = Communicator::world().unwrap();
        assert_eq!(world.rank(), world_rank);
        let elsewhere = std::thread::spawn(Communicator::world).join().unwrap();
        assert!(elsewhere.unwrap_err().to_string().contains("MPI_THREAD_SERIALIZED"));

        // The others hear of a failure on a thread that may not call MPI, once the main one does.
        let doomed = Communicator::from_mpi(reversed(1)).unwrap();
        if doomed.rank() == 0 {
            std::thread::scope(|scope| drop(scope.spawn(|| doomed.barrier().unwrap_err())));
        }
        assert!(doomed.barrier().unwrap_err().to_string().contains("MPI_THREAD_SERIALIZED"));

        let mut late = Fft::<f64>::builder(&[6, 6]).comm(&world).build().unwrap();
        let (field, mut spectrum) = (late.input().zeros().unwrap(), late.output().zeros().unwrap());
        let transpose = |method| {
            let builder = Redistribute::<u8>::transpose(&[6, 6], 1, 0).comm(&half);
            builder.options(Options::new().method(method)).build().unwrap()
        };
        let mut others: Vec<_> = crate::methods().map(transpose).collect();
        others.iter_mut().for_each(|plan| plan.run(&[0; 12], &mut [0; 12]).unwrap());
        finish();
        assert!(others.iter_mut().all(|plan| plan.run(&[0; 12], &mut [0; 12]).is_err()));
        assert_eq!(late.forward(&field, &mut spectrum).unwrap_err().kind(), ErrorKind::Mpi);
        drop((late, others, world, comm, half));
    }
    println!("done");
}
