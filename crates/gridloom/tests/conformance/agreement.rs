//! Collective calls succeed on all ranks or fail on all, with one message.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gridloom::{
    Communicator, Compression, Effort, Error, ErrorKind, Fft, FftBuilder, Layout, Method, Norm,
    Options, Redistribute, RedistributeBuilder, Result, Schedule, Workspace,
};

/// Every rank must have the same error, and it must say `expected`.
#[track_caller]
pub fn assert_fails(comm: &Communicator, result: Result<impl Debug>, expected: &str) -> ErrorKind {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(expected), "{error:?} lacks {expected:?}");
    assert_same_on_all(comm, &error.to_string());
    error.kind()
}

#[track_caller]
pub fn assert_same_on_all(comm: &Communicator, text: &str) {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
    assert_eq!(comm.all_gather(hash).unwrap(), vec![hash; comm.size()], "{text}");
}

pub fn collectives_deliver_in_rank_order(comm: &Communicator) {
    let value = |rank: usize| [rank as u16, 7, 1000 - rank as u16];
    let expected: Vec<_> = (0..comm.size()).map(value).collect();
    assert_eq!(comm.all_gather(value(comm.rank())).unwrap(), expected);
    let (mut sums, ranks) =
        ([1.0, comm.rank() as f64, 0.1 * comm.rank() as f64], comm.size() as f64);
    comm.sum(&mut sums).and(comm.sum(&mut [])).unwrap();
    assert_eq!(sums[..2], [ranks, ranks * (ranks - 1.0) / 2.0]);
    assert_same_on_all(comm, &sums[2].to_string());
    if comm.size() > 1 {
        assert_fails(
            comm,
            comm.sum(&mut sums[..comm.rank().min(2)]),
            "number of values is 1, but 0",
        );
    }
    for culprit in 0..comm.size() {
        let own = Error::new(ErrorKind::File, "no mesh");
        let result = comm.agree(if comm.rank() == culprit { Err(own) } else { Ok(()) });
        assert_eq!(assert_fails(comm, result, "no mesh"), ErrorKind::File);
    }
}

pub fn one_differing_rank_gives_one_error_on_all(comm: &Communicator) {
    type Change = fn(FftBuilder<f64>) -> FftBuilder<f64>;
    let changes: [(Change, &str); 10] = [
        (|_| Fft::builder(&[8, 9]), "shape is [8, "),
        (|_| Fft::builder(&[]), "shape is "),
        (|b| b.options(Options::new().method(Method::P2p)), "method is "),
        (|b| b.options(Options::new().max_message_bytes(64)), "max_message_bytes is "),
        (|b| b.options(Options::new().threads(0)), "threads must be at least 1"),
        (|b| b.norm(Norm::Ortho), "norm is "),
        (|b| b.grid(&[99]), "grid is "),
        (|b| b.whole_axes(&[1]), "whole_axes is "),
        (|b| b.output_like_input(), "output_like_input is "),
        (|b| b.input(&Layout::new(&[8, 8], &[0, 0], &[8, 8]).unwrap()), "the input's shape is "),
    ];
    for culprit in [0, comm.size() - 1].into_iter().filter(|_| comm.size() > 1) {
        let usual = || Fft::<f64>::builder(&[8, 8]);
        for (change, expected) in changes {
            let builder = if comm.rank() == culprit { change(usual()) } else { usual() };
            let kind = assert_fails(comm, builder.comm(comm).build(), expected);
            assert_eq!(kind, ErrorKind::InvalidArgument);
        }
        let result = match comm.rank() == culprit {
            true => Fft::<f32>::builder(&[8, 8]).comm(comm).build().map(drop),
            false => usual().comm(comm).build().map(drop),
        };
        assert_fails(comm, result, "dtype is float");
    }
}

pub fn one_differing_rank_fails_a_redistribution_on_all(comm: &Communicator) {
    type Change = fn(RedistributeBuilder<f64>) -> RedistributeBuilder<f64>;
    let changes: [(Change, &str); 13] = [
        (|_| Redistribute::transpose(&[8, 9], 1, 0), "shape is [8, "),
        (|_| Redistribute::transpose(&[8, 8], 0, 1), "the operation is a transpose from axis "),
        (|b| b.grid(&[99]), "grid is "),
        (|b| b.fields(2), "fields is "),
        (|b| b.in_place(), "in_place is "),
        (|b| b.compression(Compression::Lossless), "compression is "),
        (|b| b.workspace(&Workspace::borrowing()), "workspace is "),
        (|b| b.options(Options::new().method(Method::Rma)), "method is "),
        (|b| b.options(Options::new().allowed_methods(&[Method::Rma, Method::P2p])), "method is "),
        (|b| b.options(Options::new().schedule(Schedule::Plain)), "schedule is "),
        (|b| b.options(Options::new().effort(Effort::Patient)), "effort is "),
        (|b| b.options(Options::new().tuning_file("a")), "tuning_file is "),
        (|b| b.options(Options::new().allowed_methods(&[])), "at least one method"),
    ];
    let usual = || Redistribute::<f64>::transpose(&[8, 8], 1, 0);
    for culprit in [0, comm.size() - 1].into_iter().filter(|_| comm.size() > 1) {
        for (change, expected) in changes {
            let builder = if comm.rank() == culprit { change(usual()) } else { usual() };
            assert_fails(comm, builder.comm(comm).build(), expected);
        }
        let result = match comm.rank() == culprit {
            true => Fft::<f64>::builder(&[8, 8]).comm(comm).build().map(drop),
            false => usual().comm(comm).build().map(drop),
        };
        assert_fails(comm, result, "the operation is ");
    }
}

pub fn bad_layouts_and_transposes_are_named(comm: &Communicator) {
    let slab = Layout::split(&[8, 8], &[comm.size()], comm).unwrap();
    let nothing = Layout::new(&[8, 8], &[0, 0], &[0, 0]).unwrap();
    let fft = || Fft::<f64>::builder(&[8, 8]).comm(comm);
    for (builder, expected) in [
        (fft().output(&slab), "the output has shape [8, 8], but must have [8, 5]"),
        (fft().input(&nothing), "no rank holds [0..8, 0..8] of the input"),
        (fft().input(&slab).order(&[1, 0]), "cannot be given together"),
        (fft().output(&slab).output_like_input(), "cannot be given together"),
        (fft().output(&slab).output_order(&[1, 0]), "output_order cannot be given together"),
    ] {
        assert_fails(comm, builder.build(), expected);
    }
    let transpose = Redistribute::<u8>::transpose;
    for (builder, expected) in [
        (transpose(&[8], 0, 0), "at least 2 axes"),
        (transpose(&[8, 8], 0, 2), "names an axis"),
        (transpose(&[8, 8], 0, 1).grid(&[1, comm.size()]), "split only 1"),
        (transpose(&[8, 8], 0, 1).grid(&[99]), "needs 99 ranks"),
        (transpose(&[8, 8], 0, 1).fields(0), "fields must be 1 to"),
        (Redistribute::builder(&slab, &slab).grid(&[1]), "cannot be given together"),
    ] {
        assert_fails(comm, builder.comm(comm).build(), expected);
    }
    assert_fails(comm, Redistribute::<()>::builder(&slab, &slab).comm(comm).build(), "one byte");
}

pub fn bad_arguments_are_named(comm: &Communicator) {
    let plan = |shape: &[usize]| Fft::<f64>::builder(shape).comm(comm);
    let ranks = comm.size();
    let cases = [
        (plan(&[]), "1 to 8 axes, not 0"),
        (plan(&[2; 9]), "1 to 8 axes, not 9"),
        (plan(&[4, 0]), "at least one point"),
        (plan(&[1 << 32, 1 << 32]), "too many elements"),
        (plan(&[1 << 50]), "cannot allocate"),
        (plan(&[1 << 17; 3]), "cannot allocate"),
        (plan(&[4, 4]).grid(&[ranks, 2]), &format!("needs {} ranks", 2 * ranks)),
        (plan(&[4, 4]).grid(&[ranks, 0]), "needs 0 ranks"),
        (plan(&[4, 4]).grid(&[ranks, 1, 1]), "has 3 axes, but the array has 2"),
        (plan(&[4, 4]).order(&[0, 0]), "each of the 2 axes once"),
        (plan(&[4, 4]).whole_axes(&[2]), "names an axis"),
        (plan(&[4, 4]).options(Options::new().max_message_bytes(1 << 31)), "the limit is"),
    ];
    for (builder, expected) in cases {
        assert_fails(comm, builder.build(), expected);
    }
    if ranks > 1 {
        let torn = plan(&[4, 4]).grid(&[ranks]).output_like_input().whole_axes(&[0]);
        assert_fails(comm, torn.build(), "cannot both");
    }
}
