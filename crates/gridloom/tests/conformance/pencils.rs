//! Plans of pencils: their boxes against the definition, and their transposes bit for bit.

use bytemuck::Pod;
use gridloom::{Communicator, Complex64, Options, Pencil, Pencils, Redistribute, Remainder};
use gridloom_check::points;

use crate::agreement::assert_fails;
use crate::{methods, run_placed};

/// The start and the count of each part, when parts of the `remainder` get one point more.
fn parts(points: usize, parts: usize, remainder: Remainder) -> Vec<(usize, usize)> {
    let mut counts = vec![points / parts; parts];
    counts[..points % parts].iter_mut().for_each(|count| *count += 1);
    if remainder == Remainder::Last {
        counts.reverse();
    }
    (0..parts).map(|part| (counts[..part].iter().sum(), counts[part])).collect()
}

fn assert_moves<T: Pod>(plan: &mut Redistribute<T>) {
    let (mut source, mut target) =
        (plan.allocate_source().unwrap(), plan.allocate_target().unwrap());
    points::fill(plan.source(), &mut source, 0);
    run_placed(plan, &source, &mut target);
    points::verify(plan.target(), &target, 0).unwrap();
}

pub fn every_grid_has_its_boxes_and_transposes(comm: &Communicator) {
    let (rank, ranks) = (comm.rank(), comm.size());
    let grids =
        (1..=ranks).filter(|rows| ranks.is_multiple_of(*rows)).map(|rows| [rows, ranks / rows]);
    let cases =
        [([10, 7, 9], Remainder::Last, [0, 1, 2]), ([5, 2, 3], Remainder::First, [2, 1, 0])];
    let mut methods = methods().cycle().skip(ranks);
    for (grid, (shape, remainder, order)) in grids.flat_map(|grid| cases.map(|case| (grid, case))) {
        let builder = Pencils::builder(&shape).grid(&grid).remainder(remainder).order(&order);
        let options = Options::new().method(methods.next().unwrap());
        let mut pencils = builder.options(options).comm(comm).build().unwrap();
        let coordinates = [rank / grid[1], rank % grid[1]];
        for (pencil, split) in [(Pencil::X, [1, 2]), (Pencil::Y, [0, 2]), (Pencil::Z, [0, 1])] {
            let mut expected = shape.map(|points| (0, points));
            for (along, axis) in split.into_iter().enumerate() {
                expected[axis] = parts(shape[axis], grid[along], remainder)[coordinates[along]];
            }
            let layout = pencils.layout(pencil);
            assert_eq!(
                [layout.start(), layout.count()],
                [expected.map(|it| it.0), expected.map(|it| it.1)]
            );
            assert_eq!(layout.order(), order);
            assert!(layout.is_empty() || layout.owner(layout.start()) == Some(rank));
        }
        for (&from, &to) in Pencil::ALL.iter().zip(Pencil::ALL.iter().cycle().skip(1)) {
            let mut real = pencils.between::<f32>(from, to).unwrap();
            assert_eq!(real.target().start(), pencils.layout(to).start());
            assert_moves(&mut real);
            // The workspace grows for this type, and must go on serving the other.
            if from == Pencil::Y {
                assert_moves(&mut pencils.between::<Complex64>(to, from).unwrap());
            }
            assert_moves(&mut pencils.between::<f32>(to, from).unwrap());
        }
    }
}

pub fn the_plan_chooses_what_the_grid_leaves_open(comm: &Communicator) {
    let ranks = comm.size();
    let grid = |shape: [usize; 3], given: [usize; 2]| {
        Pencils::builder(&shape).grid(&given).comm(comm).build().unwrap().grid().to_vec()
    };
    assert_eq!(grid([64, 64, 64], [1, 0]), [1, ranks]);
    assert_eq!(grid([64, 64, 64], [0, 1]), [ranks, 1]);
    // Any other grid leaves ranks without points.
    assert_eq!(grid([1, 420, 420], [0, 0]), [1, ranks]);
    assert_eq!(grid([420, 420, 1], [0, 0]), [ranks, 1]);
}

pub fn a_transpose_takes_both_orders(comm: &Communicator) {
    let builder = || Redistribute::<u32>::transpose(&[10, 7, 9], 2, 0).comm(comm);
    let mut plan = builder().order(&[1, 2, 0]).output_order(&[0, 1, 2]).build().unwrap();
    assert_eq!([plan.source().order(), plan.target().order()], [[1, 2, 0], [0, 1, 2]]);
    assert_moves(&mut plan);
    assert_moves(&mut plan.reversed().unwrap());
    assert_fails(comm, builder().output_order(&[0, 1]).build(), "order [0, 1]");
    let between = Redistribute::<u32>::builder(plan.source(), plan.target()).order(&[0, 1, 2]);
    assert_fails(
        comm,
        between.comm(comm).build(),
        "an order cannot be given together with layouts",
    );
}

pub fn bad_arguments_are_named(comm: &Communicator) {
    let (is_last, ranks) = (comm.rank() + 1 == comm.size(), comm.size());
    let builder = || Pencils::builder(&[4, 5, 6]).comm(comm);
    assert_fails(comm, Pencils::builder(&[4, 5]).comm(comm).build(), "pencils need 3 axes");
    assert_fails(comm, builder().grid(&[ranks]).build(), "must have two entries");
    let too_large = format!("grid [{ranks}, 2] does not fit the job's {ranks} ranks");
    assert_fails(comm, builder().grid(&[ranks, 2]).build(), &too_large);
    assert_fails(comm, builder().order(&[0, 1, 1]).build(), "order [0, 1, 1]");
    assert_fails(comm, builder().fields(0).build(), "fields must be 1 to");
    if ranks > 1 {
        let remainder = if is_last { Remainder::First } else { Remainder::Last };
        assert_fails(comm, builder().remainder(remainder).build(), "remainder is first, but last");
        let mut pencils = builder().build().unwrap();
        let other = pencils.between::<f32>(Pencil::Y, if is_last { Pencil::Z } else { Pencil::X });
        assert_fails(
            comm,
            other,
            "the y and z pencils, but a transpose of f32 between the x and y",
        );
        let mistyped = match is_last {
            true => pencils.between::<i32>(Pencil::X, Pencil::Y).map(drop),
            false => pencils.between::<f32>(Pencil::X, Pencil::Y).map(drop),
        };
        assert_fails(comm, mistyped, "of i32 between the x and y pencils, but a transpose of f32");
    }
    let same =
        builder().comm(&Communicator::solo()).build().unwrap().between::<u8>(Pencil::Y, Pencil::Y);
    assert_eq!(same.unwrap_err().to_string(), "a transpose needs two pencils, but both are y");
}
