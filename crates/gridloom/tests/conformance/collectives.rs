//! The calls that need no plan, and sums over shells, against their definitions.

use std::f64::consts::TAU;

use fastrand::Rng;
use gridloom::{Communicator, Complex32, Complex64, Fft, Layout, Norm, Operator};

use crate::agreement::assert_fails;

pub fn reductions_and_broadcasts_keep_their_type(comm: &Communicator) {
    let (rank, ranks) = (comm.rank(), comm.size());
    let (mut large, mut small) = ([(1u64 << 60) + 1], [200u8]);
    comm.reduce(&mut large, Operator::Add).and(comm.reduce(&mut small, Operator::Mul)).unwrap();
    assert_eq!(large[0], ((1u64 << 60) + 1).wrapping_mul(ranks as u64));
    assert_eq!(small[0], 200u8.wrapping_pow(ranks as u32));
    for culprit in 0..ranks {
        let own = if rank == culprit { [f32::NAN, -0.0, -5.0] } else { [1.0, 0.0, -5.0 + 0.5] };
        let (mut least, mut greatest) = (own, own.map(|value| -value));
        comm.reduce(&mut least, Operator::Min)
            .and(comm.reduce(&mut greatest, Operator::Max))
            .unwrap();
        assert!(least[0].is_nan() && least[1].is_sign_negative() && least[2] == -5.0);
        assert!(greatest[0].is_nan() && greatest[1].is_sign_positive() && greatest[2] == 5.0);
    }
    // These lists are longer than one message.
    let mut long: Vec<_> = (0..20_000).map(|i| Complex32::new(i as f32, rank as f32)).collect();
    comm.broadcast(&mut long, ranks - 1).and(comm.reduce(&mut long, Operator::Add)).unwrap();
    let sum = |i: usize| Complex32::new(i as f32, ranks as f32 - 1.0) * ranks as f32;
    assert!(long.iter().enumerate().all(|(i, &value)| value == sum(i)));

    assert_fails(
        comm,
        comm.reduce(&mut long, Operator::Min),
        "complex64 cannot be combined by min",
    );
    assert_fails(comm, comm.broadcast(&mut small, ranks), "but the ranks are 0 to");
    if ranks > 1 {
        let operator = if rank == 0 { Operator::Min } else { Operator::Max };
        assert_fails(comm, comm.reduce(&mut small, operator), "operator is max, but min");
        let mistyped = match rank {
            0 => comm.reduce(&mut [1i64], Operator::Add),
            _ => comm.sum(&mut [1.0]),
        };
        assert_fails(comm, mistyped, "type is float64, but int64");
        assert_fails(comm, comm.broadcast(&mut small, rank), "root is 1, but 0");
    }
}

/// The start and the count of each rank's box. They come of random cuts, so they form no grid and may be empty.
fn random_boxes(rng: &mut Rng, shape: [usize; 3], ranks: usize) -> Vec<[[usize; 3]; 2]> {
    let mut boxes = vec![[[0; 3], shape]];
    while boxes.len() < ranks {
        let (cut, axis) = (rng.usize(..boxes.len()), rng.usize(..3));
        let ([mut start, mut count], kept) = (boxes[cut], rng.usize(..=boxes[cut][1][axis]));
        boxes[cut][1][axis] = kept;
        (start[axis], count[axis]) = (start[axis] + kept, count[axis] - kept);
        boxes.push([start, count]);
    }
    rng.shuffle(&mut boxes);
    boxes
}

fn points(shape: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    let [_, m, n] = shape;
    (0..shape.iter().product()).map(move |i: usize| [i / n / m, i / n % m, i % n])
}

pub fn a_gather_and_a_scatter_move_any_part(comm: &Communicator) {
    let (shape, number) = ([5, 7, 4], |[i, j, k]: [usize; 3]| (1 + 100 * i + 10 * j + k) as u16);
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let [start, count] = random_boxes(&mut rng, shape, comm.size())[comm.rank()];
        let layout = Layout::new(&shape, &start, &count)
            .and_then(|it| it.with_order([&[2, 0, 1], &[0, 1, 2]][comm.rank() % 2]))
            .and_then(|it| it.with_ghosts(&[(1, 0), (0, 2), (1, 1)])?.with_row_padding(1))
            .unwrap();
        let part =
            shape.map(|n| if seed == 0 { 0..n } else { rng.usize(..=n / 2)..rng.usize(n / 2..=n) });
        let (given, root) = (Some(&part[..]).filter(|_| seed > 0), rng.usize(..comm.size()));
        let is_in_part = |point: &[usize; 3]| (0..3).all(|axis| part[axis].contains(&point[axis]));
        let global = |index: &[usize]| [0, 1, 2].map(|axis| start[axis] + index[axis]);

        let data = layout.tabulate(|index| number(global(index))).unwrap();
        let whole = layout.gather(&data, given, root, comm).unwrap();
        let expected = points(shape).filter(is_in_part).map(number).filter(|_| comm.rank() == root);
        assert_eq!(whole, expected.collect::<Vec<_>>());

        let mut scattered = vec![9999; layout.len()];
        layout.scatter(&whole, &mut scattered, given, root, comm).unwrap();
        let written =
            layout.tabulate(|index| Some(global(index)).filter(is_in_part).map_or(0, number));
        let or_old = |value| if value == 0 { 9999 } else { value };
        assert_eq!(scattered, written.unwrap().into_iter().map(or_old).collect::<Vec<_>>());
    }

    let row = Layout::split(&[comm.size(), 2], &[comm.size()], comm).unwrap();
    let is_last = comm.rank() + 1 == comm.size();
    assert_fails(
        comm,
        row.gather(&[0u8; 2][usize::from(is_last)..], None, 0, comm),
        "the array has 1 elements",
    );
    assert_fails(
        comm,
        row.gather(&[0u8; 2], Some(&[0..1, 1..3]), 0, comm),
        "does not lie in shape",
    );
    assert_fails(comm, row.gather(&[0u8; 2], None, comm.size(), comm), "but the ranks are 0 to");
    assert_fails(
        comm,
        row.scatter(&[0u8], &mut [0; 2], None, 0, comm),
        "the root's array has 1 elements",
    );
}

pub fn any_layout_finds_its_owners(comm: &Communicator) {
    let shape = [5, 7, 4];
    let boxes = random_boxes(&mut Rng::with_seed(7), shape, comm.size() + 1);
    let [start, count] = boxes[comm.rank()];
    let own = Layout::new(&shape, &start, &count).unwrap();
    assert_eq!(own.owner(&start), None);
    let layout =
        own.with_owners(comm).and_then(|it| it.with_ghosts(&[(0, 0), (2, 1), (0, 0)])).unwrap();
    assert_eq!(layout.boxes().unwrap().len(), comm.size());
    for point in points(shape) {
        let holds = |[start, count]: &[[usize; 3]; 2]| {
            (0..3).all(|a| (start[a]..start[a] + count[a]).contains(&point[a]))
        };
        let (owner, [i, j, k]) =
            (boxes[..comm.size()].iter().position(holds), point.map(|i| i as isize));
        assert_eq!(layout.owner(&point), owner);
        assert_eq!(layout.periodic_owner(&[i - 10, j + 7, k], &[true, true, false]), owner);
        assert_eq!(layout.periodic_owner(&[i, j, k - 4], &[true, true, false]), None);
    }
    let centres = (0..count[1] + 3).map(|i| 2.0 * (start[1] + i) as f64 - 3.0);
    assert_eq!(layout.coordinates(1, 14.0, 0.5).unwrap(), centres.collect::<Vec<_>>());
    if comm.size() > 1 {
        assert_fails(comm, Layout::new(&[2], &[0], &[1]).unwrap().with_owners(comm), "both hold");
    }
}

/// A wave of amplitude A adds A² / 2 to the shell of its wavenumber, and one at the Nyquist mode adds A².
pub fn shell_sums_equal_their_definition(comm: &Communicator) {
    let (shape, lengths) = ([8, 9, 12], [TAU, TAU / 2.0, 2.0 * TAU]);
    let mut fft = Fft::<f64>::builder(&shape).norm(Norm::Forward).comm(comm).build().unwrap();
    let [x, y, z] =
        [0, 1, 2].map(|axis| fft.input().coordinates(axis, lengths[axis], 0.0).unwrap());
    let field = fft.input().tabulate(|index| {
        let (x, y, z) = (x[index[0]], y[index[1]], z[index[2]]);
        5.0 + 2.0 * (3.0 * x - 4.0 * y).sin()
            + 4.0 * (x + 2.0 * y + 0.5 * z).cos()
            + 3.0 * (3.0 * z).cos()
    });
    let mut spectrum = fft.allocate_output().unwrap();
    fft.forward(&field.unwrap(), &mut spectrum).unwrap();
    let assert_near = |sums: Vec<f64>, expected: &[f64]| {
        let is_near =
            sums.iter().zip(expected).all(|(sum, expected)| (sum - expected).abs() < 1e-12);
        assert!(is_near && sums.len() == expected.len(), "{sums:?}");
    };
    let sums = |a: &[_], b: &[_], width| fft.shell_sums(a, b, Some(&lengths), width);
    assert_near(
        sums(&spectrum, &spectrum, Some(1.0)).unwrap(),
        &[25.0, 0.0, 8.0, 9.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0],
    );
    let times = |factor: Complex64| spectrum.iter().map(move |mode| mode * factor);
    let twice: Vec<_> = times(1.0.into()).chain(times(1.0.into())).collect();
    let other: Vec<_> = times(Complex64::I).chain(times((-1.0).into())).collect();
    assert_near(sums(&twice, &other, Some(4.0)).unwrap(), &[-25.0, -19.0, 0.0]);
    assert_eq!(sums(&spectrum, &spectrum, None).unwrap().len(), 6);

    assert_fails(comm, sums(&spectrum, &twice, None), "the spectra have");
    assert_fails(comm, sums(&spectrum, &spectrum, Some(1e-9)), "gives more than");
    if comm.size() > 1 {
        assert_fails(
            comm,
            sums(&spectrum, &spectrum, Some(1.0 + comm.rank() as f64)),
            "width is 2, but 1",
        );
    }
}
