// Reads the PTX that LLVM writes.

#include "test/emulator/Machine.h"

#include <algorithm>
#include <sstream>
#include <string_view>
#include <utility>

namespace qopt::emulator {
namespace {

class Lexer {
public:
  explicit Lexer(const char *text) : rest(text) { advance(); }

  const std::string &peek() const { return current; }
  std::string take() {
    if (current.empty())
      throw Fault("the PTX ends too soon");
    std::string token = current;
    advance();
    return token;
  }
  bool skip(std::string_view token) {
    return current == token && (advance(), true);
  }
  void skipThrough(std::string_view token) {
    while (take() != token)
      ;
  }

private:
  void advance() {
    constexpr const char *kSpaces = " \t\r\n";
    rest += std::strspn(rest, kSpaces);
    while (std::strncmp(rest, "//", 2) == 0) {
      rest += std::strcspn(rest, "\n");
      rest += std::strspn(rest, kSpaces);
    }
    constexpr const char *kEnds = " \t\r\n,;:(){}[]<>+|@!";
    size_t length = std::strcspn(rest, kEnds);
    while (std::strncmp(rest + length, "::", 2) == 0)
      length += 2 + std::strcspn(rest + length + 2, kEnds);
    current.assign(rest, length == 0 && *rest ? 1 : length);
    rest += current.size();
  }

  const char *rest;
  std::string current;
};

class EntryParser {
public:
  EntryParser(Lexer &lexer, const std::vector<std::string> &sharedSymbols)
      : lexer(lexer), sharedSymbols(sharedSymbols) {}

  Entry parse() {
    entry.name = lexer.take();
    // In the order of Entry's slots.
    for (const char *name : {"1", "%tid.x", "%ctaid.x", "%nctaid.x"})
      name[0] == '%' ? declare(name) : getSlot(name);
    while (!lexer.skip("{")) {
      std::string token = lexer.take();
      if (token == ".maxntid")
        entry.maxThreads = std::stoul(lexer.take());
      if (token.rfind(entry.name + "_param_", 0) == 0)
        entry.numParameters = declare(token) + 1 - Entry::kFirstParameter;
      if (token == "[")
        entry.mapParameter = entry.numParameters - 1;
    }
    parseScope();
    if (!branches.empty())
      throw Fault("unknown label '" + branches.begin()->second + "'");
    entry.numSlots = slots.size();
    return std::move(entry);
  }

private:
  /// Its labels are its own.
  void parseScope() {
    size_t first = entry.instructions.size();
    std::map<std::string, size_t> outer = std::exchange(labels, {});
    while (!lexer.skip("}"))
      lexer.skip("{") ? parseScope() : parseLine();
    for (auto branch = branches.lower_bound(first); branch != branches.end();) {
      auto label = labels.find(branch->second);
      if (label != labels.end())
        entry.instructions[branch->first].target = label->second;
      branch =
          label != labels.end() ? branches.erase(branch) : std::next(branch);
    }
    labels = std::move(outer);
  }

  Slot declare(const std::string &name) {
    return slots.try_emplace(name, slots.size()).first->second;
  }

  Slot getSlot(const std::string &token) {
    if (auto found = slots.find(token); found != slots.end())
      return found->second;
    bool isShared =
        std::count(sharedSymbols.begin(), sharedSymbols.end(), token);
    bool isFloat = token.rfind("0f", 0) == 0 || token.rfind("0d", 0) == 0;
    if (isShared || isFloat || token[0] == '-' || std::isdigit(token[0])) {
      entry.immediates[declare(token)] =
          isShared  ? 0
          : isFloat ? std::stoull(token.substr(2), nullptr, 16)
                    : std::stoull(token, nullptr, 0);
    } else if (token != "_" &&
               !(token[0] == '%' && std::isdigit(token.back()))) {
      throw Fault("unknown operand '" + token + "'");
    }
    return declare(token);
  }

  std::vector<Slot> parseOperand() {
    std::vector<Slot> operand;
    if (lexer.skip("[")) {
      operand.push_back(getSlot(lexer.take()));
      operand.push_back(getSlot(lexer.skip("+") ? lexer.take() : "0"));
      if (lexer.skip(","))
        for (Slot coordinate : parseOperand())
          operand.push_back(coordinate);
      lexer.skipThrough("]");
      return operand;
    }
    bool isVector = lexer.skip("{");
    do
      operand.push_back(getSlot(lexer.take()));
    while (lexer.skip(isVector ? "," : "|"));
    if (isVector)
      lexer.skipThrough("}");
    return operand;
  }

  void parseLine() {
    Instruction instruction;
    if (lexer.skip("@")) {
      instruction.runsIf = !lexer.skip("!");
      instruction.guard = getSlot(lexer.take());
    }
    instruction.text = lexer.take();
    if (lexer.skip(":")) {
      labels[instruction.text] = entry.instructions.size();
      return;
    }
    if (instruction.text == ".reg" || instruction.text == ".pragma") {
      lexer.take();
      std::string name = lexer.peek() != ";" ? lexer.take() : "";
      if (name[0] != '%' && lexer.skip("<"))
        for (int i = std::stoi(lexer.take()); i-- > 0;)
          declare(name + std::to_string(i));
      declare(name);
      return lexer.skipThrough(";");
    }

    Statement statement;
    std::istringstream opcode(instruction.text);
    for (std::string word; std::getline(opcode, word, '.');)
      statement.words.push_back(word);
    if (statement.words[0] == "bra")
      branches[entry.instructions.size()] = lexer.take();
    while (!lexer.skip(";")) {
      statement.operands.push_back(parseOperand());
      lexer.skip(",");
    }
    decode(statement, instruction);
    entry.instructions.push_back(std::move(instruction));
  }

  static void decode(const Statement &statement, Instruction &instruction) {
    using Kind = Instruction::Kind;
    instruction.onWarp = decodeCollective(statement);
    if (!instruction.onWarp)
      instruction.onWarp = decodeWarpgroup(statement);
    instruction.kind = statement.words[0] == "bra"      ? Kind::Branch
                       : instruction.text == "ret"      ? Kind::Return
                       : instruction.text == "bar.sync" ? Kind::Barrier
                       : instruction.onWarp             ? Kind::Warp
                                                        : Kind::Thread;
    if (instruction.kind == Kind::Barrier)
      for (size_t i = 0; i < statement.operands.size(); ++i)
        instruction.operands.push_back(statement[i]);
    if (instruction.kind != Kind::Thread)
      return;
    for (auto decodeOne :
         {decodeBulkTransfer, decodeTransfer, decodeArithmetic})
      if (!instruction.onThread)
        instruction.onThread = decodeOne(statement);
    if (!instruction.onThread)
      throw Fault("unknown instruction '" + instruction.text + "'");
  }

  Lexer &lexer;
  const std::vector<std::string> &sharedSymbols;
  Entry entry;
  std::map<std::string, Slot> slots;
  std::map<std::string, size_t> labels;
  std::map<size_t, std::string> branches;
};

} // namespace

bool Statement::has(const std::string &word) const {
  return std::find(words.begin(), words.end(), word) != words.end();
}

Module parsePtx(const char *text) {
  Module module;
  std::vector<std::string> sharedSymbols;
  for (Lexer lexer(text); !lexer.peek().empty();) {
    std::string token = lexer.take();
    if (token == ".target") {
      module.isSpecific = lexer.peek().back() == 'a';
      module.capability = std::stoi(lexer.take().substr(std::strlen("sm_")));
    } else if (token == ".extern" && lexer.skip(".shared")) {
      lexer.skipThrough(".b8");
      sharedSymbols.push_back(lexer.take());
    } else if (token == ".entry") {
      Entry entry = EntryParser(lexer, sharedSymbols).parse();
      std::string name = entry.name;
      module.entries[name] = std::move(entry);
    }
  }
  return module;
}

} // namespace qopt::emulator
