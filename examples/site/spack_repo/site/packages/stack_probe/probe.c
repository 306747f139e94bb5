#include <cuda_runtime_api.h>
#include <nccl.h>
#include <rdma/fabric.h>
#include <stdio.h>

int main(void) {
  int nccl = 0;
  ncclGetVersion(&nccl);
  printf("CUDA %d\nNCCL %d\nlibfabric %d.%d\n", CUDART_VERSION, nccl, FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
}
