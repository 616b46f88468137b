//! Transforms a complex plane in place, for `scripts/test-neon` to count the instructions.
//!
//! The arguments are the instruction set, the bytes of a real, the edge, and the number of runs.

use gridloom_base::geometry::{Dims, MAX_AXES, Patch, Region, dense_strides};
use gridloom_base::memory::Buffer;
use gridloom_base::{Direction, Dtype, Engine};
use gridloom_kernels::fft::{Axis, LinePlanner, PassSpec, SweepTables, TransformPass};
use gridloom_kernels::{KernelOptions, PassBuffer, Storage};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, simd, numbers @ ..] = &Vec::from_iter(std::env::args())[..] else {
        return Err("the instruction set is missing".into());
    };
    let numbers: Vec<usize> = numbers.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
    let [real_bytes, edge, runs] = numbers[..] else {
        return Err("three numbers must follow".into());
    };

    let (plane, order) = (Region::whole(&[edge; 2]), Dims::from_iter([0, 1]));
    let (count, element_bytes) = (plane.count, 2 * real_bytes);
    let side = PassBuffer { count, order, element_bytes, exceeds_cache: false, is_streamed: false };
    let spec = PassSpec {
        axes: Dims::from_iter([1, 0]),
        all_axes: [Axis { points: edge, unpadded: edge, ..Axis::default() }; MAX_AXES],
        source: side,
        target: side,
        direction: Direction::Forward,
        scale_power: 0.0,
        is_in_place: true,
    };
    let dtype = if real_bytes == 4 { Dtype::Complex64 } else { Dtype::Complex128 };
    let planner = &mut LinePlanner::new(dtype, Engine::Rustfft, false, &[])?;
    let options = KernelOptions { simd: simd.parse()?, tile_bytes: 32 << 10 };
    let pass = TransformPass::new(&spec, planner, options, 1)?;
    let tables = &mut SweepTables::new(pass.scratch_size(), 1)?;
    let work = Buffer::private(pass.scratch_size().bytes)?;
    let memory = Buffer::private(plane.volume() * element_bytes)?;
    let patch = Patch::new(plane, dense_strides(&count, &order));
    let array = &Storage::Array(&patch, memory.span());
    for _ in 0..runs {
        // SAFETY: both buffers are live and unshared, and the array holds each line in one place.
        unsafe { pass.run_block(plane, array, array, work.span(), tables) };
    }
    Ok(())
}
