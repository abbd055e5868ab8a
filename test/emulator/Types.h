// PTX's types as C++ types.

#ifndef QOPT_TEST_EMULATOR_TYPES_H
#define QOPT_TEST_EMULATOR_TYPES_H

#include "test/emulator/Machine.h"

namespace qopt::emulator {

/// Calls `decode` with a zero of the type `name`.
template <typename Decode>
ThreadAction withType(const std::string &name, Decode decode) {
  auto is = [&](const char *bits) {
    return (name[0] == 'u' || name[0] == 'b') && name.substr(1) == bits;
  };
  return name == "f32"   ? decode(float())
         : name == "f64" ? decode(double())
         : name == "s8"  ? decode(int8_t())
         : name == "s16" ? decode(int16_t())
         : name == "s32" ? decode(int32_t())
         : name == "s64" ? decode(int64_t())
         : is("8")       ? decode(uint8_t())
         : is("16")      ? decode(uint16_t())
         : is("32")      ? decode(uint32_t())
         : is("64")      ? decode(uint64_t())
                         : ThreadAction();
}

} // namespace qopt::emulator

#endif // QOPT_TEST_EMULATOR_TYPES_H
