// Which tables of vector loops this processor can run.
#include "loops.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace fastsvm {

const Loops* loops_at_level(int level) {
    if (level == 0) return baseline_loops();
#if defined(__x86_64__)
    // Read directly: __builtin_cpu_supports needs a run-time library that clang-cl does not link.
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_FMA)) return nullptr;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0)); // the registers that the system preserves
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2) || (saved & 0x6) != 0x6) return nullptr;
    if (level == 1) return avx2_loops();
    const unsigned needed = bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW;
    if (level == 2 && (b & needed) == needed && (saved & 0xe0) == 0xe0) return avx512_loops();
#endif
    return nullptr;
}

} // namespace fastsvm
