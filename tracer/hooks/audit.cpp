// hooks.so, which the dynamic loader tells of each library that it maps (see rtld-audit(7)).
//
// When cuBLAS or cuDNN arrives, the entries of its symbol table are pointed at stubs, before anything has
// looked them up. That catches every way of calling them: the PLT, dlsym on any handle, and the direct
// bindings of -fno-plt, which la_symbind is not told of. And no program sees a symbol that it would not have.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>
#include <string_view>

#include "tracer/hooks/hook.hpp"

// Stub number N passes N on as one more double.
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
  jmp tilesmith_divert
  .cfi_endproc
  .popsection
)");
extern "C" __attribute__((visibility("hidden"))) const char tilesmith_stubs[];

namespace tilesmith::trace {
namespace {

constexpr std::size_t kStubs = 4096, kStubBytes = 16;

std::array<Hook, kStubs> hooks;
std::array<const std::uintptr_t*, kStubs> owners;  ///< The cookie of each hook's library. Null if it is free.
const char* tracer_file = nullptr;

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

void divert_symbol(Elf64_Sym& symbol, const char* name, Elf64_Addr base, const std::uintptr_t* owner) {
  const std::size_t stub = std::ranges::find(owners, nullptr) - owners.begin();
  if (stub == kStubs) return;
  owners[stub] = owner;
  hooks[stub].function = reinterpret_cast<AnyFunction*>(base + symbol.st_value);
  hooks[stub].name = name;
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

/// `file` is the library's bytes, which have headers that the loader does not map.
void divert_library(std::string_view file, Elf64_Addr base, const std::uintptr_t* owner) {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file.data());
  if (header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > file.size()) return;
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(file.data() + header.e_shoff), header.e_shnum);
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(file.data() + header.e_phoff), header.e_phnum);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table == sections.end()) return;

  const Elf64_Addr start = base + table->sh_addr, page = start - start % ::getpagesize();
  const auto protect = [&](int protection) {
    return ::mprotect(reinterpret_cast<void*>(page), start + table->sh_size - page, protection) == 0;
  };
  const int protection = protection_at(table->sh_addr, segments);
  if (protection == PROT_NONE || !protect(protection | PROT_WRITE)) return;
  const auto* names = reinterpret_cast<const char*>(base + sections[table->sh_link].sh_addr);
  for (Elf64_Sym& symbol :
       std::span(reinterpret_cast<Elf64_Sym*>(start), table->sh_size / sizeof(Elf64_Sym))) {
    const bool defines_function = symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
    if (defines_function && is_followed(names + symbol.st_name))
      divert_symbol(symbol, names + symbol.st_name, base, owner);
  }
  protect(protection);
}

void look_at(const link_map& library, const std::uintptr_t* cookie) {
  std::string_view name = library.l_name;
  name.remove_prefix(name.rfind('/') + 1);
  if (!name.starts_with("libcublas") && !name.starts_with("libcudnn")) return;
  const int file = ::open(library.l_name, O_RDONLY | O_CLOEXEC);
  const std::size_t size = ::lseek(file, 0, SEEK_END);
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  ::close(file);
  if (bytes == MAP_FAILED) return;
  divert_library({static_cast<const char*>(bytes), size}, library.l_addr, cookie);
  ::munmap(bytes, size);
}

Word only_call(Hook& hook, const CallArguments& arguments) {
  return arguments.pass_to(hook.function);
}

/// A program may describe its tensors before it starts CUDA, which would load tracer.so.
CallHandler* call_handler() {
  static std::atomic<CallHandler*> handler = nullptr;
  if (handler == nullptr) {
    void* tracer = ::dlmopen(LM_ID_BASE, tracer_file, RTLD_NOW);
    void* found = tracer != nullptr ? ::dlsym(tracer, kCallHandlerName) : nullptr;
    handler = found != nullptr ? reinterpret_cast<CallHandler*>(found) : only_call;
  }
  return handler;
}

}  // namespace

extern "C" __attribute__((used)) Word tilesmith_divert(Word a, Word b, Word c, Word d, Word e, Word f,
                                                       double w, double x, double y, double z, double stub,
                                                       StackWords rest) {
  return call_handler()(hooks[std::bit_cast<Word>(stub)], {{a, b, c, d, e, f}, rest, {w, x, y, z}});
}

}  // namespace tilesmith::trace

#pragma GCC visibility push(default)

extern "C" unsigned la_version(unsigned /*version*/) {
  tilesmith::trace::tracer_file = std::getenv("CUDA_INJECTION64_PATH");
  return tilesmith::trace::tracer_file != nullptr ? 1 : 0;
}

extern "C" unsigned la_objopen(link_map* library, Lmid_t space, std::uintptr_t* cookie) {
  if (space == LM_ID_BASE) tilesmith::trace::look_at(*library, cookie);
  return 0;
}

// The hooks stay as they are, since at exit the library can still be called.
extern "C" unsigned la_objclose(std::uintptr_t* cookie) {
  std::ranges::replace(tilesmith::trace::owners, cookie, nullptr);
  return 0;
}

#pragma GCC visibility pop
