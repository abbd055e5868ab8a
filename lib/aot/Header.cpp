#include "lib/aot/Header.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using llvm::ArrayRef;
using llvm::formatv;
using llvm::StringRef;

namespace qopt {

std::string getNamePrefix(StringRef path) {
  std::string prefix = llvm::sys::path::stem(path).str();
  for (char &letter : prefix)
    letter = llvm::isAlnum(letter) ? letter : '_';
  // The runtime's own names start with qopt.
  bool isFree = !prefix.empty() && llvm::isAlpha(prefix.front()) &&
                !StringRef(prefix).starts_with_insensitive("qopt");
  return isFree ? prefix : "model_" + prefix;
}

std::string getAccessorName(StringRef prefix) {
  return (prefix + "_library").str();
}

/// Octal escapes end by themselves, and `?` could start a trigraph.
static std::string quoteForC(StringRef text) {
  std::string literal;
  llvm::raw_string_ostream os(literal);
  for (unsigned char byte : text) {
    if (llvm::isPrint(byte) && !StringRef("\"\\?").contains(byte))
      os << byte;
    else
      os << llvm::format("\\%03o", byte);
  }
  return '"' + literal + '"';
}

static std::string getCType(ElementType type) {
  switch (type) {
  case ElementType::Bool:
    return "uint8_t";
  case ElementType::Float16:
    return "uint16_t";
  case ElementType::Float32:
    return "float";
  case ElementType::Float64:
    return "double";
  default:
    return (getName(type) + "_t").str();
  }
}

static void describeTensors(StringRef prefix, StringRef kind,
                            ArrayRef<TensorSpec> specs,
                            ArrayRef<ShapeRange> ranges,
                            llvm::raw_ostream &os) {
  os << formatv("#define {0}_NUM_{1}S {2}\n\n", prefix.upper(), kind.upper(),
                specs.size());
  for (auto [index, spec] : llvm::enumerate(specs)) {
    std::string name = formatv("{0}_{1}_{2}", prefix, kind, index);
    auto define = [&](StringRef suffix) -> llvm::raw_ostream & {
      return os << "#define " << StringRef(name).upper() << suffix << ' ';
    };
    define("_NAME") << quoteForC(spec.name) << '\n';
    define("_TYPE") << "QOPT_" << getName(spec.type).upper() << '\n';
    define("_RANK") << spec.shape.size() << '\n';
    // C has no empty initializer.
    if (!spec.shape.empty())
      define("_SHAPE") << '{'
                       << formatv("{0}", llvm::iterator_range(spec.shape))
                       << "}\n";
    if (!spec.isOpen())
      define("_ELEMENTS") << countElements(spec.shape) << '\n';
    if (spec.isOpen() && index < ranges.size()) {
      define("_MIN_SHAPE") << '{'
                           << formatv("{0}",
                                      llvm::iterator_range(ranges[index].least))
                           << "}\n";
      define("_MAX_SHAPE") << '{'
                           << formatv("{0}",
                                      llvm::iterator_range(ranges[index].most))
                           << "}\n";
    }
    if (spec.encoding) {
      define("_SCALE") << llvm::format("%.17g\n", spec.encoding->scale);
      define("_ZERO_POINT") << formatv("({0})\n", spec.encoding->zeroPoint);
      define("_MIN") << formatv("({0})\n", spec.encoding->min);
      define("_MAX") << formatv("({0})\n", spec.encoding->max);
    }
    os << "typedef " << getCType(spec.type) << ' ' << name << "_element;\n\n";
  }
}

std::string describeFeatures(const Processor &processor) {
  return llvm::join(processor.features, " ");
}

void writeHeader(StringRef prefix, const LoweredLibrary &library,
                 const Processor &processor, llvm::raw_ostream &os) {
  os << kHeaderMark
     << formatv(R"(

#ifndef {0}_QOPT_H
#define {0}_QOPT_H

#include <qopt/runtime.h>

// The library needs an {1} processor with these instruction sets.
#define {0}_CPU_FEATURES "{2}"

)",
                prefix.upper(), processor.isArm ? "Arm64" : "x86-64",
                describeFeatures(processor));
  describeTensors(prefix, "input", library.inputs, library.ranges, os);
  describeTensors(prefix, "output", library.outputs, {}, os);
  os << R"(// For qopt_model_open, in a program that is linked with the library.
#ifdef __cplusplus
extern "C"
#endif
const qopt_library *)"
     << getAccessorName(prefix) << "(void);\n\n#endif\n";
}

} // namespace qopt
