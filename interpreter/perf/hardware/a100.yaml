description: DGX A100 nodes, 8 x A100 SXM4 80 GB, with one 200 Gb/s InfiniBand port for each GPU
# Peak figures, from glennklockwood.com/garden/processors/A100, which follows NVIDIA's data sheet; f32 is without TF32.
# The latencies are those of h100.
like: h100
memory_bytes: 80e9
memory_bandwidth: 2.039e12
flops: {f64: 19.5e12, f32: 19.5e12, bf16: 312e12, f16: 312e12}
inside_node: {bandwidth: 300e9}
between_nodes: {bandwidth: 25e9}  # HDR InfiniBand
