//! The scaling of an FFT.

use gridloom_base::choices;

use crate::Direction;

choices! {
    /// How a transform of N points is scaled, as in `numpy.fft`. A cosine or sine axis counts
    /// with its period, as in `scipy.fft`, where `ortho` also makes it orthogonal.
    ///
    /// ```
    /// use gridloom::{Complex64, Fft, Norm};
    ///
    /// let mut fft = Fft::<f64>::builder(&[4]).norm(Norm::Forward).build()?;
    /// let mut modes = [Complex64::ZERO; 3];
    /// fft.forward(&[1.0, 2.0, 3.0, 6.0], &mut modes)?;
    /// assert_eq!(modes[0].re, 3.0); // The mean
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub enum Norm("norm") {
        /// The backward transform is divided by N.
        #[default]
        Backward = "backward",
        /// Both are divided by √N.
        Ortho = "ortho",
        /// The forward transform is divided by N.
        Forward = "forward",
        /// Neither is scaled, as in FFTW.
        None = "none",
    }
}

impl Norm {
    /// The power of its period by which each axis is divided. Dividing once at the end would
    /// overflow on values that NumPy transforms.
    pub(super) fn power(self, direction: Direction) -> f64 {
        match (self, direction) {
            (Norm::Ortho, _) => 0.5,
            (Norm::Backward, Direction::Backward) | (Norm::Forward, Direction::Forward) => 1.0,
            _ => 0.0,
        }
    }
}
