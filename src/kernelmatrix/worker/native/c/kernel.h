/* The helpers that generated kernels use. They avoid branches, so that the C compiler can vectorise the loops. */

#include "runtime.h"

#define KM_ALIGNED __attribute__((aligned(64)))
#define KM_NAN __builtin_nanf("")
#define KM_INFINITY __builtin_inff()
#define KM_PI 3.14159265358979323846
#ifdef __clang__
#define KM_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define KM_INDEPENDENT _Pragma("GCC ivdep")
#endif

KM_INLINE void km_spend(km_launch *launch, i64 work) {
    if (KM_RARELY((launch->work_left -= work) < 0)) km_pause(launch);
}

KM_INLINE const u8 *km_unless_all_on(const u8 *mask, i64 count) { return __builtin_memchr(mask, 0, count) ? mask : 0; }

#define KM_SELECT(T) \
    KM_INLINE T km_select_##T(int condition, T a, T b) { return condition ? a : b; }
KM_SELECT(i8) KM_SELECT(i16) KM_SELECT(i32) KM_SELECT(i64) KM_SELECT(u8) KM_SELECT(u16) KM_SELECT(float) KM_SELECT(double)

/* Integers. A GPU does not trap: lanes that are masked off often divide by zero, or shift too far. */

#define KM_INTEGERS(I, U, BITS, TWICE) \
    KM_INLINE I km_divide_##I(I a, I b) { return b == 0 ? -1 : b == -1 ? -a : a / b; } \
    KM_INLINE U km_divide_##U(U a, U b) { return b == 0 ? (U)-1 : a / b; } \
    KM_INLINE I km_remainder_##I(I a, I b) { return b == 0 ? a : b == -1 ? 0 : a % b; } \
    KM_INLINE U km_remainder_##U(U a, U b) { return b == 0 ? a : a % b; } \
    KM_INLINE I km_max_##I(I a, I b) { return a > b ? a : b; } \
    KM_INLINE U km_max_##U(U a, U b) { return a > b ? a : b; } \
    KM_INLINE I km_min_##I(I a, I b) { return a < b ? a : b; } \
    KM_INLINE U km_min_##U(U a, U b) { return a < b ? a : b; } \
    KM_INLINE I km_abs_##I(I a) { return a < 0 ? -a : a; } \
    KM_INLINE U km_shift_left_##U(U a, U b) { return b < BITS ? a << b : 0; } \
    KM_INLINE U km_shift_right_##U(U a, U b) { return b < BITS ? a >> b : 0; } \
    KM_INLINE I km_shift_right_##I(I a, U b) { return a >> (b < BITS ? b : BITS - 1); } \
    KM_INLINE U km_multiply_high_##U(U a, U b) { return (TWICE)a * b >> BITS; }
KM_INTEGERS(i32, u32, 32, u64)
KM_INTEGERS(i64, u64, 64, unsigned __int128)

KM_INLINE int km_leading_zeros(u64 a, int bits) { return a ? __builtin_clzll(a) - (64 - bits) : bits; }

/* Floats to integers: a GPU saturates, and takes NaN for 0. */

KM_INLINE i32 km_saturate_i32(double x) { return x != x ? 0 : x >= 0x1p31 ? 0x7fffffff : x <= -0x1p31 ? -0x7fffffff - 1 : (i32)x; }
KM_INLINE u32 km_saturate_u32(double x) { return !(x > 0) ? 0 : x >= 0x1p32 ? (u32)-1 : (u32)x; }
KM_INLINE i64 km_saturate_i64(double x) { return x != x ? 0 : x >= 0x1p63 ? (i64)((u64)-1 >> 1) : x <= -0x1p63 ? (i64)(1ULL << 63) : (i64)x; }
KM_INLINE u64 km_saturate_u64(double x) { return !(x > 0) ? 0 : x >= 0x1p64 ? (u64)-1 : (u64)x; }

/* The float types. */

KM_INLINE u32 km_bits_of_f32(float x) { return (union { float f; u32 u; }){.f = x}.u; }
KM_INLINE u64 km_bits_of_f64(double x) { return (union { double f; u64 u; }){.f = x}.u; }
KM_INLINE float km_f32_of_bits(u32 bits) { return (union { u32 u; float f; }){.u = bits}.f; }
KM_INLINE double km_f64_of_bits(u64 bits) { return (union { u64 u; double f; }){.u = bits}.f; }
KM_INLINE float km_power_of_two(int exponent) { return km_f32_of_bits((u32)(exponent + 127) << 23); }

/* Drop the low `shift` bits, rounding to the nearest even number unless `towards_zero`. */
KM_INLINE u32 km_round_bits(u32 bits, int shift, int towards_zero) {
    return (towards_zero ? bits : bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

KM_INLINE float km_from_bf16(u16 code) { return km_f32_of_bits((u32)code << 16); }
KM_INLINE u16 km_to_bf16(float x, int towards_zero) {
    u32 code = km_round_bits(km_bits_of_f32(x), 16, towards_zero);
    return x != x ? 0x7fffu : code;
}

/* The value of a small float's code without its sign, taken as finite. */
KM_INLINE float km_decode(i32 code, int mantissa_bits, int bias) {
    float normal = km_f32_of_bits(((u32)code << (23 - mantissa_bits)) + ((u32)(127 - bias) << 23));
    float subnormal = code * km_power_of_two(1 - bias - mantissa_bits);
    return code >> mantissa_bits ? normal : subnormal;
}

/* The code of a magnitude, which is first limited to `largest`. */
KM_INLINE u32 km_encode(float x, int mantissa_bits, int bias, float largest, int towards_zero) {
    float size = __builtin_fabsf(x) < largest ? __builtin_fabsf(x) : largest;
    float steps = size * km_power_of_two(bias - 1 + mantissa_bits);
    u32 subnormal = towards_zero ? (u32)(i32)steps : km_bits_of_f32(steps + 0x1p23f) & 0xffff;
    u32 normal = km_round_bits(km_bits_of_f32(size), 23 - mantissa_bits, towards_zero) - ((127 - bias) << mantissa_bits);
    return size < km_power_of_two(1 - bias) ? subnormal : normal;
}

KM_INLINE float km_with_sign(float size, u32 is_negative) { return km_f32_of_bits(km_bits_of_f32(size) | is_negative << 31); }
KM_INLINE u32 km_sign(float x) { return km_bits_of_f32(x) >> 31; }

KM_INLINE float km_from_f16(u16 code) {
    i32 size = code & 0x7fff;
    float finite = km_decode(size, 10, 15), special = km_f32_of_bits(0x7f800000 | (u32)size << 13);
    return km_with_sign(size >= 0x7c00 ? special : finite, (u32)code >> 15);
}
KM_INLINE u16 km_to_f16(float x, int towards_zero) {
    float largest = towards_zero && __builtin_fabsf(x) != KM_INFINITY ? 65504.0f : 65536.0f; /* the code of infinity */
    u32 code = km_encode(x, 10, 15, largest, towards_zero) | km_sign(x) << 15;
    return x != x ? 0x7fffu : code;
}

/* Conversions to fp8 saturate, as on a GPU. */
KM_INLINE float km_from_f8E4M3FN(u8 code) {
    return km_with_sign(km_select_float((code & 0x7f) == 0x7f, KM_NAN, km_decode(code & 0x7f, 3, 7)), code >> 7);
}
KM_INLINE float km_from_f8E5M2(u8 code) { return km_from_f16(code << 8); }
KM_INLINE u8 km_to_f8E4M3FN(float x, int towards_zero) {
    return km_select_i32(x != x, 0x7f, km_encode(x, 3, 7, 448, towards_zero) | km_sign(x) << 7);
}
KM_INLINE u8 km_to_f8E5M2(float x, int towards_zero) {
    return km_select_i32(x != x, 0x7f, km_encode(x, 2, 15, 57344, towards_zero) | km_sign(x) << 7);
}

/* The fnuz types have NaN where a negative zero would be. */
#define KM_FNUZ(NAME, MANTISSA_BITS, BIAS, LARGEST) \
    KM_INLINE float km_from_##NAME(u8 code) { \
        return km_select_float(code == 0x80, KM_NAN, km_with_sign(km_decode(code & 0x7f, MANTISSA_BITS, BIAS), code >> 7)); \
    } \
    KM_INLINE u8 km_to_##NAME(float x, int towards_zero) { \
        u32 size = km_encode(x, MANTISSA_BITS, BIAS, LARGEST, towards_zero); \
        return x != x ? 0x80 : size ? size | km_sign(x) << 7 : 0; \
    }
KM_FNUZ(f8E4M3FNUZ, 3, 8, 240)
KM_FNUZ(f8E5M2FNUZ, 2, 16, 57344)

KM_INLINE float km_from_e2m1(int code) { return km_with_sign(km_decode(code & 7, 1, 1), code >> 3 & 1); }
KM_INLINE float km_from_e8m0(u8 code) { return code == 0xff ? KM_NAN : code ? km_power_of_two(code - 127) : 0x1p-127f; }

KM_INLINE float km_to_f32_towards_zero(double x) {
    float nearest = x;
    return km_f32_of_bits(km_bits_of_f32(nearest) - (__builtin_fabs(nearest) > __builtin_fabs(x)));
}

/* A matrix unit ignores the low 13 bits of a tf32 operand. It does not round. */
KM_INLINE float km_as_tf32(float x) { return km_f32_of_bits(km_bits_of_f32(x) & ~0x1fffu); }
KM_INLINE float km_round_to_tf32(float x) { return x != x ? x : km_as_tf32(km_f32_of_bits(km_bits_of_f32(x) + 0x1000)); }
KM_INLINE float km_as_two_bf16(float x) {
    float high = km_from_bf16(km_to_bf16(x, 0)), low = km_from_bf16(km_to_bf16(x - high, 0));
    return low != low ? high : high + low;
}

/* `maxnum` passes over NaN, and `maximum` passes it on. */
#define KM_EXTREMES(T, F) \
    KM_INLINE T km_maxnum##F(T a, T b) { return (a > b) | (b != b) ? a : b; } \
    KM_INLINE T km_minnum##F(T a, T b) { return (a < b) | (b != b) ? a : b; } \
    KM_INLINE T km_maximum##F(T a, T b) { return (a > b) | (a != a) ? a : b; } \
    KM_INLINE T km_minimum##F(T a, T b) { return (a < b) | (a != a) ? a : b; }
KM_EXTREMES(float, f)
KM_EXTREMES(double, )

/* The commonest functions are written out, because the C library's are not vectorised. Each is within 3 ulp. */

#define km_exp __builtin_exp
#define km_exp2 __builtin_exp2
#define km_log __builtin_log
#define km_tanh __builtin_tanh

#define KM_ROUNDER 0x1.8p23f /* adding it rounds a small float to a whole number, which is then in the low bits */

/* e to the `r`, less 1, for `r` within ln(2) / 2 of zero: its Taylor series. */
KM_INLINE float km_small_expm1(float r) {
    float square = r * r;
    float tail = (1.0f / 24 + r * (1.0f / 120)) + square * (1.0f / 720 + r * (1.0f / 5040));
    return r + square * ((0.5f + r * (1.0f / 6)) + square * tail);
}

/* `x` times 2 to a power, which KM_ROUNDER was added to. A result that would be subnormal is slow, and is 0 here, as in
 * a GPU's own exponential. */
KM_INLINE float km_scale(float x, float rounded) {
    i32 exponent = (i32)(km_bits_of_f32(rounded) - km_bits_of_f32(KM_ROUNDER));
    float half = km_select_float(exponent < -126, 0, km_power_of_two(exponent >> 1));
    return x * half * km_power_of_two(exponent - (exponent >> 1));
}

KM_INLINE float km_limit(float x, float limit) {
    x = x < -limit ? -limit : x;
    return x > limit ? limit : x;
}

KM_INLINE float km_expf(float x) {
    x = km_limit(x, 100);
    float rounded = x * 1.44269504f + KM_ROUNDER, whole = rounded - KM_ROUNDER;
    float r = (x - whole * 0.693359375f) + whole * 2.12194440e-4f; /* ln(2) in two parts, the first exact */
    return km_scale(1 + km_small_expm1(r), rounded);
}

KM_INLINE float km_exp2f(float x) {
    x = km_limit(x, 140);
    float rounded = x + KM_ROUNDER;
    return km_scale(1 + km_small_expm1((x - (rounded - KM_ROUNDER)) * 0.693147181f), rounded);
}

/* Near 1 it goes by the distance from 1, which rounds only once. GELU adds 1 to a negative result, and keeps the last bits. */
KM_INLINE float km_tanhf(float x) {
    float twice = 2 * km_limit(__builtin_fabsf(x), 20);
    float grown = km_select_float(twice < 0.34f, km_small_expm1(twice), km_expf(twice) - 1);
    float share = km_select_float(grown > 2, 2, grown) / (grown + 2);
    return __builtin_copysignf(km_select_float(grown > 2, 1 - share, share), x);
}

KM_INLINE float km_logf(float x) {
    int is_tiny = x < 0x1p-126f;
    u32 bits = km_bits_of_f32(x * km_select_float(is_tiny, 0x1p23f, 1));
    i32 exponent = (i32)(bits - km_bits_of_f32(0.707106781f)) >> 23;
    float near_one = km_f32_of_bits(bits - ((u32)exponent << 23)); /* within a factor of the root of 2 */
    float s = (near_one - 1) / (near_one + 1), square = s * s;     /* its logarithm is 2 atanh(s) */
    float series = square * (1.0f / 3 + square * (1.0f / 5 + square * (1.0f / 7 + square * (1.0f / 9))));
    float result = (exponent - km_select_i32(is_tiny, 23, 0)) * 0.693147181f + (2 * s + 2 * s * series);
    result = km_select_float(x < KM_INFINITY, result, x);
    return km_select_float(x < 0, KM_NAN, km_select_float(x == 0, -KM_INFINITY, result));
}

/* Functions of the vendors' libraries that the C library lacks. They are rare, so they are plain and not quick. */

/* A quotient that is rounded down if `direction` is negative, up if it is positive, and otherwise towards zero. */
#define KM_DIRECTED_DIVISION(T, F) \
    static inline T km_divide##F(T a, T b, int direction) { \
        T nearest = a / b, shortfall = __builtin_fma##F(-nearest, b, a) * __builtin_copysign##F(1, b); \
        if (direction == 0) direction = __builtin_signbit(nearest) ? 1 : -1; \
        return shortfall * direction > 0 ? __builtin_nextafter##F(nearest, direction * KM_INFINITY) : nearest; \
    }
KM_DIRECTED_DIVISION(float, f)
KM_DIRECTED_DIVISION(double, )

/* By Newton's method, which from zero never overshoots. Near 1, erfc is the more exact. */
static inline double km_erfinv(double y) {
    double size = __builtin_fabs(y), x = 0;
    if (!(size < 1)) return size == 1 ? y * KM_INFINITY : KM_NAN;
    for (int turn = 0; turn < 50; turn++) {
        double shortfall = size < 0.5 ? size - __builtin_erf(x) : __builtin_erfc(x) - (1 - size);
        double step = shortfall * __builtin_exp(x * x) * __builtin_sqrt(KM_PI) / 2;
        x += step;
        if (step <= x * 0x1p-52) break;
    }
    return __builtin_copysign(x, y);
}

/* Where erfc would underflow, its asymptotic series is exact. */
static inline double km_erfcx(double x) {
    if (!(x > 25)) return __builtin_exp(x * x) * __builtin_erfc(x);
    double sum = 1, term = 1;
    for (int k = 1; k < 8; k++) sum += term *= (0.5 - k) / (x * x);
    return sum / (x * __builtin_sqrt(KM_PI));
}

/* The modified Bessel function of order 0 or 1, by its power series. */
static inline double km_bessel_i(int order, double x) {
    double term = order ? x / 2 : 1, sum = term;
    if (x != x) return x;
    for (double k = 1; __builtin_fabs(term) > __builtin_fabs(sum) * 0x1p-54; k++) sum += term *= x * x / (4 * k * (k + order));
    return sum;
}
