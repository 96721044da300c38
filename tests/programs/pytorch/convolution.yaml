# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f64
inputs:
  weights: {file: &f convolution.safetensors, key: weights}
  image: {file: *f, key: image}
  filters: {file: *f, key: filters}
  bias: {file: *f, key: bias}
  images: {file: *f, key: images}
  t: {file: *f, key: t}
  column: {file: *f, key: column}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - r0: conv2d(image, filters)
  - r0_dimage: grad(weigh(r0, weights), image)
  - r0_dfilters: grad(weigh(r0, weights), filters)
  - r1: conv2d(image, filters, bias)
  - r1_dimage: grad(weigh(r1, weights), image)
  - r1_dfilters: grad(weigh(r1, weights), filters)
  - r1_dbias: grad(weigh(r1, weights), bias)
  - r2: conv2d(narrow(images, 1, 1, 2), filters, bias)
  - r2_dimages: grad(weigh(r2, weights), images)
  - r2_dfilters: grad(weigh(r2, weights), filters)
  - r2_dbias: grad(weigh(r2, weights), bias)
  - r3: conv2d(image, filters, stride=2, padding=1)
  - r3_dimage: grad(weigh(r3, weights), image)
  - r3_dfilters: grad(weigh(r3, weights), filters)
  - r4: conv2d(image, filters, bias, [2, 1], [0, 1])
  - r4_dimage: grad(weigh(r4, weights), image)
  - r4_dfilters: grad(weigh(r4, weights), filters)
  - r4_dbias: grad(weigh(r4, weights), bias)
  - r5: conv2d(image, filters, padding=valid)
  - r5_dimage: grad(weigh(r5, weights), image)
  - r5_dfilters: grad(weigh(r5, weights), filters)
  - r6: conv2d(narrow(image, 1, 0, 2), filters, padding=same)
  - r6_dimage: grad(weigh(r6, weights), image)
  - r6_dfilters: grad(weigh(r6, weights), filters)
  - r7: conv2d(narrow(image, 1, 0, 2), filters, padding=same, dilation=[3, 2])
  - r7_dimage: grad(weigh(r7, weights), image)
  - r7_dfilters: grad(weigh(r7, weights), filters)
  - r8: conv2d(image, filters, dilation=[2, 1])
  - r8_dimage: grad(weigh(r8, weights), image)
  - r8_dfilters: grad(weigh(r8, weights), filters)
  - r9: conv2d(image, filters, padding=3, stride=[4, 5], dilation=2)
  - r9_dimage: grad(weigh(r9, weights), image)
  - r9_dfilters: grad(weigh(r9, weights), filters)
  - r10: conv2d(images, filters, groups=2)
  - r10_dimages: grad(weigh(r10, weights), images)
  - r10_dfilters: grad(weigh(r10, weights), filters)
  - r11: conv2d(images, filters, bias, stride=[2, 3], padding=[0, 1], groups=2)
  - r11_dimages: grad(weigh(r11, weights), images)
  - r11_dfilters: grad(weigh(r11, weights), filters)
  - r11_dbias: grad(weigh(r11, weights), bias)
  - r12: conv2d(image, reshape(filters, [4, 1, 2, 3]), groups=2)
  - r12_dimage: grad(weigh(r12, weights), image)
  - r12_dfilters: grad(weigh(r12, weights), filters)
  - r13: conv2d(image, narrow(filters, 1, 0, 1), bias, groups=2)
  - r13_dimage: grad(weigh(r13, weights), image)
  - r13_dfilters: grad(weigh(r13, weights), filters)
  - r13_dbias: grad(weigh(r13, weights), bias)
  - r14: conv2d(t, reshape(column, [1, 2, 1, 1]))
  - r14_dt: grad(weigh(r14, weights), t)
  - r14_dcolumn: grad(weigh(r14, weights), column)
  - r15: conv2d(t, reshape(column, [2, 1, 1, 1]), bias, groups=2)
  - r15_dt: grad(weigh(r15, weights), t)
  - r15_dcolumn: grad(weigh(r15, weights), column)
  - r15_dbias: grad(weigh(r15, weights), bias)
  - r16: conv2d(t, reshape(column, [1, 2, 1, 1]), stride=2)
  - r16_dt: grad(weigh(r16, weights), t)
  - r16_dcolumn: grad(weigh(r16, weights), column)
  - r17: conv2d(narrow(images, 0, 0, 0), filters, groups=2)
  - r17_dimages: grad(weigh(r17, weights), images)
  - r17_dfilters: grad(weigh(r17, weights), filters)
expect:
  r0: {file: *f, key: r0}
  r0_dimage: {file: *f, key: r0_dimage}
  r0_dfilters: {file: *f, key: r0_dfilters}
  r1: {file: *f, key: r1}
  r1_dimage: {file: *f, key: r1_dimage}
  r1_dfilters: {file: *f, key: r1_dfilters}
  r1_dbias: {file: *f, key: r1_dbias}
  r2: {file: *f, key: r2}
  r2_dimages: {file: *f, key: r2_dimages}
  r2_dfilters: {file: *f, key: r2_dfilters}
  r2_dbias: {file: *f, key: r2_dbias}
  r3: {file: *f, key: r3}
  r3_dimage: {file: *f, key: r3_dimage}
  r3_dfilters: {file: *f, key: r3_dfilters}
  r4: {file: *f, key: r4}
  r4_dimage: {file: *f, key: r4_dimage}
  r4_dfilters: {file: *f, key: r4_dfilters}
  r4_dbias: {file: *f, key: r4_dbias}
  r5: {file: *f, key: r5}
  r5_dimage: {file: *f, key: r5_dimage}
  r5_dfilters: {file: *f, key: r5_dfilters}
  r6: {file: *f, key: r6}
  r6_dimage: {file: *f, key: r6_dimage}
  r6_dfilters: {file: *f, key: r6_dfilters}
  r7: {file: *f, key: r7}
  r7_dimage: {file: *f, key: r7_dimage}
  r7_dfilters: {file: *f, key: r7_dfilters}
  r8: {file: *f, key: r8}
  r8_dimage: {file: *f, key: r8_dimage}
  r8_dfilters: {file: *f, key: r8_dfilters}
  r9: {file: *f, key: r9}
  r9_dimage: {file: *f, key: r9_dimage}
  r9_dfilters: {file: *f, key: r9_dfilters}
  r10: {file: *f, key: r10}
  r10_dimages: {file: *f, key: r10_dimages}
  r10_dfilters: {file: *f, key: r10_dfilters}
  r11: {file: *f, key: r11}
  r11_dimages: {file: *f, key: r11_dimages}
  r11_dfilters: {file: *f, key: r11_dfilters}
  r11_dbias: {file: *f, key: r11_dbias}
  r12: {file: *f, key: r12}
  r12_dimage: {file: *f, key: r12_dimage}
  r12_dfilters: {file: *f, key: r12_dfilters}
  r13: {file: *f, key: r13}
  r13_dimage: {file: *f, key: r13_dimage}
  r13_dfilters: {file: *f, key: r13_dfilters}
  r13_dbias: {file: *f, key: r13_dbias}
  r14: {file: *f, key: r14}
  r14_dt: {file: *f, key: r14_dt}
  r14_dcolumn: {file: *f, key: r14_dcolumn}
  r15: {file: *f, key: r15}
  r15_dt: {file: *f, key: r15_dt}
  r15_dcolumn: {file: *f, key: r15_dcolumn}
  r15_dbias: {file: *f, key: r15_dbias}
  r16: {file: *f, key: r16}
  r16_dt: {file: *f, key: r16_dt}
  r16_dcolumn: {file: *f, key: r16_dcolumn}
  r17: {file: *f, key: r17}
  r17_dimages: {file: *f, key: r17_dimages}
  r17_dfilters: {file: *f, key: r17_dfilters}
