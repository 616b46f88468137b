//! The options that choose among named values.

/// Declares an option's choices with the names that commands and variables use for them.
/// The names are in lower case, and are read in any case and with blanks around them.
macro_rules! choices {
    (
        $(#[$doc:meta])* pub enum $type:ident($what:literal) {
            $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $type {
            /// Every choice.
            pub const ALL: &[$type] = &[$($type::$variant),*];
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $($type::$variant => $name,)* })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($name => Ok($type::$variant),)*
                    _ => Err($crate::ErrorKind::InvalidArgument.error(format!(
                        "unknown {} {text:?}; choose from {}", $what, [$($name),*].join(", ")
                    ))),
                }
            }
        }
    };
}
pub(crate) use choices;

choices! {
    /// How data travels between ranks.
    ///
    /// ```
    /// use gridloom::{Communicator, Method, Options, Permutation, Redistribute, Schedule};
    ///
    /// let options = Options::new().method("p2p".parse()?).schedule(Schedule::Plain);
    /// let options = options.permutation(Permutation::Packing);
    /// let reports = Communicator::threads(2, |comm| {
    ///     let builder = Redistribute::<f64>::transpose(&[8, 8], 1, 0).comm(comm);
    ///     builder.options(options.clone()).build().map(|plan| plan.report())
    /// })?;
    /// assert_eq!(reports[0].clone()?.exchanges[0].method, Method::P2p);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub enum Method("method") {
        /// The first that can serve, in the order below, unless tuning finds a faster one.
        #[default]
        Auto = "auto",
        /// The sender writes into the receiver's shared memory; messages travel between nodes.
        Shared = "shared",
        /// Point-to-point messages.
        P2p = "p2p",
        /// `MPI_Ialltoallv` among the ranks that trade with each other.
        Alltoall = "alltoall",
        /// MPI's neighbourhood collective, in which only a rank's own peers appear.
        Neighbor = "neighbor",
        /// One-sided calls: the receiver fetches from the sender's MPI window.
        Rma = "rma",
        /// Derived datatypes in an all-to-all, straight from array to array with no packing.
        Datatype = "datatype",
        /// The crystal router: few messages however many peers, since ranks pass data on.
        Crystal = "crystal",
        /// On CUDA, if named: kernels write into the receiver's GPU; messages travel between nodes.
        Ipc = "ipc",
        /// On CUDA, if named: NCCL's sends and receives.
        Nccl = "nccl",
        /// On CUDA, if named: NVSHMEM's puts.
        Nvshmem = "nvshmem",
    }
}

impl Method {
    /// Whether it serves only plans with [`Device::Cuda`].
    pub fn needs_gpu(self) -> bool {
        matches!(self, Method::Ipc | Method::Nccl | Method::Nvshmem)
    }
}

choices! {
    /// Where a plan's arrays lie, and its work is done.
    pub enum Device("device") {
        /// The host.
        #[default]
        Cpu = "cpu",
        /// The GPU of the thread's CUDA context or, with none, that of the rank's place on its node.
        Cuda = "cuda",
    }
}

choices! {
    /// In which order an exchange packs, sends and unpacks.
    pub enum Schedule("schedule") {
        /// The method's usual one, unless tuning finds a faster one.
        #[default]
        Auto = "auto",
        /// Pack everything, send one message to each peer, and unpack at the end.
        Plain = "plain",
        /// Pack everything, send it in pieces, and unpack each as it arrives. Once started, it
        /// needs the least help to travel.
        Pipelined = "pipelined",
        /// Send each piece when it is packed and unpack it when it arrives, through small rings.
        /// It needs the least memory.
        Fused = "fused",
        /// Pack everything, then send to one peer and receive from one at a time.
        Pairwise = "pairwise",
    }
}

choices! {
    /// Where data changes its memory order on the way between ranks.
    pub enum Permutation("permutation") {
        /// The operation's usual place, unless tuning finds the other faster.
        #[default]
        Auto = "auto",
        /// At the sender.
        Packing = "packing",
        /// At the receiver.
        Unpacking = "unpacking",
    }
}

choices! {
    /// How much a plan times to make its choices. Each effort includes those before it.
    ///
    /// ```
    /// use gridloom::{Communicator, Effort, Options, Redistribute};
    ///
    /// let reports = Communicator::threads(2, |comm| {
    ///     let builder = Redistribute::<f64>::transpose(&[32, 32], 1, 0).comm(comm);
    ///     builder.options(Options::new().effort(Effort::Patient)).build().map(|plan| plan.report())
    /// })?;
    /// assert!(reports[0].clone()?.trials.len() > 1);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub enum Effort("effort") {
        /// Nothing is timed.
        #[default]
        Estimate = "estimate",
        /// The process grid. A halo or a gather-scatter has none, and times its methods.
        Measure = "measure",
        /// The method and schedule of each exchange, in each direction, and an FFT's engine.
        Patient = "patient",
        /// Tile sizes, the place of the permutation, and persistent requests.
        Exhaustive = "exhaustive",
    }
}

impl Effort {
    pub(crate) fn includes(self, other: Effort) -> bool {
        self as u8 >= other as u8
    }
}

choices! {
    /// The transform along one axis, as in `scipy.fft`. The backward transform is its inverse.
    ///
    /// ```
    /// use gridloom::{Fft, Kind};
    ///
    /// let mut cosine = Fft::<f64, f64>::builder(&[2]).kinds(&[Kind::Dct1]).build()?;
    /// let mut modes = [0.0; 2];
    /// cosine.forward(&[3.0, 1.0], &mut modes)?;
    /// assert_eq!(modes, [4.0, 2.0]);
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub enum Kind("kind") {
        /// Fourier's.
        #[default]
        Fft = "fft",
        /// None: the axis is left as it is.
        None = "none",
        /// Cosine, type I: even about both end points. It needs two points or more.
        Dct1 = "dct1",
        /// Cosine, type II: even about both walls, which lie half a step beyond the end points.
        Dct2 = "dct2",
        /// Cosine, type III, the inverse of type II.
        Dct3 = "dct3",
        /// Cosine, type IV: even about the first wall, and odd about the last.
        Dct4 = "dct4",
        /// Sine, type I: odd about the points one step beyond both ends.
        Dst1 = "dst1",
        /// Sine, type II: odd about both walls.
        Dst2 = "dst2",
        /// Sine, type III, the inverse of type II.
        Dst3 = "dst3",
        /// Sine, type IV: odd about the first wall, and even about the last.
        Dst4 = "dst4",
    }
}

choices! {
    /// What transforms an FFT's lines on the host.
    ///
    /// ```
    /// use gridloom::{Engine, Fft, Options};
    ///
    /// let options = Options::new().allowed_engines(&[Engine::Mkl, Engine::Rustfft]);
    /// let fft = Fft::<f64>::builder(&[16, 16]).options(options).build()?;
    /// assert!(matches!(fft.engine(), Some(Engine::Mkl | Engine::Rustfft)));
    /// # Ok::<(), gridloom::Error>(())
    /// ```
    pub enum Engine("engine") {
        /// RustFFT and gridloom's own kernels, which are built in.
        #[default]
        Rustfft = "rustfft",
        /// FFTW 3, loaded at run time.
        Fftw = "fftw",
        /// Intel's MKL, loaded at run time.
        Mkl = "mkl",
    }
}

choices! {
    /// How a gather-scatter combines values. Integers wrap, and a NaN gives NaN.
    pub enum Operator("operator") {
        /// The sum; the identity is 0.
        #[default]
        Add = "add",
        /// The product; the identity is 1.
        Mul = "mul",
        /// The least; the identity is infinity, or the largest integer.
        Min = "min",
        /// The greatest; the identity is minus infinity, or the smallest integer.
        Max = "max",
    }
}
