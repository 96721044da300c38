#include "interpreter/api/edit_file.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <utility>

#include "interpreter/frontend/syntax/text.h"

namespace spmdrun {
namespace {

struct FileLayout {
  std::vector<uint32_t> offsets;  // in the file, of each byte of the normalized text, and of its end
  std::string line_end;
};

FileLayout layout_of_file(std::string_view bytes, UConverter* converter, UErrorCode& status) {
  FileLayout layout;
  const char* const end = bytes.data() + bytes.size();
  UChar32 previous = '\n';
  int lines = 0;
  for (const char* at = bytes.data(); at < end && U_SUCCESS(status) != 0;) {
    const auto offset = static_cast<uint32_t>(at - bytes.data());
    const UChar32 code = ucnv_getNextUChar(converter, &at, end, &status);
    const bool starts_line = previous == '\n' || previous == '\r';
    if (code == U'\ufeff' && starts_line) continue;
    const bool ends_crlf = previous == '\r' && code == '\n';
    if (code == '\r' || code == '\n') {
      lines += ends_crlf ? 0 : 1;
      if (lines == 1) layout.line_end += static_cast<char>(code);
    }
    if (!ends_crlf) layout.offsets.resize(layout.offsets.size() + U8_LENGTH(code), offset);
    previous = code;
  }
  layout.offsets.push_back(static_cast<uint32_t>(bytes.size()));
  if (lines == 0) layout.line_end = "\n";
  return layout;
}

std::string encoded_for_file(std::string_view text, const std::string& line_end, UConverter* converter,
                             UErrorCode& status) {
  icu::UnicodeString characters = icu::UnicodeString::fromUTF8(text);
  characters.findAndReplace(u"\n", icu::UnicodeString::fromUTF8(line_end));
  std::string bytes(UCNV_GET_MAX_BYTES_FOR_STRING(size_t{1} * characters.length(), ucnv_getMaxCharSize(converter)),
                    '\0');
  bytes.resize(characters.extract(bytes.data(), static_cast<int32_t>(bytes.size()), converter, status));
  return bytes;
}

}  // namespace

std::string edit_file(std::string_view bytes, std::vector<Edit> edits) {
  const std::string text = syntax::normalize_text(bytes);
  const std::string wanted = apply_edits(text, edits);
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding =
      ucnv_detectUnicodeSignature(bytes.data(), static_cast<int32_t>(bytes.size()), nullptr, &status);
  const icu::LocalUConverterPointer converter(ucnv_open(encoding != nullptr ? encoding : "UTF-8", &status));
  const FileLayout layout = layout_of_file(bytes, converter.getAlias(), status);
  if (U_SUCCESS(status) != 0 && layout.offsets.size() == text.size() + 1) {
    for (Edit& edit : edits) {
      edit = {{0, layout.offsets[edit.span.begin], layout.offsets[edit.span.end]},
              encoded_for_file(edit.text, layout.line_end, converter.getAlias(), status)};
    }
    std::string edited = apply_edits(bytes, std::move(edits));
    if (syntax::normalize_text(edited) == wanted) return edited;
  }
  refuse(ErrorCode::kUnwritableFile, {},
         "the program's encoding does not allow one part of the file to be edited on its own", "save it as UTF-8");
}

}  // namespace spmdrun
