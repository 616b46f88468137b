//! Draws the decomposition of each pass of an FFT: the array as a cuboid, with a colour for each rank.
//!
//! All text in the picture is numbers and fixed words, so nothing needs escaping.

use gridloom::Layout;
use gridloom::internal::{Preview, PreviewStage};

/// The width and the height of one pass's panel, in pixels.
const WIDTH: f64 = 340.0;
const HEIGHT: f64 = 390.0;
/// The pixels of the array's longest axis, and the fewest that any other axis gets.
const SIDE: f64 = 190.0;
const LEAST_SIDE: f64 = 45.0;
/// Where one step along each drawn axis leads: down, back and right.
const DIRECTIONS: [(f64, f64); 3] = [(0.0, 1.0), (0.42, -0.32), (1.0, 0.0)];
/// Finer stripes than this many along an axis could not be told apart.
const MOST_STRIPES: usize = 48;

pub fn decompositions(preview: &Preview) -> String {
    let width = WIDTH * preview.stages.len() as f64;
    let axes = drawn_axes(preview);
    let panels = preview.stages.iter().enumerate().map(|(index, stage)| {
        format!(
            "<g transform=\"translate({} 0)\">\n{}</g>\n",
            WIDTH * index as f64,
            panel(index, stage, axes)
        )
    });
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{HEIGHT}\" \
         viewBox=\"0 0 {width} {HEIGHT}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
        panels.collect::<String>()
    )
}

/// The array's axes that are drawn down, back and right. Of more than three, split ones come first.
fn drawn_axes(preview: &Preview) -> [Option<usize>; 3] {
    let mut axes: Vec<usize> = (0..preview.stages[0].grid.len()).collect();
    axes.sort_by_key(|&axis| preview.stages.iter().all(|stage| stage.grid[axis] == 1));
    axes.truncate(3);
    axes.sort_unstable();
    match axes[..] {
        [down, back, right] => [Some(down), Some(back), Some(right)],
        [down, right] => [Some(down), None, Some(right)],
        _ => [None, None, Some(0)],
    }
}

/// The array in one panel.
struct Cuboid<'a> {
    layout: &'a Layout,
    axes: [Option<usize>; 3],
    /// Along each drawn axis: the first index of each stripe, then the length.
    borders: [Vec<usize>; 3],
    /// The length of each drawn axis, in pixels.
    sides: [f64; 3],
}

fn panel(index: usize, stage: &PreviewStage, axes: [Option<usize>; 3]) -> String {
    let (layout, boxes) = (&stage.layout, stage.layout.boxes().unwrap_or_default());
    let length = |axis: Option<usize>| axis.map_or(1, |axis| layout.shape()[axis]);
    let mut is_coarse = false;
    let borders = axes.map(|axis| {
        let mut starts: Vec<usize> =
            boxes.iter().map(|ranges| axis.map_or(0, |a| ranges[a].start)).collect();
        starts.sort_unstable();
        starts.dedup();
        let step = starts.len().div_ceil(MOST_STRIPES);
        is_coarse |= step > 1;
        starts.into_iter().step_by(step).chain([length(axis)]).collect()
    });
    let longest = axes.map(length).into_iter().max().unwrap_or(1) as f64;
    let mut sides = axes.map(|axis| (SIDE * length(axis) as f64 / longest).max(LEAST_SIDE));
    if axes[1].is_none() {
        sides[1] = 0.0;
    }
    let cuboid = Cuboid { layout, axes, borders, sides };

    let grid: Vec<_> = stage.grid.iter().map(usize::to_string).collect();
    let mut picture = text(
        (30.0, 24.0),
        &format!("pass {}: axes {:?}", index + 1, stage.axes),
        "font-weight=\"bold\"",
    );
    picture += &text(
        (30.0, 44.0),
        &format!("grid {}, imbalance {:.3}", grid.join("x"), stage.imbalance),
        "",
    );
    picture += &cuboid.face(1, false, 72);
    if axes[1].is_some() {
        picture += &(cuboid.face(0, false, 82) + &cuboid.face(2, true, 60));
    }
    let (end, middle) = (1.0, 0.5);
    let labels = [
        ([middle, 0.0, 0.0], (-8.0, 0.0), -90),
        ([end, middle, end], (12.0, 14.0), -37),
        ([end, 0.0, middle], (0.0, 18.0), 0),
    ];
    for (axis, (at, (dx, dy), angle)) in
        axes.into_iter().zip(labels).filter_map(|(a, l)| Some((a?, l)))
    {
        let (x, y) = cuboid.project(at);
        let place = format!(
            "text-anchor=\"middle\" transform=\"translate({:.1} {:.1}) rotate({angle})\"",
            x + dx,
            y + dy
        );
        picture += &text((0.0, 0.0), &format!("axis {axis}: {}", layout.shape()[axis]), &place);
    }
    if is_coarse {
        picture +=
            &text((30.0, HEIGHT - 14.0), "a stripe stands for several ranks", "fill=\"gray\"");
    }
    picture
}

impl Cuboid<'_> {
    /// A point, given as fractions of the three sides, on the page.
    fn project(&self, fractions: [f64; 3]) -> (f64, f64) {
        let steps = fractions.into_iter().zip(self.sides).zip(DIRECTIONS);
        steps.fold((45.0, 130.0), |(x, y), ((fraction, side), (dx, dy))| {
            (x + fraction * side * dx, y + fraction * side * dy)
        })
    }

    /// The face at the start of drawn axis `normal`, or at its end.
    fn face(&self, normal: usize, is_at_end: bool, lightness: u8) -> String {
        let [a, b] = [(normal + 1) % 3, (normal + 2) % 3];
        let length = |drawn: usize| self.borders[drawn][self.borders[drawn].len() - 1];
        let cell = |along_a: &[usize], along_b: &[usize]| {
            let mut index = vec![0; self.layout.shape().len()];
            let depth = if is_at_end { length(normal) - 1 } else { 0 };
            for (drawn, at) in [(a, along_a[0]), (b, along_b[0]), (normal, depth)] {
                self.axes[drawn].inspect(|&axis| index[axis] = at);
            }
            let corners = [(0, 0), (1, 0), (1, 1), (0, 1)].map(|(i, j)| {
                let mut at = [f64::from(u8::from(is_at_end)); 3];
                (at[a], at[b]) =
                    (along_a[i] as f64 / length(a) as f64, along_b[j] as f64 / length(b) as f64);
                let (x, y) = self.project(at);
                format!("{x:.1},{y:.1}")
            });
            let rank = self.layout.owner(&index).unwrap_or(0);
            // The golden angle keeps the hues of neighbours apart.
            let hue = rank as f64 * 137.508 % 360.0;
            format!(
                "<polygon points=\"{}\" fill=\"hsl({hue:.0},60%,{lightness}%)\" stroke=\"#333\" \
                 stroke-width=\"0.4\"><title>rank {rank}</title></polygon>\n",
                corners.join(" ")
            )
        };
        let rows = self.borders[a].windows(2);
        rows.flat_map(|row| self.borders[b].windows(2).map(|column| cell(row, column))).collect()
    }
}

fn text((x, y): (f64, f64), words: &str, attributes: &str) -> String {
    format!("<text x=\"{x}\" y=\"{y}\" {attributes}>{words}</text>\n")
}
