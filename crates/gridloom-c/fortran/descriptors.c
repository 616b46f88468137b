/* Reads an array's strides, which Fortran has no inquiry for, from its C descriptor. Each compiler lays out
 * descriptors in its own way, so this file is compiled at installation. */
#include <ISO_Fortran_binding.h>

#include "../include/gridloom.h"

enum { MAX_DIMENSIONS = 15, ASSUMED_SIZE = -1 };

/* The Fortran module's type gridloom_array, with its private components. */
typedef struct {
  void *data;
  size_t len;
  int dtype, rank;
  size_t extents[MAX_DIMENSIONS];
  ptrdiff_t strides[MAX_DIMENSIONS];
} section;

static int dtype_of(const CFI_cdesc_t *array) {
  const CFI_type_t type = array->type;
  if (type == CFI_type_float) return GRIDLOOM_FLOAT32;
  if (type == CFI_type_double) return GRIDLOOM_FLOAT64;
  if (type == CFI_type_float_Complex) return GRIDLOOM_COMPLEX64;
  if (type == CFI_type_double_Complex) return GRIDLOOM_COMPLEX128;
  if (type == CFI_type_int32_t || type == CFI_type_int) return GRIDLOOM_INT32;
  if (type == CFI_type_int64_t || type == CFI_type_long_long) return GRIDLOOM_INT64;
  return GRIDLOOM_RECORD(array->elem_len);
}

void gridloom_read_descriptor(const CFI_cdesc_t *array, section *out) {
  *out = (section){.data = array->base_addr, .dtype = dtype_of(array)};
  /* An array that is not allocated or associated has no extents. */
  if (!out->data) return;
  out->len = 1;
  for (out->rank = 0; out->rank < array->rank; out->rank++) {
    /* gfortran gives an array from 5 to 2 a negative extent. */
    const CFI_dim_t *dimension = &array->dim[out->rank];
    out->extents[out->rank] = dimension->extent < 0 ? 0 : (size_t)dimension->extent;
    out->strides[out->rank] = dimension->sm;
    out->len *= out->extents[out->rank];
  }
  if (out->rank > 0 && array->dim[out->rank - 1].extent == -1) out->rank = ASSUMED_SIZE;
}
