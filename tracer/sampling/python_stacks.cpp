#include "tracer/sampling/python_stacks.hpp"

#include <boost/locale/encoding_utf.hpp>
#include <cerrno>
#include <cstring>

#include "tracer/sampling/process_memory.hpp"
#include "tracer/symbols.hpp"

namespace tilesmith::trace {
namespace {

constexpr int kMostPythonThreads = 1024, kMostPythonFrames = 400;
constexpr const char* kOtherPython = "no Python stacks: they need CPython 3.11 to 3.14, with its GIL";

/// A copy of one struct of another process. What could not be read is 0.
class RemoteStruct {
 public:
  RemoteStruct(std::uint32_t pid, std::uint64_t address, std::uint64_t last_member)
      : bytes_(
            read_memory(pid, address, std::min<std::uint64_t>(last_member, 4096) + sizeof(std::uint64_t))) {}

  template <class T = std::uint64_t>
  T at(std::uint64_t offset) const {
    T value{};
    if (offset < bytes_.size() && sizeof value <= bytes_.size() - offset)
      std::memcpy(&value, &bytes_[offset], sizeof value);
    return value;
  }

 private:
  std::string bytes_;
};

std::uint64_t remote_word(std::uint32_t pid, std::uint64_t address) {
  return RemoteStruct(pid, address, 0).at(0);
}

// Strings and bytes both have their length here.
constexpr std::uint64_t kLengthOffset = 16;

std::string remote_bytes(std::uint32_t pid, std::uint64_t object) {
  constexpr std::uint64_t kContents = 32, kLongest = 1 << 20;
  return read_memory(pid, object + kContents, std::min(remote_word(pid, object + kLengthOffset), kLongest));
}

/// In UTF-8. Empty if the object is not a string.
std::string remote_string(std::uint32_t pid, std::uint64_t object, const PythonLayout& layout) {
  constexpr std::uint64_t kState = 32, kLongest = 4096;
  const RemoteStruct header(pid, object, kState);
  const std::uint64_t state = header.at(kState), length = header.at(kLengthOffset), width = state >> 2 & 7;
  const bool is_compact = (state & 32) != 0, is_ascii = (state & 64) != 0;
  if (!is_compact || length > kLongest || (width != 1 && width != 2 && width != 4)) return {};
  const std::string units =
      read_memory(pid, object + (is_ascii ? layout.ascii_header : layout.string_header), length * width);
  std::u32string text(units.size() / width, 0);
  for (std::size_t i = 0; i < text.size(); ++i) std::memcpy(&text[i], &units[i * width], width);
  return boost::locale::conv::utf_to_utf<char>(text);
}

/// Six bits in each byte, the lowest first. The lowest of all is the sign.
std::int64_t signed_varint(std::string_view bytes) {
  std::int64_t value = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(bytes.size(), 5); ++i) {
    value |= std::int64_t{bytes[i] & 63} << (6 * i);
    if ((bytes[i] & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

}  // namespace

// Only an entry's first byte has its top bit set. It gives the entry's form, and how many instructions it
// covers.
std::int64_t python_line(std::string_view line_table, int first_line, std::int64_t instruction) {
  std::int64_t line = first_line;
  for (std::size_t i = 0; i < line_table.size() && instruction >= 0; ++i) {
    const auto head = static_cast<unsigned char>(line_table[i]);
    if (head < 128) continue;
    const int form = head >> 3 & 15;
    if (form == 11 || form == 12) line += form - 10;
    if (form == 13 || form == 14) line += signed_varint(line_table.substr(i + 1));
    instruction -= (head & 7) + 1;
  }
  return line;
}

void PythonStacks::follow(const Record& news) {
  const auto* fork = std::get_if<record::Fork>(&news.what);
  const bool has_ended = std::holds_alternative<record::ThreadEnd>(news.what) && news.thread == news.pid;
  if (has_ended || fork != nullptr || std::holds_alternative<record::Exec>(news.what))
    interpreters_.erase(news.pid);
  if (fork != nullptr && interpreters_.contains(fork->parent))
    (interpreters_[news.pid] = interpreters_.at(fork->parent)).pid = news.pid;
  if (const auto* mapping = std::get_if<record::Mapping>(&news.what)) look_at(news.pid, *mapping);
}

void PythonStacks::look_at(std::uint32_t pid, const record::Mapping& mapping) {
  const std::string name = std::filesystem::path(mapping.file).filename();
  if (interpreters_.contains(pid) || (!name.starts_with("python") && !name.starts_with("libpython"))) return;
  const auto [known, is_new] = variables_.try_emplace(mapping.file);
  if (is_new)
    known->second = {variable_address(mapping.file, "_PyRuntime"),
                     variable_address(mapping.file, "Py_Version")};
  const auto [runtime, version] = known->second;
  const std::optional<std::uint64_t> bias = load_bias(mapping, mapping.file);
  if (runtime == 0 || !bias) return;
  if (version == 0) {
    obstacles_.insert(kOtherPython);
  } else {
    interpreters_[pid] = {pid, *bias + runtime, *bias + version};
  }
}

bool PythonStacks::find_layout(Interpreter& python) {
  errno = 0;
  const std::uint64_t version = remote_word(python.pid, python.version);
  if (errno == EPERM) {
    obstacles_.insert("no Python stacks: tilesmith is not permitted to call process_vm_readv on the program");
    return false;
  }
  // The loader may not have mapped it all yet.
  constexpr std::uint64_t kStartBytes = 8;
  if (version >> 24 != 3 || read_memory(python.pid, python.runtime, kStartBytes).empty()) return true;
  const int minor = static_cast<int>(version >> 16 & 255);
  if (minor >= 13 && read_memory(python.pid, python.runtime, kStartBytes) != "xdebugpy") return true;
  python.layout = python_layout(minor, python.pid, python.runtime);
  if (!python.layout) obstacles_.insert(kOtherPython);
  return python.layout.has_value();
}

void PythonStacks::sample(std::uint64_t start, std::uint64_t end) {
  for (auto next = interpreters_.begin(); next != interpreters_.end();) {
    Interpreter& python = next->second;
    if (python.layout)
      sample_threads(python, {.kind = Kind::python_stack, .device = python.pid, .start = start, .end = end});
    next = python.layout || find_layout(python) ? std::next(next) : interpreters_.erase(next);
  }
}

void PythonStacks::sample_threads(Interpreter& python, Event span) {
  const PythonLayout& layout = *python.layout;
  const std::uint64_t interpreter = remote_word(python.pid, python.runtime + layout.first_interpreter);
  std::uint64_t address = remote_word(python.pid, interpreter + layout.first_thread);
  for (int i = 0; address != 0 && i < kMostPythonThreads; ++i) {
    const RemoteStruct thread(python.pid, address,
                              std::max({layout.next_thread, layout.thread_id, layout.current_frame}));
    std::uint64_t frame = thread.at(layout.current_frame);
    if (layout.frame_in_c_frame) frame = remote_word(python.pid, frame + *layout.frame_in_c_frame);
    span.lane = thread.at<std::uint32_t>(layout.thread_id);
    log_.add(span, stack_from(python, frame));
    address = thread.at(layout.next_thread);
  }
}

std::vector<StackLog::Place> PythonStacks::stack_from(Interpreter& python, std::uint64_t address) {
  const PythonLayout& layout = *python.layout;
  constexpr std::uint64_t kTagBits = 3;
  constexpr std::uint8_t kFirstOwnerInC = 3;  // Such a frame only marks where C called Python.

  // The frames first, as they change soonest.
  std::vector<RemoteStruct> frames;
  for (int i = 0; address != 0 && i < kMostPythonFrames; ++i) {
    frames.emplace_back(python.pid, address,
                        std::max({layout.caller, layout.code, layout.instruction, layout.owner}));
    address = frames.back().at(layout.caller);
  }
  std::vector<StackLog::Place> stack;
  for (const RemoteStruct& frame : frames) {
    if (frame.at<std::uint8_t>(layout.owner) >= kFirstOwnerInC) continue;
    const std::uint64_t code = frame.at(layout.code) & ~kTagBits;
    const Function* function = function_at(python, code);
    if (function == nullptr) return {};
    const auto instruction =
        static_cast<std::int64_t>(frame.at(layout.instruction) - code - layout.instructions) / 2;
    stack.push_back(log_.place(function, instruction, [&] {
      const std::int64_t line = python_line(function->line_table, function->first_line, instruction);
      return Frame{
          .function = function->name, .file = function->file, .line = std::max(1, static_cast<int>(line))};
    }));
  }
  return stack;
}

const PythonStacks::Function* PythonStacks::function_at(Interpreter& python, std::uint64_t address) {
  const PythonLayout& layout = *python.layout;
  const RemoteStruct code(python.pid, address,
                          std::max({layout.file, layout.name, layout.line_table, layout.first_line}));
  const std::array<std::uint64_t, 4> members{code.at(layout.name), code.at(layout.file),
                                             code.at(layout.line_table),
                                             code.at<std::uint32_t>(layout.first_line)};
  if (const auto known = python.functions.find(members); known != python.functions.end())
    return known->second;
  Function function{remote_string(python.pid, members[0], layout),
                    remote_string(python.pid, members[1], layout)};
  if (function.name.empty() || function.file.empty()) return nullptr;
  function.line_table = remote_bytes(python.pid, members[2]);
  function.first_line = static_cast<int>(members[3]);
  return python.functions[members] = &functions_.emplace_back(std::move(function));
}

}  // namespace tilesmith::trace
