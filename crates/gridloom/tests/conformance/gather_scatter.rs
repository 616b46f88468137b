//! Gather-scatter, by ids and by lists.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use gridloom::internal::threads_with_delays;
use gridloom::{
    Communicator, Complex64, Effort, GatherScatter, Method, Operator, Options, Reducible,
    Reduction, Workspace,
};
use gridloom_check::gather_scatter::GatherScatterCase;
use gridloom_check::placed::{Ordered, Placed};

use crate::agreement::assert_fails;
use crate::methods;

fn by(comm: &Communicator, ids: &[i64], method: Method) -> GatherScatter {
    GatherScatter::builder(ids).comm(comm).options(Options::new().method(method)).build().unwrap()
}

/// Applies the plan on its device.
fn apply<T: Reducible>(plan: &mut GatherScatter, values: &mut [T], how: impl Into<Reduction>) {
    let mut placed = Placed::new(plan.device(), values).unwrap();
    plan.ordered().unwrap().apply(&mut placed.within(0), how).unwrap();
    placed.fetch().unwrap();
}

pub fn random_ids_equal_the_serial_reference(comm: &Communicator) {
    let random = &mut Rng::with_seed(comm.size() as u64);
    for method in methods().cycle().take(methods().count() * crate::effort()) {
        let mesh = GatherScatterCase::random(random, comm.size(), 40);
        mesh.check(comm, Options::new().method(method), random, 4).unwrap();
    }
}

pub fn threads_give_the_same_bits(comm: &Communicator) {
    for seed in 0..crate::settings::trials(2) as u64 {
        let random = &mut Rng::with_seed(seed);
        let mesh = GatherScatterCase {
            cap: None,
            ..GatherScatterCase::random(random, comm.size(), 50_000)
        };
        mesh.check(comm, Options::new().threads(3), random, 2).unwrap();
    }
    let pairs: Vec<i64> = (2..100_000).map(|i| i / 2).collect();
    let plan = GatherScatter::builder(&pairs)
        .comm(&Communicator::solo())
        .options(Options::new().threads(3))
        .build()
        .unwrap();
    assert_eq!(plan.threads(), 3);
}

pub fn ids_zeros_and_an_empty_rank(comm: &Communicator) {
    let of_rank = |lists: [&'static [i64]; 3]| lists.get(comm.rank()).copied().unwrap_or_default();
    if comm.size() >= 3 {
        let ids = of_rank([&[1, 2, 2, 0], &[2, 3], &[3, 1]]);
        let (mut plan, mut values) = (by(comm, ids, Method::Auto), vec![1i64; ids.len()]);
        apply(&mut plan, &mut values, Operator::Add);
        assert_eq!(values, of_rank([&[2, 3, 3, 1], &[3, 2], &[2, 2]]));
    }
}

/// Fast ranks begin the next round while slow ones still read the last.
pub fn packing_never_races_with_unpacking(comm: &Communicator) {
    let (rank, mut random) = (comm.rank(), Rng::with_seed(comm.rank() as u64));
    let sum: i64 = (0..comm.size() as u32).map(|rank| 10i64.pow(rank)).sum();
    for method in methods() {
        let mut plan = by(comm, &[i64::MAX], method);
        for round in 1..=if method == Method::Shared { 1000 } else { 100 } {
            if random.u8(..20) == 0 {
                std::thread::sleep(Duration::from_micros(random.u64(..300)));
            }
            let mut value = [round * 10i64.pow(rank as u32)];
            apply(&mut plan, &mut value, Operator::Add);
            assert_eq!(value, [round * sum], "{method}");
        }
    }
}

/// (1e16 + 1) − 1e16 is 0, and any other order gives 1 or 0 on only some ranks.
pub fn every_copy_has_the_same_bits(comm: &Communicator) {
    let (rank, last) = (comm.rank(), comm.size() - 1);
    let odd_nan = f64::from_bits(f64::NAN.to_bits() ^ ((rank as u64) << 63 | rank as u64));
    for method in methods() {
        let mut plan = by(comm, &[5, 6, 7, 7, 8], method);
        for &operator in Operator::ALL {
            let cancelling = [1e16, 1.0, -1e16].get(rank).copied().unwrap_or(0.0);
            let mut values =
                [cancelling, odd_nan, 1.0, 2.0, if rank % 2 == 0 { 0.0 } else { -0.0 }];
            values[3] = if rank == last { f64::NAN } else { 2.0 };
            apply(&mut plan, &mut values, operator);
            let all = comm.all_gather(values.map(f64::to_bits)).unwrap();
            assert!(all.iter().all(|bits| *bits == all[0]), "{method} {operator}");
            assert!(values[1..4].iter().all(|value| value.is_nan()), "{operator}");
            assert!(operator != Operator::Add || last < 2 || values[0] == 0.0);
        }
    }
}

pub fn flags_identities_and_wrapping(_: &Communicator) {
    let mut plan = GatherScatter::builder(&[4, -4, 4, -9, -9, -3, 0])
        .comm(&Communicator::solo())
        .build()
        .unwrap();
    let mut after = |how: Reduction| {
        let mut values = [i32::MAX, 20, 2, 7, 8, 9, 5];
        apply(&mut plan, &mut values, how);
        values
    };
    let wrapped = i32::MIN + 1;
    assert_eq!(after(Operator::Add.into()), [wrapped, wrapped, wrapped, 0, 0, 0, 5]);
    assert_eq!(after(Operator::Mul.into()), [-2, -2, -2, 1, 1, 1, 5]);
    assert_eq!(after(Operator::Min.into()), [2, 2, 2, i32::MAX, i32::MAX, i32::MAX, 5]);
    assert_eq!(after(Operator::Add.transposed()), [wrapped + 20, 20, wrapped + 20, 7, 8, 9, 5]);
    assert_eq!(plan.multiplicity().unwrap(), [3, 3, 3, 2, 2, 1, 1]);
    let unique = GatherScatter::builder(&[-4, 4, 4, -9, -9, 0])
        .comm(&Communicator::solo())
        .unique()
        .build()
        .unwrap();
    assert_eq!(unique.flags(), [true, false, true, false, true, false]);
}

pub fn components_add_no_messages(comm: &Communicator) {
    let (ids, peers): (Vec<i64>, _) = ((1..=100).collect(), comm.size() - 1);
    let mut plan = by(comm, &ids, Method::P2p);
    for components in [1, 3, 2] {
        let mut values = vec![1.0f32; 100 * components];
        apply(&mut plan, &mut values, Operator::Add.interleaved(components));
        assert_eq!(values, vec![comm.size() as f32; 100 * components]);
        let exchange = &plan.report().exchanges[0];
        assert_eq!((exchange.messages, exchange.bytes), (peers, peers * 101 * 4 * components));
    }
}

pub fn lists_equal_their_definition(comm: &Communicator) {
    let (rank, ranks, len) = (comm.rank(), comm.size(), 30);
    let random = &mut Rng::with_seed(7);
    for method in methods() {
        // A sender with its entry, and a receiver with its own. Half the ranks send nothing.
        let mut end = |ranks: usize| (random.usize(..ranks), random.usize(..len));
        let links: Vec<_> = (0..8 * ranks).map(|_| [end(ranks.div_ceil(2)), end(ranks)]).collect();
        let lists = |side: usize| {
            let with =
                |peer| links.iter().filter(move |l| (l[side].0, l[1 - side].0) == (rank, peer));
            Vec::from_iter(
                (0..ranks).rev().map(|p| (p, Vec::from_iter(with(p).map(|l| l[side].1)))),
            )
        };
        let builder = GatherScatter::from_lists(len, lists(0), lists(1)).comm(comm);
        let mut plan = builder.options(Options::new().method(method)).build().unwrap();
        for (how, from) in [(Operator::Add.into(), 0), (Operator::Add.transposed(), 1)] {
            let value = |(rank, index): (usize, usize)| (1000 * rank + index).pow(2) as i64;
            let mut values: Vec<_> = (0..len).map(|index| value((rank, index))).collect();
            let (mut expected, mut sizes) = (values.clone(), vec![1; len]);
            for link in links.iter().filter(|link| link[1 - from].0 == rank) {
                expected[link[1 - from].1] += value(link[from]);
                sizes[link[1 - from].1] += 1;
            }
            apply(&mut plan, &mut values, how);
            assert_eq!(values, expected, "{plan}");
            assert!(from == 1 || plan.multiplicity().unwrap() == sizes);
        }
    }
    let everyone = || (0..ranks).filter(|&peer| peer != rank).map(|peer| (peer, [0]));
    let builder = GatherScatter::from_lists(1, everyone(), everyone());
    let mut value = [[1e16, 1.0, -1e16].get(rank).copied().unwrap_or(0.0)];
    apply(&mut builder.comm(comm).build().unwrap(), &mut value, Operator::Add);
    assert!(ranks < 3 || value == [0.0]);
}

pub fn bad_arguments_are_named(comm: &Communicator) {
    let (rank, last) = (comm.rank(), comm.size() - 1);
    let ids = [3, if rank == last { i64::MIN } else { -i64::MAX }];
    let built = GatherScatter::builder(&ids).comm(comm).build();
    assert_fails(comm, built, "id -9223372036854775808 of entry 1 has no positive counterpart");
    let lists = |sends: &[(usize, &[usize])], receives: &[(usize, &[usize])]| {
        GatherScatter::from_lists(2, sends.to_vec(), receives.to_vec()).comm(comm)
    };
    let beyond = format!("a send list is for rank {0}, but there are only {0}", last + 1);
    assert_fails(comm, lists(&[(last + 1, &[0])], &[]).build(), &beyond);
    assert_fails(comm, lists(&[], &[(0, &[1, 2])]).build(), "has index 2, but there are only 2");
    assert_fails(comm, lists(&[(0, &[0]), (0, &[1])], &[]).build(), "two send lists for rank 0");
    let unexpected = "rank 0 sends 2 entries to rank 0, which expects 0";
    assert_fails(comm, lists(&[(0, &[0, 1])], &[]).build(), unexpected);
    let unsent = format!("rank {last} sends 0 entries to rank 0, which expects 1");
    assert_fails(comm, lists(&[], &[(last, &[0])]).build(), &unsent);
    assert_fails(comm, lists(&[], &[]).unique().build(), "unique needs ids");
    let huge = GatherScatter::from_lists(1 << 32, [(0, []); 0], [(0, []); 0]).comm(comm);
    assert_fails(comm, huge.build(), "at most 4294967294 entries, not 4294967296");
    if last > 0 {
        let builder = GatherScatter::builder(&[1]).comm(comm);
        let built = if rank == last { builder.unique() } else { builder }.build();
        assert_fails(comm, built, "unique is true, but false on rank 0");
        let mut plan = by(comm, &[1], Method::Auto);
        let differing = plan.apply(&mut vec![1.0; 2 + rank], Operator::Add.interleaved(2 + rank));
        assert_fails(comm, differing, "add to 3 float64 an entry, but add to 2 float64 an entry");
        assert_fails(comm, plan.reserve::<f32>(1 + rank), "8 bytes, but 4 bytes on rank 0");
        plan.apply(&mut [1.0], Operator::Add).expect("those were the same on all ranks");
    }

    let mut alone = GatherScatter::builder(&[1, 1]).comm(&Communicator::solo()).build().unwrap();
    let message = |result: gridloom::Result<()>| result.unwrap_err().to_string();
    let short = alone.apply(&mut [1.0; 3], Operator::Add);
    assert_eq!(message(short), "the array has 3 values, but the plan has 2 entries");
    let uneven =
        alone.apply_fields(&mut [&mut [1; 4][..], &mut [1; 2]], Operator::Max.interleaved(2));
    assert_eq!(message(uneven), "array 1 has 2 values, but the plan has 2 entries of 2 components");
    let complex = alone.apply(&mut [Complex64::ONE; 2], Operator::Min);
    assert_eq!(message(complex), "complex128 values can only be added, not combined by min");
    assert!(
        message(alone.apply_fields(&mut [] as &mut [&mut [f32]], Operator::Add)).ends_with("not 0")
    );
    let refused = alone.start(vec![4], Operator::Add).unwrap_err();
    assert_eq!(refused.arrays, [4]);
}

pub fn a_start_folds_the_local_groups_and_waits_for_nobody(comm: &Communicator) {
    let own = 2 + comm.rank() as i64;
    for method in methods() {
        let mut plan = by(comm, &[1, own, own], method);
        let mut values = [1, 2, 3];
        if comm.rank() == 0 {
            let pointer = &raw mut values[..];
            // SAFETY: the plan only uses the array during calls, and none is made while it is read.
            let started = unsafe {
                plan.start_raw_fields(&[pointer], Operator::Add).map(|()| (*pointer).to_vec())
            };
            assert_eq!(started.unwrap(), [1, 5, 5]);
            let wider = plan.apply(&mut [0.0; 9], Operator::Add.interleaved(3));
            assert!(wider.unwrap_err().to_string().contains("in flight already"));
            comm.barrier().and_then(|()| plan.finish()).unwrap();
        } else {
            comm.barrier().and_then(|()| plan.apply(&mut values, Operator::Add)).unwrap();
        }
        assert_eq!(values, [comm.size() as i32, 5, 5]);
    }
}

pub fn wider_values_can_be_reserved_in_a_borrowed_workspace(comm: &Communicator) {
    let (workspace, ids): (_, Vec<i64>) = (Workspace::borrowing(), (1..=500).collect());
    let builder = GatherScatter::builder(&ids).comm(comm).workspace(&workspace);
    let mut plan = builder.options(Options::new().method(Method::Crystal)).build().unwrap();
    plan.reserve::<Complex64>(2).unwrap();
    let mut values = [Complex64::I; 1000];
    let run = || plan.apply(&mut values, Operator::Add.interleaved(2));
    workspace.lend(&mut vec![0u8; workspace.bytes()], run).unwrap();
    assert_eq!(values, [Complex64::I * comm.size() as f64; 1000]);
}

pub fn tuning_tries_each_method_once_and_is_saved(comm: &Communicator) {
    crate::files::in_folder(comm, |folder| tune_and_load(comm, folder));
}

fn tune_and_load(comm: &Communicator, folder: &Path) {
    let options = Options::new().effort(Effort::Measure).tuning_file(folder.join("tuning.json"));
    let build =
        |ids| GatherScatter::builder(ids).comm(comm).options(options.clone()).build().unwrap();
    let mut plan = build(&[1, -2]);
    let tried: Vec<_> = plan.report().trials.into_iter().map(|trial| trial.candidate).collect();
    let expected = methods().map(|method| format!("{method}, plain, packing"));
    assert_eq!(tried, Vec::from_iter(expected.filter(|_| comm.size() > 1)));
    let chosen = plan.report().exchanges[0].method;
    let mut values = [1i64; 6];
    plan.apply(&mut values, Operator::Add.interleaved(3)).unwrap();
    assert_eq!(values, [[comm.size() as i64; 3], [0; 3]].concat()[..]);
    assert_eq!(plan.report().exchanges[0].method, chosen, "growing keeps the choice");
    assert_eq!(build(&[1, -2]).report().was_loaded, comm.size() > 1);
    assert!(!build(&[1, 2, 3]).report().was_loaded);
}

/// Rank 1 differs from the others in one run. Each case has what the error says.
pub fn ranks_that_differ_in_a_run_get_an_error() -> Result<(), gridloom_testkit::Missing> {
    type Run = fn(&mut GatherScatter, usize) -> gridloom::Result<()>;
    let cases: [(Run, &str); 5] = [
        (
            |plan, len| plan.apply(&mut vec![1.0; len + 1], Operator::Add),
            "values, but the plan has",
        ),
        (|plan, len| plan.apply(&mut vec![1.0; len], Operator::Max), "applied max to float64"),
        (|plan, len| plan.apply(&mut vec![1i64; len], Operator::Add), "applied add to int64"),
        (|plan, len| plan.apply(&mut vec![1f32; len], Operator::Add), ""),
        (
            |plan, len| plan.apply(&mut vec![Complex64::I; len], Operator::Add),
            "rank 1 is in a gather-scatter by ids (plan 1, applying add to complex128)",
        ),
    ];
    for method in methods() {
        // Only the first and the last show on a rank that shares nothing.
        let all = cases.iter().map(|case| (case, 40)).chain([(&cases[0], 0), (&cases[4], 0)]);
        for (&(odd_run, expected), odd_len) in all {
            let results = threads_with_delays(4, 0, |comm| {
                let ids: Vec<i64> = (1..=if comm.rank() == 1 { odd_len } else { 40 }).collect();
                let builder = GatherScatter::builder(&ids).comm(comm);
                let mut plan = builder.options(Options::new().method(method)).build()?;
                match comm.rank() {
                    1 => odd_run(&mut plan, ids.len()),
                    _ => plan.apply(&mut [1.0; 40], Operator::Add),
                }
                .and_then(|()| comm.barrier())
            });
            for result in results.unwrap() {
                let error = result.unwrap_err().to_string();
                assert!(error.contains(expected), "{method}: {error}");
            }
        }
    }
    let mistaken = Communicator::threads(2, |comm| {
        let mut plan = by(comm, &Vec::from_iter(1..=100_000), Method::Auto);
        plan.apply(&mut vec![1.0; 100_000], Operator::Add.interleaved(100_000))
    });
    let opposed = threads_with_delays(2, 0, |comm| {
        let mut plan = by(comm, &[[1, 2], [-1, 2]][comm.rank()], Method::Auto);
        plan.apply(&mut [1.0; 2], [Operator::Add.into(), Operator::Add.transposed()][comm.rank()])
    });
    for (results, expected) in
        [(mistaken, "the array has 100000 values"), (opposed, "(plan 1, transposed)")]
    {
        for error in results.unwrap().into_iter().map(Result::unwrap_err) {
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
    Ok(())
}
