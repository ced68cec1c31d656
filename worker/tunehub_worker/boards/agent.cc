// TVM's runtime, serving one tvm.rpc session on standard input and output.
//
//     agent SECONDS
//
// It ends when its input does, or after so many seconds, even inside a kernel that never returns.
// What is uploaded lives in memory, so nothing is left behind however it ends.
#include <dlfcn.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// As one unit, these compile several times as fast as one by one.
#include "runtime/boxed_primitive.cc"
#include "runtime/c_runtime_api.cc"
#include "runtime/container.cc"
#include "runtime/cpu_device_api.cc"
#include "runtime/dso_library.cc"
#include "runtime/file_utils.cc"
#include "runtime/graph_executor/graph_executor.cc"
#include "runtime/library_module.cc"
#include "runtime/logging.cc"
#include "runtime/memory/memory_manager.cc"
#include "runtime/module.cc"
#include "runtime/ndarray.cc"
#include "runtime/object.cc"
#include "runtime/profiling.cc"
#include "runtime/registry.cc"
#include "runtime/rpc/rpc_channel.cc"
#include "runtime/rpc/rpc_endpoint.cc"
#include "runtime/rpc/rpc_local_session.cc"
#include "runtime/rpc/rpc_module.cc"
#include "runtime/rpc/rpc_server_env.cc"
#include "runtime/rpc/rpc_session.cc"
#include "runtime/thread_pool.cc"
#include "runtime/threading_backend.cc"
#include "runtime/workspace_pool.cc"

namespace {

using tvm::runtime::Module;
using tvm::runtime::Registry;

// A login script may print first. The client skips all up to this line.
constexpr char kGreeting[] = "\ntunehub agent\n";

class StandardStreams final : public tvm::runtime::RPCChannel {
 public:
  // Whatever else is printed goes to standard error, and so stays out of the session.
  StandardStreams() : output_(dup(STDOUT_FILENO)) { dup2(STDERR_FILENO, STDOUT_FILENO); }

  size_t Send(const void* data, size_t size) override {
    return OrExit(write(output_, data, size));
  }

  size_t Recv(void* data, size_t size) override { return OrExit(read(STDIN_FILENO, data, size)); }

 private:
  static size_t OrExit(ssize_t count) {
    if (count <= 0) _exit(0);
    return count;
  }

  int output_;
};

void ExitWhenInputCloses() {
  pollfd input{STDIN_FILENO, POLLRDHUP, 0};
  while (poll(&input, 1, -1) <= 0) {
  }
  _exit(0);
}

std::string FileInMemory(std::string name) {
  static std::unordered_map<std::string, long> descriptors;
  if (!descriptors.count(name)) {
    long descriptor = syscall(SYS_memfd_create, name.c_str(), 0);
    CHECK_GE(descriptor, 0) << "Cannot keep a file in memory: " << strerror(errno);
    descriptors[name] = descriptor;
  }
  return "/proc/self/fd/" + std::to_string(descriptors[name]);
}

Module LoadModule(std::string name) { return Module::LoadFromFile(FileInMemory(name), "so"); }

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  alarm(atoi(arguments[1]));
  std::thread(ExitWhenInputCloses).detach();
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // Kernels are linked with no libraries, and call these for exp() or for a division.
  for (const char* library : {"libm.so.6", "libgcc_s.so.1"}) {
    dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  }
  Registry::Register("tvm.rpc.server.workpath").set_body_typed(FileInMemory);
  Registry::Register("tvm.rpc.server.load_module").set_body_typed(LoadModule);
  auto streams = std::make_unique<StandardStreams>();
  streams->Send(kGreeting, strlen(kGreeting));
  tvm::runtime::RPCEndpoint::Create(std::move(streams), "agent", "")->ServerLoop();
  _exit(0);
}
