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

std::string getStageName(size_t index) {
  return "qopt_stage_" + std::to_string(index);
}

/// Builds the structures of Abi.h, whose fields are all eight bytes wide.
class ImageBuilder {
public:
  ImageBuilder(llvm::Module &module, const Processor &processor)
      : module(module), context(module.getContext()), processor(processor) {}

  Constant *buildImage(const Lowered &lowered) {
    bool isExtended = module.getFunction("qopt_create_extended_conv");
    bool usesOneDnn = isExtended || module.getFunction("qopt_create_conv") ||
                      module.getFunction("qopt_create_matmul");
    int version = module.getFunction("qopt_run_open_kernel")   ? 6
                  : module.getFunction("qopt_describe_launch") ? 4
                  : symbol(runtime::kSizesSuffix)              ? 3
                  : isExtended                                 ? 2
                                                               : 1;
    return buildImage(version, usesOneDnn, lowered.inputs, lowered.outputs,
                      number(0));
  }

  Constant *buildImage(const LoweredLibrary &library) {
    std::vector<Constant *> stages;
    for (size_t index : llvm::seq(library.parts.size())) {
      auto *stage = new llvm::GlobalVariable(
          module, llvm::Type::getInt64Ty(context), /*isConstant=*/true,
          GlobalValue::ExternalLinkage, nullptr, getStageName(index));
      stage->setVisibility(GlobalValue::HiddenVisibility);
      stages.push_back(stage);
    }
    std::vector<int64_t> least, most;
    for (const ShapeRange &range : library.ranges) {
      llvm::append_range(least, range.least);
      llvm::append_range(most, range.most);
    }
    Constant *script = buildStruct<runtime::Script>(
        numbers(library.script), number(library.script.size()),
        number(library.numSlots), list(stages), number(stages.size()),
        numbers(least), numbers(most));
    return buildImage(5, /*usesOneDnn=*/false, library.inputs, library.outputs,
                      addGlobal(module, script));
  }

private:
  template <typename Struct, typename... Fields>
  Constant *buildStruct(Fields *...fields) {
    static_assert(sizeof(Struct) == 8 * sizeof...(fields));
    return llvm::ConstantStruct::getAnon({fields...});
  }

  Constant *buildImage(int version, bool usesOneDnn,
                       ArrayRef<TensorSpec> inputs,
                       ArrayRef<TensorSpec> outputs, Constant *script) {
    std::vector<Constant *> ports;
    for (const TensorSpec &spec :
         llvm::concat<const TensorSpec>(inputs, outputs))
      ports.push_back(buildPort(spec));
    std::string features;
    for (StringRef feature : processor.features)
      features += feature.str() + " ";
    auto ifAny = [&](StringRef suffix) {
      return symbol(suffix) ? symbol(suffix) : number(0);
    };
    return buildStruct<runtime::Image>(
        number(version), text(processor.name), text(features),
        number(usesOneDnn), ifAny(runtime::kLoadSuffix),
        ifAny(runtime::kRunSuffix), ifAny(runtime::kArenaSuffix),
        number(inputs.size()), number(outputs.size()), list(ports),
        ifAny(runtime::kSizesSuffix), script);
  }

  Constant *buildPort(const TensorSpec &spec) {
    return buildStruct<runtime::Port>(
        text(spec.name), number(spec.name.size()),
        number(static_cast<uint64_t>(spec.type)), number(spec.shape.size()),
        numbers(spec.shape), number(spec.isOpen() ? 0 : spec.getByteSize()));
  }

  Constant *number(uint64_t value) {
    return llvm::ConstantInt::get(context, llvm::APInt(64, value));
  }
  Constant *numbers(ArrayRef<int64_t> values) {
    return addGlobal(module, llvm::ConstantDataArray::get(context, values));
  }
  Constant *list(ArrayRef<Constant *> entries) {
    return addGlobal(module, llvm::ConstantStruct::getAnon(context, entries));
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
  const Processor &processor;
};

/// `reserved` is a name that the library needs for itself.
void hideSymbols(llvm::Module &module, StringRef reserved) {
  for (GlobalValue &value : module.global_values()) {
    if (value.isDeclaration())
      continue;
    value.setLinkage(GlobalValue::InternalLinkage);
    if (value.getName() == reserved)
      value.setName("");
  }
}

/// Shows `image` to the library's other objects only.
void exportStage(llvm::Module &module, Constant *image, size_t index) {
  hideSymbols(module, getStageName(index));
  llvm::GlobalVariable *global = addGlobal(module, image);
  global->setLinkage(GlobalValue::ExternalLinkage);
  global->setVisibility(GlobalValue::HiddenVisibility);
  global->setName(getStageName(index));
}

/// Leaves `image` and a function that returns it as the only exports.
void exportImage(llvm::Module &module, Constant *image, StringRef accessor) {
  hideSymbols(module, accessor);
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

/// `addImage` gets the module before it is optimized.
llvm::Error writeObjectCode(mlir::ModuleOp lowered, const Processor &processor,
                            llvm::function_ref<void(llvm::Module &)> addImage,
                            llvm::raw_pwrite_stream &os) {
  auto blobs = detachBlobs(lowered);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      mlir::translateModuleToLLVMIR(lowered, context, "qopt");
  if (!module)
    return llvm::createStringError("cannot translate the model to LLVM IR");
  std::unique_ptr<llvm::TargetMachine> machine = processor.createMachine();
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *module)
    if (!function.isDeclaration())
      function.addFnAttr("tune-cpu", processor.name);
  addImage(*module);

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

} // namespace

std::vector<ObjectWriter> listObjects(LoweredLibrary &library,
                                      const Processor &processor,
                                      const std::string &accessor) {
  std::vector<ObjectWriter> objects;
  for (size_t index : llvm::seq(library.parts.size()))
    objects.emplace_back([&, index](llvm::raw_pwrite_stream &os) {
      Lowered &part = library.parts[index];
      return writeObjectCode(
          *part.module, processor,
          [&](llvm::Module &module) {
            Constant *image = ImageBuilder(module, processor).buildImage(part);
            library.script.empty() ? exportImage(module, image, accessor)
                                   : exportStage(module, image, index);
          },
          os);
    });
  if (!library.script.empty())
    objects.emplace_back([&](llvm::raw_pwrite_stream &os) {
      mlir::OwningOpRef<mlir::ModuleOp> empty =
          mlir::ModuleOp::create(mlir::UnknownLoc::get(library.context));
      return writeObjectCode(
          *empty, processor,
          [&](llvm::Module &module) {
            exportImage(module,
                        ImageBuilder(module, processor).buildImage(library),
                        accessor);
          },
          os);
    });
  return objects;
}

} // namespace qopt
