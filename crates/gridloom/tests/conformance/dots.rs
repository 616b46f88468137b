//! A gather-scatter's dot products, against sums over each id's first unflagged entry.

use std::collections::HashMap;

use fastrand::Rng;
use gridloom::{
    Communicator, Complex32, Complex64, GatherScatter, Operator, Options, Reducible, Reduction,
    Sample,
};
use gridloom_check::gather_scatter::GatherScatterCase;
use gridloom_check::numbers::scrambled;
use gridloom_check::placed::{Ordered, Placed};

use crate::agreement::{assert_fails, assert_same_on_all};
use crate::methods;

/// The rank and the index of each entry that counts.
fn counted(ids: &[Vec<i64>]) -> Vec<(usize, usize)> {
    let entries =
        ids.iter().enumerate().flat_map(|(rank, ids)| (0..ids.len()).map(move |i| (rank, i)));
    let (mut first, mut found) = (HashMap::new(), Vec::new());
    for (rank, index) in entries {
        match ids[rank][index] {
            0 => found.push((rank, index)),
            id => {
                let best = first.entry(id.abs()).or_insert((id < 0, rank, index));
                *best = (id < 0, rank, index).min(*best);
            }
        }
    }
    found.extend(first.into_values().map(|(_, rank, index)| (rank, index)));
    found
}

fn plan(comm: &Communicator, mesh: &GatherScatterCase, options: Options) -> GatherScatter {
    let builder = GatherScatter::builder(&mesh.ids[comm.rank()]).comm(comm).options(options);
    if mesh.unique { builder.unique() } else { builder }.build().unwrap()
}

fn dot<T: Sample>(
    plan: &mut GatherScatter,
    [mut a, mut b]: [Vec<T>; 2],
    components: usize,
) -> T::Double {
    let [mut a, mut b] = [&mut a, &mut b].map(|it| Placed::new(plan.device(), it).unwrap());
    plan.ordered().unwrap().dot_interleaved(&a.within(0), &b.within(0), components).unwrap()
}

/// Small whole numbers make every sum exact. The entries that do not count hold NaN.
pub fn products_equal_their_definition(comm: &Communicator) {
    let random = &mut Rng::with_seed(comm.size() as u64);
    for (method, entries) in methods().zip([3, 40, 700].into_iter().cycle()) {
        let mesh = GatherScatterCase::random(random, comm.size(), entries);
        let (mut plan, counted) =
            (plan(comm, &mesh, Options::new().method(method)), counted(&mesh.ids));
        for components in [1, 3] {
            let value = |array: usize, rank, place| {
                let [re, im] =
                    [0, 1].map(|part| (scrambled([array, part, rank, place]) % 19) as f64 - 9.0);
                Complex64::new(re, im)
            };
            let places = || {
                let of_entry = |&(rank, index): &(usize, usize)| {
                    (index * components..(index + 1) * components).map(move |place| (rank, place))
                };
                counted.iter().flat_map(of_entry)
            };
            let mut arrays = [(); 2]
                .map(|()| vec![Complex64::new(f64::NAN, 0.0); plan.flags().len() * components]);
            let (mut real, mut complex) = (0.0, Complex64::ZERO);
            for (rank, place) in places() {
                let [a, b] = [0, 1].map(|array| value(array, rank, place));
                (real, complex) = (real + a.re * b.re, complex + a.conj() * b);
                if rank == comm.rank() {
                    (arrays[0][place], arrays[1][place]) = (a, b);
                }
            }
            fn each<T>(arrays: &[Vec<Complex64>; 2], convert: fn(&Complex64) -> T) -> [Vec<T>; 2] {
                arrays.each_ref().map(|array| array.iter().map(convert).collect())
            }
            let single = |z: &Complex64| Complex32::new(z.re as f32, z.im as f32);
            assert_eq!(dot(&mut plan, each(&arrays, |z| z.re), components), real);
            assert_eq!(dot(&mut plan, each(&arrays, |z| z.re as f32), components), real);
            assert_eq!(dot(&mut plan, each(&arrays, single), components), complex);
            assert_eq!(dot(&mut plan, arrays, components), complex);
        }
    }
}

/// The values after `how`, and their product with `other`, in one call or in two.
fn applied<T: Sample + Reducible>(
    plan: &mut GatherScatter,
    [mut values, mut other]: [Vec<T>; 2],
    how: Reduction,
    is_fused: bool,
) -> (Vec<T>, T::Double) {
    let [mut placed, mut other] =
        [&mut values, &mut other].map(|it| Placed::new(plan.device(), it).unwrap());
    let product = if is_fused {
        plan.ordered().unwrap().apply_dot(&mut placed.within(0), how, &other.within(0))
    } else {
        plan.ordered().unwrap().apply(&mut placed.within(0), how).unwrap();
        plan.ordered().unwrap().dot_interleaved(&placed.within(0), &other.within(0), how.components)
    };
    (placed.fetch().unwrap().to_vec(), product.unwrap())
}

/// A chain of 512-point elements, whose local groups take several slices. Its ends lie on other ranks.
fn chain(ranks: usize, elements: usize) -> GatherScatterCase {
    let id = |element: usize, point: usize| {
        let id = 1 + (256 * element + point) as i64;
        if (element + point).is_multiple_of(97) { -id } else { id }
    };
    // Neighbouring elements lie far apart in the array.
    let of_rank = |rank: usize| {
        let element = |place: usize| rank * elements + place * 37 % elements;
        (0..512 * elements).map(|entry| id(element(entry / 512), entry % 512)).collect()
    };
    GatherScatterCase { ids: (0..ranks).map(of_rank).collect(), unique: false, cap: None }
}

pub fn a_fused_product_has_the_bits_of_two_calls(comm: &Communicator) {
    let random = &mut Rng::with_seed(comm.size() as u64);
    let is_host = crate::settings::device() == gridloom::Device::Cpu;
    for mesh in [
        GatherScatterCase::random(random, comm.size(), 300),
        chain(comm.size(), if is_host { 800 } else { 8 }),
    ] {
        let mut plans = [1, 2].map(|threads| plan(comm, &mesh, Options::new().threads(threads)));
        for how in [Operator::Add.into(), Operator::Add.transposed(), Operator::Max.interleaved(2)]
        {
            let random = &mut Rng::with_seed(comm.rank() as u64);
            let len = plans[0].flags().len() * how.components;
            let arrays = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| random.f64() + 0.5)));
            let (values, product) = applied(&mut plans[0], arrays.clone(), how, false);
            assert_same_on_all(comm, &format!("{product:?}"));
            for plan in &mut plans {
                let (fused_values, fused) = applied(plan, arrays.clone(), how, true);
                assert!(
                    fused_values == values && fused == product,
                    "{how:?}: {fused} for {product}"
                );
            }
        }
    }
}

pub fn bad_arguments_are_named(comm: &Communicator) {
    let mut lists =
        GatherScatter::from_lists(1, [(0, []); 0], [(0, []); 0]).comm(comm).build().unwrap();
    assert_fails(comm, lists.dot(&[1.0], &[1.0]), "a dot product needs ids");
    let mut plan = GatherScatter::builder(&[7]).comm(comm).build().unwrap();
    if comm.size() > 1 {
        let product =
            if comm.rank() == 0 { plan.dot(&[1f32], &[1f32]) } else { plan.dot(&[1.0], &[1.0]) };
        assert_fails(comm, product, "of different values: float32 and float64");
    }
    assert_eq!(plan.dot(&[2.0], &[3.0]).unwrap(), 6.0);

    let mut alone = GatherScatter::builder(&[1, 1]).comm(&Communicator::solo()).build().unwrap();
    let mut values = [1.0, 2.0];
    let short = alone.apply_dot(&mut values, Operator::Add, &[1.0]).unwrap_err();
    assert_eq!(short.to_string(), "the second array has 1 values, but the plan has 2 entries");
    assert_eq!(values, [1.0, 2.0]);
    let pending = alone.start(vec![1.0, 2.0], Operator::Add).unwrap();
    assert!(alone.dot(&values, &values).unwrap_err().to_string().contains("in flight"));
    pending.finish().unwrap();
}
