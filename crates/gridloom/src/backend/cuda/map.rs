//! A map on a GPU, which takes a rank's whole box in one launch.

use std::sync::Arc;

use gridloom_cuda::kernels::{MapKernel, MapKind, MapTask, ProductTerm};
use gridloom_cuda::{Gpu, Memory};
use gridloom_kernels::map::{Function, InverseLaplacian, Map, MapBlock, Term};

use super::CudaBackend;
use crate::Result;
use crate::backend::{Operand, PassMemory, StreamRole};
use crate::geometry::Patch;
use crate::memory::{self, Span};

pub(super) struct DeviceMap {
    map: Arc<Map>,
    operand: Operand,
    /// None for the caller's own function.
    kernel: Option<MapKernel>,
    /// The kernel's argument, without what changes from run to run.
    task: MapTask,
    /// The memory that the task names.
    tables: Vec<Memory>,
}

impl DeviceMap {
    pub fn new(gpu: &'static Gpu, map: &Arc<Map>, operand: &Operand) -> Result<DeviceMap> {
        let (region, Map { dtype, inputs, outputs, .. }) = (&operand.patch.region, &**map);
        let task = MapTask {
            points: region.volume(),
            inputs: *inputs,
            outputs: *outputs,
            ..MapTask::default()
        };
        let mut new = DeviceMap {
            map: map.clone(),
            operand: *operand,
            kernel: None,
            task,
            tables: Vec::new(),
        };
        let kind = match &map.function {
            _ if region.volume() == 0 => return Ok(new),
            Function::Callback(_) => return Ok(new),
            Function::Factors(factors) => {
                new.task.table = new.upload(gpu, factors.as_slice::<u8>())?;
                if factors.is_complex { MapKind::Factors } else { MapKind::RealFactors }
            }
            Function::Products(rows) => {
                new.task.table = new.upload(gpu, &listed_terms(rows)?)?;
                MapKind::Products
            }
            Function::InverseLaplacian(inverse) => new.upload_laplacian(gpu, inverse)?,
        };
        new.kernel = Some(MapKernel::load(gpu, kind, dtype.part_size() == 8, dtype.is_complex())?);
        Ok(new)
    }

    /// Keeps a copy of `table` on the GPU, and returns its address.
    fn upload<T: bytemuck::Pod>(&mut self, gpu: &'static Gpu, table: &[T]) -> Result<usize> {
        self.tables.push(Memory::of(gpu, table)?);
        Ok(self.tables[self.tables.len() - 1].address())
    }

    fn upload_laplacian(
        &mut self,
        gpu: &'static Gpu,
        inverse: &InverseLaplacian,
    ) -> Result<MapKind> {
        let Operand { patch: Patch { region, strides, .. }, order, .. } = self.operand;
        let fastest_first = || order.into_iter().rev();
        let own = fastest_first().flat_map(|axis| &inverse.eigenvalues[axis][region.range(axis)]);
        (self.task.table, self.task.axes) =
            (self.upload(gpu, &memory::collected(own.copied())?)?, order.len());
        fastest_first()
            .zip(&mut self.task.count)
            .for_each(|(axis, count)| *count = region.count[axis]);
        let Some(stretched) = &inverse.stretched else { return Ok(MapKind::Divide) };
        let volumes =
            memory::collected(stretched.widths.iter().chain(&stretched.couplings).copied())?;
        (self.task.cells, self.task.cell_stride) =
            (stretched.widths.len(), strides[stretched.axis]);
        self.task.volumes = self.upload(gpu, &volumes)?;
        Ok(MapKind::SolveLines)
    }

    /// The bytes of the tables.
    pub fn bytes(&self) -> usize {
        self.tables.iter().map(Memory::bytes).sum()
    }

    /// The bytes of [`PassMemory::work`].
    pub fn work_bytes(&self) -> usize {
        if self.task.cells > 0 { self.task.points * size_of::<f64>() } else { 0 }
    }

    /// # Safety
    /// As for [`Kernels::run`](crate::backend::Kernels::run). Both sides are temporary buffers.
    pub unsafe fn run(&self, backend: &CudaBackend, memory: &PassMemory) {
        let (Map { inputs, outputs, dtype, function }, mut task) = (&*self.map, self.task);
        let [from, to] = [memory.source, memory.target].map(|buffer| buffer.spans()[0]);
        (task.from, task.to, task.scratch) = (from.address(), to.address(), memory.work.address());
        assert_eq!(from.len(), to.len(), "the fields of both buffers lie equally far apart");
        task.field_stride = from.len() / dtype.size();
        match function {
            _ if task.points == 0 => return,
            Function::InverseLaplacian(inverse) => {
                (task.shift, task.singular_bound) = (inverse.shift(), inverse.singular_bound());
            }
            Function::Callback(callback) => callback(&MapBlock {
                region: self.operand.patch.region,
                order: self.operand.order,
                field_stride: task.field_stride,
                inputs: Span::on_device(task.from, inputs * from.len()),
                outputs: Span::on_device(task.to, outputs * from.len()),
                stream: Some(backend.stream(StreamRole::Caller).handle().0),
            }),
            _ => {}
        }
        if let Some(kernel) = &self.kernel {
            // SAFETY: the caller lends the fields and the work area, and freeing a table waits for the GPU.
            backend.submit(|(stream, _)| unsafe { kernel.launch(stream, &task) });
        }
    }
}

/// The terms of all rows, followed by one that belongs to no output.
fn listed_terms(rows: &[Vec<Term>]) -> Result<Vec<ProductTerm>> {
    let terms = rows.iter().enumerate().flat_map(|(output, row)| {
        row.iter().map(move |&Term { coefficient, fields }| ProductTerm {
            coefficient: [coefficient.re, coefficient.im],
            fields,
            output,
        })
    });
    memory::collected(terms.chain([ProductTerm {
        coefficient: [0.0; 2],
        fields: [0; 2],
        output: usize::MAX,
    }]))
}
