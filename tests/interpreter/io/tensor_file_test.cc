#include "interpreter/io/tensor_file.h"

#include <doctest/doctest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "support/diagnostic.h"
#include "tests/interpreter/io/support.h"

namespace spmdrun {
namespace {

using namespace std::string_literals;
using Key = std::optional<std::string>;

class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& bytes) {
    const char* folder = std::getenv("TEST_TMPDIR");
    path = std::string(folder != nullptr ? folder : "/tmp") + "/tensorXXXXXX";
    const int descriptor = mkstemp(path.data());
    REQUIRE(write(descriptor, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()));
    close(descriptor);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::remove(path.c_str()); }

  std::string path;
};

std::string little_endian(uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

std::string npy_with_header(const std::string& header, const std::string& data, int version = 1) {
  return "\x93NUMPY" + little_endian(version, 2) + little_endian(header.size() + 1, version == 1 ? 2 : 4) + header +
         "\n" + data;
}

std::string npy(const std::string& type, const std::string& shape, const std::string& data, bool fortran = false,
                int version = 1) {
  return npy_with_header(
      "{'descr': '" + type + "', 'fortran_order': " + (fortran ? "True" : "False") + ", 'shape': " + shape + ", }",
      data, version);
}

std::string entry(const std::string& name, const std::string& type, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

std::string safetensors(const std::string& entries, const std::string& data) {
  return little_endian(entries.size() + 2, 8) + "{" + entries + "}" + data;
}

HostTensor read_whole(const std::string& path, const Key& key = {}, std::optional<DType> dtype = {}) {
  const StoredTensor stored = find_stored_tensor(path, key, Span{0, 3, 5});
  return read_stored_tensor(stored, {Shape(stored.shape.size(), 0), stored.shape}, dtype.value_or(stored.dtype));
}

void check_refused(const std::string& path, const std::string& code, const std::string& says, const Key& key = {},
                   std::optional<DType> dtype = {}) {
  Diagnostic error;
  try {
    read_whole(path, key, dtype);
  } catch (const Refusal& refusal) {
    error = refusal.diagnostics.at(0);
  }
  const std::string text = error.message + "\n" + error.help;
  INFO(says, " in: ", text);
  CHECK(name_of(error.code) == code);
  CHECK(text.find(says) != std::string::npos);
  CHECK(error.span == Span{0, 3, 5});
}

TEST_CASE("every element type is read, in either byte order") {
  struct Case {
    std::string npy_type;
    std::string safetensors_type;
    std::string bytes;
    DType dtype;
    double value;
  };
  const std::vector<Case> cases = {
      {"f8", "F64", "\0\0\0\0\0\0\x04\xc0"s, DType::kF64, -2.5},
      {"f4", "F32", "\0\0\x20\xc0"s, DType::kF32, -2.5},
      {"f2", "F16", "\0\xc1"s, DType::kF16, -2.5},
      {"", "BF16", "\x20\xc0", DType::kBF16, -2.5},
      {"", "F8_E4M3", "\xc2", DType::kF8E4M3, -2.5},
      {"", "F8_E5M2", "\xc1", DType::kF8E5M2, -2.5},
      {"i8", "I64", "\xfe\xff\xff\xff\xff\xff\xff\xff", DType::kI64, -2},
      {"i4", "I32", "\xfe\xff\xff\xff", DType::kI32, -2},
      {"i2", "I16", "\xfe\xff", DType::kI32, -2},
      {"i1", "I8", "\xfe", DType::kI8, -2},
      {"u8", "U64", "\0\0\0\0\0\0\0\x01"s, DType::kI64, 0x1p56},
      {"u4", "U32", "\xfe\xff\xff\xff", DType::kI64, 4294967294},
      {"u2", "U16", "\xfe\xff", DType::kI32, 65534},
      {"u1", "U8", "\xfe", DType::kU8, 254},
      {"b1", "BOOL", "\xfe", DType::kBool, 1},
  };
  for (const Case& each : cases) {
    INFO(each.safetensors_type);
    const std::string offsets = "[0," + std::to_string(each.bytes.size()) + "]";
    std::vector<std::string> files = {safetensors(entry("w", each.safetensors_type, "[]", offsets), each.bytes)};
    if (!each.npy_type.empty()) {
      for (const int version : {1, 2, 3}) files.push_back(npy("<" + each.npy_type, "()", each.bytes, false, version));
      files.push_back(npy(">" + each.npy_type, "()", {each.bytes.rbegin(), each.bytes.rend()}));
    }
    for (const std::string& bytes : files) {
      const TemporaryFile file(bytes);
      const HostTensor tensor = read_whole(file.path);
      CHECK(tensor.dtype == each.dtype);
      CHECK(tensor.shape.empty());
      CHECK(values_of(tensor) == std::vector{each.value});
      CHECK(values_of(read_whole(file.path, {}, DType::kF64)) == std::vector{each.value});
    }
  }
}

TEST_CASE("any box is read, from rows or from columns") {
  std::string data;
  for (int i = 0; i < 3 * 40 * 1500; ++i) data += little_endian(i, 4);
  const std::vector<Box> boxes = {
      {{0, 0, 0}, {3, 40, 1500}},   {{1, 0, 0}, {2, 40, 1500}}, {{0, 7, 0}, {3, 30, 1500}}, {{0, 0, 9}, {3, 40, 1}},
      {{1, 2, 100}, {2, 37, 1300}}, {{2, 39, 1499}, {1, 1, 1}}, {{0, 40, 0}, {3, 0, 1500}},
  };
  for (const bool fortran : {false, true}) {
    const TemporaryFile file(npy("<i4", "(3, 40, 1500)", data, fortran));
    const StoredTensor stored = find_stored_tensor(file.path, {}, {});
    for (const Box& box : boxes) {
      for (const DType dtype : {DType::kI32, DType::kF64}) {
        const HostTensor part = read_stored_tensor(stored, box, dtype);
        CHECK(part.shape == box.size);
        CHECK(values_of(part) == positions_in(box, fortran ? Shape{1, 3, 120} : Shape{60000, 1500, 1}));
      }
    }
  }
}

TEST_CASE("only the box is read") {
  const std::string header = npy("<f4", "(16384, 1048576)", "");
  const TemporaryFile file(header);
  // 64 GiB, all of it a hole.
  REQUIRE(truncate(file.path.c_str(), static_cast<off_t>(header.size()) + (off_t{1} << 36)) == 0);
  const StoredTensor stored = find_stored_tensor(file.path, {}, {});
  CHECK(values_of(read_stored_tensor(stored, {{16000, 5}, {384, 2}}, DType::kF32)) == std::vector<double>(768));
  REQUIRE(truncate(file.path.c_str(), 4096) == 0);
  CHECK(values_of(read_stored_tensor(stored, {{0, 0}, {1, 8}}, DType::kF32)) == std::vector<double>(8));
  CHECK_THROWS_AS(read_stored_tensor(stored, {{1, 0}, {1, 8}}, DType::kF32), Refusal);
}

TEST_CASE("a value that does not fit the integer type is refused") {
  const auto check = [](const std::string& bytes, DType dtype, const std::string& says) {
    check_refused(TemporaryFile(bytes).path, "bad-tensor-file", says, {}, dtype);
  };
  check(npy("<i2", "(1,)", little_endian(128, 2)), DType::kI8, "holds 128, which does not fit in i8");
  check(npy("|i1", "(1,)", "\xff"), DType::kU8, "holds -1");
  check(npy("|u1", "(1,)", "\xff"), DType::kI8, "holds 255");
  check(npy("<i8", "(1,)", little_endian(uint64_t{1} << 31, 8)), DType::kI32, "holds 2147483648");
  check(npy("<u8", "(1,)", little_endian(uint64_t{1} << 63, 8)), DType::kI64, "does not fit in i64");
  check(npy("<f4", "(1,)", "\0\0\x20\xc0"s), DType::kI64, "holds -2.5");
  check(npy("<f4", "(1,)", "\0\0\xc0\x7f"s), DType::kI64, "holds nan");
  const TemporaryFile whole_number(npy("<f4", "(1,)", "\0\0\x40\xc0"s));
  CHECK(values_of(read_whole(whole_number.path, {}, DType::kI8)) == std::vector{-3.0});
  const TemporaryFile largest(npy(">i8", "(1,)", "\x7f\xff\xff\xff\xff\xff\xff\xfe"));
  CHECK(values_of<int64_t>(read_whole(largest.path)) == std::vector{INT64_MAX - 1});
}

TEST_CASE("a finite value that would become infinite is refused") {
  const auto f32 = [](uint32_t bits) { return npy("<f4", "(1,)", little_endian(bits, 4)); };
  check_refused(TemporaryFile(f32(0x48000000)).path, "bad-tensor-file", "holds 131072, which does not fit in f16", {},
                DType::kF16);
  check_refused(TemporaryFile(npy("<i4", "(1,)", little_endian(70000, 4))).path, "bad-tensor-file", "holds 70000", {},
                DType::kF16);
  CHECK(values_of(read_whole(TemporaryFile(f32(0x477fe100)).path, {}, DType::kF16)) == std::vector{65504.0});
  CHECK(values_of(read_whole(TemporaryFile(f32(0x7f800000)).path, {}, DType::kF16)) == std::vector{HUGE_VAL});
}

TEST_CASE("safetensors may be unaligned, out of order, and hold what is not asked for") {
  const TemporaryFile file(safetensors(R"("__metadata__":{"shape":"pt"}, )" + entry("h.0.w", "F32", "[1]", "[1,5]") +
                                           "," + entry("none", "F32", "[0,3]", "[1,1]") + "," +
                                           entry("tiny", "F8_E8M0", "[1]", "[0,1]") + "  ",
                                       "x\0\0\x20\xc0"s));
  CHECK(values_of(read_whole(file.path, "h.0.w")) == std::vector{-2.5});
  CHECK(read_whole(file.path, "none").shape == Shape{0, 3});
  check_refused(file.path, "bad-tensor-file", "F8_E8M0", "tiny");
  check_refused(file.path, "missing-tensor", "its keys are h.0.w, none and tiny\ndid you mean `h.0.w`?", "h.0w");
  check_refused(file.path, "missing-tensor", "its keys are h.0.w, none and tiny");
  check_refused(TemporaryFile(npy("|u1", "()", "x")).path, "missing-tensor", "has no keys", "w");
}

TEST_CASE("a file that lies, or is something else, is refused") {
  const std::string one = entry("w", "U8", "[2]", "[0,2]");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"PK\x03\x04 and so on", "zip archive"},
      {"\x80\x04 and so on", "pickle"},
      {"<!DOCTYPE html>", "neither"},
      {npy("|O", "(1,)", "\x80\x04"), "pickle"},
      {npy("<c8", "()", "12345678"), "'<c8'"},
      {npy("<f16", "()", "1234567812345678"), "'<f16'"},
      {npy("|u1", "(2,)", "abc"), "1 bytes more"},
      {npy("|u1", "(-1,)", ""), "negative"},
      {npy("|u1", "(99999999999999999999,)", ""), "too large"},
      {npy("<f8", "(4294967296, 4294967296)", ""), "no file can hold"},
      {npy("<f8", "(0, 4294967296, 4294967296)", ""), "no file can hold"},
      {npy("|u1", "(1L,)", "a"), "broken"},
      {npy("|u1", "()", "a", false, 4), "version 4.0"},
      {npy_with_header("{'descr': [('a', '<f4')]}", ""), "records"},
      {npy_with_header("{'descr': '|u1', 'shape': ()}", "a"), "fortran_order"},
      {npy_with_header("{'shape': (), 'shape': (1,)}", "a"), "twice"},
      {npy_with_header("{'descr': __import__('os')}", ""), "broken"},
      {"\x93NUMPY\x02\0\xff\xff\xff\xff"s, "1 MiB"},
      {little_endian(100'000'001, 8) + "{}", "allows 100000000"},
      {little_endian(UINT64_MAX, 8) + "{}", "allows 100000000"},
      {little_endian(100'000'000, 8) + "{}", "truncated"},
      {little_endian(2, 8) + "[]", "not a JSON object"},
      {safetensors(one + ",", "ab"), "not valid JSON"},
      {safetensors(one, "abc"), "1 bytes more"},
      {safetensors(one + "," + one, "ab"), "`w` twice"},
      {safetensors(one + "," + entry("v", "U8", "[2]", "[1,3]"), "abc"), "puts `v` at bytes 1 to 3"},
      {safetensors(entry("w", "U8", "[2]", "[1,3]"), "abc"), "puts `w` at bytes 1 to 3"},
      {safetensors(entry("w", "F32", "[2]", "[0,2]"), "ab"), "takes 8"},
      {safetensors(entry("w", "U8", "[-2]", "[0,2]"), "ab"), "broken entry for `w`"},
      {safetensors(entry("w", "U8", "[2.0]", "[0,2]"), "ab"), "broken entry"},
      {safetensors(entry("w", "U8", "[[2]]", "[0,2]"), "ab"), "broken entry"},
      {safetensors(entry("w", "U8", "[2]", "[0]"), "ab"), "broken entry"},
      {safetensors(entry("w", "U8", "[2]", "[0,18446744073709551615]"), "ab"), "broken entry"},
      {safetensors(R"("\u001b[2J":3)", ""), "`\\x1b[2J`"},
      {safetensors(R"("__metadata__":)" + std::string(100000, '['), ""), "64 deep"},
  };
  for (const auto& each : cases) check_refused(TemporaryFile(each.first).path, "bad-tensor-file", each.second);
  check_refused(TemporaryFile(npy("|u1", "(1,1,1,1,1,1,1,1,1)", "a")).path, "over-limit", "8 dimensions");
  check_refused(TemporaryFile(safetensors(entry("w", "U8", "[1,1,1,1,1,1,1,1,1,2]", "[0,2]"), "ab")).path, "over-limit",
                "8 dimensions");
}

TEST_CASE("a file cut off anywhere is refused") {
  for (const std::string& bytes :
       {npy("<i2", "(2,)", "abcd"), safetensors(entry("w", "I16", "[2]", "[0,4]"), "abcd")}) {
    for (size_t size = 1; size < bytes.size(); ++size) {
      check_refused(TemporaryFile(bytes.substr(0, size)).path, "bad-tensor-file", "truncated");
    }
  }
}

TEST_CASE("what is not a file is refused without waiting") {
  const TemporaryFile file("");
  check_refused(file.path + ".missing", "unreadable-file", "No such file");
  check_refused(".", "unreadable-file", "folder");
  std::remove(file.path.c_str());
  REQUIRE(mkfifo(file.path.c_str(), 0600) == 0);
  check_refused(file.path, "unreadable-file", "not a regular file");
}

TEST_CASE("what is saved is aligned and reads back") {
  std::vector<std::pair<std::string, HostTensor>> tensors = {{"a \"b\"[0]\n", tensor_of(DType::kF32, {0, 2}, {})}};
  for (int type = kDTypeCount - 1; type >= 0; --type) {
    tensors.emplace_back("t" + std::to_string(type), tensor_of(static_cast<DType>(type), {3, 1}, {1, 0, 7}));
  }
  const TemporaryFile file(encode_safetensors(tensors));
  for (const auto& saved : tensors) {
    const HostTensor tensor = read_whole(file.path, saved.first);
    CHECK((tensor.dtype == saved.second.dtype && tensor.shape == saved.second.shape &&
           tensor.bytes == saved.second.bytes));
    CHECK(find_stored_tensor(file.path, saved.first, {}).offset % byte_size(tensor.dtype) == 0);
  }
  CHECK_THROWS_AS(encode_safetensors({{"__metadata__", tensors[1].second}}), Refusal);
}

}  // namespace
}  // namespace spmdrun
