//! Plans that transform, apply a map, and transform back in one run. Each has a file with its typed
//! interface and the making of its map. All are a [`MapPlan`] underneath.

mod convolution;
mod map;
mod plan;
mod poisson;
mod products;

pub use convolution::Convolution;
pub(crate) use convolution::{GivenFactors, convolution};
pub(crate) use map::callback;
pub use map::{Block, Map, Space};
pub(crate) use plan::MapPlan;
pub use poisson::{Boundary, Poisson, PoissonBuilder, Stencil};
pub(crate) use poisson::{PoissonArguments, PoissonPlan};
pub use products::Products;
pub(crate) use products::products;
