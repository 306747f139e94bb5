import os

from spack.package import Executable, Package, Prefix, Spec, depends_on, mkdirp, version


class StackProbe(Package):
    """Prints the versions of the libraries that it runs with."""

    has_code = False

    version("1.0")

    depends_on("c", type="build")
    depends_on("cuda@12")
    depends_on("libfabric@2:")
    depends_on("nccl")

    def install(self, spec: Spec, prefix: Prefix) -> None:
        mkdirp(prefix.bin)
        source = os.path.join(self.package_dir, "probe.c")
        Executable(os.environ["CC"])(source, "-o", prefix.bin.join("stack-probe"), "-lcudart", "-lfabric", "-lnccl")
