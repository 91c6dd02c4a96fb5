#include "tracer/sampling/unwinder.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <cstring>

#include "tracer/own_file_only.hpp"
#include "tracer/sampling/process_memory.hpp"

namespace tilesmith::trace {
namespace {

constexpr std::size_t kMostUnwoundFrames = 256;

/// The kernel's code for reading the clock has no file, but it is the same in this process.
std::string file_of_vdso() {
  static const FileDescriptor copy = [] {
    FileDescriptor file(::memfd_create("vdso", MFD_CLOEXEC));
    if (const auto* header = reinterpret_cast<const Elf64_Ehdr*>(::getauxval(AT_SYSINFO_EHDR))) {
      write_all(file.get(), {reinterpret_cast<const char*>(header),
                             header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)});
    }
    return file;
  }();
  return "/proc/self/fd/" + std::to_string(copy.get());
}

}  // namespace

/// The code of one process. libdw is only told of the files that a stack leads into.
class Unwinder::AddressSpace {
 public:
  struct Code {
    record::Mapping mapping;
    std::optional<std::uint64_t> bias;
    bool is_reported = false;
  };
  /// The innermost first. The addresses are those of the calls.
  using Calls = std::vector<std::pair<const Code*, std::uint64_t>>;

  void add(const record::Mapping& mapping) {
    auto first = code_.upper_bound(mapping.start);
    const auto is_replaced = [&](auto code) {
      return code != code_.end() && code->second.mapping.start < mapping.end;
    };
    for (; is_replaced(first); first = code_.erase(first)) {
      if (first->second.bias) close_files();
    }
    code_.emplace(mapping.end, Code{mapping});
  }

  void inherit(const AddressSpace& parent) {
    for (const auto& [end, code] : parent.code_) add(code.mapping);
  }

  void close_files() {
    session_.reset();
    for (auto& [end, code] : code_) code.is_reported = false;
  }

  Calls unwind(const record::Running& thread) {
    thread_ = &thread;
    calls_.clear();
    if (!session_) {
      session_.reset(dwfl_begin(&kOwnFileOnly));
      is_attached_ = false;
    }
    const std::uint64_t innermost = thread.registers[kProgramCounter];
    const Code* code = report_code_at(innermost);
    is_attached_ = is_attached_ || dwfl_attach_state(session_.get(), nullptr, 1, &kThreadCallbacks, this);
    if (is_attached_) dwfl_getthread_frames(session_.get(), 1, add_call, this);
    if (calls_.empty()) calls_.emplace_back(code, innermost);
    return calls_;
  }

 private:
  const Code* report_code_at(std::uint64_t address) {
    const auto found = code_.upper_bound(address);
    if (found == code_.end() || address < found->second.mapping.start) return nullptr;
    Code& code = found->second;
    if (std::exchange(code.is_reported, true)) return &code;
    const std::string file = code.mapping.file == "[vdso]" ? file_of_vdso() : code.mapping.file;
    code.bias = load_bias(code.mapping, file);
    if (code.bias)
      dwfl_report_elf(session_.get(), file.c_str(), file.c_str(), -1, *code.bias, /*add_p_vaddr=*/true);
    return &code;
  }

  static AddressSpace& self(void* pointer) { return *static_cast<AddressSpace*>(pointer); }

  static int add_call(Dwfl_Frame* frame, void* space) {
    Calls& calls = self(space).calls_;
    Dwarf_Addr address = 0;
    if (!dwfl_frame_pc(frame, &address, nullptr)) return DWARF_CB_ABORT;
    if (!calls.empty()) --address;  // A call ends just before its return address.
    const Code* code = self(space).report_code_at(address);
    if (code == nullptr && !calls.empty()) return DWARF_CB_ABORT;
    calls.emplace_back(code, address);
    return calls.size() < kMostUnwoundFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  static bool read_stack(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* space) {
    const record::Running& thread = *self(space).thread_;
    const std::uint64_t offset = address - thread.registers[kStackPointer];
    // A function that is about to return has popped what its call frame information still lists. Of those
    // registers, only the frame pointer leads to a caller.
    constexpr std::uint64_t kRedZoneBytes = 128;
    constexpr std::size_t kFramePointer = 6;
    *word = thread.registers[kFramePointer];
    if (-offset <= kRedZoneBytes && offset != 0) return true;
    if (offset >= thread.stack.size() || thread.stack.size() - offset < sizeof *word) return false;
    std::memcpy(word, &thread.stack[offset], sizeof *word);
    return true;
  }

  static bool set_registers(Dwfl_Thread* thread, void* space) {
    const Registers& registers = self(space).thread_->registers;
    return dwfl_thread_state_registers(thread, 0, registers.size(), registers.data());
  }

  static pid_t no_next_thread(Dwfl* /*session*/, void* /*space*/, void** /*thread*/) { return 0; }

  static bool only_thread(Dwfl* /*session*/, pid_t /*id*/, void* space, void** thread) {
    *thread = space;
    return true;
  }

  static constexpr Dwfl_Thread_Callbacks kThreadCallbacks{no_next_thread, only_thread, read_stack,
                                                          set_registers};

  std::map<std::uint64_t, Code> code_;  ///< By its end.
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, dwfl_end};
  bool is_attached_ = false;
  const record::Running* thread_ = nullptr;
  Calls calls_;
};

Unwinder::Unwinder() = default;
Unwinder::~Unwinder() = default;

void Unwinder::follow(const Record& news) {
  const auto* fork = std::get_if<record::Fork>(&news.what);
  std::unique_ptr<AddressSpace>& space = spaces_[news.pid];
  if (!space || fork != nullptr || std::holds_alternative<record::Exec>(news.what))
    space = std::make_unique<AddressSpace>();
  if (fork != nullptr && spaces_.contains(fork->parent)) space->inherit(*spaces_.at(fork->parent));
  if (const auto* mapping = std::get_if<record::Mapping>(&news.what)) space->add(*mapping);
  if (std::holds_alternative<record::ThreadEnd>(news.what) && news.thread == news.pid) space->close_files();
}

void Unwinder::unwind(const Event& span, const record::Running& thread) {
  if (!spaces_.contains(span.device)) return;
  std::vector<StackLog::Place> stack;
  for (const auto& [code, address] : spaces_.at(span.device)->unwind(thread)) {
    const bool has_file = code != nullptr && code->bias;
    const std::string& file = *files_.insert(has_file ? code->mapping.file : "[unknown]").first;
    const std::uint64_t offset = has_file ? address - *code->bias : 0;
    stack.push_back(log_.place(&file, offset, [&] { return Frame{.module = file, .offset = offset}; }));
  }
  log_.add(span, stack);
}

}  // namespace tilesmith::trace
