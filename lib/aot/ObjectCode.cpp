#include "lib/aot/ObjectCode.h"

#include "lib/aot/PackedWeights.h"
#include "lib/jit/Codegen.h"
#include "lib/jit/Optimize.h"
#include "lib/runtime/Abi.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

using llvm::ArrayRef;
using llvm::Constant;
using llvm::GlobalValue;
using llvm::StringRef;

namespace qopt {
namespace {

llvm::GlobalVariable *addGlobal(llvm::Module &module, Constant *value) {
  return new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                  GlobalValue::PrivateLinkage, value);
}

/// Builds the structures of Abi.h, whose fields are all eight bytes wide.
class ImageBuilder {
public:
  explicit ImageBuilder(llvm::Module &module)
      : module(module), context(module.getContext()) {}

  Constant *buildImage(const Lowered &lowered, const Processor &processor) {
    std::vector<Constant *> ports;
    for (const TensorSpec &spec :
         llvm::concat<const TensorSpec>(lowered.inputs, lowered.outputs))
      ports.push_back(buildPort(spec));
    std::string features;
    for (StringRef feature : processor.features)
      features += feature.str() + " ";
    bool isExtended = module.getFunction("qopt_create_extended_conv");
    bool usesOneDnn = isExtended || module.getFunction("qopt_create_conv") ||
                      module.getFunction("qopt_create_matmul");
    Constant *sizes = symbol(runtime::kSizesSuffix);
    return buildStruct<runtime::Image>(
        number(module.getFunction("qopt_describe_launch") ? 4
               : sizes                                    ? 3
               : isExtended                               ? 2
                                                          : 1),
        text(processor.name), text(features), number(usesOneDnn),
        symbol(runtime::kLoadSuffix), symbol(runtime::kRunSuffix),
        symbol(runtime::kArenaSuffix), number(lowered.inputs.size()),
        number(lowered.outputs.size()),
        addGlobal(module, llvm::ConstantStruct::getAnon(ports)),
        sizes ? sizes : number(0));
  }

private:
  template <typename Struct, typename... Fields>
  Constant *buildStruct(Fields *...fields) {
    static_assert(sizeof(Struct) == 8 * sizeof...(fields));
    return llvm::ConstantStruct::getAnon({fields...});
  }

  Constant *buildPort(const TensorSpec &spec) {
    return buildStruct<runtime::Port>(
        text(spec.name), number(spec.name.size()),
        number(static_cast<uint64_t>(spec.type)), number(spec.shape.size()),
        addGlobal(module, llvm::ConstantDataArray::get(context, spec.shape)),
        number(spec.isOpen() ? 0 : spec.getByteSize()));
  }

  Constant *number(uint64_t value) {
    return llvm::ConstantInt::get(context, llvm::APInt(64, value));
  }
  Constant *text(StringRef value) {
    return addGlobal(module,
                     llvm::ConstantDataArray::getString(context, value));
  }
  Constant *symbol(StringRef suffix) {
    return module.getNamedValue((Lowered::kEntry + suffix).str());
  }

  llvm::Module &module;
  llvm::LLVMContext &context;
};

/// Leaves `image` and a function that returns it as the only exports.
void exportImage(llvm::Module &module, Constant *image, StringRef accessor) {
  for (GlobalValue &value : module.global_values()) {
    if (value.isDeclaration())
      continue;
    value.setLinkage(GlobalValue::InternalLinkage);
    if (value.getName() == accessor)
      value.setName("");
  }
  // Through a local name, as a program may link several libraries.
  llvm::GlobalVariable *local = addGlobal(module, image);
  llvm::GlobalAlias::create(GlobalValue::ExternalLinkage, runtime::kImageSymbol,
                            local);
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(local->getType(), /*isVarArg=*/false),
      GlobalValue::ExternalLinkage, accessor, module);
  llvm::ReturnInst::Create(
      module.getContext(), local,
      llvm::BasicBlock::Create(module.getContext(), "", function));
}

bool isUsedIn(const llvm::Value *value, const llvm::Function *function) {
  return llvm::any_of(value->users(), [&](const llvm::User *user) {
    if (const auto *instruction = llvm::dyn_cast<llvm::Instruction>(user))
      return instruction->getFunction() == function;
    return isUsedIn(user, function);
  });
}

/// The weights that can be packed. Those that the load function gives to the
/// runtime cannot: it drops their pages, and counts on the file to have them.
llvm::DenseSet<const char *>
findPackable(llvm::Module &module,
             const llvm::MapVector<StringRef, ArrayRef<char>> &blobs) {
  llvm::Function *load = module.getFunction(
      (Lowered::kEntry + StringRef(runtime::kLoadSuffix)).str());
  llvm::DenseSet<const char *> packable;
  for (auto [name, bytes] : blobs)
    if (isWorthPacking(bytes))
      packable.insert(bytes.data());
  for (auto [name, bytes] : blobs)
    if (llvm::GlobalVariable *global = module.getNamedGlobal(name);
        global && isUsedIn(global, load))
      packable.erase(bytes.data());
  return packable;
}

/// Defines the symbols that `detachBlobs` left. Tied weights are stored once.
void attachBlobs(llvm::Module &module,
                 const llvm::MapVector<StringRef, ArrayRef<char>> &blobs,
                 const llvm::DenseSet<const char *> &packable) {
  PackedWeights packed(module);
  llvm::DenseMap<const char *, llvm::GlobalVariable *> stored;
  for (auto [name, bytes] : blobs) {
    llvm::GlobalVariable *declaration = module.getNamedGlobal(name);
    if (!declaration)
      continue;
    llvm::GlobalVariable *&definition = stored[bytes.data()];
    if (!definition && packable.contains(bytes.data()))
      definition = packed.add(bytes);
    if (!definition) {
      definition =
          addGlobal(module, llvm::ConstantDataArray::getRaw(
                                {bytes.data(), bytes.size()}, bytes.size(),
                                llvm::Type::getInt8Ty(module.getContext())));
      definition->setAlignment(llvm::Align(runtime::kAlignment));
    }
    declaration->replaceAllUsesWith(definition);
    declaration->eraseFromParent();
  }
}

} // namespace

llvm::Error writeObjectCode(Lowered &lowered, const Processor &processor,
                            StringRef accessor, llvm::raw_pwrite_stream &os) {
  auto blobs = detachBlobs(*lowered.module);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      mlir::translateModuleToLLVMIR(*lowered.module, context, "qopt");
  if (!module)
    return llvm::createStringError("cannot translate the model to LLVM IR");
  std::unique_ptr<llvm::TargetMachine> machine = processor.createMachine();
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *module)
    if (!function.isDeclaration())
      function.addFnAttr("tune-cpu", processor.name);
  exportImage(*module, ImageBuilder(*module).buildImage(lowered, processor),
              accessor);

  llvm::DenseSet<const char *> packable = findPackable(*module, blobs);
  optimize(*module, *machine, llvm::OptimizationLevel::O2);
  attachBlobs(*module, blobs, packable);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, os, /*DwoOut=*/nullptr,
                                   llvm::CodeGenFileType::ObjectFile))
    return llvm::createStringError("LLVM cannot write object files");
  passes.run(*module);
  return llvm::Error::success();
}

} // namespace qopt
