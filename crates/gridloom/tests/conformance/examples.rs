//! The programs in `examples/`.

#[path = "../../../../examples/channel.rs"]
pub mod channel;
#[path = "../../../../examples/spectral_elements.rs"]
pub mod spectral_elements;
#[path = "../../../../examples/taylor_green.rs"]
pub mod taylor_green;

use gridloom::Communicator;
use gridloom_testkit::{Missing, Mpi, run};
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

/// At time 0.1 on 32³ points, from spectralDNS (Mortensen and Langtangen), `tests/TG.py`.
fn assert_is_published(energy: f64, enstrophy: f64) {
    assert!((energy - 0.124953117517).abs() < 1e-11, "{energy}");
    assert!((enstrophy - 0.375249930801).abs() < 1e-9, "{enstrophy}");
}

pub fn taylor_green_matches_the_published_values() -> Result<(), Missing> {
    for ranks in [1, 3, 4] {
        let simulate = |comm: &Communicator| taylor_green::simulate(comm, 32, 0.1).unwrap();
        for end in Communicator::threads(ranks, simulate).unwrap() {
            assert_is_published(end.energy, end.enstrophy);
            // It began at |k| = √3.
            assert!(end.spectrum[2] > 0.999 * end.energy);
        }
    }
    Ok(())
}

pub fn taylor_green_runs_under_mpi() -> Result<(), Missing> {
    for (mpi, ranks) in [(Mpi::OpenMpi, 3), (Mpi::Mpich, 4)] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = mpi.launch(ranks, std::env::current_exe().unwrap())?;
        let printed = run(command.env(crate::CHILD, "taylor green").current_dir(&folder)).success();
        let last = printed.lines().find(|line| line.starts_with("100%  time 0.100")).unwrap();
        let words: Vec<_> = last.split_whitespace().collect();
        assert_is_published(words[4].parse().unwrap(), words[6].parse().unwrap());
        let plot = std::fs::read_to_string(folder.path().join("spectrum.svg")).unwrap();
        let curve = plot.split("points='").nth(1).unwrap().split('\'').next().unwrap();
        assert!(printed.lines().count() == 11 && curve.split(' ').count() > 5, "{printed}{plot}");
    }
    Ok(())
}

/// Second differences err by the square of the spacing.
pub fn the_channel_converges_at_second_order() -> Result<(), Missing> {
    for ranks in [1, 3, 4] {
        let solve =
            |shape| Communicator::threads(ranks, |comm| channel::solve(comm, shape).unwrap());
        let [coarse, fine] =
            [[50, 25, 14], [100, 50, 28]].map(|shape| solve(shape).unwrap().remove(0));
        assert!(coarse.residual < 1e-11 && fine.residual < 1e-11, "{}", fine.residual);
        assert!((coarse.solution / fine.solution - 4.0).abs() < 0.05, "{}", fine.solution);
    }
    Ok(())
}

pub fn the_channel_runs_under_mpi() -> Result<(), Missing> {
    let printed = crate::launch(Mpi::OpenMpi, 3, "channel")?.success();
    let residual = |line: &str| line.split([' ', ',']).nth(3).unwrap().parse::<f64>().unwrap();
    assert_eq!(printed.lines().filter(|line| residual(line) < 1e-10).count(), 4, "{printed}");
    Ok(())
}
