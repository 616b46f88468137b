//! Launching `sums.cu`, around the Fourier transform of a cosine or sine transform.

use bytemuck::{Pod, Zeroable};

use crate::module::Kernel;
use crate::{Gpu, Memory, Result, Stream, Unit};

const THREADS: usize = 256;
const LINES_PER_THREAD: usize = 4;

pub(super) fn unit() -> Unit {
    let names =
        ["float", "double"].map(|real| format!("sums<{real}, {THREADS}, {LINES_PER_THREAD}>"));
    super::unit("sums.cu", include_str!("sums.cu"), names.into_iter())
}

/// Lines that follow each other.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Lines {
    /// Of the first.
    pub address: usize,
    /// The elements of each.
    pub length: u32,
    /// The reals of an element, each of which belongs to a real line of its own.
    pub parts: u32,
}

/// `Sums` in `sums.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    sides: [Lines; 2],
    matrix: usize,
    lines: [u32; 2],
}

/// A matrix with two entries in each row, and the kernel that applies it.
pub struct SumsKernel {
    kernel: Kernel,
    matrix: Memory,
}

impl SumsKernel {
    /// A row is two indices of 32 bits, and then two weights of 32 or of 64.
    pub fn load<Row: Pod>(gpu: &'static Gpu, rows: &[Row]) -> Result<SumsKernel> {
        let is_double = size_of::<Row>() > 16;
        let kernel = gpu.kernels(&unit())?[usize::from(is_double)];
        Ok(SumsKernel { kernel, matrix: Memory::of(gpu, rows)? })
    }

    /// Queues it for this many real lines, from the first side to the second.
    ///
    /// # Safety
    /// The sides are apart, suit the matrix, and last until the stream has got past this. The second
    /// has fewer than 2³² elements in each of its parts.
    pub unsafe fn launch(&self, stream: Stream, sides: [Lines; 2], lines: usize) -> Result<()> {
        let items = sides[1].length as usize * lines.div_ceil(LINES_PER_THREAD);
        let arguments =
            Arguments { sides, matrix: self.matrix.address(), lines: [lines as u32, 0] };
        // SAFETY: as promised.
        unsafe { self.kernel.launch(stream, (items.div_ceil(THREADS), [THREADS, 1]), &arguments) }
    }
}
