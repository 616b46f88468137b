//! The `rsmpi` feature, under the MPI that the `mpi` crate was built for: Debian's Open MPI.

use std::env;

use gridloom::{Communicator, GatherScatter, Operator};
use gridloom_testkit::{Mpi, run, test};
use mpi::topology::{Color, Communicator as _};

fn main() {
    if env::var_os("GRIDLOOM_TEST_CHILD").is_some() {
        return sum_within_halves().unwrap();
    }
    gridloom_testkit::main(vec![test("a_split_communicator_serves", || {
        let mut command = Mpi::OpenMpi.launch(4, env::current_exe().unwrap())?;
        assert_eq!(run(command.env("GRIDLOOM_TEST_CHILD", "1")).success(), "summed\n".repeat(4));
        Ok(())
    })])
}

fn sum_within_halves() -> gridloom::Result<()> {
    let universe = mpi::initialize().unwrap();
    let rank = universe.world().rank();
    let half = universe.world().split_by_color(Color::with_value(rank % 2)).unwrap();
    let comm = Communicator::from_rsmpi(&half)?;
    drop(half);
    let mut values = [rank];
    GatherScatter::builder(&[1]).comm(&comm).build()?.apply(&mut values, Operator::Add)?;
    assert_eq!((comm.rank(), values), (rank as usize / 2, [2 + 2 * (rank % 2)]));
    println!("summed");
    Ok(())
}
