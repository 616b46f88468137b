// What comes before every kernel's source.

using u32 = unsigned int;
using u64 = unsigned long long;

// Every access to global memory goes through here.
template <class T>
__device__ T& at(u64 address) {
  return *static_cast<T*>(__cvta_global_to_generic(address));
}

// The words that describe a launch. They come among its arguments unless they are too many.
struct Table {
  u64 spilled;
  u64 inside[480];

  // With a pointer to either place instead, NVRTC 13.0 never finishes.
  __device__ u64 operator[](u32 word) const {
    return spilled ? at<const u64>(spilled + 8ull * word) : inside[word];
  }
};
