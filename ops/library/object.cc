#include "ops/library/object.h"

#include <algorithm>

namespace spmdrun {

Object::Object(Kind kind, std::string text, std::vector<Object> items) : kind_(kind) {
  Compound compound{std::move(text), std::move(items)};
  for (const Object& item : compound.items) {
    compound.weight += item.weight();
    compound.depth = std::max(compound.depth, item.depth() + 1);
  }
  compound_ = std::make_shared<const Compound>(std::move(compound));
}

std::string Object::description() const {
  if (kind_ == kList) return "a list of " + std::to_string(items().size());
  if (kind_ == kWord) return "the word " + text();
  if (!is_number()) return "a tensor of shape " + term_.layout().shape_text();
  return term_.is_known() && term_.varying_axes() == 0 ? "the number " + term_.known().at(0).to_string() : "a number";
}

Object Object::with_size_factor(SizeFactor factor) const {
  Object marked = *this;
  marked.size_factor_ = factor;
  return marked;
}

std::vector<ValueRef> Object::terms() const {
  std::vector<ValueRef> terms;
  collect(terms);
  return terms;
}

void Object::collect(std::vector<ValueRef>& terms) const {
  if (kind_ == kTerm) terms.push_back(term_);
  if (kind_ != kList) return;
  for (const Object& item : items()) item.collect(terms);
}

Object Object::with_terms(const std::vector<ValueRef>& terms) const {
  size_t next = 0;
  return map_terms([&](const ValueRef& /*old*/) { return terms[next++]; });
}

Object Object::map_terms(const std::function<ValueRef(const ValueRef&)>& change) const {
  if (kind_ == kTerm) return Object(change(term_)).with_size_factor(size_factor_);
  if (kind_ != kList) return *this;
  std::vector<Object> filled;
  filled.reserve(items().size());
  for (const Object& item : items()) filled.push_back(item.map_terms(change));
  return list(std::move(filled));
}

}  // namespace spmdrun
