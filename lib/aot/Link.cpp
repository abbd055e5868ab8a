#include "lib/aot/Link.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/InterfaceStub/ELFObjHandler.h"
#include "llvm/InterfaceStub/IFSStub.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

namespace fs = llvm::sys::fs;
using llvm::Error;
using llvm::StringRef;
using llvm::Twine;

namespace qopt {

/// Generated code may call memcpy, powf or the conversions of half floats.
static constexpr StringRef kSystemLibraries[] = {"libm.so.6", "libgcc_s.so.1",
                                                 "libc.so.6"};

/// Linking against an empty stand-in records the dependency, but needs no
/// development files and ties the result to no version of the C library.
static Error writeStub(StringRef soName, bool isArm, StringRef path) {
  llvm::ifs::IFSStub stub;
  stub.SoName = soName.str();
  stub.Target.Arch = isArm ? llvm::ELF::EM_AARCH64 : llvm::ELF::EM_X86_64;
  stub.Target.BitWidth = llvm::ifs::IFSBitWidthType::IFS64;
  stub.Target.Endianness = llvm::ifs::IFSEndiannessType::Little;
  return llvm::ifs::writeBinaryStub(path, stub);
}

static Error writeObjectFile(const ObjectWriter &writeObject, StringRef path) {
  std::error_code code;
  llvm::raw_fd_ostream os(path, code);
  if (code)
    return llvm::createFileError(path, code);
  Error error = writeObject(os);
  os.close();
  code = os.error();
  os.clear_error();
  return error || !code ? std::move(error) : llvm::createFileError(path, code);
}

static Error runLinker(llvm::ArrayRef<std::string> arguments, StringRef log) {
  std::string path = llvm::sys::Process::GetEnv("PATH").value_or("");
  std::string own = getLinkerFolder();
  llvm::SmallVector<StringRef> folders = {own};
  llvm::SplitString(path, folders, ":");
  llvm::ErrorOr<std::string> linker =
      llvm::sys::findProgramByName("ld.lld", folders);
  if (!linker)
    return llvm::createStringError(
        "compiling a library needs the linker ld.lld; put it on PATH");

  llvm::SmallVector<StringRef> command = {*linker};
  llvm::append_range(command, arguments);
  std::string cause;
  if (llvm::sys::ExecuteAndWait(*linker, command, /*Env=*/std::nullopt,
                                {StringRef(), log, log}, /*SecondsToWait=*/0,
                                /*MemoryLimit=*/0, &cause) == 0)
    return Error::success();
  if (auto output = llvm::MemoryBuffer::getFile(log); output && cause.empty())
    cause = (*output)->getBuffer().split('\n').first;
  return llvm::createStringError("linking failed: " + cause);
}

Error linkLibrary(llvm::ArrayRef<ObjectWriter> objects, StringRef soName,
                  bool isArm, llvm::raw_ostream &os) {
  llvm::SmallString<128> folder;
  if (std::error_code code = fs::createUniqueDirectory("qopt", folder))
    return llvm::createStringError("cannot create a temporary folder: " +
                                   code.message());
  auto removeFolder =
      llvm::make_scope_exit([&] { (void)fs::remove_directories(folder); });
  auto inFolder = [&](StringRef name) { return (folder + "/" + name).str(); };

  std::string library = inFolder("model.so");
  std::vector<std::string> arguments = {"-shared", "--soname=" + soName.str(),
                                        "-o", library};
  for (const ObjectWriter &writeObject : objects) {
    arguments.push_back(inFolder(std::to_string(arguments.size()) + ".o"));
    if (Error error = writeObjectFile(writeObject, arguments.back()))
      return error;
  }
  for (StringRef name : kSystemLibraries) {
    arguments.push_back(inFolder(name));
    if (Error error = writeStub(name, isArm, arguments.back()))
      return error;
  }
  if (Error error = runLinker(arguments, inFolder("log")))
    return error;

  auto linked = llvm::MemoryBuffer::getFile(library, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!linked)
    return llvm::createFileError(library, linked.getError());
  os << (*linked)->getBuffer();
  return Error::success();
}

} // namespace qopt
