format: 1
libfabric:
  defaults:
    group: Libraries
    relstage: stable
    urls:
      - url: https://github.com/ofiwg/libfabric/releases/download/v$V/$P-$V.tar.bz2
    runtime_deps: [cuda/12.9]
    # A small build. A real one would name its site's providers.
    configure_args: [--with-cuda=$CUDA_HOME, --enable-cuda-dlopen, --enable-only, --enable-tcp, --disable-static, CFLAGS=-O0]
  versions:
    2.1.0:
