/* Runs a plan on Fortran's arrays, whose sizes, types and strides only their C descriptors tell. Each compiler
 * lays out descriptors in its own way, so this file is compiled at installation. */
#include <ISO_Fortran_binding.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../include/dtfft_enums.h"

/* dtfft.h would need an MPI. */
dtfft_error_t dtfft_get_platform(void *plan, dtfft_platform_t *platform);
dtfft_error_t gridloom_dtfft_run_for_fortran(void *plan, int function, int number, void *in, const size_t in_sizes[3],
                                             void *out, const size_t out_sizes[3], void *aux, int refusal,
                                             void **request);

/* The fields of the library's Storage. */
enum { BYTES, ELEMENT_BYTES, PART_BYTES };

typedef struct {
  const CFI_cdesc_t *array;
  const char *name;
  /* The array's own memory, or a contiguous copy. It is null for an empty array. */
  void *memory;
  bool is_copy;
  size_t sizes[3];
} argument;

static size_t part_bytes(const CFI_cdesc_t *array) {
  const CFI_type_t type = array->type;
  if (type == CFI_type_float || type == CFI_type_double) return array->elem_len;
  if (type == CFI_type_float_Complex || type == CFI_type_double_Complex) return array->elem_len / 2;
  return 0;
}

/* Returns SIZE_MAX for an array of assumed size, and for a number, which stands for the array that it begins. */
static size_t bytes_of(const CFI_cdesc_t *array) {
  if (!array->base_addr) return 0;
  if (array->rank == 0 ? part_bytes(array) > 0 : array->dim[array->rank - 1].extent == -1) return SIZE_MAX;
  size_t bytes = array->elem_len;
  /* gfortran gives an array from 5 to 2 a negative extent. */
  for (int i = 0; i < array->rank; i++) bytes *= array->dim[i].extent < 0 ? 0 : (size_t)array->dim[i].extent;
  return bytes;
}

static bool is_contiguous(const CFI_cdesc_t *array) {
  CFI_index_t stride = (CFI_index_t)array->elem_len;
  for (int i = 0; i < array->rank; stride *= array->dim[i++].extent) {
    if (array->dim[i].extent != 1 && array->dim[i].sm != stride) return false;
  }
  return true;
}

/* Copies the slice of `rank` dimensions at `first` to `packed`, or back from there. Returns the end in `packed`. */
static char *copy(const CFI_cdesc_t *array, int rank, char *first, char *packed, bool is_back) {
  const bool is_row = rank == 1 && array->dim[0].sm == (CFI_index_t)array->elem_len;
  if (rank == 0 || is_row) {
    const size_t bytes = array->elem_len * (is_row ? (size_t)array->dim[0].extent : 1);
    memcpy(is_back ? first : packed, is_back ? packed : first, bytes);
    return packed + bytes;
  }
  const CFI_dim_t *slowest = &array->dim[rank - 1];
  for (CFI_index_t i = 0; i < slowest->extent; i++) {
    packed = copy(array, rank - 1, first + i * slowest->sm, packed, is_back);
  }
  return packed;
}

/* Fills in an argument's sizes and memory. Returns the error that all ranks must hear of, if there is one. */
static dtfft_error_t prepare(argument *it, void *plan, bool is_start) {
  const CFI_cdesc_t *array = it->array;
  const size_t bytes = it->sizes[BYTES] = bytes_of(array);
  if (bytes == 0) return DTFFT_SUCCESS;
  const bool is_untyped = array->elem_len == 1 || array->type == CFI_type_struct;
  it->sizes[ELEMENT_BYTES] = is_untyped ? 0 : array->elem_len;
  it->sizes[PART_BYTES] = part_bytes(array);
  it->memory = array->base_addr;
  if (bytes == SIZE_MAX || is_contiguous(array)) return DTFFT_SUCCESS;

  dtfft_platform_t platform;
  const dtfft_error_t status = dtfft_get_platform(plan, &platform);
  if (status != DTFFT_SUCCESS) return status;
  if (is_start || platform != DTFFT_PLATFORM_HOST) {
    fprintf(stderr, "gridloom: `%s` must be contiguous %s\n", it->name, is_start ? "in a start" : "on a GPU");
    return DTFFT_ERROR_INVALID_USAGE;
  }
  it->memory = malloc(bytes);
  if (!it->memory) return DTFFT_ERROR_ALLOC_FAILED;
  it->is_copy = true;
  /* The output is copied too, since a run may fill only a part of it. */
  copy(array, array->rank, array->base_addr, it->memory, false);
  return DTFFT_SUCCESS;
}

/* `request` is null unless the call is a start. */
int gridloom_dtfft_run_arrays(void *plan, int function, int number, const CFI_cdesc_t *in, const CFI_cdesc_t *out,
                              void *aux, void **request) {
  argument from = {.array = in, .name = "in"}, to = {.array = out, .name = "out"};
  dtfft_error_t refusal = prepare(&from, plan, request);
  const dtfft_error_t second = prepare(&to, plan, request);
  if (refusal == DTFFT_SUCCESS) refusal = second;
  const dtfft_error_t status = gridloom_dtfft_run_for_fortran(plan, function, number, from.memory, from.sizes,
                                                              to.memory, to.sizes, aux, refusal, request);
  if (to.is_copy && status == DTFFT_SUCCESS) copy(out, out->rank, out->base_addr, to.memory, true);
  if (from.is_copy) free(from.memory);
  if (to.is_copy) free(to.memory);
  return status;
}

void *gridloom_dtfft_address_of(const CFI_cdesc_t *array) { return array->base_addr; }

/* Stores a status in aux if that is a single integer, and tells whether it is. */
bool gridloom_dtfft_store_status(const CFI_cdesc_t *aux, int status) {
  const bool is_integer = aux->rank == 0 && (aux->type == CFI_type_int32_t || aux->type == CFI_type_int);
  if (is_integer) *(int32_t *)aux->base_addr = status;
  return is_integer;
}
