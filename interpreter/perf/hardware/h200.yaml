description: DGX H200 nodes, 8 x H200 SXM 141 GB, with one 400 Gb/s InfiniBand port for each GPU
# An H100 with other memory. Peak figures, from acecloud.ai/blog/nvidia-b200-vs-h200-h100-a100.
like: h100
memory_bytes: 141e9
memory_bandwidth: 4.8e12
