#include "lib/aot/PackedWeights.h"

#include "dialects/qnn/Nibbles.h"
#include "lib/runtime/Abi.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using llvm::GlobalValue;

namespace qopt {

/// The packed bytes that one step widens.
static constexpr unsigned kWidenStep = 16;

bool isWorthPacking(llvm::ArrayRef<char> bytes) {
  constexpr size_t kMinBytes = 256;
  return bytes.size() >= kMinBytes && llvm::all_of(bytes, [](char byte) {
           return llvm::isInt<4>(static_cast<int8_t>(byte));
         });
}

/// These run before the runtime has checked the processor, so they use only the
/// instructions that all have.
static llvm::Function *addBaselineFunction(llvm::Module &module,
                                           llvm::ArrayRef<llvm::Type *> types) {
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), types,
                              /*isVarArg=*/false),
      GlobalValue::InternalLinkage, "", module);
  function->addFnAttr("target-features", "");
  llvm::BasicBlock::Create(module.getContext(), "", function);
  return function;
}

/// `void widen(char *bytes, const char *packed, int64_t steps)`.
static llvm::Function *addWidening(llvm::Module &module) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::Function *function =
      addBaselineFunction(module, {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty()});
  auto *loop = llvm::BasicBlock::Create(b.getContext(), "", function);
  auto *exit = llvm::BasicBlock::Create(b.getContext(), "", function);
  b.SetInsertPoint(&function->front());
  b.CreateBr(loop);

  b.SetInsertPoint(loop);
  llvm::PHINode *step = b.CreatePHI(b.getInt64Ty(), 2);
  auto *type = llvm::FixedVectorType::get(b.getInt8Ty(), kWidenStep);
  llvm::Value *pairs =
      b.CreateLoad(type, b.CreateGEP(type, function->getArg(1), step));
  llvm::Value *low = b.CreateAShr(b.CreateShl(pairs, 4), 4);
  llvm::Value *bytes = b.CreateShuffleVector(
      low, b.CreateAShr(pairs, 4), llvm::createInterleaveMask(kWidenStep, 2));
  b.CreateStore(bytes,
                b.CreateGEP(bytes->getType(), function->getArg(0), step));
  llvm::Value *next = b.CreateAdd(step, b.getInt64(1));
  step->addIncoming(b.getInt64(0), &function->front());
  step->addIncoming(next, loop);
  b.CreateCondBr(b.CreateICmpULT(next, function->getArg(2)), loop, exit);

  b.SetInsertPoint(exit);
  b.CreateRetVoid();
  return function;
}

void PackedWeights::createConstructor() {
  constexpr int kDefaultPriority = 65535;
  widen = addWidening(module);
  llvm::Function *constructor = addBaselineFunction(module, {});
  end = llvm::ReturnInst::Create(module.getContext(), &constructor->front());
  llvm::appendToGlobalCtors(module, constructor, kDefaultPriority);
}

llvm::GlobalVariable *PackedWeights::add(llvm::ArrayRef<char> bytes) {
  if (!widen)
    createConstructor();
  llvm::IRBuilder<> b(end);
  auto addAligned = [&](llvm::Constant *value, bool isConstant) {
    auto *global =
        new llvm::GlobalVariable(module, value->getType(), isConstant,
                                 GlobalValue::PrivateLinkage, value);
    global->setAlignment(llvm::Align(runtime::kAlignment));
    return global;
  };
  std::string packed = qnn::packNibbles(bytes);
  packed.resize(llvm::alignTo(packed.size(), kWidenStep));
  llvm::GlobalVariable *source = addAligned(
      llvm::ConstantDataArray::getRaw(packed, packed.size(), b.getInt8Ty()),
      /*isConstant=*/true);
  llvm::GlobalVariable *widened =
      addAligned(llvm::ConstantAggregateZero::get(
                     llvm::ArrayType::get(b.getInt8Ty(), 2 * packed.size())),
                 /*isConstant=*/false);
  b.CreateCall(widen,
               {widened, source, b.getInt64(packed.size() / kWidenStep)});
  return widened;
}

} // namespace qopt
