// Turns a lowered model into object files that export its `runtime::Image`.

#ifndef QOPT_LIB_AOT_OBJECTCODE_H
#define QOPT_LIB_AOT_OBJECTCODE_H

#include "lib/aot/Link.h"
#include "lib/aot/LoweredLibrary.h"

namespace qopt {

/// `accessor` names the exported function that returns the image. The writers
/// refer to the other arguments, and change the modules of `library`.
std::vector<ObjectWriter> listObjects(LoweredLibrary &library,
                                      const Processor &processor,
                                      const std::string &accessor);

} // namespace qopt

#endif // QOPT_LIB_AOT_OBJECTCODE_H
