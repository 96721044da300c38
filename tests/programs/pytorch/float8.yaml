# Written by tools/pytorch/write_expected.py, with PyTorch 2.13.0.
mesh: 1
dtype: f32
inputs:
  weights: {file: &f float8.safetensors, key: weights}
  f8e4m3_codes: {file: *f, key: f8e4m3_codes}
  f8e4m3_near: {file: *f, key: f8e4m3_near}
  f8e5m2_codes: {file: *f, key: f8e5m2_codes}
  f8e5m2_near: {file: *f, key: f8e5m2_near}
functions:
  weigh(y, weights):
    - flat: reshape(y, [-1])
    - return: sum(flat * narrow(weights, 0, 0, shape(flat, 0)))
steps:
  - f8e4m3_read: f8e4m3_codes
  - f8e4m3_cast: cast(cast(f8e4m3_near, f8e4m3), f32)
  - f8e5m2_read: f8e5m2_codes
  - f8e5m2_cast: cast(cast(f8e5m2_near, f8e5m2), f32)
expect:
  f8e4m3_read: {file: *f, key: f8e4m3_read}
  f8e4m3_cast: {file: *f, key: f8e4m3_cast}
  f8e5m2_read: {file: *f, key: f8e5m2_read}
  f8e5m2_cast: {file: *f, key: f8e5m2_cast}
