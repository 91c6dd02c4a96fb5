// hooks.so, which the dynamic loader tells of each library that it maps (see rtld-audit(7)).
//
// When cuBLAS or cuDNN arrives, the entries of its symbol table are pointed at stubs, before anything has
// looked them up. That catches every way of calling them: the PLT, dlsym on any handle, and the direct
// bindings of -fno-plt, which la_symbind is not told of. And no program sees a symbol that it would not have.
//
// A call must not wait for the loader's lock. Its holder may be a constructor that waits for the caller.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include "tracer/hooks/hook.hpp"
#include "tracer/hooks/static_tls.hpp"

// Stub number N passes N on as one more double, and then the address of the arguments on the stack.
asm(R"(
  .pushsection .text
  .p2align 4
tilesmith_stubs:
  .cfi_startproc
  .set number, 0
  .rept 4096
  endbr64
  movl $number, %r11d
  jmp 1f
  .p2align 4
  .set number, number + 1
  .endr
1:
  movq %r11, %xmm4
  leaq 8(%rsp), %r11
  movq %r11, %xmm5
  jmp tilesmith_divert
  .cfi_endproc
  .popsection
)");
extern "C" __attribute__((visibility("hidden"))) const char tilesmith_stubs[];

namespace tilesmith::trace {
namespace {

constexpr std::size_t kStubs = 4096, kStubBytes = 16;

struct Library {
  const link_map* map = nullptr;
  std::span<Elf64_Sym> symbols;
  const char* names = nullptr;

  void* find(std::string_view name) const {
    for (const Elf64_Sym& symbol : symbols) {
      if (symbol.st_shndx != SHN_UNDEF && name == names + symbol.st_name)
        return reinterpret_cast<void*>(map->l_addr + symbol.st_value);
    }
    return nullptr;
  }

  /// Whether an entry of its dynamic section, such as DT_NEEDED, has a text that passes `test`.
  bool has_text(Elf64_Sxword tag, const auto& test) const {
    for (const Elf64_Dyn* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag && test(std::string_view(names + entry->d_un.d_val))) return true;
    }
    return false;
  }

  bool needs(const Library& other) const {
    return has_text(DT_NEEDED, [&](std::string_view needed) {
      return other.has_text(DT_SONAME, [needed](std::string_view name) { return name == needed; });
    });
  }
};

std::array<Library, 128> libraries;  ///< One without a map is free.
std::array<Hook, kStubs> hooks;
std::array<const Library*, kStubs> owners;  ///< Of each hook. Null if it is free.
const char* tracer_file = nullptr;
HandlerSlot handler = nullptr;
bool is_starting = true;  ///< Until the libraries that the program starts with are loaded.

using Words = std::initializer_list<std::string_view>;

/// Those that give the GPU work, and those through which cuDNN is told what its graphs compute.
bool is_followed(std::string_view name) {
  const auto is = [name](Words names) { return std::ranges::count(names, name) > 0; };
  const auto has = [name](Words parts) {
    return std::ranges::any_of(parts, [name](std::string_view part) { return name.find(part) != name.npos; });
  };
  if (is({"cublasLtMatmul", "cublasLtMatrixTransform", "cudnnBackendCreateDescriptor",
          "cudnnBackendDestroyDescriptor", "cudnnBackendSetAttribute", "cudnnBackendGetAttribute"}))
    return true;
  if (!name.starts_with("cu") || has({"Get", "Set", "Create", "Destroy", "cublasLt", "cublasXt", "cublasMp"}))
    return false;
  if (name.starts_with("cudnn"))
    return has({"Forward", "Backward", "Execute", "AddTensor", "OpTensor", "ReduceTensor", "ScaleTensor",
                "TransformTensor", "TransformFilter", "Im2Col"});
  // The rest is the interface of cublas.h, which passes and returns floats.
  return name.starts_with("cublas") &&
         has({"_v2", "_64", "Ex", "Batched", "Hgemm", "gemm3m", "geam", "dgmm", "rkx", "tpttr", "trttp"});
}

void* find_sibling(const Hook& hook, const char* name) {
  const Library* owner = owners[&hook - hooks.data()];
  if (owner == nullptr) return nullptr;
  void* found = owner->find(name);
  for (const Library& other : libraries) {
    if (found == nullptr && other.map != nullptr && owner->needs(other)) found = other.find(name);
  }
  return found;
}

void divert_symbol(Elf64_Sym& symbol, const Library& owner) {
  const Elf64_Addr base = owner.map->l_addr;
  const std::size_t stub = std::ranges::find(owners, nullptr) - owners.begin();
  if (stub == kStubs) return;
  owners[stub] = &owner;
  hooks[stub].function = reinterpret_cast<AnyFunction*>(base + symbol.st_value);
  hooks[stub].name = owner.names + symbol.st_name;
  hooks[stub].sibling = find_sibling;
  hooks[stub].known = nullptr;
  symbol.st_value = reinterpret_cast<Elf64_Addr>(tilesmith_stubs + stub * kStubBytes) - base;
}

int protection_at(Elf64_Addr address, std::span<const Elf64_Phdr> segments) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_memsz) continue;
    return PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
           ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  }
  return PROT_NONE;
}

/// A library's file, which has headers that the loader does not map. They are empty if it cannot be read.
class ElfFile {
 public:
  std::span<const Elf64_Shdr> sections;
  std::span<const Elf64_Phdr> segments;

  explicit ElfFile(const link_map& map) : map_(map) {
    const int file = ::open(map.l_name, O_RDONLY | O_CLOEXEC);
    size_ = ::lseek(file, 0, SEEK_END);
    bytes_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
    ::close(file);
    if (bytes_ == MAP_FAILED) return;
    const auto* start = static_cast<const char*>(bytes_);
    const auto& header = *static_cast<const Elf64_Ehdr*>(bytes_);
    segments = {reinterpret_cast<const Elf64_Phdr*>(start + header.e_phoff), header.e_phnum};
    if (header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) <= size_)
      sections = {reinterpret_cast<const Elf64_Shdr*>(start + header.e_shoff), header.e_shnum};
  }
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile() {
    if (bytes_ != MAP_FAILED) ::munmap(bytes_, size_);
  }

  /// It points into the loader's mapping, and so outlives this.
  Library library() const {
    const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
    if (table == sections.end()) return {};
    return {&map_,
            {reinterpret_cast<Elf64_Sym*>(map_.l_addr + table->sh_addr), table->sh_size / sizeof(Elf64_Sym)},
            reinterpret_cast<const char*>(map_.l_addr + sections[table->sh_link].sh_addr)};
  }

 private:
  const link_map& map_;
  void* bytes_;
  std::size_t size_;
};

void divert_library(const link_map& map) {
  auto* const library = std::ranges::find(libraries, nullptr, &Library::map);
  if (library == libraries.end()) return;
  const ElfFile file(map);
  const Library found = file.library();
  if (found.map == nullptr) return;
  library->symbols = found.symbols;
  library->names = found.names;
  std::atomic_ref(library->map) = found.map;  // Last, as another thread may be looking for a sibling.

  const auto start = reinterpret_cast<Elf64_Addr>(found.symbols.data()),
             page = start - start % ::getpagesize();
  const auto protect = [&](int protection) {
    return ::mprotect(reinterpret_cast<void*>(page), start + found.symbols.size_bytes() - page, protection) ==
           0;
  };
  const int protection = protection_at(start - map.l_addr, file.segments);
  if (protection == PROT_NONE || !protect(protection | PROT_WRITE)) return;
  for (Elf64_Sym& symbol : found.symbols) {
    const bool defines_function = symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
    if (defines_function && is_followed(found.names + symbol.st_name)) divert_symbol(symbol, *library);
  }
  protect(protection);
}

std::size_t static_tls_bytes(const link_map& map) {
  const Elf64_Dyn* flags = map.l_ld;
  while (flags != nullptr && flags->d_tag != DT_NULL && flags->d_tag != DT_FLAGS) ++flags;
  if (flags == nullptr || flags->d_tag != DT_FLAGS || (flags->d_un.d_val & DF_STATIC_TLS) == 0) return 0;
  const ElfFile file(map);
  const auto tls = std::ranges::find(file.segments, Elf64_Word{PT_TLS}, &Elf64_Phdr::p_type);
  return tls != file.segments.end() ? tls->p_memsz + tls->p_align : 0;
}

std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

void look_at(const link_map& map) {
  if (is_starting) reserve_static_tls(static_tls_bytes(map));
  const std::string_view name = file_name(map.l_name);
  if (name.starts_with("libcublas") || name.starts_with("libcudnn")) divert_library(map);
  if (name != file_name(tracer_file)) return;
  if (void* slot = ElfFile(map).library().find(kHandlerSlotName))
    *static_cast<HandlerSlot**>(slot) = &handler;
}

/// The hooks stay as they are, since at exit the library can still be called.
void forget(const link_map* map) {
  auto* const library = std::ranges::find(libraries, map, &Library::map);
  if (library == libraries.end()) return;
  std::ranges::replace(owners, library, nullptr);
  library->map = nullptr;
}

Word only_call(Hook& hook, const CallArguments& arguments) {
  return arguments.pass_to(hook.function);
}

/// A program may describe its tensors before it starts CUDA, which would load tracer.so. Only the main thread
/// loads it for that, since it is none that a constructor has started.
CallHandler* call_handler() {
  if (handler != nullptr) return handler;
  if (::gettid() != ::getpid()) return only_call;
  void* tracer = ::dlmopen(LM_ID_BASE, tracer_file, RTLD_NOW);
  void* found = tracer != nullptr ? ::dlsym(tracer, kCallHandlerName) : nullptr;
  return handler = found != nullptr ? reinterpret_cast<CallHandler*>(found) : only_call;
}

/// The kernel reads a signal mask before it rejects the operation, so this call changes nothing.
bool is_readable(Word address) {
  return ::syscall(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(Word)) == 0 || errno != EFAULT;
}

/// A coroutine's stack may end just above its first function.
StackWords stack_words_at(Word address) {
  constexpr Word kPageBytes = 4096;
  const Word in_page = kPageBytes - (address - 1) % kPageBytes - 1;  // That of the return address.
  const bool has_all = in_page >= sizeof(StackWords) || is_readable(address + in_page);
  StackWords words{};
  std::memcpy(words.data(), reinterpret_cast<const void*>(address), has_all ? sizeof words : in_page);
  return words;
}

}  // namespace

extern "C" __attribute__((used)) Word tilesmith_divert(Word a, Word b, Word c, Word d, Word e, Word f,
                                                       double w, double x, double y, double z, double stub,
                                                       double stack) {
  return call_handler()(hooks[std::bit_cast<Word>(stub)],
                        {{a, b, c, d, e, f}, stack_words_at(std::bit_cast<Word>(stack)), {w, x, y, z}});
}

}  // namespace tilesmith::trace

#pragma GCC visibility push(default)

extern "C" unsigned la_version(unsigned /*version*/) {
  // A copy, as a program that sets its title overwrites its environment.
  if (const char* file = std::getenv("CUDA_INJECTION64_PATH")) tilesmith::trace::tracer_file = ::strdup(file);
  return tilesmith::trace::tracer_file != nullptr ? 1 : 0;
}

extern "C" void la_activity(std::uintptr_t* /*cookie*/, unsigned activity) {
  if (activity == LA_ACT_CONSISTENT) tilesmith::trace::is_starting = false;
}

extern "C" unsigned la_objopen(link_map* library, Lmid_t space, std::uintptr_t* cookie) {
  *cookie = reinterpret_cast<std::uintptr_t>(library);
  if (space == LM_ID_BASE) tilesmith::trace::look_at(*library);
  return 0;
}

extern "C" unsigned la_objclose(std::uintptr_t* cookie) {
  tilesmith::trace::forget(reinterpret_cast<const link_map*>(*cookie));
  return 0;
}

#pragma GCC visibility pop
