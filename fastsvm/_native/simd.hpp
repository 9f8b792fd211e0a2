// Vectors of the widest kind that the compiler's flags allow, and elementary functions on them.
// Everything has internal linkage, so that the linker never merges code of two instruction sets.
#pragma once

#include <cstring>
#include <type_traits>

#include "loops.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifndef VECTOR_BYTES
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#endif

#define INLINE inline __attribute__((always_inline))
#ifndef UNROLL
#define UNROLL _Pragma("GCC unroll 16")
#endif

namespace fastsvm {
namespace {

template <class T, int N> struct VectorOf {
    typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T> constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
template <class T> constexpr bool IS_FLOAT = sizeof(T) == 4;
template <class T> using Word = std::conditional_t<IS_FLOAT<T>, std::uint32_t, std::uint64_t>;
template <class T> using Vec = typename VectorOf<T, WIDTH<T>>::type;
template <class T> using Bits = typename VectorOf<Word<T>, WIDTH<T>>::type;
using Doubles = Vec<double>;

template <class T> INLINE Vec<T> load(const T* from) {
    Vec<T> v;
    std::memcpy(&v, from, sizeof v);
    return v;
}
template <class T, class V> INLINE void store(T* to, V v) { std::memcpy(to, &v, sizeof v); }
template <class T> INLINE Vec<T> splat(T x) { return x - Vec<T>{}; }

template <class T> INLINE Doubles load_doubles(const T* from) {
    Doubles v;
    UNROLL for (int k = 0; k < WIDTH<double>; k++) v[k] = from[k];
    return v;
}

// Contraction is off and fusing is explicit, so that a value has the same bits in every loop.
// `larger` and `smaller` return their second argument when the first is NaN.
template <class V> INLINE V fused(V a, V b, V c) { return a * b + c; }
template <class V> INLINE V larger(V a, V b) { return a > b ? a : b; }
template <class V> INLINE V smaller(V a, V b) { return a < b ? a : b; }

#define NATIVE(T, fused_call, larger_name, smaller_name)                                           \
    INLINE Vec<T> fused(Vec<T> a, Vec<T> b, Vec<T> c) { return fused_call; }                       \
    INLINE Vec<T> larger(Vec<T> a, Vec<T> b) { return larger_name(a, b); }                         \
    INLINE Vec<T> smaller(Vec<T> a, Vec<T> b) { return smaller_name(a, b); }
#if defined(__AVX512F__) && VECTOR_BYTES == 64
NATIVE(float, _mm512_fmadd_ps(a, b, c), _mm512_max_ps, _mm512_min_ps)
NATIVE(double, _mm512_fmadd_pd(a, b, c), _mm512_max_pd, _mm512_min_pd)
#elif defined(__FMA__) && VECTOR_BYTES == 32
NATIVE(float, _mm256_fmadd_ps(a, b, c), _mm256_max_ps, _mm256_min_ps)
NATIVE(double, _mm256_fmadd_pd(a, b, c), _mm256_max_pd, _mm256_min_pd)
#elif defined(__aarch64__) && VECTOR_BYTES == 16
NATIVE(float, vfmaq_f32(c, a, b), vmaxnmq_f32, vminnmq_f32)
NATIVE(double, vfmaq_f64(c, a, b), vmaxnmq_f64, vminnmq_f64)
#endif

// Each lane holds two 16-bit integers. Returns the sum of their two products with the other's.
using Integers = VectorOf<std::int32_t, WIDTH<float>>::type;
#if defined(__AVX512BW__) && VECTOR_BYTES == 64
constexpr double INTEGER_SHARE = 0.65;
INLINE Integers pair_products(Integers a, Integers b) { return Integers(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
#elif defined(__AVX2__) && VECTOR_BYTES == 32
constexpr double INTEGER_SHARE = 0.65;
INLINE Integers pair_products(Integers a, Integers b) { return Integers(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
#elif defined(__SSE2__) && VECTOR_BYTES == 16
constexpr double INTEGER_SHARE = 0.65;
INLINE Integers pair_products(Integers a, Integers b) { return Integers(_mm_madd_epi16(__m128i(a), __m128i(b))); }
#else
constexpr double INTEGER_SHARE = 4;
INLINE Integers pair_products(Integers a, Integers b) {
    const auto low = [](Integers v) { return Integers(Bits<float>(v) << 16) >> 16; };
    return low(a) * low(b) + (a >> 16) * (b >> 16);
}
#endif

// Integer sums may be regrouped, which compilers do at the price of spilling the accumulators.
INLINE void keep_in_register([[maybe_unused]] Integers& v) {
#if defined(__AVX2__) && VECTOR_BYTES == 32
    __asm__("" : "+x"(v));
#endif
}

// Stops the compiler from holding an array in registers that the loop after it needs.
template <class Array> INLINE void keep_in_memory(Array& values) { __asm__("" : "+m"(values)); }

template <class T> constexpr Word<T> SIGN_BIT = Word<T>(1) << (8 * sizeof(T) - 1);
template <class T> INLINE Vec<T> magnitude(Vec<T> v) { return Vec<T>(Bits<T>(v) & ~SIGN_BIT<T>); }

// Folds the upper half of the lanes onto the lower until one is left.
template <class T, int N, class Join> INLINE T fold(typename VectorOf<T, N>::type v, Join join) {
    if constexpr (N == 2) {
        return join(T(v[0]), T(v[1]));
    } else {
        typename VectorOf<T, N / 2>::type halves[2];
        std::memcpy(halves, &v, sizeof v);
        return fold<T, N / 2>(join(halves[0], halves[1]), join);
    }
}
template <class T> INLINE T total(Vec<T> v) {
    return fold<T, WIDTH<T>>(v, [](auto a, auto b) { return a + b; });
}
template <class T> INLINE T largest(Vec<T> v) {
    return fold<T, WIDTH<T>>(v, [](auto a, auto b) { return larger(a, b); });
}

// (2^f - 1) / f for |f| <= 1/2, interpolated at Chebyshev nodes; highest power first.
template <class T> INLINE Vec<T> exp2_slope(Vec<T> f) {
    constexpr double FLOAT[] = {
        1.338130254e-03, 9.666368515e-03, 5.550381014e-02, 2.402234904e-01, 6.931471806e-01};
    constexpr double DOUBLE[] = {
        4.4549605981865186e-10, 7.0725859492692234e-09, 1.0178062445845774e-07,
        1.3215442587921689e-06, 1.5252733829836119e-05, 1.5403530441736050e-04,
        1.3333558146416936e-03, 9.6181291076068882e-03, 5.5504108664821597e-02,
        2.4022650695910097e-01, 6.9314718055994529e-01};
    const double* terms = IS_FLOAT<T> ? FLOAT : DOUBLE;
    constexpr int count = (IS_FLOAT<T> ? sizeof FLOAT : sizeof DOUBLE) / sizeof(double);
    // Float64's long chain would leave the processor waiting, so it takes two terms at a time.
    constexpr int step = IS_FLOAT<T> ? 1 : 2;
    const Vec<T> power = IS_FLOAT<T> ? f : f * f;
    Vec<T> sum = splat<T>(terms[0]);
    UNROLL for (int k = 1; k < count; k += step) {
        const Vec<T> term = splat<T>(terms[k]);
        sum = fused(sum, power, IS_FLOAT<T> ? term : fused(term, f, splat<T>(terms[k + step - 1])));
    }
    return sum;
}

// Splits t into a whole number, returned shifted into the exponent field, and a fraction.
// The floor on t keeps later products clear of subnormal numbers, which are slow.
template <class T> INLINE Bits<T> split_exponent(Vec<T> t, Vec<T>& fraction) {
    constexpr int mantissa = IS_FLOAT<T> ? 23 : 52;
    const Vec<T> rounder = splat<T>(T(1.5) * T(Word<T>(1) << mantissa));
    t = larger(t, splat<T>(IS_FLOAT<T> ? -80 : -800));
    const Vec<T> whole = t + rounder;
    fraction = t - (whole - rounder);
    return Bits<T>(whole) << mantissa;
}

// For t that is not far above zero.
template <class T> INLINE Vec<T> exp2(Vec<T> t) {
    Vec<T> f;
    const Bits<T> exponent = split_exponent<T>(t, f);
    return Vec<T>(Bits<T>(fused(exp2_slope<T>(f), f, splat<T>(1))) + exponent);
}

// Through m = exp(-2|s|) - 1, formed without cancellation near zero.
template <class T> INLINE Vec<T> tanh(Vec<T> s) {
    const Vec<T> one = splat<T>(1);
    Vec<T> f;
    const Bits<T> exponent = split_exponent<T>(magnitude<T>(s) * T(-2.8853900817779268), f);
    const Vec<T> power = Vec<T>(Bits<T>(one) + exponent);
    const Vec<T> m = fused(exp2_slope<T>(f) * f, power, power - one);
    return Vec<T>(Bits<T>(magnitude<T>(m / (m + T(2)))) | (Bits<T>(s) & SIGN_BIT<T>));
}

} // namespace
} // namespace fastsvm
