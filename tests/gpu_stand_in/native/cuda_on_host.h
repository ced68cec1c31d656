// As much of the CUDA language as TVM's kernels use, for the host's compiler.
// C++17's special functions, which no kernel calls, would take most of each compilation.
#define _GLIBCXX_BITS_SPECFUN_H 1
#include <math.h>
#include <stdint.h>
#include <string.h>

#define STAND_IN_KERNEL
#include "threads.h"

#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define alignas __align__
#define __syncthreads stand_in_barrier
#define __activemask() ~0u
#define __expf expf
#define __float2half_rn half
#define CUDART_INF_F INFINITY

using half = _Float16;
using uint = unsigned;
using uchar = unsigned char;
using ushort = unsigned short;
using longlong = long long;
using ulonglong = unsigned long long;

template <class T>
T max(T a, T b) { return a > b ? a : b; }
template <class T>
T min(T a, T b) { return a < b ? a : b; }

#define VECTORS(T)                                                     \
  struct T##1 { T x; };                                                \
  struct T##2 { T x, y; };                                             \
  struct T##3 { T x, y, z; };                                          \
  struct T##4 { T x, y, z, w; };                                       \
  inline T##1 make_##T##1(T x) { return {x}; }                         \
  inline T##2 make_##T##2(T x, T y) { return {x, y}; }                 \
  inline T##3 make_##T##3(T x, T y, T z) { return {x, y, z}; }         \
  inline T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char) VECTORS(uchar) VECTORS(short) VECTORS(ushort) VECTORS(int) VECTORS(uint)
VECTORS(longlong) VECTORS(ulonglong) VECTORS(half) VECTORS(float) VECTORS(double)

inline unsigned __pack_half2(half x, half y) { return __builtin_bit_cast(unsigned, half2{x, y}); }

template <class T>
T __shfl_sync(unsigned, T value, int lane, int width) {
  long word = 0;
  memcpy(&word, &value, sizeof value);
  word = stand_in_shuffle(word, stand_in_lane() / width * width + lane % width);
  memcpy(&value, &word, sizeof value);
  return value;
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width) {
  int lane = stand_in_lane() % width;
  return __shfl_sync(mask, value, lane + distance < width ? lane + distance : lane, width);
}

// Each word holds four bytes, which have the word's own signedness.
template <class A, class B, class Sum>
Sum __dp4a(A a, B b, Sum sum) {
  for (int shift = 24; shift >= 0; shift -= 8) sum += (a << shift >> 24) * (b << shift >> 24);
  return sum;
}

// On tensor cores a warp shares each matrix. Here its first lane holds all of it.
namespace nvcuda::wmma {

enum Use { matrix_a, matrix_b, accumulator };
enum Layout { row_major, col_major, mem_row_major = row_major, mem_col_major = col_major };

template <Use use, int m, int n, int k, class T, Layout layout = row_major>
struct fragment {
  static constexpr int rows = use == matrix_b ? k : m, columns = use == matrix_a ? k : n;
  static constexpr Layout order = layout;
  T values[rows][columns];

  template <class Visit>
  void ForEach(Visit visit) {
    if (stand_in_lane()) return;
    for (int row = 0; row < rows; row++) {
      for (int column = 0; column < columns; column++) visit(values[row][column], row, column);
    }
  }
};

inline int Offset(Layout layout, int stride, int row, int column) {
  return layout == row_major ? row * stride + column : column * stride + row;
}

template <class Fragment, class T>
void fill_fragment(Fragment& matrix, T value) {
  matrix.ForEach([&](auto& element, int, int) { element = value; });
}

template <class Fragment, class T>
void load_matrix_sync(Fragment& matrix, const T* from, int stride, Layout layout = Fragment::order) {
  matrix.ForEach([&](T& element, int r, int c) { element = from[Offset(layout, stride, r, c)]; });
}

template <class Fragment, class T>
void store_matrix_sync(T* to, Fragment& matrix, int stride, Layout layout) {
  matrix.ForEach([&](T& element, int r, int c) { to[Offset(layout, stride, r, c)] = element; });
}

template <class Sum, class A, class B>
void mma_sync(Sum& result, const A& a, const B& b, const Sum& addend) {
  result.ForEach([&](auto& element, int row, int column) {
    double sum = addend.values[row][column];
    for (int n = 0; n < A::columns; n++) sum += double(a.values[row][n]) * b.values[n][column];
    element = sum;
  });
}

}  // namespace nvcuda::wmma
