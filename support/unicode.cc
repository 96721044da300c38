#include "support/unicode.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <utf8proc.h>

#include <array>

// ICU's converters for Unicode need no tables, so this stands in for its 30 MB of data, as its own stubdata does.
extern "C" const std::array<uint32_t, 16> U_ICUDATA_ENTRY_POINT = {};

namespace spmdrun {

std::string decode_text(std::string_view bytes) {
  const auto size = static_cast<int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  std::string text;
  return icu::UnicodeString(bytes.data(), size, ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status))
      .toUTF8String(text);
}

Character character_at(std::string_view text, size_t at) {
  text.remove_prefix(at);
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  if (length <= 0) return {.code = U'\ufffd', .is_valid = false};
  return {static_cast<char32_t>(code), static_cast<size_t>(length)};
}

int character_width(char32_t code) { return utf8proc_charwidth(static_cast<utf8proc_int32_t>(code)); }

}  // namespace spmdrun
