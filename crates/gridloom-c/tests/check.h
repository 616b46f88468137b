/* What the C and C++ tests share: assertions, and a walk over a box. */
#include <gridloom.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void expect(bool holds, const char *file, int line, const char *text) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s\nlast error: %s\n", file, line, text, gridloom_error_message());
  _Exit(1);
}

#define EXPECT(...) expect((__VA_ARGS__), __FILE__, __LINE__, #__VA_ARGS__)
#define OK(...) EXPECT((__VA_ARGS__) == GRIDLOOM_OK)
#define FAILS(status, words, ...) EXPECT((__VA_ARGS__) == status && strstr(gridloom_error_message(), words))
#define REFUSED(words, ...) FAILS(GRIDLOOM_ERROR_ARGUMENT, words, __VA_ARGS__)

/* A point that a rank owns: its global index, its number in C order, and where it lies. */
typedef struct {
  size_t index[GRIDLOOM_MAX_AXES], number, place;
} point;

/* Finds a box's nth point, and returns false if there is none. */
static inline bool nth_point(const gridloom_box *box, size_t n, point *found) {
  size_t scale = 1;
  found->number = found->place = 0;
  for (size_t a = box->axes; a-- > 0; scale *= box->shape[a]) {
    if (box->count[a] == 0) return false;
    found->index[a] = box->start[a] + n % box->count[a];
    found->number += found->index[a] * scale;
    found->place += (box->low_ghosts[a] + n % box->count[a]) * box->strides[a];
    n /= box->count[a];
  }
  return n == 0;
}

#define FOR_POINTS(p, box) \
  for (point p, *once = &p; once; once = NULL) \
    for (size_t nth = 0; nth_point(&(box), nth, &p); nth++)
