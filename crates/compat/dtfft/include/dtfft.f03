/* The macros of dtFFT's Fortran interface, served by gridloom; see docs/dtfft.md. Programs include this file ahead of
   their use statements, so it holds no Fortran. */
#ifndef GRIDLOOM_DTFFT_F03
#define GRIDLOOM_DTFFT_F03

/* DTFFT_WITH_CUDA makes programs use the modules of CUDA, so it is yours to define. */
#ifndef DTFFT_WITH_FFTW
#define DTFFT_WITH_FFTW 1
#endif
#ifndef DTFFT_WITH_COMPRESSION
#define DTFFT_WITH_COMPRESSION 1
#endif

/* Ends the program if the code is an error. The name of the file could make a line too long for Fortran. */
#define DTFFT_CHECK(code) call gridloom_dtfft_check(code, __LINE__)

#endif
