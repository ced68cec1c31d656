// Preloaded into a login, it runs another processor's programs in QEMU, as binfmt_misc would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

int execve(const char* path, char* const arguments[], char* const variables[]) {
  int (*real)(const char*, char* const[], char* const[]) = dlsym(RTLD_NEXT, "execve");
  real(path, arguments, variables);
  if (errno != ENOEXEC) return -1;
  char* emulated[] = {getenv("EMULATOR"), (char*)path, arguments[1], NULL};
  return real(emulated[0], emulated, variables);
}
