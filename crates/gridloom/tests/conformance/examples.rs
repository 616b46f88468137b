//! The programs in `examples/`.

#[path = "../../../../examples/spectral_elements.rs"]
pub mod spectral_elements;

use gridloom::Communicator;
use gridloom_testkit::{Missing, Mpi};
use spectral_elements::solve;

/// Interpolating sin(3πz) at order N on elements of length 1/3 errs by about 2 (π/4)ᴺ⁺¹ / (N + 1)!.
fn interpolation_error(order: usize) -> f64 {
    2.0 * (1..=order + 1).map(|k| std::f64::consts::FRAC_PI_4 / k as f64).product::<f64>()
}

pub fn spectral_elements_converge_alike_on_1_and_5_ranks() -> Result<(), Missing> {
    for order in [2, 4, 6, 8, 10] {
        let alone = solve(&Communicator::solo(), order).unwrap();
        assert!(alone.error < interpolation_error(order), "order {order}: {}", alone.error);
        let parts = Communicator::threads(5, |comm| solve(comm, order).unwrap().values).unwrap();
        let together = parts.concat();
        assert_eq!(together.len(), alone.values.len());
        assert!(together.iter().zip(&alone.values).all(|(a, b)| (a - b).abs() < 1e-13));
    }
    Ok(())
}

pub fn spectral_elements_run_under_mpi() -> Result<(), Missing> {
    let printed = crate::launch(Mpi::OpenMpi, 5, "spectral elements")?.success();
    let last = printed.lines().last().and_then(|line| line.strip_prefix("order 12: error "));
    let error: f64 = last.unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(error < interpolation_error(12), "{printed}");
    Ok(())
}
