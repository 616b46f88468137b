//! The conformance suite: seeded random plans whose results follow from definitions.
//!
//! This crate is internal to gridloom and changes with it. Users run `gridloom check`.

pub mod definition;
pub mod gather_scatter;
pub mod halo;
pub mod known_answer;
pub mod layouts;
pub mod numbers;
pub mod placed;
pub mod points;
pub mod redistribute;

use fastrand::Rng;
use gridloom::{
    Communicator, Complex64, Device, Error, ErrorKind, Fft, Kind, Method, Options, Permutation,
    Schedule,
};

use gather_scatter::GatherScatterCase;
use halo::HaloCase;
use redistribute::RedistributeCase;

/// Why a check did not pass. All ranks get the same failure.
#[derive(Debug)]
pub enum Failure {
    /// A plan could not be made.
    Declined(Error),
    /// A run gave an error or a wrong value.
    Wrong(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Wrong(error)
    }
}

/// An error that says what was found wrong.
fn wrong(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// Every method of a device but `auto`.
pub fn methods(device: Device) -> impl Iterator<Item = Method> + Clone {
    let serves = move |method: &Method| device != Device::Cpu || !method.needs_gpu();
    Method::ALL.iter().copied().filter(|&method| method != Method::Auto).filter(serves)
}

/// Every schedule but `auto`.
pub fn schedules() -> impl Iterator<Item = Schedule> + Clone {
    Schedule::ALL.iter().copied().filter(|&schedule| schedule != Schedule::Auto)
}

/// Checks `cases` small random plans, a large redistribution and an FFT, under `options` with
/// random additions. The small ones are redistributions, halos and gather-scatters. Collective.
pub fn suite(
    comm: &Communicator,
    options: &Options,
    seed: u64,
    cases: usize,
) -> Result<(), Failure> {
    let random = &mut Rng::with_seed(seed);
    for case in 0..cases {
        let (ranks, options) = (comm.size(), varied(options, random));
        // Each rank works out the reference from the ids of all, so a large job gets fewer on each.
        let entries = 1 + 20_000 / ranks.max(400);
        match case % 4 {
            1 => HaloCase::random(random, ranks, 300).check(comm, options, random),
            2 => GatherScatterCase::random(random, ranks, entries).check(comm, options, random, 3),
            _ => RedistributeCase::small(random, ranks).check(comm, options),
        }?;
    }
    RedistributeCase::large(random, comm.size()).check(comm, varied(options, random))?;
    check_fft(comm, varied(options, random), random)
}

/// Adds random choices to `options`: who permutes, persistent requests, and sometimes small pretended
/// nodes, so that shared memory and messages work side by side.
pub fn varied(options: &Options, random: &mut Rng) -> Options {
    let permutation = if random.bool() { Permutation::Packing } else { Permutation::Unpacking };
    let options = options.clone().permutation(permutation).persistent_requests(random.bool());
    match random.u8(..3) {
        0 => options.ranks_per_node(random.usize(2..=3)),
        _ => options,
    }
}

/// Checks one padded FFT of mixed kinds, between random bricks, against a known answer.
fn check_fft(comm: &Communicator, options: Options, random: &mut Rng) -> Result<(), Failure> {
    let side = 12 + (comm.size() as f64).cbrt() as usize;
    let shape = [(); 3].map(|()| random.usize(side..2 * side));
    let kinds = [Kind::Fft, *random.choice(Kind::ALL).expect("there are some"), Kind::Fft];
    let padded = [shape[0] + random.usize(..9), shape[1], shape[2] + random.usize(..9)];
    let [input, output] = [padded, shape]
        .map(|shape| layouts::tiling(random, &shape, comm.size()).swap_remove(comm.rank()));
    let builder = Fft::<Complex64>::builder(&shape).comm(comm).options(options);
    let builder = builder.kinds(&kinds).padded(&padded).batch(random.usize(1..=2));
    let mut fft = builder.input(&input).output(&output).build().map_err(Failure::Declined)?;
    known_answer::verify(&mut fft, comm)?;
    Ok(())
}
