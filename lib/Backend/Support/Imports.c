// The loader looks for a symbol in the host's libraries first, and takes two libraries of one
// soname for the same. So the program reaches its `--shared-libs` through addresses, which are set
// here from the very files that it was compiled with. If a file is gone, the loader's choice stays.

#include "Support.h"

extern struct ImportRow __pleat_imports[];

__attribute__((constructor)) void __pleat_open_imports(void) {
  for (struct ImportRow *row = __pleat_imports; row->library; ++row) {
    row->handle = dlopen(row->library, RTLD_LAZY);
    // A program that was moved finds its libraries by name.
    if (!row->handle)
      row->handle = dlopen(strrchr(row->library, '/') + 1, RTLD_LAZY);
    void *address = row->handle ? dlsym(row->handle, row->name) : NULL;
    if (address)
      *row->address = address;
  }
  dlerror();
}

__attribute__((destructor)) void __pleat_close_imports(void) {
  for (struct ImportRow *row = __pleat_imports; row->library; ++row)
    if (row->handle)
      dlclose(row->handle);
}
