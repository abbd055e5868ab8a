// The instruction sets beyond x86-64 that a library of any release may use. The
// compiler enables no others, so the runtime can check all that matter. LLVM
// and `__builtin_cpu_supports` agree on these names.

#ifndef QOPT_LIB_RUNTIME_CPUFEATURES_H
#define QOPT_LIB_RUNTIME_CPUFEATURES_H

// clang-format off
#define QOPT_FOR_EACH_CPU_FEATURE(X)                                           \
  X("sse3") X("ssse3") X("sse4.1") X("sse4.2") X("popcnt")                     \
  X("avx") X("avx2") X("fma") X("f16c") X("bmi") X("bmi2") X("lzcnt")          \
  X("avxvnni") X("sse4a") X("fma4") X("xop")                                   \
  X("avx512f") X("avx512bw") X("avx512cd") X("avx512dq") X("avx512vl")         \
  X("avx512vbmi") X("avx512vbmi2") X("avx512vnni") X("avx512fp16")             \
  X("amx-tile") X("amx-int8")
// clang-format on

#endif // QOPT_LIB_RUNTIME_CPUFEATURES_H
