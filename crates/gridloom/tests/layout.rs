//! Layouts as users see them.

use gridloom::{Communicator, Layout};

#[test]
fn sizes_are_64_bit_and_need_no_memory() {
    let solo = Communicator::solo();
    assert_eq!(Layout::split(&[2048; 3], &[1], &solo).unwrap().len(), 1 << 33);
    let overflowing = Layout::split(&[1 << 22; 3], &[1], &solo).unwrap_err();
    assert!(overflowing.to_string().contains("too many elements"));
    let huge = Layout::split(&[1 << 18; 3], &[1], &solo).unwrap();
    assert!(huge.zeros::<f64>().unwrap_err().to_string().contains("cannot allocate"));
}

#[test]
fn each_start_is_the_previous_start_plus_its_count() {
    let boxes = Communicator::threads(5, |comm| {
        let layout = Layout::split(&[3], &[5], comm).unwrap();
        assert_eq!(layout.view(&layout.zeros::<f32>().unwrap()).unwrap().shape(), layout.count());
        (layout.start()[0], layout.count()[0])
    });
    assert_eq!(boxes.unwrap(), [(0, 0), (0, 0), (0, 1), (1, 1), (2, 1)]);
}

#[test]
fn a_view_skips_the_ghosts_and_is_in_logical_order() {
    let layout = Layout::new(&[9, 9], &[4, 4], &[2, 3]).unwrap();
    let layout = layout.with_ghosts(&[(1, 0), (2, 1)]).unwrap().with_order(&[1, 0]).unwrap();
    assert_eq!((layout.len(), layout.strides()), (18, &[1, 3][..]));
    let data: Vec<usize> = (0..18).collect();
    let view = layout.view(&data).unwrap();
    assert_eq!(view.iter().copied().collect::<Vec<_>>(), [7, 10, 13, 8, 11, 14]);
    assert!(layout.view(&data[1..]).unwrap_err().to_string().contains("has 17 elements"));
}

#[test]
fn only_a_whole_division_knows_owners() {
    let split = Layout::split(&[4, 4], &[], &Communicator::solo()).unwrap();
    assert_eq!(
        [split.owner(&[3, 3]), split.owner(&[4, 0]), split.owner(&[0])],
        [Some(0), None, None]
    );
    let own = Layout::new(&[4, 4], &[0, 0], &[4, 4]).unwrap();
    assert_eq!((own.owner(&[0, 0]), own.boxes()), (None, None));
}

#[test]
fn bad_boxes_are_refused() {
    let message = |result: gridloom::Result<Layout>| result.unwrap_err().to_string();
    assert!(message(Layout::new(&[4], &[3], &[2])).contains("does not lie in"));
    assert!(message(Layout::new(&[4], &[usize::MAX], &[2])).contains("does not lie in"));
    assert!(message(Layout::new(&[4, 4], &[0], &[2])).contains("does not lie in"));
    let line = || Layout::new(&[4], &[0], &[4]).unwrap();
    assert!(message(line().with_order(&[1])).contains("each of the 1 axes"));
    assert!(message(line().with_ghosts(&[])).contains("a pair of widths"));
    assert!(message(line().with_ghosts(&[(usize::MAX, 1)])).contains("too wide"));
}
