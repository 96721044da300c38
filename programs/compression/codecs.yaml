# Train one model with each gradient codec.
#
# A codec compresses gradients before they are sent (lesson 25). This program
# trains eight copies of a model, a to h, on the same data and from the same
# weights. Each copy synchronizes its gradients in a different way.
#
# In the output, the table of steps gives the bytes that each codec sent. The
# table below it gives each gradient's compression ratio and error. Add `--show`
# to print the final losses.
mesh: {dp: 4}
params: {STEPS: 100, B: 64, D: 32, H: 64, C: 16, lr: 1}
inputs:
  x: {shape: [B, D], placement: sharded(0)}
  truth: {shape: [D, C], std: D ** -0.5, placement: replicated}
  w1: {shape: [D, H], std: D ** -0.5, placement: replicated}
  w2: {shape: [H, C], std: H ** -0.5, placement: replicated}
functions:
  loss_of(w, x, y):
    - return: mean((tanh(x @ w[0]) @ w[1] - y) ** 2)
  gradients(w, x, y):
    - return: grad(loss_of(w, x, y), w)
  stepped(w, g):
    - return: "[w[0] - lr * g[0], w[1] - lr * g[1]]"
  final_loss(w, x, y):
    - return: all_reduce(loss_of(w, x, y))
steps:
  - y: sin(x @ truth)
  - a, b, c, d, e, f, g, h: "[[w1, w2]] * 8"
  - repeat: STEPS
    steps:
      - a: stepped(a, all_reduce(gradients(a, x, y)))
      - b: stepped(b, all_reduce(gradients(b, x, y), codec=fp16))
      - c: stepped(c, all_reduce(gradients(c, x, y), codec=bf16))
      - d: stepped(d, all_reduce(gradients(d, x, y), codec=int8))
      - e: stepped(e, all_reduce(gradients(e, x, y), codec=sign, feedback=true))
      - f: stepped(f, all_reduce(gradients(f, x, y), codec=powersgd(2), feedback=true))
      - g: stepped(g, all_reduce(gradients(g, x, y), codec=topk(0.02), feedback=true))
      - h: stepped(h, all_reduce(gradients(h, x, y), codec=topk(0.02)))
  - plain, fp16, bf16, int8: final_loss(a, x, y), final_loss(b, x, y), final_loss(c, x, y), final_loss(d, x, y)
  - sign, powersgd: final_loss(e, x, y), final_loss(f, x, y)
  - topk, topk_without_feedback: final_loss(g, x, y), final_loss(h, x, y)
outputs: [plain, fp16, bf16]
# The single-device run does not compress. These limits say how far each codec's
# final loss may be from the loss of uncompressed training.
expect:
  int8: {rel_error: 0.01}
  sign: {rel_error: 0.5}
  powersgd: {rel_error: 0.5}
  topk: {rel_error: 1}
  topk_without_feedback: {rel_error: 20}
