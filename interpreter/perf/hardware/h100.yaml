description: DGX H100 nodes, 8 x H100 SXM5 80 GB, with one 400 Gb/s InfiniBand port for each GPU
# Peak figures. The GPU's are from glennklockwood.com/garden/processors/h100; f32 is without TF32.
memory_bytes: 80e9
memory_bandwidth: 3.35e12
flops: {f64: 66.9e12, f32: 66.9e12, bf16: 989.4e12, f16: 989.4e12}
# Each way: half of NVLink's 900 GB/s, and a ConnectX-7 for each GPU as in the DGX H100 User Guide.
# The latencies are those that NCCL's tuning model (hwLat and baseLat) has for a ring with the LL protocol. Its base
# latency stands for any launch.
ranks_per_node: 8
inside_node: {latency: 0.47e-6, bandwidth: 450e9}
between_nodes: {latency: 2.7e-6, bandwidth: 50e9}
launch_seconds: 3.6e-6
overlap: true
